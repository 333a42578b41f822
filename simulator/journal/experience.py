"""A finished run as experience, for offline learning."""

from collections.abc import Iterator
from pathlib import Path

from ..core.observation import Observation
from ..support.kernels import Records
from .database import Journal
from .playback import Playback


def experience(run: Path) -> Iterator[tuple[Observation, Records, Observation]]:
    """Yield what was seen, its outcome and what was seen next: account after account."""
    with Journal(run) as journal:
        journal.hold_still()
        for name in journal.accounts:
            before = None
            for obs, outcome in observations(journal, name):
                if before and outcome is not None:
                    yield before, outcome, obs
                before = obs


def observations(
    journal: Journal, name: str, start: int = 0
) -> Iterator[tuple[Observation, Records | None]]:
    """Yield what one account saw from `start` on, each with the outcome of the tick before."""
    for venue, outcomes in Playback(journal, start - 1).rounds(start):
        if name in venue.accounts:
            yield venue.accounts[name].observe(venue.tick), outcomes.get(name)
