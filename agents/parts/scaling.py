"""Standardises features from the past alone."""

from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats, kernel

SETTLED_SAMPLES = 65_536
LARGEST_INPUT = 6.0


class Scaler:
    """Fits the first `width` columns until it has seen enough, then stays fixed.

    Later columns are the account's own, and are passed through.
    """

    def __init__(self, width: int) -> None:
        self.count = 0
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)

    def fit(self, rows: Floats) -> None:
        if self.count < SETTLED_SAMPLES:
            _accumulate(rows, self.count, self.mean, self.variance)
            self.count += len(rows)

    def apply(self, rows: Floats, out: Floats) -> Floats:
        """Write the leading columns of rows [batch, features] to out [columns, batch]."""
        _standardise(rows, self.mean, self.variance, out)
        return out

    def save_state(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def load_state(self, state: dict[str, Any]) -> None:
        self.count, self.mean[:], self.variance[:] = (
            state["count"],
            state["mean"],
            state["variance"],
        )


@kernel
def _accumulate(rows: Floats, count: int, mean: Floats, variance: Floats) -> None:
    for i in range(len(rows)):
        weight = 1 / (count + i + 1)
        for column in range(len(mean)):
            gap = rows[i, column] - mean[column]
            mean[column] += weight * gap
            variance[column] = (1 - weight) * (variance[column] + weight * gap * gap)


@kernel
def _standardise(rows: Floats, mean: Floats, variance: Floats, out: Floats) -> None:
    for column in range(len(out)):
        shift, scale = 0.0, 1.0
        if column < len(mean):
            shift, deviation = mean[column], np.sqrt(variance[column])
            # A feature that varies only by rounding tells nothing.
            scale = 1 / deviation if deviation > 1e-6 * abs(shift) else 0.0
        for i in range(len(rows)):
            value = (rows[i, column] - shift) * scale
            out[column, i] = min(max(value, -LARGEST_INPUT), LARGEST_INPUT)
