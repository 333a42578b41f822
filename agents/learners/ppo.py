"""PPO (Schulman et al., 2017): several passes over a rollout, under a clipped objective."""

import torch
from torch import Tensor

from ..parts.network import descend
from ..parts.neural import Recipe
from ..parts.on_policy import OnPolicyLearner, Rollout

CLIP = 0.2
RECIPES = {
    "counterfactual": Recipe(hidden=(32,), batch=4_096, rate=0.015, halving=60),
    "sampled": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.004, halving=1_000, actor_ratio=0.5, cooling=600
    ),
    "fills": Recipe(hidden=(32,), batch=2_048, rate=0.01, halving=60),
    "queues": Recipe(hidden=(16,), batch=4_096, rate=0.01, halving=100),
}


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: float = CLIP) -> Tensor:
    """Return the objective per sample. ratio is the new policy's probability over the old one's."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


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
        log_ratio = (log_prob - batch.log_prob).clamp(max=10.0)
        objective = clipped_objective(log_ratio.exp(), batch.advantage)
        policy_loss = -batch.mean(objective + self.entropy_weight * entropy)
        value_loss = batch.mean((values - batch.value_target).square())
        kl = log_ratio.detach().square().mean() / 2
        self.note_loss(value_loss.item(), policy_loss=policy_loss.item(), kl=kl)
        return policy_loss + value_loss
