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

# A resumed run may change these, since they are no terms of trade.
FREE = ("ticks", "desk", "journal", "evaluation", "market.url")


def settle_settings(
    run: Path, choices: Mapping[str, Any], defaults: Mapping[str, Any], tell: Callable[[str], None]
) -> Settings:
    """Apply the choices to the defaults, or to the settings of the run that is already there."""
    if not has_journal(run):
        # A new run would take these for its own.
        for left in (*run.glob(f"{JOURNAL_FILE}-*"), *checkpoint_path(run, "").parent.glob("*.pt")):
            raise InputError(
                f"{run} has {left.relative_to(run)} but no {JOURNAL_FILE}. Restore the journal, "
                "or name another --run."
            )
        return with_paths(load_settings({**defaults, **choices}), absolute)
    with Journal(run) as journal:
        journal.check_file()
        earlier, last = journal.settings, journal.last_tick
    asked = with_paths(earlier.changed(choices), absolute)
    settings = _agree(*follow_move(earlier, asked, run, tell), str(run))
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


def check_choices(earlier: Settings, choices: Mapping[str, Any], owner: str) -> None:
    """Refuse a choice that differs from a setting which a run may not change."""
    _agree(earlier, with_paths(earlier.changed(choices), absolute), owner)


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
