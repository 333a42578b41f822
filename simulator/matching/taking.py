"""Orders that take: each fills at once, at the quote, and pays spread and impact."""

import math
from typing import Any

from ..core import ledger
from ..core.costs import fee, own_impact
from ..core.tape import ENDED
from ..support.kernels import Floats, Records, in_place, kernel


@kernel
def take(
    rule: Any, quote: Any, fill_quote: Any, shift: float, held: float, position: float, fill: Any
) -> None:
    # No early return for a hold: a branch that cannot be foreseen costs more than the sums.
    quantity = position - held
    half_spread = fill_quote["half_spread"] * fill_quote["cost_scale"]
    impact = shift + own_impact(rule, quote, quantity) * fill_quote["cost_scale"]
    price = fill_quote["mid"] + impact + math.copysign(half_spread, quantity)
    fill["reason"], fill["quantity"], fill["position"] = ledger.TAKEN, quantity, position
    fill["price"], fill["mid"] = price if quantity else fill_quote["mid"], fill_quote["mid"]
    fill["spread"] = half_spread * abs(quantity)
    fill["impact"] = impact * quantity + 0.0
    fill["fee"] = fee(rule, quantity, price)


@kernel
def cash_out(last_quote: Any, held: float, fill: Any) -> None:
    """An instrument that has ended is closed at its last price. There is no market to pay."""
    fill["reason"], fill["quantity"], fill["position"] = ledger.ENDED, 0.0 - held, 0.0
    fill["price"] = fill["mid"] = last_quote["mid"]
    fill["spread"] = fill["impact"] = fill["fee"] = 0.0


@in_place
def match(
    rules: Records,
    quotes: Records,
    next_quotes: Records,
    fill_quotes: Records,
    books: Records,
    positions: Floats,
    outcomes: Records,
    time_ns: int,
    fills: Records,
) -> None:
    """Write one fill for each instrument. That of a hold has a quantity of 0."""
    for i in range(len(books)):
        book, fill = books[i], fills[i]
        fill["instrument"], fill["time_ns"], fill["charge"] = i, time_ns, outcomes[i]["charge"]
        if next_quotes[i]["status"] == ENDED:
            cash_out(next_quotes[i], book["position"], fill)
        else:
            held, shift = book["position"], book["shift"]
            take(rules[i], quotes[i], fill_quotes[i], shift, held, positions[i], fill)
