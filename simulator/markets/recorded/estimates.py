"""What a file does not say about costs and sizes, estimated from its past alone."""

import math
from typing import Any

import numpy as np

from ...files import Instrument
from ...files.vendors import is_crypto, is_named
from ...support.kernels import Floats, Records, in_place, kernel, record
from ..base import POSITION_VALUE
from ..features import LEVEL_FIELDS, level_of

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
PATH_MEMORY = 64  # over twice RUN_TRADES

# price, level and path are those of the row before.
SPREAD_STATE = record(
    *(*LEVEL_FIELDS, "price", "level", "path"),
    *("reversal", "reversals", "last_move", "still", "product", "square"),
)
STEP_STATE = np.dtype(
    [("units", np.float64)]
    + [(field, np.int64) for field in ("step", "recent", "count", "bid", "ask", "quoted")]
)
VOLUME_STATE = record("mean", "seen")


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
        self._state, self._path, self._rows = np.zeros(1, SPREAD_STATE), np.zeros(PATH_MEMORY), 0

    def update(self, price: Floats) -> Floats:
        halves, first = np.empty(len(price)), self._rows
        self._rows += len(price)
        _half_spreads(price, first, self._lag, self._least_still, self._state, self._path, halves)
        return halves


@in_place
def _half_spreads(
    price: Floats,
    first: int,
    lag: int,
    least_still: float,
    states: Records,
    path: Floats,
    halves: Floats,
) -> None:
    """first is the number of rows that came before. path is a ring of the latest of them."""
    state = states[0]
    for t in range(len(price)):
        row, before, share = first + t, state["path"], LEAST_HALF_SPREAD
        now = path[row % PATH_MEMORY] = _positive_path(state, price[t])
        if row:
            share = max(share, _half_reversal(state, before, now, row, least_still))
        if row >= 2 * lag:
            middle, oldest = path[(row - lag) % PATH_MEMORY], path[(row - 2 * lag) % PATH_MEMORY]
            product = math.log(now / middle) * math.log(oldest / middle)
            share = max(share, _bounce(state, product, row - 2 * lag + 1, lag))
        halves[t] = share * state["level"]


@kernel
def _positive_path(state: Any, price: float) -> float:
    """Give the price itself or, once that has reached zero, a positive one with its returns."""
    level, last_level = level_of(price, state), state["level"]
    path = price if last_level or price > 0 else 1.0
    if state["reached_zero"] and last_level:
        path = state["path"] * math.exp(min(max((price - state["price"]) / last_level, -1), 1))
    state["level"], state["price"], state["path"] = level, price, path
    return path


@kernel
def _half_reversal(state: Any, before: float, now: float, rows: int, least_still: float) -> float:
    """Half the mean size of the price changes that undo the one before, as a share of price.

    It counts while at least that share of the recent rows changed nothing.
    """
    move, mean = 2 * (now - before) / (now + before), state["reversal"]
    # As a number, since a branch that goes either way at random is slow.
    reverses = 1.0 * (move * state["last_move"] < 0)
    state["reversals"] += reverses
    mean += reverses * (abs(move) - mean) / min(max(state["reversals"], 1), REVERSAL_MEMORY)
    state["reversal"], state["last_move"] = mean, move or state["last_move"]
    state["still"] += ((move == 0) - state["still"]) / min(rows, REVERSAL_MEMORY)
    return mean / 2 * (state["still"] >= least_still)


@kernel
def _bounce(state: Any, product: float, products: int, lag: int) -> float:
    """Roll's estimate: bounce makes successive returns covary by minus the half spread squared.

    It counts only when beyond chance, or a daily file's noise would pass for a wide spread.
    """
    count = min(products, COVARIANCE_MEMORY * lag)
    state["product"] += (product - state["product"]) / count
    state["square"] += (product * product - state["square"]) / count
    if state["product"] > STANDARD_ERRORS * math.sqrt(state["square"] * lag / count):
        return min(math.sqrt(state["product"]), 0.5)
    return 0.0


@kernel
def price_step(state: Any, mid: float, half_spread: float, shares: float) -> float:
    """Return the largest step that all recent prices are multiples of, or 0 if none is.

    The half spread is 0 where there are no quotes.
    """
    price, half = (mid, half_spread) if shares == 1 else (mid / shares, half_spread / shares)
    if not state["units"] and price:
        state["units"] = 10.0 ** (STEP_DIGITS - math.floor(math.log10(abs(price) + half)))
    units = state["units"]
    if not units or (abs(price) + half) * units > 1e15:
        return 0.0
    bid, ask = round((price - half) * units), round((price + half) * units)
    if bid != state["bid"] or ask != state["ask"]:
        recent = state["recent"]
        if not recent or (recent > 1 and (bid % recent or ask % recent)):
            state["recent"] = math.gcd(math.gcd(recent or ROUND, bid), ask)
            state["step"] = math.gcd(state["step"], state["recent"])
        state["bid"], state["ask"] = bid, ask
        state["quoted"] |= bid != ask
        state["count"] += 1
        if state["count"] % STEP_MEMORY == 0:
            state["step"], state["recent"] = state["recent"], 0
    if state["step"] >= LEAST_STEP and (state["quoted"] or state["count"] >= TRADES_FOR_A_STEP):
        return state["step"] / units * shares
    return 0.0


@kernel
def running_volume(state: Any, size: float) -> float:
    """Average the sizes, leaving out zeros. The state's first mean holds until one is seen."""
    if size > 0:
        state["seen"] += 1
        weight = 1 / min(state["seen"], VOLUME_MEMORY)
        state["mean"] = (1 - weight) * state["mean"] + weight * size
    return state["mean"]
