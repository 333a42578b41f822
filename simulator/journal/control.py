"""What an operator asks of a run, whether or not its desk is running."""

import time
from pathlib import Path
from typing import Any

from ..support.errors import InputError
from .database import Journal
from .folder import WRITER_LOCK, RunInUseError, has_journal, hold, is_running, read_processes
from .playback import recover
from .recorder import Recorder

ANSWER_SECONDS = 15.0


def read_status(run: Path) -> dict[str, Any]:
    about = {"run": str(run), "running": is_running(run), **read_processes(run)}
    if about["running"] and not has_journal(run):
        return about | {"market": None, "ticks": 0, "agents": {}}
    with Journal(run) as journal:
        journal.hold_still()
        venue = recover(journal)
    return about | {"market": venue.terms.market} | venue.summary()


def command(run: Path, kind: str, account: str | None) -> bool:
    """Halt or resume. Return whether it is in force already, and not merely on file."""
    with Journal(run) as journal:
        if account is not None and account not in journal.accounts:
            known = ", ".join(journal.accounts) or "none"
            raise InputError(f"{run} has no account {account!r}. Its accounts are: {known}.")
        number = journal.ask(kind, account)
        deadline = time.monotonic() + ANSWER_SECONDS
        while journal.query("SELECT 1 FROM commands WHERE id = ?", number):
            if time.monotonic() > deadline:
                return False
            try:
                with hold(run, WRITER_LOCK, wait_seconds=0.05):
                    recorder = Recorder(journal, journal.settings)
                    recorder.obey()
                    recorder.commit()
            except RunInUseError:
                continue
    return True
