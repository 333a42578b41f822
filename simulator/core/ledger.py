"""The last step of settling: fills and carry go into the books, which are then marked."""

import math
from typing import Any

import numpy as np

from ..support.kernels import Records, in_place, kernel, record
from .costs import risk_penalty

# One instrument's running totals. cash starts at 0, shift is permanent + transient, and asked is
# the last target.
HOLDING = record(
    *("position", "cash", "average_price", "realised", "mark", "permanent", "transient", "shift"),
    *("gross_pnl", "spread", "fees", "impact", "penalty", "turnover", "fills"),
    *("carry", "maker_fills", "maker_turnover", "maker_pnl", "asked"),
)
# mid is the mid in force, position the one that the fill leaves, and charge its exploration.
FILL = np.dtype(
    [(field, np.int64) for field in ("instrument", "time_ns", "reason")]
    + record("quantity", "price", "mid", "spread", "fee", "impact", "charge", "position").descr
)
# The first two take. The others are why a resting order filled.
REASONS = ("taken", "ended", "queue", "trade-through", "crossed")
TAKEN, ENDED, QUEUE, TRADE_THROUGH, CROSSED = range(len(REASONS))
# What one decision came to. target is the position reached, as a fraction. quantity, price and mid
# are those of what was taken. denied is 1 where the budget could not cover exploring. largest is
# the largest position in force, and halted a place in HALT_REASONS. bought and sold
# are the units of resting orders, and maker_pnl is what those fills are worth at the next mid.
# A fresh bid above sold_down_to, or a fresh ask below bought_up_to, would have filled. dividend,
# funding and lapsed say what any order met, so that an account learns of them though it be flat.
OUTCOME = record(
    *("target", "quantity", "price", "mid", "spread", "fee", "impact", "charge", "denied"),
    *("pnl", "penalty", "carry", "largest", "halted", "dividend", "funding", "lapsed"),
    *("bought", "sold", "maker_turnover", "maker_fills", "maker_pnl"),
    *("sold_down_to", "bought_up_to"),
)
_NOTHING = np.zeros(1, OUTCOME)


@in_place
def clear(outcomes: Records, instrument: int) -> None:
    outcomes[instrument] = _NOTHING[0]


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
def _count_maker_fill(totals: Any, quantity: float, price: float, next_mid: float) -> None:
    totals["maker_fills"] += 1
    totals["maker_turnover"] += abs(quantity * price)
    totals["maker_pnl"] += quantity * (next_mid - price)


@kernel
def _post_fill(rule: Any, fill: Any, next_mid: float, book: Any, out: Any) -> None:
    """Until the instrument is marked, out["pnl"] is before costs."""
    quantity, price = fill["quantity"], fill["price"]
    out["pnl"] += book["position"] * (fill["mid"] - book["mark"])
    out["spread"] += fill["spread"]
    out["fee"] += fill["fee"]
    out["impact"] += fill["impact"]
    if fill["reason"] < QUEUE:
        out["quantity"] += quantity
        out["price"], out["mid"] = price, fill["mid"]
        book["permanent"] += rule["permanent"] * quantity
        book["transient"] += rule["transient"] * quantity
    else:
        out["bought"] += max(quantity, 0.0)
        out["sold"] += max(-quantity, 0.0)
        out["charge"] += fill["charge"]
        _count_maker_fill(out, quantity, price, next_mid)
        _count_maker_fill(book, quantity, price, next_mid)
    _track_average_price(book, quantity, price)
    book["position"], book["mark"] = fill["position"], fill["mid"]
    book["cash"] -= quantity * price + fill["fee"]
    book["turnover"] += abs(quantity * price)
    book["fills"] += quantity != 0


@kernel
def _mark(
    rule: Any, quote: Any, fill_quote: Any, next_mid: float, years: float, book: Any, out: Any
) -> None:
    position = book["position"]
    held_before = position - out["quantity"] - out["bought"] + out["sold"]
    carry = held_before * fill_quote["dividend"] + position * fill_quote["funding"]
    carry += min(position, 0.0) * abs(quote["mid"]) * rule["borrow_rate"] * years
    # Mark at the unaffected mid: marking at a price that we pushed
    # would reward an agent for its own impact.
    gross = out["pnl"] + position * (next_mid - book["mark"]) + carry
    out["target"], out["carry"] = position / rule["max_position"], carry + 0.0
    out["dividend"], out["funding"] = fill_quote["dividend"], fill_quote["funding"]
    out["lapsed"] = fill_quote["cost_scale"] == 0
    out["largest"] = rule["max_position"]
    out["pnl"] = gross - (out["spread"] + out["fee"] + out["impact"])
    out["penalty"] = risk_penalty(rule, quote, position)
    book["mark"] = next_mid
    book["cash"] += carry
    book["carry"] += carry
    book["gross_pnl"] += gross
    book["spread"] += out["spread"]
    book["fees"] += out["fee"]
    book["impact"] += out["impact"]
    book["penalty"] += out["penalty"]
    book["transient"] *= rule["decay"]
    book["shift"] = book["permanent"] + book["transient"]


@kernel
def _hand_over(rule: Any, quote: Any, book: Any) -> None:
    """Start afresh. A parent order's block arrives at the mid, free of cost and of old impact."""
    mid, block = quote["mid"], -rule["opening"] if quote["buying"] else rule["opening"]
    book["cash"] -= (block - book["position"]) * mid
    book["realised"] += book["position"] * (mid - book["average_price"])
    book["position"] = block
    book["average_price"] = book["mark"] = mid
    book["permanent"] = book["transient"] = book["shift"] = 0.0


@in_place
def open_books(rules: Records, quotes: Records, books: Records) -> None:
    for i in range(len(books)):
        _hand_over(rules[i], quotes[i], books[i])


@in_place
def post(
    rules: Records,
    quotes: Records,
    next_quotes: Records,
    fill_quotes: Records,
    fills: Records,
    years: float,
    books: Records,
    standing: Any,
    outcomes: Records,
) -> None:
    """Book a tick. fills are in the order of their instruments, and within each, of time."""
    pnl = costs = penalty = exposure = 0.0
    posted = 0
    for i in range(len(books)):
        rule, quote, book, out = rules[i], quotes[i], books[i], outcomes[i]
        next_mid = next_quotes[i]["mid"]
        while posted < len(fills) and fills[posted]["instrument"] == i:
            _post_fill(rule, fills[posted], next_mid, book, out)
            posted += 1
        _mark(rule, quote, fill_quotes[i], next_mid, years, book, out)
        out["halted"] = standing["halt"]
        if quote["closing"] and not standing["halt"]:
            _hand_over(rule, next_quotes[i], book)
            standing["parent_orders"] += rule["opening"] != 0
        pnl += out["pnl"]
        costs += out["spread"] + out["fee"] + out["impact"]
        penalty += out["penalty"]
        exposure += abs(book["position"] * next_mid)
    standing["exposure"] = exposure
    standing["pnl"] += pnl
    standing["costs"] += costs
    standing["penalty"] += penalty
