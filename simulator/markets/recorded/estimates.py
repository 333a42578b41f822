"""What a file does not say about costs and sizes, estimated from its past alone."""

import math

import numpy as np

from ...files import Instrument
from ...support.kernels import Floats, kernel
from ..base import POSITION_VALUE

LEAST_HALF_SPREAD = 0.5e-4
REVERSAL_MEMORY = 200
COVARIANCE_MEMORY = 1_000
STANDARD_ERRORS = 3.0
# Buys and sells come in runs, so the bounce of trades shows in full only over several of them.
RUN_TRADES = 16
# Bars of which this share leave the price as it was are hardly more than single trades.
STILL_BARS = 0.5
VOLUME_MEMORY = 100
# A row of quotes or trades is a small part of what can be traded, and a bar is all of it.
ROWS_IN_A_POSITION = 100
HOPELESS_ROWS = 1_000


def position_value(kind: str, rows: Instrument, first: int) -> float:
    """Return the default position's worth: 10,000, unless this currency is far too large for that.

    A price below 1 may be in bitcoin, and then the first row's size shows what the market bears.
    """
    sizes = [
        column[first]
        for column in (rows.volume, rows.bid_size, rows.ask_size)
        if column is not None
    ]
    worth = max(sizes, default=0.0) * rows.price[first]
    if rows.price[first] >= 1 or not 0 < worth * HOPELESS_ROWS < POSITION_VALUE:
        return POSITION_VALUE
    return 10.0 ** math.floor(math.log10(worth * (1 if kind == "bars" else ROWS_IN_A_POSITION)))


def estimate_half_spreads(kind: str, price: Floats) -> Floats:
    """Return a half spread for each row, wide enough that bid-ask bounce earns nothing."""
    share = _bounce(price, RUN_TRADES if kind == "trades" else 1)
    np.maximum(share, _half_reversals(price, 0.0 if kind == "trades" else STILL_BARS), out=share)
    return np.maximum(share, LEAST_HALF_SPREAD, out=share) * price


@kernel
def _half_reversals(price: Floats, least_still: float) -> Floats:
    """Half the mean size of the price changes that undo the one before, as a share of price.

    It counts while at least that share of the recent rows changed nothing.
    """
    halves = np.zeros(len(price))
    mean = last_move = still = 0.0
    count = 0
    for t in range(1, len(price)):
        move = 2 * (price[t] - price[t - 1]) / (price[t] + price[t - 1])
        if move * last_move < 0:
            count += 1
            mean += (abs(move) - mean) / min(count, REVERSAL_MEMORY)
        if move:
            last_move = move
        still += ((move == 0) - still) / min(t, REVERSAL_MEMORY)
        halves[t] = mean / 2 * (still >= least_still)
    return halves


@kernel
def _bounce(price: Floats, lag: int) -> Floats:
    """Roll's estimate: bounce makes successive returns covary by minus the half spread squared.

    It counts only when beyond chance, or a daily file's noise would pass for a wide spread.
    """
    halves = np.zeros(len(price))
    mean = square = 0.0
    for t in range(2 * lag, len(price)):
        middle = price[t - lag]
        product = math.log(price[t] / middle) * math.log(price[t - 2 * lag] / middle)
        count = min(t - 2 * lag + 1, COVARIANCE_MEMORY * lag)
        mean += (product - mean) / count
        square += (product * product - square) / count
        if mean > STANDARD_ERRORS * math.sqrt(square * lag / count):
            halves[t] = min(math.sqrt(mean), 0.5)
    return halves


@kernel
def running_volume(sizes: Floats, mean: Floats, seen: Floats) -> Floats:
    """Average [ticks, instruments] sizes, leaving out zeros. `mean` holds until one is seen."""
    volumes = np.empty_like(sizes)
    for t in range(sizes.shape[0]):
        for i in range(sizes.shape[1]):
            if sizes[t, i] > 0:
                seen[i] += 1
                weight = 1 / min(seen[i], VOLUME_MEMORY)
                mean[i] = (1 - weight) * mean[i] + weight * sizes[t, i]
            volumes[t, i] = mean[i]
    return volumes
