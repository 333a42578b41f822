"""Writes an exchange's feed to a log. The desk and `tickdesk record` both run this."""

import asyncio
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import structlog

from ...simulator.journal.folder import RunInUseError, hold
from ...simulator.markets.recorded.event_log import LogWriter, segments
from ...simulator.settings import Settings, validate
from ...simulator.settings.feeds import FeedSettings
from ...simulator.support.durable import replace_file
from ...simulator.support.errors import InputError
from ..bus.client import race
from .adapter import find_adapter
from .connection import Connection
from .events import Gap, log_rows
from .ordering import HOLD_NS, CausalOrder, Clock

WRITE_SECONDS = 0.05
SETTLE_SECONDS = 1.0
FIRST_QUOTE_SECONDS = 15.0
LOCK, MARKET_FILE = "feed.lock", "feed.market"

log = structlog.get_logger()


class Capture:
    """A context that holds the folder. Every row before `logged_until` is in the log.

    On an earlier log it starts with a gap, placed no earlier than `after_ns`.
    """

    def __init__(self, settings: Settings, folder: Path, after_ns: int = 0) -> None:
        exchange, self.symbols = find_adapter(settings.market.name)
        self.parameters = validate(FeedSettings, settings.market.parameters, "market.")
        self.folder, self._order = folder, CausalOrder()
        self.exchange = exchange.__name__.lower()
        keep_mb = settings.journal.keep_feed_mb
        with ExitStack() as stack:
            stack.enter_context(_claimed(folder, f"{self.exchange}:{','.join(self.symbols)}"))
            self._log = LogWriter(folder, keep_mb and keep_mb * 1e6)
            stack.callback(self._log.close)
            self._files = stack.pop_all()
        last_ns = max(self._log.last_ns or 0, after_ns)
        self.logged_until = 0
        self._clock = Clock(last_ns + 2)
        self.connection = Connection(
            exchange,
            self.symbols,
            self.parameters.url,
            self._clock,
            self._order.add,
            has_worked=last_ns > 0,
        )
        if last_ns:
            self.connection.gaps += len(self.symbols)
            for symbol in self.symbols:
                self._order.add(last_ns + 1, Gap(symbol, "restart"))

    def __enter__(self) -> "Capture":
        return self

    def __exit__(self, *_: object) -> None:
        with self._files:
            self._write(math.inf)

    async def run(self) -> None:
        """Run until cancelled."""
        await race(self.connection.run(), self._keep_writing(), self._mention_unquoted())

    def figures(self) -> dict[str, float]:
        connection = self.connection
        return {
            "events": connection.events,
            "gaps": connection.gaps,
            "reconnects": connection.reconnects,
            "stale": len(connection.stale),
            "lag_seconds": connection.lag_seconds,
        }

    async def _keep_writing(self) -> None:
        settled_at = time.monotonic()
        while True:
            until = min(self.connection.known_until(), self._clock.now() - HOLD_NS)
            self._write(until)
            self.logged_until = until
            if time.monotonic() - settled_at > SETTLE_SECONDS:
                await asyncio.to_thread(self._log.settle)
                settled_at = time.monotonic()
            await asyncio.sleep(WRITE_SECONDS)

    async def _mention_unquoted(self) -> None:
        await asyncio.sleep(FIRST_QUOTE_SECONDS)
        if unquoted := sorted(set(self.symbols) - self.connection.tick_sizes.keys()):
            log.warning(f"Still waiting for a quote of {', '.join(unquoted)}.")
        await asyncio.Event().wait()

    def _write(self, before_ns: float) -> None:
        rows = "".join(
            log_rows(time_ns, self.exchange, event, self.connection.tick_sizes)
            for time_ns, event in self._order.release(before_ns)
        )
        if rows:
            self._log.append(rows.encode())


@contextmanager
def _claimed(folder: Path, market: str) -> Iterator[None]:
    """Hold a folder that is empty, or has this market's log."""
    marker = folder / MARKET_FILE
    if not marker.exists() and any(path.name != LOCK for path in folder.glob("[!.]*")):
        raise InputError(f"{folder} holds other files, which would be read as data. Use a new one.")
    with ExitStack() as stack:
        try:
            stack.enter_context(hold(folder, LOCK))
        except RunInUseError:
            raise InputError(f"Another process is recording to {folder}. Stop it first.") from None
        except InputError:
            raise InputError(f"Cannot write in {folder}. Name another folder.") from None
        if not segments(folder):
            with replace_file(marker) as file:
                file.write(market.encode())
        elif (earlier := marker.read_text().strip()) != market:
            raise InputError(f"{folder} holds {earlier}, not {market}. Use another folder.")
        yield
