"""Settles the settings of a run that is new, or that is being resumed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..markets.paths import absolute, with_paths
from ..settings import Settings, by_dotted_key, load_settings
from ..support.errors import InputError
from .database import Journal
from .folder import JOURNAL_FILE, checkpoint_path, has_journal
from .moving import follow_move

# These are no terms of trade.
FREE = ("ticks", "desk", "journal", "evaluation", "market.url")


def settle_settings(
    run: Path, choices: Mapping[str, Any], defaults: Mapping[str, Any], tell: Callable[[str], None]
) -> Settings:
    """Defaults serve a new run. An earlier run's own settings stand in for them."""
    if not has_journal(run):
        # A new run would take these for its own.
        for left in (*run.glob(f"{JOURNAL_FILE}-*"), *checkpoint_path(run, "").parent.glob("*.pt")):
            raise InputError(
                f"{run} has {left.relative_to(run)} but no {JOURNAL_FILE}. Restore the journal, "
                "or name another --run."
            )
        return anchored(load_settings({**defaults, **choices}))
    with Journal(run) as journal:
        journal.check_file()
        earlier, last = journal.settings, journal.last_tick
    settings = _agree(
        *follow_move(earlier, anchored(earlier.changed(choices)), run, tell), str(run)
    )
    if is_over(run, settings):
        tell(f"{run} is at tick {last:,} already. Give a larger --ticks to go on.")
    else:
        tell(f"Resuming {run} at tick {last:,}.")
    return settings


def is_over(run: Path, settings: Settings) -> bool:
    if not (settings.ticks and has_journal(run)):
        return False
    with Journal(run) as journal:
        return journal.last_tick >= settings.ticks


def agreed(earlier: Settings, choices: Mapping[str, Any], owner: str) -> Settings:
    """Apply the choices that a run may change, and refuse any other that differs."""
    return _agree(earlier, anchored(earlier.changed(choices)), owner)


def _agree(earlier: Settings, asked: Settings, owner: str) -> Settings:
    if sorted(asked.agents) == sorted(earlier.agents):
        asked = asked.changed({"agents": earlier.agents})
    theirs, ours = (by_dotted_key(one.model_dump(mode="json")) for one in (earlier, asked))
    for key in sorted(theirs.keys() | ours.keys()):
        if {key, key.partition(".")[0]}.isdisjoint(FREE) and theirs.get(key) != ours.get(key):
            was = "unset" if theirs.get(key) is None else f"= {theirs[key]!r}"
            raise InputError(
                f"{owner} was started with {key} {was}, not {ours.get(key)!r}. "
                "Leave that out to go on with it, or start a new run."
            )
    return asked


def anchored(settings: Settings) -> Settings:
    """Make the market's paths mean the same from any folder."""
    return with_paths(settings, absolute)
