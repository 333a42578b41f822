"""The live page's state for a run whose desk is not running."""

from pathlib import Path

from ...simulator.journal.database import Journal
from ...simulator.journal.playback import recover
from ..bus.messages import Heartbeat
from ..metrics import describe_desk
from .board import Board
from .state import State


def stored_state(run: Path) -> State:
    """Make up the last heartbeat that the run's execution would have sent."""
    with Journal(run) as journal:
        journal.hold_still()
        venue, length = recover(journal), journal.settings.ticks
        desk = describe_desk(venue, journal)
        ended_at = journal.query("SELECT value FROM facts WHERE key = 'finished'")
    tick = venue.tick.number
    finished = ended_at == [(str(tick),)] or bool(length and tick >= length)
    heartbeat = Heartbeat(
        state="finished" if finished else "stopped",
        progress=tick / length if length else None,
        pulse={"desk": desk},
    )
    # Opened through Journal, which presents a run of an earlier format as one of today's.
    state = State(Board(stored=True), lambda folder: Journal(folder).database)
    state.board.hear("execution", heartbeat, 0.0)
    state.follow_run()
    return state
