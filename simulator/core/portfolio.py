"""Size that follows the account, and the limit on its leverage."""

import math
from typing import Any

import numpy as np

from ..support.kernels import Floats, Records, copy_of, in_place, kernel
from .tape import UNLISTED
from .terms import Terms

# Near a price of zero, equity would buy any number of units. A unit counts as worth this much.
LEAST_WORTH_VOLATILITIES = 4.0
# A holding that has drifted this far past the leverage limit is cut back to it.
CUT_BACK = 1.5
LEAST_EQUITY = 1e-9


@kernel
def unit_worth(quote: Any) -> float:
    return max(abs(quote["mid"]), LEAST_WORTH_VOLATILITIES * math.sqrt(quote["variance"]))


@in_place
def equity_of(standing: Any, books: Records, first: int) -> float:
    """Return the equity behind an instrument: the account's, or its own where none is pooled."""
    if standing["pooled"]:
        return standing["capital"] + standing["pnl"]
    book = books[first]
    return standing["capital"] / len(books) + book["cash"] + book["position"] * book["mark"]


@kernel
def _restate(rule: Any, first: Any, quote: Any, worth: float) -> None:
    """Size the largest position at `worth`, if any. Its impact in bp and its risk stay the same."""
    price = unit_worth(quote)
    dearer = more = 1.0
    if first["reference_price"] and price:
        dearer = price / first["reference_price"]
        more = worth / price / first["max_position"] if worth else 1.0
    rule["max_position"] = first["max_position"] * more
    rule["permanent"] = first["permanent"] * dearer / more
    rule["transient"] = first["transient"] * dearer / more
    rule["aversion"] = first["aversion"] / (dearer * more)


@in_place
def _share(equity: float, capital: float, quotes: Records) -> float:
    listed = 0
    for i in range(len(quotes)):
        listed += quotes[i]["status"] < UNLISTED
    return max(equity, LEAST_EQUITY * capital) / max(listed, 1)


@in_place
def resize(rules: Records, first: Records, quotes: Records, books: Records, standing: Any) -> None:
    """Bring an account's rules up to these quotes. `first` are those of the terms."""
    group = len(books) if standing["pooled"] else 1
    for start in range(0, len(books), group):
        equity, shown = equity_of(standing, books, start), quotes[start : start + group]
        worth = _share(equity, standing["capital"], shown) * standing["follows_equity"]
        for i in range(start, start + group):
            before = rules[i]["permanent"]
            _restate(rules[i], first[i], quotes[i], worth)
            if before:
                book = books[i]
                book["permanent"] *= rules[i]["permanent"] / before
                book["shift"] = book["permanent"] + book["transient"]


def rules_at(terms: Terms, quotes: Records, equity: float) -> Records:
    """Return the rules of an account with this equity, for those who do not hold its books."""
    if not any(terms.reference_price):
        return terms.rules
    rules = copy_of(terms.rules)
    _restate_all(rules, terms.rules, quotes, equity, terms.capital, terms.follows_equity)
    return rules


@in_place
def _restate_all(
    rules: Records, first: Records, quotes: Records, equity: float, capital: float, follows: bool
) -> None:
    worth = _share(equity, capital, quotes) * follows
    for i in range(len(rules)):
        _restate(rules[i], first[i], quotes[i], worth)


@in_place
def exposure(quotes: Records, positions: Floats) -> float:
    total = 0.0
    for i in range(len(positions)):
        total += abs(positions[i] * quotes[i]["mid"])
    return total


@kernel
def _is_free(quote: Any, fill_quote: Any) -> bool:
    return quote["status"] < UNLISTED and fill_quote["cost_scale"] > 0


@in_place
def limit_leverage(
    rules: Records,
    quotes: Records,
    fill_quotes: Records,
    books: Records,
    positions: Floats,
    most: float,
) -> float:
    """Scale positions down to an exposure of `most`, and return the scale of those that move.

    Only what meets a price is free to trade. Those that the order leaves alone stay as they are,
    unless they alone are past the limit.
    """
    moving = kept = stuck = 0.0
    trades = False
    for i in range(len(positions)):
        value, moves = abs(positions[i] * quotes[i]["mid"]), positions[i] != books[i]["position"]
        free = _is_free(quotes[i], fill_quotes[i])
        trades |= moves
        moving += value * moves
        kept += value * (free and not moves)
        stuck += value * (not (free or moves))
    if moving + kept + stuck <= most * (1 + 1e-12 if trades else CUT_BACK):
        return 1.0
    everything = kept + stuck > most
    room, scaled = (most - stuck, moving + kept) if everything else (most - stuck - kept, moving)
    scale = max(room, 0.0) / scaled if scaled else 0.0
    for i in range(len(positions)):
        moves = positions[i] != books[i]["position"]
        if moves or (everything and _is_free(quotes[i], fill_quotes[i])):
            lot, position = rules[i]["lot_size"], positions[i] * scale
            positions[i] = (
                np.trunc(position / lot + math.copysign(1e-9, position)) * lot if lot else position
            )
    return scale if trades else 1.0
