"""The one tick loop. Backtests, rehearsal, training, evaluation and the checker all run on it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..simulator.core.ledger import OUTCOME
from ..simulator.core.tape import Tape, Tick
from ..simulator.core.venue import Venue
from ..simulator.support.kernels import Records

if TYPE_CHECKING:
    from .runner import Runner


def play(
    venue: Venue, runners: Sequence["Runner"], later_ticks: Iterable[Tick], rehearsal: bool = False
) -> Iterator[dict[str, Records]]:
    """Trade from the venue's tick on. Yield each account's outcomes as each tick is settled."""
    accounts = [(runner, venue.open(runner.name)) for runner in runners]
    outcomes: dict[str, Records] = {}
    for next_tick in later_ticks:
        for runner, account in accounts:
            obs = account.observe(venue.tick)
            obs.rehearsal = rehearsal
            venue.accept(runner.name, runner.decide(obs, outcomes.get(runner.name)))
            runner.learn()
        outcomes = venue.settle(next_tick)
        yield outcomes


def play_tape(venue: Venue, runners: Sequence["Runner"], tape: Tape) -> dict[str, Records]:
    """Trade through the ticks that follow the venue's. Return outcomes, [ticks, instruments]."""
    outcomes = {runner.name: np.empty(tape.quotes.shape, OUTCOME) for runner in runners}
    for row, settled in enumerate(play(venue, runners, tape.ticks(venue.tick.number + 1))):
        for name, rows in outcomes.items():
            rows[row] = settled[name]
    return outcomes
