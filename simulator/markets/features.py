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
        self._last = np.zeros((instruments, 5))
        self._variance = np.zeros(instruments)
        self._trends = np.zeros((len(HORIZONS), instruments))

    def update(
        self,
        mid: Floats,
        half_spread: Floats,
        imbalance: Floats,
        volume: Floats,
        listed: Floats | None = None,
    ) -> tuple[Records, Floats]:
        """Take contiguous [ticks, instruments] arrays. Until it is listed, all of one is 0."""
        quotes = np.zeros(mid.shape, QUOTE)
        features = np.zeros((*mid.shape, len(FEATURES)), np.float32)
        listed = np.ones(mid.shape, bool) if listed is None else listed
        state = (self._last, self._variance, self._trends)
        _estimate(*state, listed, mid, half_spread, imbalance, volume, quotes, features)
        return quotes, features


@kernel
def level_of(price: float, state: Floats) -> float:
    """Return what a move is a share of. state holds the usual size, and whether 0 was reached.

    That is the price itself. But oil and spreads can reach zero, and from then on it is at least
    the usual size of the price.
    """
    usual = state[0] + (abs(price) - state[0]) * (1 / VARIANCE_TICKS) if state[0] else abs(price)
    state[0] = usual
    if price <= 0:
        state[1] = 1.0
    return (max(abs(price), usual) or 1.0) if state[1] else price


@kernel
def _estimate(
    last: Floats,
    variance: Floats,
    trends: Floats,
    listed: Floats,
    mid: Floats,
    half_spread: Floats,
    imbalance: Floats,
    volume: Floats,
    quotes: Records,
    features: Floats,
) -> None:
    for t in range(mid.shape[0]):
        for i in range(mid.shape[1]):
            if not listed[t, i]:
                continue
            price, state = mid[t, i], last[i]
            level = level_of(price, state)
            last_price, last_level, ticks = state[2], state[3], state[4]
            state[2], state[3], state[4] = price, level, ticks + 1
            move = weight = 0.0
            if ticks:
                move = (price - last_price) / last_level if state[1] else price / last_price - 1
                weight = 1 / min(ticks + 1, VARIANCE_TICKS)
            else:
                # Before any move is seen, the spread is the only hint of their size.
                variance[i] = (half_spread[t, i] / level) ** 2
            variance[i] += weight * (move * move - variance[i])
            volatility = math.sqrt(variance[i])
            scaled = min(max(move / (volatility + 1e-12), -LARGEST_RETURN), LARGEST_RETURN)
            features[t, i, 0] = scaled
            for h in range(len(HORIZONS)):
                trends[h, i] += (scaled - trends[h, i]) * (1 / HORIZONS[h])
                # Scaled so that each has variance 1 on a random walk.
                features[t, i, h + 1] = trends[h, i] * math.sqrt(2 * HORIZONS[h] - 1)
            features[t, i, 4] = volatility * 1e4
            features[t, i, 5] = half_spread[t, i] / level * 1e4
            features[t, i, 6] = imbalance[t, i]
            quote = quotes[t, i]
            quote["mid"], quote["half_spread"] = price, half_spread[t, i]
            quote["variance"] = variance[i] * level * level
            quote["eta"], quote["volume"] = volatility * level / 2, volume[t, i]
