"""A run's folder: where its files are, and who holds it. Importing this loads nothing heavy."""

import json
import os
import shlex
import sys
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..support.durable import replace_file
from ..support.errors import InputError

if sys.platform != "win32":
    import fcntl

JOURNAL_FILE = "journal.sqlite"
RUNS = Path("runs")
# The first is held by whatever drives the run, the second by the one process that journals it.
DESK_LOCK, WRITER_LOCK = "desk.lock", "writer.lock"
PROCESSES_FILE = "processes.json"


class RunInUseError(InputError):
    pass


class RunFolder:
    """A run's folder, held open so that it is still found after somebody has renamed it.

    It is given by its path, or by the descriptor that a parent process has passed on.
    """

    def __init__(self, run: Path, descriptor: int | None = None) -> None:
        self._path = run
        self.descriptor = os.open(run, os.O_RDONLY) if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor)

    @property
    def path(self) -> Path:
        """Where the folder is now. Raise InputError if it is gone."""
        if not self._is_at(self._path):
            moved = _path_of(self.descriptor)
            if moved is None or not self._is_at(moved):
                raise InputError(
                    f"{self._path} was deleted, or moved to another disk, while it was traded on. "
                    "The run has stopped. If you have a copy of the folder, name it with --run."
                )
            self._path = moved
        return self._path

    def _is_at(self, path: Path) -> bool:
        try:
            return os.path.samestat(os.fstat(self.descriptor), os.stat(path))
        except OSError:
            return False


def check_platform() -> None:
    if sys.platform == "win32":
        raise InputError(
            "A desk and a run's folder need Unix's locks and signals. On Windows, run tickdesk "
            "under WSL 2, or use `backtest` without --run, `train` and `evaluate`."
        )


def fresh_run() -> Path:
    stamp = time.strftime("%Y%m%d-%H%M%S")
    with suppress(OSError):
        RUNS.mkdir(exist_ok=True)
        for attempt in count(1):
            run = RUNS / (stamp if attempt == 1 else f"{stamp}-{attempt}")
            with suppress(FileExistsError):
                run.mkdir()
                return run
    raise InputError(f"Cannot make a folder under {RUNS.absolute()}. Name another with --run.")


def has_journal(run: Path) -> bool:
    return os.path.exists(run / JOURNAL_FILE)


def how_to_go_on(run: Path, command: str = "up") -> str:
    return f"`tickdesk {command} --run {shlex.quote(str(run))}` goes on from here."


def running_run(remedy: str) -> Path | None:
    """Return the one run under `runs/` whose desk is running. If several are, raise with remedy."""
    running = [run for run in sorted(RUNS.glob("*")) if is_running(run)]
    if len(running) > 1:
        raise InputError(f"Several desks are running: {', '.join(map(str, running))}. {remedy}")
    return running[0] if running else None


def find_run(given: Path | None) -> Path:
    """With none given, return the one under `runs/` whose desk is running, or else the latest."""
    if run := given or running_run("Name one."):
        return run
    journals = sorted(RUNS.glob(f"*/{JOURNAL_FILE}"), key=os.path.getmtime)
    if not journals:
        raise InputError(
            f"There is no run under ./{RUNS}. Start one with `tickdesk up`, or name its folder."
        )
    return journals[-1].parent


def checkpoint_path(run: Path, account: str) -> Path:
    return run / "agents" / f"{account}.pt"


@contextmanager
def hold(run: Path, lock: str, wait_seconds: float = 0.3) -> Iterator[None]:
    """Lock the run. The system frees a lock when its holder dies, so none is ever stale.

    It waits a little, since `is_running` in another process holds the lock for a moment.
    """
    check_platform()
    try:
        run.mkdir(parents=True, exist_ok=True)
        file = (run / lock).open("a")
    except OSError as error:
        raise InputError(
            f"Cannot use {run} as a run's folder: {error.strerror}. Name another with --run."
        ) from None
    with file:
        deadline = time.monotonic() + wait_seconds
        while not _take(file.fileno(), fcntl.LOCK_EX):
            if time.monotonic() >= deadline:
                raise RunInUseError(
                    f"Another desk is already running on {run}. Stop it, add an agent to it with "
                    "`tickdesk join`, or name another --run."
                )
            time.sleep(0.02)
        if lock == DESK_LOCK:
            # The last desk's process ids would pass for this one's.
            (run / PROCESSES_FILE).unlink(missing_ok=True)
        yield


def is_running(run: Path) -> bool:
    if sys.platform == "win32":
        return False
    try:
        with (run / DESK_LOCK).open() as file:
            return not _take(file.fileno(), fcntl.LOCK_SH)
    except OSError:
        return False


def write_processes(run: Path, processes: dict[str, Any]) -> None:
    with replace_file(run / PROCESSES_FILE) as file:
        file.write(json.dumps(processes).encode())


def read_processes(run: Path) -> dict[str, Any]:
    """Return `services` by name, each with its pid, and the live page's `url`.

    A desk that is not running has no pids, since they may be other programs' by now.
    """
    try:
        processes = json.loads((run / PROCESSES_FILE).read_bytes())
    except (OSError, ValueError):
        return {"services": {}, "url": None}
    if is_running(run):
        return processes
    return {"services": {name: {"pid": None} for name in processes["services"]}, "url": None}


def running_supervisor(run: Path) -> int | None:
    return read_processes(run)["services"].get("supervisor", {}).get("pid")


def _path_of(descriptor: int) -> Path | None:
    with suppress(OSError):
        if sys.platform == "darwin":
            name = fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024))
            return Path(os.fsdecode(name.rstrip(b"\0")))
        return Path(os.readlink(f"/proc/self/fd/{descriptor}"))


def _take(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
