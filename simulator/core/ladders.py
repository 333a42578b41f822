"""The risk step for limit orders: price steps, lots, limits and the exploration budget."""

import math
from typing import Any

import numpy as np

from ..support.kernels import Floats, Records, in_place, kernel, record
from .costs import quoted_cost
from .order import ASK, BID
from .portfolio import equity_of, exposure
from .risk import DUST, position_range
from .tape import OPEN

# One limit order. A ladder is [side, orders], best price first, and an empty place has size 0.
# size is what is left of `placed`. ahead is infinite while the queue is unknown. reserve is the
# budget held back for each unit, spent on a fill unless its cause went through greedy_price. The
# rest is the matcher's: the level's last size, what has traded there since, and the size of a
# crossing quote that has been used already.
RESTING = record(
    "price", "size", "ahead", "placed", "reserve", "greedy_price", "level", "traded", "crossed"
)
# How near two prices are, as a share of their size, when only rounding parts them.
SAME_PRICE = 1e-10
QUOTE_SIZE = 0.2


@kernel
def usual_size(rule: Any, position: float) -> float:
    """Return the fraction quoted by default: the rest of a parent order, a lot, or a fifth."""
    if rule["opening"]:
        return abs(position)
    return rule["lot_size"] / rule["max_position"] if rule["lot_size"] else QUOTE_SIZE


@kernel
def betterment(side: int, price: float, other: float) -> int:
    """Return 1 if `price` is the better one for this side to offer, -1 if `other` is, else 0."""
    gap = price - other if side == BID else other - price
    rounding = SAME_PRICE * (abs(price) + 1e-3)
    return int(gap > rounding) - int(gap < -rounding)


@kernel
def whole_lots(rule: Any, units: float) -> float:
    lot = rule["lot_size"]
    units = np.floor(units / lot + DUST) * lot if lot else units
    return units if units > DUST * rule["max_position"] else 0.0


@in_place
def _write(rule: Any, quote: Any, held: float, side: int, asked: Floats, ladder: Records) -> None:
    """Turn one side's (price, fraction) pairs into orders in units, best price first."""
    for order in ladder:
        order["price"] = order["size"] = order["reserve"] = order["greedy_price"] = 0.0
    # A parent order is only ever worked towards flat.
    wrong_way = rule["opening"] and (held >= 0 if side == BID else held <= 0)
    if wrong_way or quote["closing"] or quote["status"] != OPEN:
        return
    count, step, sign = 0, quote["tick_size"], 1.0 if side == BID else -1.0
    for place in range(len(asked)):
        price = asked[place, 0]
        size = whole_lots(rule, min(asked[place, 1] * rule["max_position"], rule["max_order"]))
        if not size:
            continue
        if step:
            stepped = sign * np.floor(sign * price / step + 1e-4) * step
            price = stepped if betterment(side, stepped, price) else price
        at = count
        while at and betterment(side, price, ladder[at - 1]["price"]) > 0:
            ladder[at]["price"], ladder[at]["size"] = (
                ladder[at - 1]["price"],
                ladder[at - 1]["size"],
            )
            at -= 1
        ladder[at]["price"], ladder[at]["size"] = price, size
        count += 1


@in_place
def _total(ladder: Records) -> float:
    total = 0.0
    for order in ladder:
        total += order["size"]
    return total


@in_place
def _reserve(rule: Any, quote: Any, side: int, ladder: Records, greedy: Records) -> float:
    """Reserve the cost of undoing each fill that the greedy orders might not have had."""
    covered, best, reserved = _total(greedy), greedy[0]["price"], 0.0
    for order in ladder:
        covered -= order["size"]
        larger = covered < -DUST * rule["max_position"]
        if order["size"] and (larger or betterment(side, order["price"], best) > 0):
            cost = quoted_cost(rule, quote, -order["size"] if side == BID else order["size"])
            order["reserve"] = cost / order["size"]
            order["greedy_price"] = (-math.inf if side == BID else math.inf) if larger else best
            reserved += cost
    return reserved


@kernel
def admit_ladders(
    rules: Records,
    quotes: Records,
    books: Records,
    standings: Records,
    choices: tuple[Floats, Floats],
    positions: Floats,
    outcomes: Records,
) -> tuple[Records, Floats]:
    """Return the orders to rest, and the lowest and highest position that their fills may reach.

    choices are the ladders asked for and the greedy ones. positions will be taken first.
    """
    (asked, greedy), standing, count = choices, standings[0], len(books)
    ladders = np.zeros((count, 2, max(asked.shape[2], greedy.shape[2])), RESTING)
    plain, bounds = np.empty(ladders.shape[2], RESTING), np.empty((count, 2))
    # Orders that rest now can still fill while these are on their way.
    left = standing["budget"] - standing["spent"] - standing["reserved"]
    for i in range(count):
        rule, quote, held = rules[i], quotes[i], books[i]["position"]
        reserved = 0.0
        for side in (BID, ASK):
            _write(rule, quote, held, side, asked[i, side], ladders[i, side])
            _write(rule, quote, held, side, greedy[i, side], plain)
            reserved += _reserve(rule, quote, side, ladders[i, side], plain)
        if reserved and reserved > left:
            outcomes[i]["denied"] = 1.0
            for side in (BID, ASK):
                _write(rule, quote, held, side, greedy[i, side], ladders[i, side])
        else:
            left -= reserved
        bounds[i, 0], bounds[i, 1] = position_range(rule, positions[i])
    if standing["max_leverage"] < math.inf:
        group = count if standing["pooled"] else 1
        for start in range(0, count, group):
            own = slice(start, start + group)
            most = standing["max_leverage"] * equity_of(standing, books, start)
            _share_leverage(quotes[own], positions[own], ladders[own], bounds[own], most)
    return ladders, bounds


@kernel
def _share_leverage(
    quotes: Records, positions: Floats, ladders: Records, bounds: Floats, most: float
) -> None:
    """Narrow the bounds, so that no set of fills takes the exposure past `most`."""
    extra = np.empty(len(positions))
    for i, position in enumerate(positions):
        lowest = max(position - _total(ladders[i, ASK]), bounds[i, 0])
        highest = min(position + _total(ladders[i, BID]), bounds[i, 1])
        extra[i] = max(abs(lowest), abs(highest)) - abs(position)
    room, wanted = max(most - exposure(quotes, positions), 0.0), exposure(quotes, extra)
    if wanted > room:
        for i, position in enumerate(positions):
            largest = abs(position) + extra[i] * room / wanted
            bounds[i, 0], bounds[i, 1] = max(bounds[i, 0], -largest), min(bounds[i, 1], largest)


@in_place
def ladder_fault(quotes: Records, ladders: Floats) -> int:
    """Return why limit orders are refused, as a place in risk.FAULTS."""
    worst = 0
    for i in range(len(quotes)):
        for side in (BID, ASK):
            for place in range(ladders.shape[2] * (quotes[i]["status"] == OPEN)):
                price, size = ladders[i, side, place]
                if size and not math.isfinite(price + size):
                    return 2
                worst = max(worst, 3 * (size < 0))
    return worst
