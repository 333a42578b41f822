"""Evidence from a series of P&L: the chance of luck, and an interval for the total."""

import math

import numpy as np

from ...simulator.support.kernels import Floats
from ...simulator.support.randomness import random_stream

RESAMPLES = 4_000
# A weighted sum of random signs, scaled to variance 1, has a tail at most this many times the
# normal one (Bentkus and Dzindzalieva). Two equal weights reach the bound.
TAIL_RATIO = 1 / (2 * math.erfc(1))


def growth(returns: Floats) -> Floats:
    """Return logarithms, which add up as returns compound. A total loss stays finite."""
    return np.log1p(np.maximum(returns, -1 + 1e-9))


def block_length(periods: int) -> int:
    return max(1, round(periods ** (1 / 3)))


def chance_of_luck(gains: Floats) -> float:
    """Bound the chance of so high a total if each gain could as well have been a loss.

    Sizes are taken as they came and only signs as random, so the bound holds for short series,
    heavy tails and rare trades. Gains that come in runs are one piece of evidence, so the
    periods are also tested in blocks, and the weaker result counts.
    """
    blocks = np.add.reduceat(gains, np.arange(0, len(gains), block_length(len(gains))))
    total = float(gains.sum())
    if total <= 0:
        return 1.0
    score = total / math.sqrt(max(gains @ gains, blocks @ blocks))
    return min(1.0, TAIL_RATIO * math.erfc(score / math.sqrt(2)) / 2)


def total_interval(gains: Floats, level: float) -> tuple[float, float]:
    """Return a circular block-bootstrap interval for the sum, which misses with chance level."""
    periods, length = len(gains), block_length(len(gains))
    blocks = np.convolve(np.concatenate([gains, gains[: length - 1]]), np.ones(length), "valid")
    draws = random_stream(0, "bootstrap").choice(blocks, (RESAMPLES, max(1, periods // length)))
    totals = draws.mean(axis=1) * periods / length
    low, high = np.quantile(totals, [level / 2, 1 - level / 2])
    return float(low), float(high)
