"""SAC: twin critics, a tanh-Gaussian actor, and an entropy weight tuned to a target entropy."""

import math
from typing import Any

import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..parts.continuous import ActorCritic
from ..parts.experience import Transitions
from ..parts.network import Weights
from ..parts.neural import Recipe
from ..parts.policies import LOG_SQRT_TAU, normal_from

WEIGHT_RANGE = (1e-4, 1.0)
TUNING_RATE = 0.005


class SAC(ActorCritic):
    rehearsal_steps = 1_000_000
    training_steps = 4_000_000
    critics = 2
    actor_outputs = 2
    with_counterfactuals = Recipe(
        hidden=(32, 32),
        batch=1_024,
        rate=0.01,
        halving=120,
        actor_pace=5,
        momentum=0.5,
        target_share=0.5,
    )
    textbook = Recipe(
        hidden=(32, 32),
        batch=1_024,
        rate=0.006,
        halving=400,
        actor_pace=2,
        momentum=0.7,
        target_share=0.3,
    )

    def __init__(self) -> None:
        super().__init__()
        self.entropy_weight = 0.02 if self.counterfactual else 0.05
        self._entropy = torch.zeros(1)

    @property
    def next_actor(self) -> Weights:
        return self.actor.current

    @property
    def target_entropy(self) -> float:
        """The usual -1, unless counterfactuals teach the critics without any noise."""
        return (-5.0 if self.counterfactual else -1.0) + math.log(self.settings.exploration.entropy)

    def choose(self, outputs: Tensor, shock: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_deviation = outputs.unbind(0)
        log_deviation = (log_deviation - 1).clamp(-6.0, 1.0)
        lean = torch.addcmul(mean, log_deviation.exp(), shock).tanh()
        # The Gaussian's entropy less its constant, and what tanh squeezes out of it.
        self._entropy = log_deviation + (1 + 1e-6 - lean.square()).log()
        return lean, self.entropy_weight * self._entropy

    def sample(self, rows: Floats, known: Floats, uniform: Floats) -> tuple[Floats, None]:
        outputs = self.actor.current(self.inputs(rows, self.everything))
        return self.order_for(self.choose(outputs, normal_from(uniform))[0], known), None

    def update(self, batch: Transitions) -> None:
        super().update(batch)
        entropy = self._entropy.detach().mean().item() + LOG_SQRT_TAU + 0.5
        self.note(entropy=entropy)
        if math.isfinite(entropy):
            shortfall = min(max(self.target_entropy - entropy, -1.0), 1.0)
            weight = self.entropy_weight * math.exp(TUNING_RATE * shortfall)
            self.entropy_weight = min(max(weight, WEIGHT_RANGE[0]), WEIGHT_RANGE[1])

    def save_state(self) -> dict[str, Any]:
        return super().save_state() | {"entropy_weight": self.entropy_weight}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.entropy_weight = state["entropy_weight"]
