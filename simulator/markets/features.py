"""Causal features and cost estimates, the same for `stocks` and for files.

Returns are in volatilities: the last one, and exponentially weighted ones over HORIZONS.
Volatility and the half spread are in basis points. Imbalance runs from -1 to 1.
"""

import math
from typing import Any

import numpy as np

from ..support.kernels import kernel, record

FEATURES = ("return_1", "return_5", "return_20", "return_100", "volatility", "spread", "imbalance")
HORIZONS = (5.0, 20.0, 100.0)
VARIANCE_TICKS = 100.0
LARGEST_RETURN = 10.0
LARGEST_FEATURE = 1e18

LEVEL_FIELDS = ("usual_size", "reached_zero")
# What `estimate` remembers of an instrument. price and level are those of the tick before.
FEATURE_STATE = np.dtype(
    [
        *record(*LEVEL_FIELDS, "price", "level", "ticks", "variance").descr,
        ("trends", np.float64, len(HORIZONS)),
    ]
)


@kernel
def level_of(price: float, state: Any) -> float:
    """Return what a move is a share of. state is a record with LEVEL_FIELDS.

    That is the price itself. But oil and spreads can reach zero, and from then on it is at least
    the usual size of the price.
    """
    usual = state["usual_size"]
    usual = usual + (abs(price) - usual) * (1 / VARIANCE_TICKS) if usual else abs(price)
    state["usual_size"] = usual
    if price <= 0:
        state["reached_zero"] = 1.0
    return (max(abs(price), usual) or 1.0) if state["reached_zero"] else price


@kernel
def estimate(state: Any, quote: Any, imbalance: float) -> tuple[float, ...]:
    """Give a quote that has a mid and a half spread its variance and eta. Return its FEATURES."""
    price, level = quote["mid"], level_of(quote["mid"], state)
    spread = quote["half_spread"] / level
    if state["ticks"]:
        last = state["price"]
        move = (price - last) / state["level"] if state["reached_zero"] else price / last - 1
        weight = 1 / min(state["ticks"] + 1, VARIANCE_TICKS)
        state["variance"] += weight * (move * move - state["variance"])
    else:
        # Before any move is seen, the spread is the only hint of their size.
        move, state["variance"] = 0.0, spread**2
    state["price"], state["level"], state["ticks"] = price, level, state["ticks"] + 1
    volatility = math.sqrt(state["variance"])
    quote["variance"], quote["eta"] = state["variance"] * level * level, volatility * level / 2
    scaled = min(max(move / (volatility + 1e-12), -LARGEST_RETURN), LARGEST_RETURN)
    return (
        scaled,
        _trend(state, 0, scaled),
        _trend(state, 1, scaled),
        _trend(state, 2, scaled),
        min(volatility * 1e4, LARGEST_FEATURE),
        min(spread * 1e4, LARGEST_FEATURE),
        imbalance,
    )


@kernel
def _trend(state: Any, place: int, scaled: float) -> float:
    trends, horizon = state["trends"], HORIZONS[place]
    trends[place] += (scaled - trends[place]) * (1 / horizon)
    # Scaled so that each has variance 1 on a random walk.
    return trends[place] * math.sqrt(2 * horizon - 1)
