"""A2C: one step up advantage · log π(a | s) for each rollout, beside a critic."""

from torch import Tensor

from ..parts.network import Weights, descend
from ..parts.neural import Recipe
from ..parts.on_policy import PolicyLearner, Rollout


class A2C(PolicyLearner):
    rehearsal_steps = 6_000_000
    training_steps = 8_000_000
    with_counterfactuals = Recipe(
        hidden=(32,), batch=8_192, rate=0.02, halving=200, actor_pace=0.6, cooling=120, momentum=0.7
    )
    textbook = Recipe(
        hidden=(32, 32), batch=8_192, rate=0.008, halving=1_000, actor_pace=0.5, cooling=600
    )

    def update(self, rollout: Rollout) -> None:
        descend(self.loss(rollout, *self.online), *self.moves)

    def loss(self, part: Rollout, *weights: Weights) -> Tensor:
        log_chance, entropy, values = self.judge(part, *weights)
        return self.losses(log_chance * part.advantage, entropy, values, part)
