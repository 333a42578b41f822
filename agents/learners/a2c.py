"""A2C: one step up advantage · log π(a | s) for each rollout, beside a critic."""

from torch import Tensor

from ..parts.network import Weights, descend
from ..parts.neural import Recipe
from ..parts.on_policy import OnPolicyLearner, Rollout

RECIPES = {
    "counterfactual": Recipe(
        hidden=(32,),
        batch=8_192,
        rate=0.02,
        halving=200,
        actor_ratio=0.6,
        cooling=120,
        momentum=0.7,
    ),
    "sampled": Recipe(
        hidden=(32, 32), batch=8_192, rate=0.008, halving=1_000, actor_ratio=0.5, cooling=600
    ),
    "fills": Recipe(hidden=(32,), batch=8_192, rate=0.02, halving=200, cooling=120, momentum=0.7),
    "queues": Recipe(hidden=(32,), batch=8_192, rate=0.02, halving=200, cooling=120, momentum=0.7),
}


class A2C(OnPolicyLearner):
    rehearsal_steps = 6_000_000
    training_steps = 8_000_000
    recipes = RECIPES

    def update(self, rollout: Rollout) -> None:
        descend(self.loss(rollout, *self.online), *self.rates)

    def loss(self, rollout: Rollout, *weights: Weights) -> Tensor:
        log_prob, entropy, values = self.evaluate(rollout, *weights)
        policy_loss = -rollout.mean(log_prob * rollout.advantage + self.entropy_weight * entropy)
        value_loss = rollout.mean((values - rollout.value_target).square())
        self.note_loss(value_loss.item(), policy_loss=policy_loss.item())
        return policy_loss + value_loss
