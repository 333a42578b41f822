"""A network with its optimiser, its target copy and a running average to act with."""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats, in_place
from .forward import forward

FIRST_LAYER_SCALE, LAST_LAYER_SCALE = 0.3, 0.1
ADAM_BETA_2, ADAM_EPSILON = 0.99, 1e-8
AVERAGE_MEMORY = 5.0
# Floors keep a learner following a market that changes.
SLOWEST_AVERAGE = 1 / 20_000


class Weights(ABC):
    """A network whose tensors are views of one flat tensor, so that it changes in one call.

    Maps [inputs, batch] to [outputs, batch], or with twins to [twins, outputs, batch].
    """

    def __init__(self, flat: Tensor, shapes: Sequence[tuple[int, ...]], trained: bool) -> None:
        self.flat, self.shapes = flat, shapes
        pieces = flat.split([math.prod(shape) for shape in shapes])
        self.tensors = [
            piece.view(shape).detach().requires_grad_(trained)
            for piece, shape in zip(pieces, shapes, strict=True)
        ]

    @abstractmethod
    def __call__(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def over(self, flat: Tensor, trained: bool = False) -> "Weights":
        """Return the same network over another flat tensor."""

    def greedy_outputs(self, x: Tensor) -> Floats:
        """Return the outputs that greedy actions rest on. Of twins, these are their mean."""
        outputs = self(x).numpy()
        return outputs.mean(axis=0) if outputs.ndim == 3 else outputs

    def arrays(self) -> tuple[Floats, Floats] | None:
        """Return the sizes and the weights that `forward` takes, if it can run this network."""
        return None


class Layers(Weights):
    def __init__(self, flat: Tensor, shapes: Sequence[tuple[int, ...]], trained: bool) -> None:
        super().__init__(flat, shapes, trained)
        *self._hidden, self._last = zip(self.tensors[::2], self.tensors[1::2], strict=True)
        self._twins = shapes[0][0] if len(shapes[0]) == 3 else None
        self.sizes = np.array([shapes[0][-1], *(shape[-2] for shape in shapes[::2])])

    def __call__(self, x: Tensor) -> Tensor:
        affine = torch.addmm
        if self._twins:
            affine, x = torch.baddbmm, x.expand(self._twins, -1, -1)
        for weight, bias in self._hidden:
            x = affine(bias, weight, x).relu_()
        return affine(self._last[1], self._last[0], x)

    def over(self, flat: Tensor, trained: bool = False) -> "Layers":
        return Layers(flat, self.shapes, trained)

    def greedy_outputs(self, x: Tensor) -> Floats:
        return forward(self.flat.numpy(), self.sizes, self._twins or 1, x.numpy())

    def arrays(self) -> tuple[Floats, Floats]:
        return self.sizes, self.flat.numpy()


def layers(sizes: Sequence[int], rng: np.random.Generator, twins: int = 0) -> Layers:
    """Return ReLU layers of these sizes, at their first values."""
    lead, pieces = (twins,) if twins else (), []
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        scale = LAST_LAYER_SCALE if number == len(sizes) - 2 else 1.0
        weight = rng.uniform(-1, 1, (*lead, outputs, inputs)) * scale / max(inputs, 1) ** 0.5
        bias = rng.uniform(-1, 1, (*lead, outputs, 1)) * (scale == 1) / max(inputs, 1) ** 0.5
        pieces += [weight * (FIRST_LAYER_SCALE if number == 0 else 1.0), bias]
    flat = torch.tensor(np.concatenate([piece.ravel() for piece in pieces]), dtype=torch.float32)
    return Layers(flat, [piece.shape for piece in pieces], trained=False)


class Network:
    """`online` is trained. `current` is the same weights outside autograd."""

    def __init__(self, weights: Weights, momentum: float) -> None:
        self.current, self.online = weights, weights.over(weights.flat, trained=True)
        self.target = weights.over(weights.flat.clone())
        self.average = weights.over(weights.flat.clone())
        self._flat, self._target, self._average = (
            one.flat.numpy() for one in (self.current, self.target, self.average)
        )
        self._moments = np.zeros((2, len(self._flat)), np.float32)
        self._adam_steps = 0
        self._momentum = momentum

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Take an Adam step, unless a gradient is not finite."""
        gradient = np.concatenate([gradient.numpy() for gradient in gradients], axis=None)
        if not math.isfinite(gradient @ gradient):
            return
        self._adam_steps += 1
        _adam(self._flat, gradient, self._moments, self._adam_steps, rate, self._momentum)
        share = AVERAGE_MEMORY / (AVERAGE_MEMORY - 1 + self._adam_steps)
        _approach(self._average, self._flat, max(share, SLOWEST_AVERAGE))

    def update_target(self, tau: float) -> None:
        _approach(self._target, self._flat, tau)

    def save_state(self) -> list[Any]:
        return [self._flat, self._target, self._average, *self._moments, self._adam_steps]

    def load_state(self, state: list[Any]) -> None:
        if np.shape(state[0]) != self._flat.shape:
            raise InputError("its network has another shape than the one that was saved")
        self._flat[:], self._target[:], self._average[:] = state[:3]
        self._moments[:], self._adam_steps = state[3:5], int(state[5])


@in_place
def _adam(
    weights: Floats, gradient: Floats, moments: Floats, steps: int, rate: float, beta_1: float
) -> None:
    """torch's own Adam spends longer on its arguments than a small network takes to update."""
    means, squares = moments[0], moments[1]
    # In single precision throughout, which takes twice as many numbers at a time.
    single = np.float32
    step, unbias = single(rate / (1 - beta_1**steps)), single(1 / (1 - ADAM_BETA_2**steps))
    for i in range(len(weights)):
        first = means[i] + single(1 - beta_1) * (gradient[i] - means[i])
        second = squares[i] + single(1 - ADAM_BETA_2) * (gradient[i] * gradient[i] - squares[i])
        # Flushed to zero, since a dead unit's moments would decay into the slow subnormal numbers.
        means[i] = first if abs(first) > single(1e-30) else single(0)
        squares[i] = second if second > single(1e-36) else single(0)
        weights[i] -= step * first / (np.sqrt(second * unbias) + single(ADAM_EPSILON))


@in_place
def _approach(follower: Floats, weights: Floats, share: float) -> None:
    for i in range(len(weights)):
        follower[i] += share * (weights[i] - follower[i])


def mean(values: Tensor) -> Tensor:
    """As a dot product, which autograd takes back faster than `Tensor.mean`."""
    return values.flatten().dot(_even_weights(values.numel()))


@lru_cache(8)
def _even_weights(count: int) -> Tensor:
    return torch.full((count,), 1 / count)


def floored_log_softmax(logits: Tensor) -> Tensor:
    """The floor keeps exp() out of the subnormal numbers, where it is many times slower."""
    return torch.threshold(logits.log_softmax(0), -30.0, -30.0)


def pick(values: Tensor, indices: Floats) -> Tensor:
    """Return the values [..., actions, batch] of the actions taught: one of each state, or all."""
    if len(indices) > 1:
        return values
    return values.gather(-2, torch.from_numpy(indices).expand(*values.shape[:-2], -1, -1))


def descend(loss: Tensor, *rates: tuple[Network, float]) -> None:
    """Step each network down the loss at its own rate, after one backward pass for all."""
    apply_gradients(gradients_of(loss, [network.online for network, _ in rates]), *rates)


def gradients_of(loss: Tensor, weights: Sequence[Weights]) -> Sequence[Tensor]:
    tensors = [tensor for one in weights for tensor in one.tensors]
    return torch.autograd.grad(loss, tensors, materialize_grads=True)


def apply_gradients(gradients: Sequence[Tensor], *rates: tuple[Network, float]) -> None:
    for network, rate in rates:
        network.step(gradients[: len(network.online.tensors)], rate)
        gradients = gradients[len(network.online.tensors) :]
