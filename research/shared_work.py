"""Slow calls that this process shares with helpers on the other cores.

A helper is a new interpreter. A fork would hang in polars, and multiprocessing's `spawn` would run
the user's script again. Whoever is free claims the next call, so a short job never waits for a
helper to start, and whatever a helper fails at is done here, where its error can be raised.
"""

import os
import pickle
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

# Work that ends sooner is not worth a helper's start.
DELAY_SECONDS = 1.0
POLL_SECONDS = 0.05
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class SharedWork:
    """Use it in a `with` block, which ends the helpers. folder is an empty one of its own."""

    def __init__(self, calls: Sequence[Callable[[], Any]], folder: Path, processes: int) -> None:
        self._calls, self._folder = calls, folder
        self._results: dict[int, Any] = {}
        self._helpers: dict[int, subprocess.Popen[bytes]] = {}
        self._timer = threading.Timer(DELAY_SECONDS, self._start, [min(processes, len(calls)) - 1])

    def __enter__(self) -> Self:
        (self._folder / "calls").write_bytes(pickle.dumps(self._calls))
        self._timer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._timer.join()
        for helper in self._helpers.values():
            with helper:
                helper.kill()

    def result(self, number: int) -> Any:
        while number not in self._results:
            done = self._folder / f"{number}.result"
            if done.exists():
                self._results[number] = pickle.loads(done.read_bytes())
            elif _claim(self._folder, number) or self._abandoned(number):
                self._results[number] = self._calls[number]()
            else:
                self._work_ahead()
        return self._results[number]

    def _start(self, count: int) -> None:
        # No frame is held unless that module is loaded, and loading it would bring in polars.
        if frames := sys.modules.get("tickdesk.simulator.files.frames"):
            frames.share_frames()
        for _ in range(count):
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, self._folder],
                env=os.environ | ONE_THREAD,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            self._helpers[helper.pid] = helper

    def _abandoned(self, number: int) -> bool:
        helper = self._helpers.get(int(os.readlink(self._folder / f"{number}.claim")))
        ended = helper is not None and helper.poll() is not None
        return ended and not (self._folder / f"{number}.result").exists()

    def _work_ahead(self) -> None:
        for number, call in enumerate(self._calls):
            if _claim(self._folder, number):
                self._results[number] = call()
                return
        time.sleep(POLL_SECONDS)


def _claim(folder: Path, number: int) -> bool:
    """A link is made with its content in one step, and by one process only."""
    with suppress(FileExistsError):
        os.symlink(str(os.getpid()), folder / f"{number}.claim")
        return True
    return False


def _help(folder: Path) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    for number, call in enumerate(pickle.loads((folder / "calls").read_bytes())):
        if _claim(folder, number):
            draft = folder / f"{number}.draft"
            draft.write_bytes(pickle.dumps(call()))
            draft.rename(draft.with_suffix(".result"))


if __name__ == "__main__":
    _help(Path(sys.argv[1]))
