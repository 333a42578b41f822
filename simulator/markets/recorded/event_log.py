"""A live feed's log: a folder of CSV segments, which the reader of data files also takes.

Rows are only ever appended, in time order. A full segment is gzipped, and never changes again.
"""

import gzip
import os
import re
import shutil
import threading
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO

from ...support.durable import check_room, replace_file
from ...support.errors import InputError

HEADER = (
    b"time_ns,exchange,symbol,kind,bid,bid_size,ask,ask_size,tick_size,"
    b"price,size,aggressor,reason\n"
)
QUOTE = b",quote,"
SEGMENT_NAME = re.compile(r"(\d{8}-\d{6}-\d{9})\.csv(\.gz)?")
SEGMENT_BYTES = 16 * 10**6
READ_BYTES = 2 * 10**6


def segments(folder: Path) -> list[str]:
    """Name the segments, oldest first. Each is NAME.csv or NAME.csv.gz."""
    return sorted({found[1] for found in map(SEGMENT_NAME.fullmatch, os.listdir(folder)) if found})


def segment_name(first_ns: int) -> str:
    seconds, nanoseconds = divmod(first_ns, 10**9)
    return time.strftime(f"%Y%m%d-%H%M%S-{nanoseconds:09d}", time.gmtime(seconds))


def _open(folder: Path, segment: str) -> IO[bytes]:
    try:
        return (folder / f"{segment}.csv").open("rb")
    except FileNotFoundError:
        return gzip.open(folder / f"{segment}.csv.gz")  # pyright: ignore[reportReturnType]


def last_time(rows: bytes) -> int:
    return int(rows[rows.rfind(b"\n", 0, -1) + 1 :].partition(b",")[0])


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        cause = getattr(error, "strerror", None) or f"a file in it is damaged ({error})"
        raise InputError(f"Cannot use the feed's log in {folder}: {cause}.") from None


class LogWriter:
    """Goes on where the log ends, less any row that a crash cut short.

    Past `keep_bytes` the oldest segments are deleted. `settle` may run in another thread.
    """

    def __init__(self, folder: Path, keep_bytes: float | None = None) -> None:
        self._folder, self._keep_bytes = folder, keep_bytes
        self._segment_bytes = min(SEGMENT_BYTES, (keep_bytes or 4 * SEGMENT_BYTES) / 4)
        self._file: IO[bytes] | None = None
        self._full: list[Path] = []  # segments that are still to be gzipped
        self._lock = threading.Lock()
        self.last_ns: int | None = None
        with _explained(folder):
            self._recover()

    def append(self, rows: bytes) -> None:
        """Once this returns, a killed process loses none of them."""
        with self._lock, _explained(self._folder):
            self.last_ns = last_time(rows)
            # A file without a quote could not be read as data.
            if self._file and self._file.tell() >= self._segment_bytes and QUOTE in rows:
                self._file.close()
                self._full.append(Path(self._file.name))
                self._file = None
            if self._file is None:
                name = segment_name(int(rows.partition(b",")[0]))
                self._file = (self._folder / f"{name}.csv").open("xb")
                rows = HEADER + rows
            self._file.write(rows)
            self._file.flush()

    def settle(self) -> None:
        """Once this returns, a power cut loses nothing either."""
        with self._lock, _explained(self._folder):
            if self._file:
                os.fsync(self._file.fileno())
            while self._full:
                self._compress(self._full.pop(0))
                self._expire()
                check_room(self._folder)

    def close(self) -> None:
        with self._file or nullcontext():
            self.settle()

    def _recover(self) -> None:
        paths = (self._folder / f"{segment}.csv" for segment in segments(self._folder))
        self._full = [path for path in paths if path.exists()]
        for segment in reversed(segments(self._folder)):
            with _open(self._folder, segment) as file:
                text = file.read()
            whole, plain = text[: text.rfind(b"\n") + 1], self._folder / f"{segment}.csv"
            is_plain = self._full[-1:] == [plain] and not plain.with_suffix(".csv.gz").exists()
            if is_plain and len(whole) <= len(HEADER):
                self._full.pop().unlink()
                continue
            self.last_ns = last_time(whole)
            if is_plain:
                os.truncate(plain, len(whole))
                self._file = self._full.pop().open("ab")
            return

    def _compress(self, plain: Path) -> None:
        with (
            plain.open("rb") as rows,
            replace_file(plain.with_suffix(".csv.gz")) as file,
            gzip.GzipFile(plain.name, "wb", 5, file) as packed,
        ):
            shutil.copyfileobj(rows, packed)
        plain.unlink()

    def _expire(self) -> None:
        if self._keep_bytes is None:
            return
        # Room is left for the segment that is about to grow.
        room = self._keep_bytes - 2 * self._segment_bytes
        for segment in reversed(segments(self._folder)):
            path = self._folder / f"{segment}.csv.gz"
            with suppress(FileNotFoundError):
                room -= path.stat().st_size
                if room < 0:
                    path.unlink()


class LogReader:
    """Follows the log from the start of a segment, by default the oldest."""

    def __init__(self, folder: Path, first_segment: str = "") -> None:
        self._folder, self._segment = folder, first_segment
        self._file: IO[bytes] | None = None
        self._unfinished = b""

    def read(self) -> tuple[bytes, bool]:
        """Return whole rows without the header, and whether they reach the log's end."""
        with _explained(self._folder):
            # Listed first: a segment that has a later one was complete before it is read.
            names = segments(self._folder)
            later = names[(bisect_right if self._file else bisect_left)(names, self._segment) :]
            block = self._file.read(READ_BYTES) if self._file else b""
            if later and not block:
                self.close()
                self._segment, self._file = later[0], _open(self._folder, later[0])
        text = self._unfinished + block
        end = text.rfind(b"\n") + 1
        self._unfinished = text[end:]
        return text[:end].removeprefix(HEADER), not later and len(block) < READ_BYTES

    def close(self) -> None:
        if self._file:
            self._file.close()
