"""Causal features and cost estimates, the same for `stocks` and for files."""

import math

import numpy as np

from ..core.tape import QUOTE
from ..support.kernels import Floats, Records, kernel

FEATURES = ("return_1", "return_5", "return_20", "return_100", "volatility", "spread", "imbalance")
HORIZONS = (5.0, 20.0, 100.0)
VARIANCE_TICKS = 100.0
LARGEST_RETURN = 10.0


class FeatureEstimator:
    """Turns raw quotes into QUOTE records and FEATURES, a block of ticks at a time.

    Returns are in volatilities: the last one, and exponentially weighted ones over HORIZONS.
    Volatility and the half spread are in basis points. Imbalance runs from -1 to 1.
    """

    def __init__(self, instruments: int) -> None:
        self._last_mid = np.zeros(instruments)
        self._variance = np.zeros(instruments)
        self._trends = np.zeros((len(HORIZONS), instruments))
        self._ticks = 0

    def update(
        self, mid: Floats, half_spread: Floats, imbalance: Floats, volume: Floats
    ) -> tuple[Records, Floats]:
        """Take contiguous float64 [ticks, instruments] arrays, with mid and volume positive."""
        if not self._ticks:
            self._last_mid[:] = mid[0]
            # Before any move is seen, the spread is the only hint of their size.
            self._variance[:] = (half_spread[0] / mid[0]) ** 2
        quotes = np.zeros(mid.shape, QUOTE)
        features = np.empty((*mid.shape, len(FEATURES)), np.float32)
        state = (self._ticks, self._last_mid, self._variance, self._trends)
        _estimate(*state, mid, half_spread, imbalance, volume, quotes, features)
        self._ticks += len(mid)
        return quotes, features


@kernel
def _estimate(
    ticks_seen: int,
    last_mid: Floats,
    variance: Floats,
    trends: Floats,
    mid: Floats,
    half_spread: Floats,
    imbalance: Floats,
    volume: Floats,
    quotes: Records,
    features: Floats,
) -> None:
    for t in range(mid.shape[0]):
        weight = 1 / min(ticks_seen + t + 1, VARIANCE_TICKS) if ticks_seen + t else 0.0
        for i in range(mid.shape[1]):
            price = mid[t, i]
            move = price / last_mid[i] - 1
            last_mid[i] = price
            variance[i] += weight * (move * move - variance[i])
            volatility = math.sqrt(variance[i])
            scaled = min(max(move / (volatility + 1e-12), -LARGEST_RETURN), LARGEST_RETURN)
            features[t, i, 0] = scaled
            for h in range(len(HORIZONS)):
                trends[h, i] += (scaled - trends[h, i]) * (1 / HORIZONS[h])
                # Scaled so that each has variance 1 on a random walk.
                features[t, i, h + 1] = trends[h, i] * math.sqrt(2 * HORIZONS[h] - 1)
            features[t, i, 4] = volatility * 1e4
            features[t, i, 5] = half_spread[t, i] / price * 1e4
            features[t, i, 6] = imbalance[t, i]
            quote = quotes[t, i]
            quote["mid"], quote["half_spread"] = price, half_spread[t, i]
            quote["variance"] = variance[i] * price * price
            quote["eta"], quote["volume"] = volatility * price / 2, volume[t, i]
            quote["closing"] = 0.0
