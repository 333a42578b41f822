"""The one tick loop. Backtests, rehearsal, training, evaluation and the checker all run on it."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from ..simulator.core.ledger import FILL, OUTCOME
from ..simulator.core.tape import Tape, Tick
from ..simulator.core.venue import Venue
from ..simulator.support.kernels import Floats, Records
from .scripted import Scriptable, trade_tape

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

    No account feels another, so each goes through the tape alone: scripted rules in compiled code,
    and the others with no change of agent between ticks. Every account needs its runner.
    """
    first, outcomes = venue.tick.number + 1, {}
    if transcript:
        transcript.add_ticks(first, tape)
    for runner in runners:
        agent = runner.agent if not runner.avoided else None
        if isinstance(agent, Scriptable) and (script := agent.script(venue.tick)):
            played = trade_tape(venue, runner.name, script, tape)
        else:
            with runner.alone():
                played = _play_alone(venue, runner, tape, transcript is not None)
        outcomes[runner.name] = played[0]
        if transcript:
            transcript.add_account(runner.name, *played)
    venue.tick = next(tape[-1:].ticks(first + len(tape) - 1))
    return outcomes


def _play_alone(
    venue: Venue, runner: "Runner", tape: Tape, with_fills: bool
) -> tuple[Records, Records, Floats]:
    """Return what `trade_tape` does."""
    name, account, alone = runner.name, venue.open(runner.name), copy.copy(venue)
    alone.accounts = {name: account}
    # As bytes, since NumPy copies records field by field.
    outcomes, parts = bytearray(), []
    for settled in play(alone, [runner], tape.ticks(venue.tick.number + 1)):
        outcomes += settled[name].tobytes()
        if with_fills:
            parts.append(account.fills_and_holds.tobytes())
    venue.outcomes = venue.outcomes | alone.outcomes
    fills = np.frombuffer(b"".join(parts), FILL)
    rows = np.arange(len(parts)).repeat(np.array([*map(len, parts)], int) // FILL.itemsize)
    traded = fills["quantity"] != 0
    counts = np.bincount(rows[traded], minlength=len(tape))
    return np.ndarray(tape.quotes.shape, OUTCOME, outcomes), fills[traded], counts
