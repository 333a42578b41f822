"""PPO (Schulman et al., 2017): several passes over a rollout, under a clipped objective."""

import math

from torch import Tensor
from torch.nn import functional

from ..parts.network import descend, mean
from ..parts.neural import Recipe
from ..parts.on_policy import OnPolicyLearner, Rollout

CLIP = 0.2
RECIPES = {
    "counterfactual": Recipe(hidden=(32,), batch=4_096, rate=0.015, halving=60),
    "sampled": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.004, halving=1_000, actor_ratio=0.5, cooling=600
    ),
    "fills": Recipe(hidden=(32,), batch=2_048, rate=0.03, halving=60),
    "queues": Recipe(hidden=(16,), batch=4_096, rate=0.01, halving=100),
}


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float = CLIP) -> Tensor:
    """Return min(ratio · A, clip(ratio) · A), which is ratio · A up to a cap of A + clip · |A|.

    ratio is the new policy's probability over the old one's.
    """
    cap = advantage.add(advantage.abs(), alpha=clip)
    return cap - cap.addcmul(ratio, advantage, value=-1).relu()


class PPO(OnPolicyLearner):
    rehearsal_steps = 4_000_000
    training_steps = 10_000_000
    recipes = RECIPES
    epochs = 2

    def update(self, rollout: Rollout) -> None:
        # Instruments are independent, so neighbouring samples are already well mixed.
        minibatches = rollout.split(self.recipe.batch)
        for _ in range(self.epochs):
            for index in self.rng.permutation(len(minibatches)):
                descend(self.loss(minibatches[index]), *self.rates)

    def loss(self, batch: Rollout) -> Tensor:
        log_prob, entropy, values = self.evaluate(batch, *self.online)
        log_ratio = functional.hardtanh(log_prob - batch.log_prob, -math.inf, 10.0)
        objective = clipped_objective(log_ratio.exp(), batch.advantage)
        policy_loss = -batch.mean(objective.add(entropy, alpha=self.entropy_weight))
        value_loss = batch.mean(functional.mse_loss(values, batch.value_target, reduction="none"))
        kl = mean(log_ratio.detach().square()).item() / 2
        self.note_loss(value_loss.item(), policy_loss=policy_loss.item(), kl=kl)
        return policy_loss + value_loss
