"""A network's forward pass for greedy actions.

A matrix library rounds differently for each size of batch, and a close choice could then fall one
way on the desk and the other in a backtest. Here a sample's sums always have the same order.
"""

import numpy as np

from ...simulator.support.kernels import Floats, in_place, kernel

# Samples that go through the layers together, and so stay in the processor's cache.
BLOCK = 256


@kernel
def forward(flat: Floats, sizes: Floats, twins: int, inputs: Floats) -> Floats:
    """Return the twins' mean outputs, [outputs, batch]. flat is laid out as `layers` does it."""
    outputs = np.zeros((sizes[-1], inputs.shape[1]), np.float32)
    for first in range(0, inputs.shape[1], BLOCK):
        count = min(BLOCK, inputs.shape[1] - first)
        x = np.empty((max(sizes), count), np.float32)
        y = np.empty_like(x)
        for twin in range(twins):
            for row in range(sizes[0]):
                for i in range(count):
                    x[row, i] = inputs[row, first + i]
            start = 0
            for layer in range(1, len(sizes)):
                before, units = sizes[layer - 1], sizes[layer]
                weights = flat[start + twin * units * before :]
                biases = flat[start + (twins * before + twin) * units :]
                _layer(weights, biases, x[:before], y[:units], layer < len(sizes) - 1)
                x, y, start = y, x, start + twins * units * (before + 1)
            for row in range(len(outputs)):
                for i in range(count):
                    outputs[row, first + i] += x[row, i] / np.float32(twins)
    return outputs


@in_place
def _layer(weights: Floats, biases: Floats, x: Floats, y: Floats, relu: bool) -> None:
    for unit in range(len(y)):
        sums, own = y[unit], weights[unit * len(x) :]
        for i in range(len(sums)):
            sums[i] = biases[unit]
        if len(sums) == 1:
            # The same sum, without setting up a loop over samples for each input.
            total = sums[0]
            for row in range(len(x)):
                total += own[row] * x[row, 0]
            sums[0] = total
        else:
            for row in range(len(x)):
                weight, values = own[row], x[row]
                for i in range(len(sums)):
                    sums[i] += weight * values[i]
        for i in range(len(sums) * relu):
            sums[i] = max(sums[i], np.float32(0))
