"""How long a desk keeps its user waiting. Both trials also work with the commands of 0.1.0."""

import os
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from .processes import ONE_THREAD, TrialError, run
from .work import Result

LIMIT_SECONDS = 300
POLL_SECONDS = 0.02
PRIVATE = ("--port", "0", "--set", "desk.grafana=false")


def first_trade(tickdesk: Path) -> Result:
    """Time the default `up` until its journal holds a fill."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as said:
        began = time.perf_counter()
        command = [tickdesk, "up", "--run", "run", *PRIVATE]
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": said, "stderr": said}
        with subprocess.Popen(command, cwd=folder, env=os.environ | ONE_THREAD, **streams) as desk:
            try:
                while desk.poll() is None and time.perf_counter() - began < LIMIT_SECONDS:
                    if _has_fill(Path(folder, "run", "journal.sqlite")):
                        return {"value": time.perf_counter() - began}
                    time.sleep(POLL_SECONDS)
            finally:
                desk.terminate()
        said.seek(0)
        raise TrialError(f"{tickdesk} up has made no trade:\n{said.read()[-2_000:]}")


def replay(tickdesk: Path) -> Result:
    """Time `replay sp500` as a whole process."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        run(tickdesk, "replay", "sp500", "--run", "run", *PRIVATE, cwd=folder)
        return {"value": time.perf_counter() - began}


def _has_fill(journal: Path) -> bool:
    # Execution makes the log once it has opened the journal, which a reader could hold up.
    if Path(f"{journal}-wal").exists():
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(f"{journal.as_uri()}?mode=ro", uri=True)) as database,
        ):
            return bool(database.execute("SELECT 1 FROM fills LIMIT 1").fetchall())
    return False
