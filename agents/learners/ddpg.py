"""DDPG: one critic, a deterministic actor with a target copy, and Gaussian noise to explore."""

from torch import Tensor

from ...simulator.support.kernels import Floats
from ..parts.continuous import ActorCritic
from ..parts.experience import Transitions
from ..parts.network import Weights
from ..parts.neural import Recipe
from ..parts.policies import normal_from

NOISE = 0.2
# Deep in tanh's tails the actor gets no gradient and could never come back.
SATURATION_PENALTY = 1e-4


class DDPG(ActorCritic):
    rehearsal_steps = 1_000_000
    training_steps = 2_000_000
    critics = 1
    actor_outputs = 1
    with_counterfactuals = Recipe(hidden=(32, 32), batch=1_024, rate=0.01, halving=200)
    textbook = Recipe(hidden=(32, 32), batch=512, rate=0.002, halving=2_000, target_share=0.05)

    @property
    def next_actor(self) -> Weights:
        return self.actor.target

    def choose(self, outputs: Tensor, shock: Tensor) -> tuple[Tensor, Tensor]:
        return outputs[0].tanh(), -SATURATION_PENALTY * outputs[0].square()

    def sample(self, rows: Floats, known: Floats, uniform: Floats) -> tuple[Floats, None]:
        lean = self.actor.current(self.inputs(rows, self.everything))[0].tanh()
        noise = NOISE * self.settings.exploration.entropy * normal_from(uniform)
        return self.order_for((lean + noise).clamp(-1, 1), known), None

    def update(self, batch: Transitions) -> None:
        super().update(batch)
        self.actor.move_target(self.recipe.target_share)
