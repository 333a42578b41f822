"""A market whose rows are still being written. The reader and the replay of files make its ticks.

Only a window of the text is read each time, so time and memory do not grow with the run.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from mmap import mmap
from pathlib import Path
from typing import IO

import numpy as np

from ...core.tape import Tape
from ...files import History, read_history
from ...settings import Settings, validate
from ...settings.files import FileSettings
from ...support.errors import InputError
from ...support.randomness import random_stream
from .replay import Replay

POLL_SECONDS = 0.05
# Of each instrument's earlier rows. The reader judges a row by the few hundred before it.
CONTEXT_BYTES = 100_000
MOST_HEADER_LINES = 100
# Until a file has this many lines, what the reader finds wrong may only be that it is short.
FEWEST_LINES = 10


class GrowingSettings(FileSettings):
    url: str | None = None  # an exchange's, which its feed has checked


class StoppedError(Exception):
    """The market was told to stop while it waited."""


class GrowingText(ABC):
    """Lines of a data file, in time order, with the header first."""

    path: Path
    # Every row before this time has been handed on. None leaves the rows to tell.
    until_ns: int | None = None

    @abstractmethod
    def copy_new(self, into: IO[bytes]) -> bool:
        """Write the whole lines that are new. Return whether it is worth reading them now."""

    def price_mark(self, name: str) -> bytes:
        """Return what a line holds if it gives this instrument's price."""
        return name.encode()

    def note_used(self) -> None:  # noqa: B027
        """Ticks are about to be made from all that was handed on."""


class Growing(Replay):
    """Opening it and `advance` both wait for rows, until `stop` is set.

    `scratch` is a folder for the window. `tell` gets lines for the user. `names` are the
    instruments of a run that is being resumed.
    """

    Parameters = GrowingSettings

    def __init__(
        self,
        settings: Settings,
        text: GrowingText,
        scratch: Path,
        stop: threading.Event,
        tell: Callable[[str], object],
        names: Sequence[str] = (),
    ) -> None:
        self._text, self._stop, self._tell, self._names = text, stop, tell, names
        # An instrument may be named after its file, or after that file's folder.
        self._window = scratch / text.path.resolve().parent.name / text.path.name
        self._window.parent.mkdir(parents=True, exist_ok=True)
        self._window.write_bytes(b"")
        self._header: bytes | None = None
        self._last_rows: dict[str, int] = {}
        self._told: set[str] = set()
        parameters = validate(GrowingSettings, settings.market.parameters, "market.")
        if parameters.files or parameters.end:
            raise InputError("--follow takes one file with no end: unset market.files and .end.")
        super().__init__(settings, parameters, random_stream(settings.seed, "desk", 0))

    def start(self) -> None:
        """Positions are sized at the first tick, so there must be one."""
        while True:
            self._until_ns, self.notices = 0, []
            super().start()
            if len(self.ticks_due):
                self._names = self.instruments
                return

    def read(self) -> tuple[History, int]:
        while not self._stop.is_set():
            with self._window.open("ab") as window:
                is_due = self._text.copy_new(window)
            if is_due and (history := self._read_window()):
                self._text.note_used()
                usable = self._usable(history)
                self._until_ns = max(self._until_ns, self._text.until_ns or _complete(history))
                return usable, self._until_ns
            self._stop.wait(POLL_SECONDS)
        raise StoppedError

    def advance(self, ticks: int) -> Tape:
        while not (tape := super().advance(ticks)):
            self.extend(*self.read())
        return tape

    def _read_window(self) -> History | None:
        try:
            history = read_history(self._window, self.parameters)
        except InputError as error:
            problem = str(error).replace(str(self._window), str(self._text.path))
            if self._count_lines() >= FEWEST_LINES:
                raise InputError(problem) from None
            return self._tell_once("short", f"Waiting for more rows. So far: {problem}")
        # The window is about to change, so nothing can be left to read later.
        history = history.with_depth() if history.with_depth else history
        if history.kind == "bars":
            # They are few, and their lengths and splits are judged from the start of the file.
            return history
        if self._header is None:
            with self._window.open("rb") as window:
                lines = min(self._count_lines() - history.rows, MOST_HEADER_LINES)
                self._header = b"".join(islice(window, max(lines, 0)))
        self._shorten(self._header, [rows.name for rows in history.instruments])
        return history

    def _count_lines(self) -> int:
        with self._window.open("rb") as window:
            return sum(1 for _ in window)

    def _shorten(self, header: bytes, names: list[str]) -> None:
        """Keep the newest rows, and the last price of each instrument that has none among them."""
        context = CONTEXT_BYTES * (1 + len(names))
        with self._window.open("r+b") as window:
            with mmap(window.fileno(), 0) as text:
                if len(text) < len(header) + 2 * context:
                    return
                cut = text.find(b"\n", len(text) - context) + 1
                lasts = (text.rfind(self._text.price_mark(name), len(header)) for name in names)
                starts = sorted({text.rfind(b"\n", 0, at) + 1 for at in lasts if 0 <= at < cut})
                kept = b"".join(text[at : text.find(b"\n", at) + 1] for at in starts) + text[cut:]
            window.seek(len(header))
            window.write(kept)
            window.truncate()

    def _usable(self, history: History) -> History:
        """Keep the run's own instruments, and say what is left out."""
        own = []
        for rows in history.instruments:
            if self._names and rows.name not in self._names:
                self._tell_once(rows.name, f"{rows.name} came after the start, and is left out.")
                continue
            last = self._last_rows.get(rows.name)
            if last and np.any((rows.time > last) & (rows.time < self._until_ns)):
                self._tell_once(
                    "late",
                    f"{self._text.path} has rows of {rows.name} that are older than rows before "
                    "them. Ticks already made stay as they are.",
                )
            self._last_rows[rows.name] = int(rows.time[-1])
            own.append(rows)
        return replace(history, instruments=tuple(own))

    def _tell_once(self, topic: str, line: str) -> None:
        if topic not in self._told:
            self._told.add(topic)
            self._tell(line)


def _complete(history: History) -> int:
    """Return the time before which no row is still to come.

    More rows may share the newest time, unless each instrument that had the bar before has it.
    """
    instruments = history.instruments
    starts = np.unique(np.concatenate([rows.time[-2:] for rows in instruments]))
    active = [rows for rows in instruments if len(starts) > 1 and rows.time[-1] >= starts[-2]]
    ends = [r.end[-1] for r in active if r.end is not None and r.time[-1] == starts[-1]]
    return int(min(ends) if ends and len(ends) == len(active) else starts[-1])
