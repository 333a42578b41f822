"""Results go to stdout. Notices and progress go to stderr."""

import ctypes
import io
import json
import math
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any, TextIO

from ..simulator.support.tables import table_text

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 3.0, 60.0


class ForgivingStderr(io.FileIO):
    """A terminal or a pipe that has gone must not stop a run, nor make an agent's print raise."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)

    def close(self) -> None:
        """It is shared, so no agent may close it."""


def forgiving_stderr() -> TextIO:
    raw = ForgivingStderr(2, "w", closefd=False)
    return io.TextIOWrapper(raw, sys.stderr.encoding, "backslashreplace", line_buffering=True)


@contextmanager
def running_agents() -> Iterator[None]:
    """Send to stderr whatever agents, their libraries and their child processes print."""
    from ..simulator.support.isolation import taking_turns

    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), taking_turns():
            yield
    finally:
        # C libraries keep buffers of their own, which they would write out at exit.
        ctypes.CDLL(None).fflush(None)
        with suppress(OSError):
            sys.stdout.flush()
        os.dup2(results, 1)
        os.close(results)


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(result: dict[str, Any]) -> None:
    # JSON has no NaN or infinity, so those become null.
    finite = json.loads(json.dumps(result), parse_constant=lambda _: None)
    print(json.dumps(finite), flush=True)


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else math.inf
    print(table_text(headings, rows, width))


def progress_lines(task: str) -> Callable[..., None]:
    """Return `show(share_done, note="")` for a log or a pipe: a line now and then."""
    pause, due = FIRST_PAUSE_SECONDS, time.monotonic() + FIRST_PAUSE_SECONDS

    def show(share_done: float, note: str = "") -> None:
        nonlocal pause, due
        if time.monotonic() > due:
            pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
            due = time.monotonic() + pause
            notice(f"{task}: {share_done:.0%} {note}".rstrip())

    return show


@contextmanager
def progress(task: str) -> Iterator[Callable[..., None]]:
    """Yield `show(share_done, note="")`, which draws a bar where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield progress_lines(task)
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    label, remark = (
        TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[note]")
    )
    columns = (label, BarColumn(), TimeRemainingColumn(), remark)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        number = bar.add_task(task, total=1.0, note="")
        yield lambda share_done, note="": bar.update(number, completed=share_done, note=note)
