"""A small ReLU network with its optimiser, its target copy and a running average to act with."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam

FIRST_LAYER_SCALE, LAST_LAYER_SCALE = 0.3, 0.1
AVERAGE_MEMORY = 5.0
# Floors keep a learner following a market that changes.
SLOWEST_AVERAGE = 1 / 20_000


class Weights:
    """Layers that are views of one flat tensor, so that a whole network changes in one call.

    Maps [inputs, batch] to [outputs, batch], or with twins to [twins, outputs, batch].
    """

    def __init__(
        self, flat: Tensor, shapes: Sequence[tuple[int, ...]], trained: bool = False
    ) -> None:
        self.flat = flat
        pieces = flat.split([math.prod(shape) for shape in shapes])
        self.tensors = [
            piece.view(shape).detach().requires_grad_(trained)
            for piece, shape in zip(pieces, shapes, strict=True)
        ]
        *self._hidden, self._last = zip(self.tensors[::2], self.tensors[1::2], strict=True)
        self._twins = shapes[0][0] if len(shapes[0]) == 3 else None

    def __call__(self, x: Tensor) -> Tensor:
        affine = torch.addmm
        if self._twins:
            affine, x = torch.baddbmm, x.expand(self._twins, -1, -1)
        for weight, bias in self._hidden:
            x = affine(bias, weight, x).relu_()
        return affine(self._last[1], self._last[0], x)


class Network:
    """`online` is trained. `current` is the same weights outside autograd."""

    def __init__(
        self, sizes: Sequence[int], rng: np.random.Generator, momentum: float, twins: int = 0
    ) -> None:
        lead = (twins,) if twins else ()
        layers = list(itertools.pairwise(sizes))
        self.shapes, pieces = [], []
        for number, (inputs, outputs) in enumerate(layers):
            scale = LAST_LAYER_SCALE if number == len(layers) - 1 else 1.0
            weight = rng.uniform(-1, 1, (*lead, outputs, inputs)) * scale / max(inputs, 1) ** 0.5
            bias = rng.uniform(-1, 1, (*lead, outputs, 1)) * (scale == 1) / max(inputs, 1) ** 0.5
            pieces += [weight * (FIRST_LAYER_SCALE if number == 0 else 1.0), bias]
            self.shapes += [weight.shape, bias.shape]
        flat = torch.tensor(
            np.concatenate([piece.ravel() for piece in pieces]), dtype=torch.float32
        )
        self.online = Weights(flat, self.shapes, trained=True)
        self.current = Weights(flat, self.shapes)
        self.target = Weights(flat.clone(), self.shapes)
        self.average = Weights(flat.clone(), self.shapes)
        self._moments = (torch.zeros_like(flat), torch.zeros_like(flat))
        self._adam_steps = torch.zeros(())
        self._momentum = momentum

    def step(self, gradients: Sequence[Tensor], rate: float) -> None:
        """Take an Adam step, unless a gradient is not finite."""
        gradient = torch.cat([gradient.flatten() for gradient in gradients])
        if not math.isfinite(gradient.dot(gradient)):
            return
        adam(
            [self.current.flat],
            [gradient],
            [self._moments[0]],
            [self._moments[1]],
            [],
            [self._adam_steps],
            fused=True,
            amsgrad=False,
            beta1=self._momentum,
            beta2=0.99,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )
        share = AVERAGE_MEMORY / (AVERAGE_MEMORY - 1 + float(self._adam_steps))
        self.average.flat.lerp_(self.current.flat, max(share, SLOWEST_AVERAGE))

    def update_target(self, tau: float) -> None:
        self.target.flat.lerp_(self.current.flat, tau)

    def save_state(self) -> list[Any]:
        return [tensor.numpy() for tensor in self._state()]

    def load_state(self, state: list[Any]) -> None:
        for tensor, saved in zip(self._state(), state, strict=True):
            tensor.copy_(torch.from_numpy(saved).view_as(tensor))

    def _state(self) -> list[Tensor]:
        weights = [self.current.flat, self.target.flat, self.average.flat]
        return [*weights, *self._moments, self._adam_steps]


def descend(loss: Tensor, *rates: tuple[Network, float]) -> None:
    """Step each network down the loss at its own rate, after one backward pass for all."""
    tensors = [tensor for network, _ in rates for tensor in network.online.tensors]
    apply_gradients(torch.autograd.grad(loss, tensors), *rates)


def apply_gradients(gradients: Sequence[Tensor], *rates: tuple[Network, float]) -> None:
    for network, rate in rates:
        network.step(gradients[: len(network.shapes)], rate)
        gradients = gradients[len(network.shapes) :]
