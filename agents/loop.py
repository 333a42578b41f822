"""The one tick loop. Backtests, rehearsal, training, evaluation and the checker all run on it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from ..simulator.core.tape import Tick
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
