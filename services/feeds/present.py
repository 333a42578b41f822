"""The ticks of a market that is still happening, for the market service."""

import asyncio
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO

import structlog

from ...simulator.core.tape import Tape, Tick
from ...simulator.core.terms import Terms
from ...simulator.journal.database import Journal
from ...simulator.journal.folder import has_journal
from ...simulator.markets import is_exchange
from ...simulator.markets.feed import Feed
from ...simulator.markets.recorded.clock import parse_interval
from ...simulator.markets.recorded.event_log import (
    HEADER,
    READ_BYTES,
    LogReader,
    last_time,
    segment_name,
    segments,
)
from ...simulator.markets.recorded.followed import FollowedFile
from ...simulator.markets.recorded.growing import Growing, GrowingText
from ...simulator.settings import Settings
from .capture import Capture

FOLDER = "feed"
# Of the log before the open tick: about two hours of Binance's BTCUSDT.
WARM_UP_SEGMENTS = 8

log = structlog.get_logger()


class FollowedLog(GrowingText):
    """A capture's log, from some time before `after_ns`. It is read once for each tick."""

    def __init__(self, capture: Capture, after_ns: int, interval_ns: int) -> None:
        self.path = capture.folder / "log.csv"
        names = segments(capture.folder)
        start = bisect_right(names, segment_name(after_ns)) - WARM_UP_SEGMENTS
        self._reader = LogReader(capture.folder, names[start] if start > 0 else "")
        self._capture, self._interval_ns = capture, interval_ns or 1
        self._header, self._unquoted = HEADER, set(capture.symbols)
        self._unread_bytes = 0

    def copy_new(self, into: IO[bytes]) -> bool:
        logged_until, rows, at_end = self._capture.logged_until, b"", False
        while not (rows or at_end):
            rows, at_end = self._reader.read()
        self._unread_bytes += into.write(self._header + rows)
        self._header = b""
        self._unquoted = {one for one in self._unquoted if self.price_mark(one) not in rows}
        until_ns = logged_until if at_end else last_time(rows)
        last_tick = ((self.until_ns or 0) - 1) // self._interval_ns
        has_tick = (until_ns - 1) // self._interval_ns > last_tick
        if self._unquoted or not (has_tick or self._unread_bytes > READ_BYTES):
            return False
        self.until_ns, self._unread_bytes = until_ns, 0
        return True

    def price_mark(self, name: str) -> bytes:
        return f",{name},quote,".encode()

    def close(self) -> None:
        self._reader.close()


class Present:
    """Its `run` keeps the feed, while `open` and then `next_ticks` wait for what is to come.

    A run with a journal takes its terms and its open tick from there. So a restart needs only the
    log's last hours, to warm the features up again.
    """

    def __init__(self, settings: Settings, run: Path, number: int) -> None:
        self._settings, self._folder = settings, run / FOLDER
        self._stop, self._files = threading.Event(), ExitStack()
        self._tapes: Iterator[Tape] | None = None
        self._opened: tuple[Terms, Tick] | None = None
        self._capture: Capture | None = None
        self._text: GrowingText
        last_ns = 0
        if has_journal(run):
            with Journal(run) as journal:
                ticks = [tick for tick, *_ in journal.rows(number, journal.last_tick + 1)]
                self._opened, last_ns = (journal.terms, ticks[0]), ticks[-1].time_ns
        if is_exchange(settings.market.name):
            self._capture = self._files.enter_context(Capture(settings, self._folder, last_ns))
            interval_ns = parse_interval(self._capture.parameters.interval)
            text = FollowedLog(self._capture, last_ns, interval_ns)
            self._text = self._files.enter_context(closing(text))
        else:
            self._text = FollowedFile(Path(settings.market.name), self._folder / "followed.json")

    async def run(self) -> None:
        """Run until cancelled."""
        with self._files:
            try:
                await (self._capture.run() if self._capture else asyncio.Event().wait())
            finally:
                self._stop.set()

    def figures(self) -> dict[str, float]:
        return self._capture.figures() if self._capture else {}

    async def open(self) -> tuple[Terms, list[str], Tick]:
        """Return the terms, the notices and the open tick."""
        if self._opened:
            terms, tick = self._opened
            return terms, [], tick
        feed = await asyncio.to_thread(self._open_feed)
        return feed.terms, feed.market.notices, next(feed.ticks(0, 1))

    async def next_ticks(self, last: Tick) -> Iterator[Tick]:
        """Return one or more of the ticks that follow this one."""
        return (await asyncio.to_thread(self._tape_after, last.time_ns)).ticks(last.number + 1)

    def _open_feed(self) -> Feed:
        scratch = self._folder / ".window"
        names = self._opened[0].instruments if self._opened else ()
        market = Growing(self._settings, self._text, scratch, self._stop, log.warning, names)
        feed = Feed(self._settings, market=market)
        self._tapes = feed.tapes()
        return feed

    def _tape_after(self, time_ns: int) -> Tape:
        if self._tapes is None:
            self._open_feed()
        assert self._tapes
        later = (tape[int(tape.times_ns.searchsorted(time_ns, "right")) :] for tape in self._tapes)
        return next(tape for tape in later if len(tape))
