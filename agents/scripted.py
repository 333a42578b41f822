"""Rules that need no Python on each tick, and so can trade a whole tape in compiled code."""

from abc import abstractmethod

import numpy as np

from ..simulator.core import risk
from ..simulator.core.account import settle_taking
from ..simulator.core.ledger import FILL, OUTCOME
from ..simulator.core.tape import OPEN, Tape, Tick
from ..simulator.core.venue import Venue
from ..simulator.support.kernels import Floats, Records, kernel
from .contract import Agent, Decision, Observation

REFUSALS = (*risk.FAULTS, "halted")


class Scripted(Agent):
    """Its targets depend on the market alone. One that `drifts` buys and holds instead."""

    drifts = False

    @abstractmethod
    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        """Return [ticks, instruments] for consecutive ticks. None may use a later one."""

    def act(self, obs: Observation) -> Decision:
        if self.drifts:
            terms, held = obs.terms, obs.position.copy()
            limits = (obs.equity, terms.max_leverage or 1.0, terms.drift)
            rebalances = _buy_and_hold(obs.rules, obs.quotes, held, *limits)
            return Decision(weights=held) if rebalances else Decision(held)
        return Decision(self.targets(obs.tick, obs.quotes[None], obs.rows[None])[0])


def trade_tape(
    venue: Venue, name: str, agent: Scripted, tape: Tape
) -> tuple[Records, Records, Floats]:
    """Settle one account through the ticks after the venue's, just as the tick loop would.

    Return its outcomes, its fills, and how many of those each tick gave.
    """
    account, tick = venue.open(name), venue.tick
    later = tape[:-1]
    blocks = [(tick.number, tick.quotes[None], tick.features[None])]
    blocks += [(tick.number + 1, later.quotes, later.features)] * bool(len(later))
    targets = np.concatenate([agent.targets(*block) for block in blocks], dtype=np.float64)
    outcomes, fills = np.zeros(targets.shape, OUTCOME), np.empty(targets.size, FILL)
    counts, refused = np.zeros(len(tape), np.int64), np.zeros(len(REFUSALS), np.int64)
    market = _contiguous(tick, tape)
    _trade(account.arrays, *market, targets, agent.drifts, outcomes, fills, counts, refused)
    for reason, count in zip(REFUSALS, refused.tolist(), strict=True):
        if reason and count:
            venue.refusals[name][reason] += count
    return outcomes, fills[: counts.sum()], counts


def _contiguous(tick: Tick, tape: Tape) -> tuple[Records, Records, Records, Floats]:
    """One layout, so that the loop is compiled once."""
    first, quotes, met = map(np.ascontiguousarray, (tick.quotes, tape.quotes, tape.fill_quotes))
    return first, quotes, met, np.append(tick.time_ns, tape.times_ns)


@kernel
def _buy_and_hold(
    rules: Records, quotes: Records, held: Floats, equity: float, max_leverage: float, band: float
) -> bool:
    """Turn the positions held into weights, if there is a listing to buy or cash to reinvest."""
    weights, new = np.empty(len(held)), np.empty(len(held), np.bool_)
    for i in range(len(held)):
        weights[i] = held[i] * rules[i]["max_position"] * abs(quotes[i]["mid"]) / max(equity, 1e-9)
        new[i] = quotes[i]["status"] == OPEN and held[i] == 0
    invested, total, newcomers = min(max_leverage, 1.0), weights.sum(), new.sum()
    if not newcomers and total >= invested * (1 - band):
        return False
    each = 1 / max(newcomers + np.count_nonzero(weights), 1)
    for i in range(len(held)):
        held[i] = invested * (
            each if new[i] else weights[i] * (1 - each * newcomers) / (total or 1.0)
        )
    return True


@kernel
def _trade(
    account: tuple[Records, ...],
    first_quotes: Records,
    quotes: Records,
    fill_quotes: Records,
    times_ns: Floats,
    targets: Floats,
    drifts: bool,
    outcomes: Records,
    all_fills: Records,
    counts: Floats,
    refused: Floats,
) -> None:
    rules, _, books, standings, fills = account
    standing, held, made = standings[0], np.empty(len(books)), 0
    for t in range(len(quotes)):
        now, target, weights = quotes[t - 1] if t else first_quotes, targets[t], False
        for i in range(len(books)):
            held[i] = books[i]["position"] / rules[i]["max_position"]
        if drifts:
            target[:] = held
            limits = (
                standing["capital"] + standing["pnl"],
                standing["max_leverage"],
                standing["drift"],
            )
            weights = _buy_and_hold(rules, now, target, *limits)
        fault = (
            len(refused) - 1
            if standing["halt"]
            else risk.worst_fault(rules, now, books, target, weights)
        )
        refused[fault] += 1
        if fault:
            target, weights = held, False
        elif weights:
            target = risk.fractions_of(rules, now, books, standings, target)
        stretch, times = risk.UNLIMITED if weights else 1.0, (times_ns[t], times_ns[t + 1])
        settle_taking(
            account, now, quotes[t], fill_quotes[t], *times, target, target, stretch, outcomes[t]
        )
        for i in range(len(fills)):
            if fills[i]["quantity"]:
                all_fills[made] = fills[i]
                made += 1
                counts[t] += 1
