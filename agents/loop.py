"""The desk's loop in one process. Backtests, training and evaluation all run on it."""

from collections.abc import Iterable, Iterator, Sequence

from .runner import Runner
from ..simulator.support.kernels import Records
from ..simulator.core.tape import Tick
from ..simulator.core.venue import Venue


def play(
    venue: Venue, runners: Sequence[Runner], later_ticks: Iterable[Tick]
) -> Iterator[dict[str, Records]]:
    """Trade from the venue's tick on. Yield each account's outcomes as each tick is settled."""
    seats = [(runner, venue.open(runner.name)) for runner in runners]
    outcomes: dict[str, Records] = {}
    for next_tick in later_ticks:
        for runner, account in seats:
            order = runner.decide(account.observe(venue.tick), outcomes.get(runner.name))
            venue.accept(runner.name, *order)
            runner.learn()
        outcomes = venue.settle(next_tick)
        yield outcomes
