"""The distributions of stochastic policies: a softmax over actions, and a Gaussian over targets.

Each is given by a network's outputs [outputs, batch] and a `context` [rows, batch].
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats, kernel
from .exploration import draw_indices
from .network import floored_log_softmax
from .sources import Sampled
from .spaces import argmax
from .states import HELD

# The entropy of a normal distribution is this plus the logarithm of its deviation.
UNIT_NORMAL_ENTROPY = 0.5 * math.log(math.tau) + 0.5


class Draw(NamedTuple):
    """choice is what `log_prob` takes. summary is what the space keeps of the whole policy."""

    action: Floats
    choice: Floats
    log_prob: Floats
    summary: Floats


class Softmax:
    """Logits are (network − known cost) / temperature, so holding is the natural choice."""

    def __init__(self, source: Sampled) -> None:
        self._space = source.space
        self.context = source.costs
        self.inputs, self.outputs = source.width, len(source.space.actions)
        self._sums = None
        if source.space.logit_sums is not None:
            self._sums = torch.tensor(source.space.logit_sums)
            self.outputs = self._sums.shape[1]

    def mode(self, outputs: Floats, context: Floats) -> Floats:
        return self._space.actions[
            argmax(self._scores(torch.from_numpy(outputs)).numpy() - context)
        ]

    def draw(self, outputs: Tensor, context: Floats, temperature: float, uniform: Floats) -> Draw:
        log_probs = self._log_probs(outputs, torch.from_numpy(context), temperature)
        probs, actions = log_probs.exp().numpy(), self._space.actions
        chosen = draw_indices(probs, uniform)
        log_prob = log_probs.numpy()[chosen, np.arange(len(chosen))]
        return Draw(actions[chosen], chosen, log_prob, self._space.summary(probs))

    def log_prob(
        self, outputs: Tensor, context: Tensor, temperature: Tensor, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each choice's log probability, and the entropy, with gradients."""
        log_probs = self._log_probs(outputs, context, temperature)
        entropy = -(log_probs.exp() * log_probs).sum(0)
        return log_probs.gather(0, choice.long()[None]).squeeze(0), entropy

    def _scores(self, outputs: Tensor) -> Tensor:
        return outputs if self._sums is None else self._sums @ outputs

    def _log_probs(self, outputs: Tensor, costs: Tensor, temperature: Tensor | float) -> Tensor:
        return floored_log_softmax((self._scores(outputs) - costs) / temperature)


class Gaussian:
    """The network gives the trade to make. The noise shrinks with the temperature."""

    def __init__(self, source: Sampled) -> None:
        self._space = source.space
        self.inputs, self.outputs = len(source.encoder.names), 1

    def context(self, states: Floats) -> Floats:
        return np.stack([states[HELD], *self._space.bounds(states)])

    def mode(self, outputs: Floats, context: Floats) -> Floats:
        held, low, high = context
        return (held + outputs[0]).clip(low, high)

    def draw(self, outputs: Tensor, context: Floats, temperature: float, uniform: Floats) -> Draw:
        held, low, high = context
        noise = normal_from(uniform)[0].numpy()
        choice = held + outputs.numpy()[0] + self._deviation(temperature) * noise
        mode = self.mode(outputs.numpy(), context)
        return Draw(choice.clip(low, high), choice, -0.5 * noise**2, mode)

    def log_prob(
        self, outputs: Tensor, context: Tensor, temperature: Tensor, choice: Tensor
    ) -> tuple[Tensor, Tensor]:
        held, low, high = context
        mean, deviation = held + outputs[0], self._deviation(temperature)
        # Far past a bound every sample is cut alike and teaches nothing, so count that as lost.
        beyond = (mean - mean.clamp(low, high)) / deviation
        entropy = deviation.log() + UNIT_NORMAL_ENTROPY - 0.05 * beyond.square()
        return -0.5 * ((choice - mean) / deviation).square(), entropy

    def _deviation(self, temperature: Any) -> Any:
        return 0.7 * temperature**0.5


def normal_from(uniform: Floats, dimensions: int = 1) -> Tensor:
    """Return normal draws, [dimensions, batch]. Further ones come from the later digits."""
    return torch.special.ndtri(torch.from_numpy(_later_digits(uniform, dimensions)))


@kernel
def _later_digits(uniform: Floats, dimensions: int) -> Floats:
    draws = np.empty((dimensions, len(uniform)), np.float32)
    for dimension in range(dimensions):
        for i in range(len(uniform)):
            shifted = uniform[i] * np.float32(1_024**dimension)
            draws[dimension, i] = min(max(shifted - np.floor(shifted), 1e-6), 1 - 1e-6)
    return draws
