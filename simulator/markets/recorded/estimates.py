"""What a file does not say about costs and sizes, estimated from its past alone."""

import math

import numpy as np

from ...files import Instrument
from ...files.vendors import is_crypto, is_named
from ...support.kernels import Floats, kernel
from ..base import POSITION_VALUE
from ..features import level_of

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
TINY_PRICE = 0.01
# A price step is that of the last one to two times this many prices, so an odd one is forgotten.
STEP_MEMORY = 500
# A few round trades say little of the step. A quote says at once that it is at most the spread.
TRADES_FOR_A_STEP = 20
ROUND = 10**15  # every step divides a power of ten
STEP_DIGITS, LEAST_STEP = 11, 100  # prices are counted in units this many digits below them


def position_value(kind: str, rows: Instrument, first: int) -> float:
    """Return the default position's worth: 10,000, unless this currency is far too large for that.

    A price may be in bitcoin, and then the first row's size shows what the market bears.
    """
    sizes = [
        column[first]
        for column in (rows.volume, rows.bid_size, rows.ask_size)
        if column is not None
    ]
    worth = max(sizes, default=0.0) * rows.price[first]
    unknown = rows.price[first] < TINY_PRICE and not is_crypto(rows.name)
    in_coin = rows.price[first] < 1 and (unknown or is_named("quoted_in_coin", rows.name))
    if not in_coin or not 0 < worth * HOPELESS_ROWS < POSITION_VALUE:
        return POSITION_VALUE
    return 10.0 ** math.floor(math.log10(worth * (1 if kind == "bars" else ROWS_IN_A_POSITION)))


class SpreadEstimator:
    """Gives each row a half spread, wide enough that bid-ask bounce earns nothing."""

    def __init__(self, kind: str) -> None:
        self._lag, self._least_still = (RUN_TRADES, 0.0) if kind == "trades" else (1, STILL_BARS)
        self._recent, self._rows = np.empty(0), 0
        self._level, self._reversals, self._covariance = np.zeros(5), np.zeros(4), np.zeros(2)

    def update(self, price: Floats) -> Floats:
        path, level = np.empty(len(self._recent) + len(price)), np.empty(len(price))
        start = len(self._recent)
        path[:start] = self._recent
        _positive_path(price, self._level, path[start:], level)
        offset = self._rows - start
        share = _bounce(path, start, offset, self._lag, self._covariance)
        reversals = _half_reversals(path, start, offset, self._least_still, self._reversals)
        self._recent, self._rows = path[-2 * self._lag :].copy(), self._rows + len(price)
        np.maximum(share, reversals, out=share)
        return np.maximum(share, LEAST_HALF_SPREAD, out=share) * level


@kernel
def _positive_path(price: Floats, state: Floats, path: Floats, level: Floats) -> None:
    """Give the price itself or, once that has reached zero, a positive one with its returns."""
    for t in range(len(price)):
        last_level, last_price, last_path = state[2], state[3], state[4]
        level[t] = level_of(price[t], state)
        path[t] = price[t] if last_level or price[t] > 0 else 1.0
        if state[1] and last_level:
            path[t] = last_path * math.exp(min(max((price[t] - last_price) / last_level, -1), 1))
        state[2], state[3], state[4] = level[t], price[t], path[t]


@kernel
def _half_reversals(
    price: Floats, start: int, offset: int, least_still: float, state: Floats
) -> Floats:
    """Half the mean size of the price changes that undo the one before, as a share of price.

    It counts while at least that share of the recent rows changed nothing.
    """
    halves = np.zeros(len(price) - start)
    mean, last_move, still, count = state
    for t in range(max(start, 1), len(price)):
        move = 2 * (price[t] - price[t - 1]) / (price[t] + price[t - 1])
        if move * last_move < 0:
            count += 1
            mean += (abs(move) - mean) / min(count, REVERSAL_MEMORY)
        if move:
            last_move = move
        still += ((move == 0) - still) / min(offset + t, REVERSAL_MEMORY)
        halves[t - start] = mean / 2 * (still >= least_still)
    state[0], state[1], state[2], state[3] = mean, last_move, still, count
    return halves


@kernel
def _bounce(price: Floats, start: int, offset: int, lag: int, state: Floats) -> Floats:
    """Roll's estimate: bounce makes successive returns covary by minus the half spread squared.

    It counts only when beyond chance, or a daily file's noise would pass for a wide spread.
    """
    halves = np.zeros(len(price) - start)
    mean, square = state
    for t in range(2 * lag, len(price)):
        middle = price[t - lag]
        product = math.log(price[t] / middle) * math.log(price[t - 2 * lag] / middle)
        count = min(offset + t - 2 * lag + 1, COVARIANCE_MEMORY * lag)
        mean += (product - mean) / count
        square += (product * product - square) / count
        if mean > STANDARD_ERRORS * math.sqrt(square * lag / count):
            halves[t - start] = min(math.sqrt(mean), 0.5)
    state[0], state[1] = mean, square
    return halves


class StepEstimator:
    """The price step is the largest that all recent prices are multiples of, or 0 if none is."""

    def __init__(self, instruments: int) -> None:
        self._units = np.zeros(instruments)
        self._state = np.zeros((instruments, 6), np.int64)

    def update(self, mid: Floats, half_spread: Floats, shares: Floats) -> Floats:
        """Take [ticks, instruments] arrays. The half spread is 0 where there are no quotes."""
        return _steps(mid, half_spread, shares, self._units, self._state)


@kernel
def _steps(
    mid: Floats, half_spread: Floats, shares: Floats, units: Floats, state: Floats
) -> Floats:
    steps = np.zeros_like(mid)
    for t in range(mid.shape[0]):
        for i in range(mid.shape[1]):
            price, half, own = mid[t, i] / shares[t, i], half_spread[t, i] / shares[t, i], state[i]
            if not units[i] and price:
                units[i] = 10.0 ** (STEP_DIGITS - math.floor(math.log10(abs(price) + half)))
            if not units[i] or (abs(price) + half) * units[i] > 1e15:
                continue
            step, recent, count, last_bid, last_ask, quoted = own
            bid, ask = round((price - half) * units[i]), round((price + half) * units[i])
            if bid != last_bid or ask != last_ask:
                if not recent or bid % recent or ask % recent:
                    recent = math.gcd(math.gcd(recent or ROUND, bid), ask)
                    step = math.gcd(step, recent)
                count, quoted = count + 1, quoted | (bid != ask)
                if count % STEP_MEMORY == 0:
                    step, recent = recent, 0
                own[0], own[1], own[2], own[3], own[4], own[5] = (
                    step,
                    recent,
                    count,
                    bid,
                    ask,
                    quoted,
                )
            if step >= LEAST_STEP and (quoted or count >= TRADES_FOR_A_STEP):
                steps[t, i] = step / units[i] * shares[t, i]
    return steps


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
