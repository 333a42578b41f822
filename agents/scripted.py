"""Agents that need no Python on each tick, and so can trade a whole tape in compiled code."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from ..simulator.core import risk
from ..simulator.core.flow import EVENT
from ..simulator.core.ladders import RESTING, ladder_fault
from ..simulator.core.ledger import FILL, OUTCOME
from ..simulator.core.observation import SEEN, fill_seen
from ..simulator.core.order import ASK, BID
from ..simulator.core.settling import Account, Market, settle_resting, settle_taking
from ..simulator.core.tape import Tape, Tick
from ..simulator.core.terms import RULE
from ..simulator.core.venue import Venue
from ..simulator.matching import queues
from ..simulator.matching.resting import events_of
from ..simulator.support.kernels import (
    Floats,
    Records,
    copy_of,
    direct,
    in_place,
    kernel,
    loose_type,
)
from .contract import Agent, Decision, Limit, Observation

REFUSALS = (*risk.FAULTS, "halted")
HALTED = len(REFUSALS) - 1
# What a rule has written.
TARGETS, WEIGHTS, QUOTES = range(3)
# A rule takes one tick's plan [instruments, n], the agent's constants, the Observation's rules,
# quotes and equity, and two arrays to write over: the positions held, and the price and size of
# the order that rests on each side, [instruments, side, 2].
Rule = Callable[[Floats, Floats, Records, Records, float, Floats, Floats], int]
_NUMBERS = [numba.types.Array(numba.float64, rank, "A") for rank in range(4)]
_RULE = numba.int64(
    *(_NUMBERS[2], _NUMBERS[1], *(loose_type(np.empty(0, kind)) for kind in (RULE, SEEN))),
    *(numba.float64, _NUMBERS[1], _NUMBERS[3]),
)
_NO_FLOW = np.empty(0, EVENT), np.empty((0, 0, 2), np.int64)


class Scriptable(Agent):
    @abstractmethod
    def script(self, tick: Tick) -> "Scripted | None":
        """Return what gives the same orders as `act` from this tick on, if anything does."""


class Scripted(Scriptable):
    """It works out from the market alone a `plan`, which is its targets unless it has a `rule`.

    A rule is a kernel that decides from the plan and the account. The desk runs the same one.
    """

    rule: Rule | None = None
    constants: Floats = np.zeros(0)

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        """Return [ticks, instruments], or [ticks, instruments, n]. No tick may use a later one."""
        return np.zeros(quotes.shape)

    def script(self, tick: Tick) -> "Scripted | None":
        return self if type(self).act is Scripted.act and not self.learns() else None

    def act(self, obs: Observation) -> Decision:
        plan = self.plan(obs.tick, obs.quotes[None], obs.rows[None])
        if self.rule is None:
            return Decision(plan[0])
        target, orders = obs.position.copy(), np.zeros((len(obs.rows), 2, 2))
        if (own := obs.own_orders) is not None:
            orders[..., 0], orders[..., 1] = own["price"][..., 0], own["size"][..., 0]
        known = (_numbers(plan)[0], self.constants, obs.rules, obs.quotes, obs.equity)
        form = _compiled(self.rule).call(*known, target, orders)
        if form == QUOTES:
            return Decision(bid=Limit(*orders[:, BID].T), ask=Limit(*orders[:, ASK].T))
        return Decision(weights=target) if form == WEIGHTS else Decision(target)


class Maker(Scripted):
    """Its rule gives QUOTES, so it needs the trades between ticks, which are costly to gather."""


def trade_tape(
    venue: Venue, name: str, agent: Scripted, tape: Tape
) -> tuple[Records, Records, Floats]:
    """Settle one account through the ticks after the venue's, just as the tick loop would.

    Return its outcomes, its fills, and how many of those each tick gave.
    """
    account, tick, later = venue.open(name), venue.tick, tape[:-1]
    blocks = [(tick.number, tick.quotes[None], tick.features[None])]
    blocks += [(tick.number + 1, later.quotes, later.features)] * bool(len(later))
    plans = np.concatenate([_numbers(agent.plan(*block)) for block in blocks])
    count, counts = len(account.books), np.zeros(len(tape), np.int64)
    events, spans = events_of(tape) if isinstance(agent, Maker) else _NO_FLOW
    # An event fills one order on each side at most, and an instrument is taken and may end.
    most_fills = tape.quotes.size * (1 + bool(len(spans))) + 2 * int(np.diff(spans).sum())
    outcomes, fills = np.empty(tape.quotes.shape, OUTCOME), np.empty(most_fills, FILL)
    resting = np.zeros((count, 2, 1), RESTING) if account.resting is None else account.resting
    refused = np.zeros(len(REFUSALS), np.int64)
    # Only a rule looks at the quotes.
    seen = np.empty(count if agent.rule else 0, SEEN)
    _trade(
        _compiled(agent.rule or as_planned),
        (plans, agent.constants),
        (tick.quotes, tape.quotes, tape.fill_quotes, np.append(tick.time_ns, tape.times_ns)),
        (events, spans),
        (account.arrays, resting, queues.MODELS.index(account.terms.queue)),
        (seen, np.empty((2, count)), np.empty((2, count, 2, 1, 2))),
        (outcomes, fills, counts, refused),
    )
    account.resting = resting if resting["size"].any() else None
    for reason, times in zip(REFUSALS, refused.tolist(), strict=True):
        if reason and times:
            venue.refusals[name][reason] += times
    fills = fills[: counts.sum()]
    return outcomes, fills if 2 * len(fills) > most_fills else copy_of(fills), counts


def _numbers(plan: Floats) -> Floats:
    return np.asarray(plan if plan.ndim == 3 else plan[..., None], np.float64)


class _Compiled(numba.types.WrapperAddressProtocol):
    """A rule as compiled code takes it. numba would look its address up anew for every tape."""

    def __init__(self, rule: Any) -> None:
        self.call: Rule = rule.compile(_RULE.args)
        result = rule.get_compile_result(_RULE)
        self._address = numba.types.CompileResultWAP(result).__wrapper_address__()

    def __wrapper_address__(self) -> int:
        return self._address

    def signature(self) -> Any:
        return _RULE


_compiled: Callable[[Rule], Any] = cache(_Compiled)


@in_place
def as_planned(
    plan: Floats,
    constants: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    target: Floats,
    orders: Floats,
) -> int:
    for i in range(len(target)):
        target[i] = plan[i, 0]
    return TARGETS


@partial(direct, first=numba.types.FunctionType(_RULE))
@in_place
def _trade(
    rule: Rule,
    agent: tuple[Floats, Floats],
    tape: tuple[Records, Records, Records, Floats],
    flow: tuple[Records, Floats],
    own: tuple[Account, Records, int],
    room: tuple[Records, Floats, Floats],
    results: tuple[Records, Records, Floats, Floats],
) -> None:
    (plans, constants), (now, quotes, fill_quotes, times_ns), (events, spans) = agent, tape, flow
    (account, resting, _), (seen, targets, ladders) = own, room
    (rules, _, books, standings, _, fills), (outcomes, all_fills, counts, refused) = (
        account,
        results,
    )
    standing, made = standings[0], 0
    for t in range(len(quotes)):
        if len(seen):
            fill_seen(rules, now, books["position"], books["shift"], seen)
        # Each of these holds what the rule asks for, and then what the account has.
        for i in range(len(books)):
            targets[0, i] = targets[1, i] = books[i]["position"] / rules[i]["max_position"]
            for side in range(2 * bool(len(spans))):
                order, size = resting[i, side, 0], rules[i]["max_position"]
                ladders[0, i, side, 0, 0] = ladders[1, i, side, 0, 0] = order["price"]
                ladders[0, i, side, 0, 1] = ladders[1, i, side, 0, 1] = order["size"] / size
        equity = standing["capital"] + standing["pnl"]
        form = rule(plans[t], constants, rules, seen, equity, targets[0], ladders[0, :, :, 0])
        if standing["halt"]:
            fault = HALTED
        elif form == QUOTES:
            fault = ladder_fault(now, ladders[0])
        else:
            fault = risk.worst_fault(rules, now, books, targets[0], form == WEIGHTS)
        refused[fault] += 1
        target, stretch = targets[int(fault > 0)], 1.0
        if form == WEIGHTS and not fault:
            risk.to_fractions(rules, now, books, standings, target)
            stretch = risk.UNLIMITED if standing["follows_equity"] else 1.0
        market = (now, quotes[t], fill_quotes[t], times_ns[t], times_ns[t + 1])
        if form == QUOTES and (not fault or _any_rests(resting)):
            ladder, happened = ladders[int(fault > 0)], (events, spans[t])
            counts[t] = _quote(own, market, target, ladder, happened, outcomes[t], all_fills[made:])
        else:
            settle_taking(account, market, target, target, stretch, outcomes[t])
            counts[t] = _copy_trades(fills, all_fills[made:])
        now, made = quotes[t], made + counts[t]


@kernel
def _quote(
    own: tuple[Account, Records, int],
    market: Market,
    held: Floats,
    ladders: Floats,
    flow: tuple[Records, Floats],
    outcomes: Records,
    kept_fills: Records,
) -> int:
    account, resting, queue_model = own
    fills, after = settle_resting(
        account, market, held, held, 1.0, outcomes, (ladders, ladders), flow, queue_model, resting
    )
    for i in range(len(resting)):
        resting[i, BID, 0], resting[i, ASK, 0] = after[i, BID, 0], after[i, ASK, 0]
    return _copy_trades(fills, kept_fills)


@in_place
def _any_rests(resting: Records) -> bool:
    units = 0.0
    for i in range(len(resting)):
        units += resting[i, BID, 0]["size"] + resting[i, ASK, 0]["size"]
    return units > 0


@in_place
def _copy_trades(fills: Records, kept: Records) -> int:
    count = 0
    for i in range(len(fills)):
        if fills[i]["quantity"]:
            kept[count] = fills[i]
            count += 1
    return count
