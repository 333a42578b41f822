"""The kernel that fills one account's orders and keeps its books."""

import math
from typing import Any

import numpy as np

from ..support.kernels import Floats, Records, kernel, record
from .costs import exploration_charge, fee, own_impact, risk_penalty

# One instrument's running totals. cash starts at 0, and shift is permanent + transient.
BOOK = record(
    "position",
    "cash",
    "average_price",
    "realised",
    "mark",
    "permanent",
    "transient",
    "shift",
    "gross_pnl",
    "spread",
    "fees",
    "impact",
    "penalty",
    "turnover",
    "fills",
)
# What one decision came to. target is the position reached, as a fraction; mid is the mid in
# force at the fill; denied is 1 where the budget could not cover the charge.
OUTCOME = record(
    "target",
    "quantity",
    "price",
    "mid",
    "spread",
    "fee",
    "impact",
    "charge",
    "denied",
    "pnl",
    "penalty",
)
# A smaller change is the rounding of a 32-bit target that means "hold".
DUST = 1e-6


@kernel
def reachable(rule: Any, quote: Any, held: float, target: float) -> float:
    """Return the position, in units, that an order for a fractional target leads to."""
    if quote["closing"]:
        return 0.0
    size, lot = rule["max_position"], rule["lot_size"]
    low, high = (0.0, held) if rule["opening"] else (-size, size)
    low, high = max(low, held - rule["max_order"]), min(high, held + rule["max_order"])
    wanted = min(max(target * size, low), high)
    if lot:
        lots = min(np.rint(wanted / lot), np.floor(high / lot + DUST))
        wanted = max(lots, np.ceil(low / lot - DUST)) * lot
        if not low - DUST * lot <= wanted <= high + DUST * lot:
            return held
    position = held if abs(wanted - held) < DUST * size else wanted
    return 0.0 if abs(wanted) < DUST * size else position


@kernel
def _track_average_price(book: Any, quantity: float, price: float) -> None:
    held, average = book["position"], book["average_price"]
    after = held + quantity
    closed = math.copysign(min(abs(quantity), abs(held)), held) * (held * quantity < 0)
    book["realised"] += closed * (price - average)
    blended = (held * average + quantity * price) / after
    average = blended if held * quantity > 0 else average
    book["average_price"] = price if held * after <= 0 else average


@kernel
def _fill(rule: Any, quote: Any, fill_quote: Any, book: Any, position: float, out: Any) -> None:
    quantity = position - book["position"]
    # No early return for a hold: a branch that cannot be foreseen costs more than the sums.
    trades = quantity != 0
    half_spread = fill_quote["half_spread"] * fill_quote["cost_scale"]
    impact = book["shift"] + own_impact(rule, quote, quantity) * fill_quote["cost_scale"]
    price = fill_quote["mid"] + impact + math.copysign(half_spread, quantity)
    out["quantity"], out["mid"] = quantity, fill_quote["mid"]
    out["price"] = price if trades else fill_quote["mid"]
    out["spread"] = half_spread * abs(quantity)
    out["impact"] = impact * quantity + 0.0
    out["fee"] = fee(rule, quantity, price)

    _track_average_price(book, quantity, price)
    book["position"] = position
    book["cash"] -= quantity * price + out["fee"]
    book["permanent"] += rule["permanent"] * quantity
    book["transient"] += rule["transient"] * quantity
    book["spread"] += out["spread"]
    book["impact"] += out["impact"]
    book["fees"] += out["fee"]
    book["turnover"] += abs(quantity * price)
    book["fills"] += trades


@kernel
def _hand_over(rule: Any, book: Any, mid: float) -> None:
    """Start a parent order: the block arrives at the mid, free of cost and of old impact."""
    book["cash"] -= (rule["opening"] - book["position"]) * mid
    book["realised"] += book["position"] * (mid - book["average_price"])
    book["position"] = rule["opening"]
    book["average_price"] = book["mark"] = mid
    book["permanent"] = book["transient"] = book["shift"] = 0.0


@kernel
def open_books(rules: Records, quotes: Records, books: Records) -> None:
    for i in range(len(books)):
        _hand_over(rules[i], books[i], quotes[i]["mid"])


@kernel
def settle(
    rules: Records,
    quotes: Records,
    next_quotes: Records,
    fill_quotes: Records,
    books: Records,
    target: Floats,
    greedy: Floats,
    spent: float,
    budget: float,
    halted: bool,
    outcomes: Records,
) -> tuple[float, float, float, float]:
    """Fill the targets decided on `quotes`, then mark at `next_quotes`.

    Return the exploration spent so far, and this tick's P&L, costs and risk penalty.
    """
    pnl = costs = penalty = 0.0
    for i in range(len(books)):
        rule, quote, book, out = rules[i], quotes[i], books[i], outcomes[i]
        held = book["position"]
        position = 0.0 if halted else reachable(rule, quote, held, target[i])
        out["charge"] = out["denied"] = 0.0
        if not fill_quotes[i]["cost_scale"]:
            position = held
        elif greedy[i] != target[i] and not halted:
            fallback = reachable(rule, quote, held, greedy[i])
            charge = exploration_charge(rule, quote, held, position, fallback)
            if spent + charge <= budget:
                spent += charge
                out["charge"] = charge
            else:
                position = fallback
                out["denied"] = 1.0
        _fill(rule, quote, fill_quotes[i], book, position, out)

        # Mark at the unaffected mid: marking at a price that we pushed
        # would reward an agent for its own impact.
        mark = next_quotes[i]["mid"]
        gross = held * (out["mid"] - quote["mid"]) + position * (mark - out["mid"])
        cost = out["spread"] + out["fee"] + out["impact"]
        out["target"] = position / rule["max_position"]
        out["pnl"] = gross - cost
        out["penalty"] = risk_penalty(rule, quote, position)
        book["mark"] = mark
        book["gross_pnl"] += gross
        book["penalty"] += out["penalty"]
        book["transient"] *= rule["decay"]
        book["shift"] = book["permanent"] + book["transient"]
        if quote["closing"] and not halted:
            _hand_over(rule, book, mark)
        pnl += out["pnl"]
        costs += cost
        penalty += out["penalty"]
    return spent, pnl, costs, penalty


@kernel
def quote_charges(
    rules: Records, quotes: Records, held: Floats, target: Floats, greedy: Floats
) -> Floats:
    """Return what `settle` would charge for exploring. Positions are fractions."""
    charges = np.empty(len(rules))
    for i in range(len(rules)):
        rule, quote = rules[i], quotes[i]
        units = held[i] * rule["max_position"]
        asked = reachable(rule, quote, units, target[i])
        fallback = reachable(rule, quote, units, greedy[i])
        charges[i] = exploration_charge(rule, quote, units, asked, fallback)
    return charges
