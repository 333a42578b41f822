"""Standardises features from the past alone."""

from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats, kernel

SETTLED_SAMPLES = 65_536
LARGEST_INPUT = 6.0


class Scaler:
    """Fits the first `width` features until it has seen enough, then stays fixed.

    Later features are the account's own, and are passed through.
    """

    def __init__(self, width: int) -> None:
        self.count = 0
        self.mean = np.zeros(width)
        self.variance = np.zeros(width)

    def fit(self, features: Floats) -> None:
        if self.count < SETTLED_SAMPLES:
            _accumulate(features, self.count, self.mean, self.variance)
            self.count += features.shape[1]

    def apply(self, features: Floats, out: Floats) -> Floats:
        """Write as many of features [features, batch] as fit into out."""
        standardise(features, self.mean, self.variance, out)
        return out

    def save_state(self) -> dict[str, Any]:
        return {"count": self.count, "mean": self.mean, "variance": self.variance}

    def load_state(self, state: dict[str, Any]) -> None:
        self.count = state["count"]
        self.mean[:], self.variance[:] = state["mean"], state["variance"]


@kernel
def _accumulate(features: Floats, count: int, mean: Floats, variance: Floats) -> None:
    for i in range(features.shape[1]):
        weight = 1 / (count + i + 1)
        for row in range(len(mean)):
            gap = features[row, i] - mean[row]
            mean[row] += weight * gap
            variance[row] = (1 - weight) * (variance[row] + weight * gap * gap)


@kernel
def standardise(features: Floats, mean: Floats, variance: Floats, out: Floats) -> None:
    for row in range(len(out)):
        shift, scale = 0.0, 1.0
        if row < len(mean):
            shift, deviation = mean[row], np.sqrt(variance[row])
            # A feature that varies only by rounding tells nothing.
            scale = 1 / deviation if deviation > 1e-6 * abs(shift) else 0.0
        for i in range(features.shape[1]):
            value = (features[row, i] - shift) * scale
            out[row, i] = min(max(value, -LARGEST_INPUT), LARGEST_INPUT)
