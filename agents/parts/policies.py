"""Stochastic policies: a softmax over the menu, and a Gaussian over targets.

Each turns a network's outputs [outputs, batch] and a `context` [rows, batch] into a distribution.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..models.pricing import CLOSING, HELD, Pricing, best_places
from .exploration import draw_places

LOG_SQRT_TAU = 0.5 * math.log(math.tau)


class Draw(NamedTuple):
    """Each is [batch]. choice is what `judge` takes; mean is the policy's mean target."""

    target: Floats
    choice: Floats
    log_chance: Floats
    mean: Floats


class Policy(ABC):
    outputs: int

    def __init__(self, pricing: Pricing, priced: bool) -> None:
        self.pricing, self.priced = pricing, priced

    @abstractmethod
    def context(self, known: Floats) -> Floats: ...

    @abstractmethod
    def mode(self, outputs: Tensor, context: Floats) -> Floats: ...

    @abstractmethod
    def draw(
        self, outputs: Tensor, context: Floats, temperature: float, uniform: Floats
    ) -> Draw: ...

    @abstractmethod
    def judge(
        self, outputs: Tensor, context: Tensor, temperature: Tensor, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each choice's log chance, and the entropy, with gradients."""


class Softmax(Policy):
    """Logits are (network − known cost) / temperature, so holding is the natural choice."""

    def __init__(self, pricing: Pricing, priced: bool) -> None:
        super().__init__(pricing, priced)
        self.outputs = len(pricing.menu)

    def context(self, known: Floats) -> Floats:
        return self.pricing.menu_costs(known, self.priced)

    def mode(self, outputs: Tensor, context: Floats) -> Floats:
        return self.pricing.menu[best_places(outputs.numpy() - context)]

    def draw(self, outputs: Tensor, context: Floats, temperature: float, uniform: Floats) -> Draw:
        log_chances = self._log_chances(outputs, torch.from_numpy(context), temperature)
        chances, menu = log_chances.exp().numpy(), self.pricing.menu
        places = draw_places(chances, uniform)
        log_chance = log_chances.numpy()[places, np.arange(len(places))]
        return Draw(menu[places], places, log_chance, np.einsum("a,ab->b", menu, chances))

    def judge(
        self, outputs: Tensor, context: Tensor, temperature: Tensor, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        log_chances = self._log_chances(outputs, context, temperature)
        entropy = -(log_chances.exp() * log_chances).sum(0)
        return log_chances.gather(0, choice.long()[None])[0], entropy

    def _log_chances(self, outputs: Tensor, costs: Tensor, temperature: Tensor | float) -> Tensor:
        # The floor keeps exp() out of the subnormal numbers, where it is many times slower.
        return ((outputs - costs) / temperature).log_softmax(0).clamp(min=-30.0)


class Gaussian(Policy):
    """The network gives the trade to make. The noise shrinks with the temperature."""

    outputs = 1

    def context(self, known: Floats) -> Floats:
        return np.stack([known[HELD], *self.pricing.bounds(known[HELD], known[CLOSING])])

    def mode(self, outputs: Tensor, context: Floats) -> Floats:
        held, low, high = context
        return (held + outputs.numpy()[0]).clip(low, high)

    def draw(self, outputs: Tensor, context: Floats, temperature: float, uniform: Floats) -> Draw:
        held, low, high = context
        shock = normal_from(uniform).numpy()
        choice = held + outputs.numpy()[0] + self._deviation(temperature) * shock
        return Draw(choice.clip(low, high), choice, -0.5 * shock**2, self.mode(outputs, context))

    def judge(
        self, outputs: Tensor, context: Tensor, temperature: Tensor, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        held, low, high = context
        mean, deviation = held + outputs[0], self._deviation(temperature)
        # Far past a bound every sample is cut alike and teaches nothing, so count that as lost.
        beyond = (mean - mean.clamp(low, high)) / deviation
        entropy = deviation.log() + LOG_SQRT_TAU + 0.5 - 0.05 * beyond.square()
        return -0.5 * ((choice - mean) / deviation).square(), entropy

    def _deviation(self, temperature: Any) -> Any:
        return 0.7 * temperature**0.5


def normal_from(uniform: Floats) -> Tensor:
    return torch.special.ndtri(torch.from_numpy(uniform).clamp(1e-6, 1 - 1e-6))
