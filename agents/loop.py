"""The one tick loop. Backtests, rehearsal, training, evaluation and the checker all run on it."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..simulator.core.ledger import FILL, OUTCOME
from ..simulator.core.tape import Tape, Tick
from ..simulator.core.venue import Venue
from ..simulator.support.kernels import Floats, Records
from .scripted import Scripted, trade_tape

if TYPE_CHECKING:
    from ..simulator.journal.transcript import Transcript
    from .runner import Runner


def play(
    venue: Venue, runners: Sequence["Runner"], later_ticks: Iterable[Tick], rehearsal: bool = False
) -> Iterator[dict[str, Records]]:
    """Trade from the venue's tick on. Yield each account's outcomes as each tick is settled."""
    accounts = [(runner, venue.open(runner.name)) for runner in runners]
    for next_tick in later_ticks:
        for runner, account in accounts:
            obs = account.observe(venue.tick)
            obs.rehearsal = rehearsal
            venue.accept(runner.name, runner.decide(obs, venue.outcomes.get(runner.name)))
            runner.learn()
        yield venue.settle(next_tick)


def play_tape(
    venue: Venue, runners: Sequence["Runner"], tape: Tape, transcript: "Transcript | None" = None
) -> dict[str, Records]:
    """Trade through the ticks that follow the venue's. Return outcomes, [ticks, instruments].

    Scripted rules run in compiled code. No account feels another, so they may go ahead.
    """
    first, played = venue.tick.number + 1, {}
    for runner in runners:
        venue.open(runner.name)
        if isinstance(runner.agent, Scripted) and not runner.avoided and type(venue) is Venue:
            played[runner.name] = trade_tape(venue, runner.name, runner.agent, tape)
    if len(played) < len(venue.accounts):
        rest = copy.copy(venue) if played else venue
        rest.accounts = {name: one for name, one in venue.accounts.items() if name not in played}
        slow = [runner for runner in runners if runner.name not in played]
        played |= _play_and_keep(rest, slow, tape, transcript is not None)
        venue.outcomes = rest.outcomes
    venue.tick = next(tape[-1:].ticks(first + len(tape) - 1))
    if transcript:
        transcript.add_ticks(first, tape)
        for runner in runners:
            transcript.add_account(runner.name, *played[runner.name])
    return {runner.name: played[runner.name][0] for runner in runners}


def _play_and_keep(
    venue: Venue, runners: Sequence["Runner"], tape: Tape, with_fills: bool
) -> dict[str, tuple[Records, Records, Floats]]:
    # As bytes, since NumPy copies records field by field.
    kept = [(runner.name, venue.open(runner.name), bytearray(), []) for runner in runners]
    for settled in play(venue, runners, tape.ticks(venue.tick.number + 1)):
        for name, account, outcomes, fills in kept:
            outcomes.extend(settled[name].tobytes())
            if with_fills:
                fills.append(account.fills_and_holds.tobytes())
    played = {}
    for name, _, outcomes, parts in kept:
        fills = np.frombuffer(b"".join(parts), FILL)
        rows = np.arange(len(parts)).repeat(np.array([*map(len, parts)], int) // FILL.itemsize)
        traded = fills["quantity"] != 0
        counts = np.bincount(rows[traded], minlength=len(tape))
        played[name] = np.ndarray(tape.quotes.shape, OUTCOME, outcomes), fills[traded], counts
    return played
