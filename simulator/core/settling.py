"""One tick in one compiled call: risk, matching and the ledger, in that order.

`account` is Account.arrays. `market` holds the quotes at the decision, the next quotes, the fill
quotes, and the times of the two ticks.
"""

import numpy as np

from ..matching import resting, taking
from ..support.durations import YEAR
from ..support.kernels import Floats, Records, in_place, kernel
from . import ledger, risk
from .ladders import RESTING, admit_ladders
from .portfolio import resize
from .standing import review

Account = tuple[Records, ...]
Market = tuple[Records, Records, Records, int, int]


@in_place
def settle_taking(
    account: Account,
    market: Market,
    target: Floats,
    greedy: Floats,
    stretch: float,
    outcomes: Records,
) -> None:
    """For an account with no resting orders. Its fills, one an instrument, go to its own array."""
    rules, _, books, standings, positions, fills = account
    quotes, next_quotes, met, time_ns, _ = market
    risk.admit(rules, quotes, met, books, standings, target, greedy, stretch, positions, outcomes)
    taking.match(rules, quotes, next_quotes, met, books, positions, outcomes, time_ns, fills)
    _post(account, market, fills, outcomes)


@kernel
def settle_resting(
    account: Account,
    market: Market,
    target: Floats,
    greedy: Floats,
    stretch: float,
    outcomes: Records,
    ladders: tuple[Floats, Floats],
    flow: tuple[Records, Floats],
    queue_model: int,
    orders: Records,
) -> tuple[Records, Records]:
    """Return the fills, and the orders that rest after those that rest now.

    ladders are those asked for and the greedy ones. flow is as `resting.events_before` gives it.
    """
    rules, _, books, standings, positions, _ = account
    quotes, met = market[0], market[2]
    risk.admit(rules, quotes, met, books, standings, target, greedy, stretch, positions, outcomes)
    allowed, bounds = admit_ladders(rules, quotes, books, standings, ladders, positions, outcomes)
    admitted = (positions, allowed, bounds)
    fills, after = resting.match(
        rules, market, flow, books, standings, orders, admitted, queue_model, outcomes
    )
    _post(account, market, fills, outcomes)
    if standings[0]["halt"]:
        standings[0]["reserved"] = 0.0
        return fills, np.zeros(after.shape, RESTING)
    return fills, after


@in_place
def _post(account: Account, market: Market, fills: Records, outcomes: Records) -> None:
    rules, first_rules, books, standings, _, _ = account
    quotes, next_quotes, met, time_ns, next_time_ns = market
    standing, years = standings[0], (next_time_ns - time_ns) / YEAR
    ledger.post(rules, quotes, next_quotes, met, fills, years, books, standing, outcomes)
    review(standing, time_ns, next_time_ns)
    if standing["rescaled"]:
        resize(rules, first_rules, next_quotes, books, standing)
