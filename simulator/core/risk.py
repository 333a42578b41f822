"""The first step of settling: what an order may do, within the limits and the budget."""

import math
from typing import Any

import numpy as np

from ..support.kernels import Floats, Records, in_place, kernel
from .costs import exploration_charge
from .ledger import clear
from .portfolio import equity_of, limit_leverage, unit_worth
from .tape import CLOSED, OPEN

# A smaller change is the rounding of a 32-bit target that means "hold".
DUST = 1e-6
FAULTS = (None, "position_limit", "not_finite", "negative_size")
# Where size follows the account, weights are held to its leverage alone.
UNLIMITED = 1e12
# Costs and drift alone scale a fully invested order a little. Below this, the user is told.
NOTABLE_SCALE = 0.9


@kernel
def fault(rule: Any, quote: Any, held: float, target: float, weights: bool) -> int:
    """Return why a target is refused, as a place in FAULTS. Only an open instrument's can be."""
    if abs(target) <= 1 or quote["status"] != OPEN:
        return 0
    if not math.isfinite(target):
        return 2
    return not weights and abs(target) > max(1.0, abs(held) / rule["max_position"]) * (1 + DUST)


@in_place
def worst_fault(
    rules: Records, quotes: Records, books: Records, target: Floats, weights: bool
) -> int:
    worst = 0
    for i in range(len(rules)):
        worst = max(worst, fault(rules[i], quotes[i], books[i]["position"], target[i], weights))
    return worst


@kernel
def position_range(rule: Any, held: float, stretch: float = 1.0) -> tuple[float, float]:
    """Return the lowest and highest position allowed, in units. One that has drifted may stay."""
    if rule["opening"]:
        return min(held, 0.0), max(held, 0.0)
    size = rule["max_position"] * stretch
    return min(rule["lowest"] * size, held), max(size, held)


@kernel
def reach(rule: Any, quote: Any, held: float, stretch: float = 1.0) -> tuple[float, float]:
    """Return the lowest and highest position that one order can lead to, in units."""
    if quote["closing"]:
        return 0.0, 0.0
    # An order for a closed instrument is one for its reopening, and lapses if there is none.
    if quote["status"] > CLOSED:
        return held, held
    low, high = position_range(rule, held, stretch)
    return max(low, held - rule["max_order"]), min(high, held + rule["max_order"])


@kernel
def reachable(rule: Any, quote: Any, held: float, target: float, stretch: float = 1.0) -> float:
    """Return the position, in units, that an order for a fractional target leads to."""
    size, lot = rule["max_position"], rule["lot_size"]
    low, high = reach(rule, quote, held, stretch)
    if low == high:
        return low
    if not math.isfinite(target):
        return held
    wanted = min(max(target * size, low), high)
    if lot:
        lots = min(np.rint(wanted / lot), np.floor(high / lot + DUST))
        wanted = max(lots, np.ceil(low / lot - DUST)) * lot
        if not low - DUST * lot <= wanted <= high + DUST * lot:
            return held
    position = held if abs(wanted - held) < DUST * max(size, abs(held)) else wanted
    # Dust is closed, unless it is what resting orders have left and the target is to hold it.
    holds = abs(target * size - held) < DUST * abs(held)
    return 0.0 if abs(wanted) < DUST * size and not holds else position


@in_place
def to_fractions(
    rules: Records, quotes: Records, books: Records, standings: Records, weights: Floats
) -> None:
    """Turn fractions of equity into fractions of the largest position."""
    for i in range(len(rules)):
        worth = unit_worth(quotes[i]) * rules[i]["max_position"]
        equity = max(equity_of(standings[0], books, i), 0.0)
        weights[i] = weights[i] * equity / worth if worth else 0.0


@in_place
def admit(
    rules: Records,
    quotes: Records,
    fill_quotes: Records,
    books: Records,
    standings: Records,
    target: Floats,
    greedy: Floats,
    stretch: float,
    positions: Floats,
    outcomes: Records,
) -> None:
    """Write the positions to take, in units, and begin each outcome with what exploring costs."""
    standing = standings[0]
    halted, budget = standing["halt"] != 0, standing["budget"] - standing["reserved"]
    for i in range(len(books)):
        rule, quote, held = rules[i], quotes[i], books[i]["position"]
        clear(outcomes, i)
        position = 0.0 if halted else reachable(rule, quote, held, target[i], stretch)
        if not fill_quotes[i]["cost_scale"]:
            position = held
        elif greedy[i] != target[i] and not halted:
            fallback = reachable(rule, quote, held, greedy[i], stretch)
            charge = exploration_charge(rule, quote, held, position, fallback)
            if standing["spent"] + charge <= budget:
                standing["spent"] += charge
                outcomes[i]["charge"] = charge
            else:
                position = fallback
                outcomes[i]["denied"] = 1.0
        positions[i] = position
    if standing["max_leverage"] < math.inf and not halted:
        _fit_to_equity(rules, quotes, fill_quotes, books, standing, target, positions)


@in_place
def _fit_to_equity(
    rules: Records,
    quotes: Records,
    fill_quotes: Records,
    books: Records,
    standing: Any,
    target: Floats,
    positions: Floats,
) -> None:
    group = len(books) if standing["pooled"] else 1
    for start in range(0, len(books), group):
        own = slice(start, start + group)
        account = (rules[own], quotes[own], fill_quotes[own], books[own], positions[own])
        most = standing["max_leverage"] * max(equity_of(standing, books, start), 0.0)
        standing["scaled_orders"] += limit_leverage(*account, most) < NOTABLE_SCALE
        if standing["follows_equity"]:
            for i in range(start, start + group):
                if _may_drift(rules[i], books[i], target[i], standing["drift"], positions[i]):
                    positions[i] = books[i]["position"]
            # What was left to drift takes up room that the other trades had counted on.
            limit_leverage(*account, most)


@kernel
def _may_drift(rule: Any, book: Any, target: float, band: float, position: float) -> bool:
    """Say whether the agent asks for what it asked before, and the holding is still near that."""
    unchanged = abs(target - book["asked"]) < DUST
    book["asked"] = target if math.isfinite(target) else 0.0
    near = abs(position - book["position"]) < band * rule["max_position"]
    return unchanged and near and position != 0 and book["position"] != 0


@kernel
def quote_charges(
    rules: Records, quotes: Records, held: Floats, target: Floats, greedy: Floats
) -> Floats:
    """Return what `admit` would charge for exploring. Positions are fractions."""
    charges = np.empty(len(rules))
    for i in range(len(rules)):
        rule, quote = rules[i], quotes[i]
        units = held[i] * rule["max_position"]
        asked = reachable(rule, quote, units, target[i])
        fallback = reachable(rule, quote, units, greedy[i])
        charges[i] = exploration_charge(rule, quote, units, asked, fallback)
    return charges
