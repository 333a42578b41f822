"""Reads single ticks out of a run's journal, with nothing but the standard library.

It never replays the run, so the monitor stays small and a long run costs no more than a short one.
"""

import json
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ...simulator.display import is_daily
from ...simulator.journal.folder import JOURNAL_FILE
from ...simulator.support.errors import InputError

# As in core/tape.py, which would load the compiler.
UNLISTED, ENDED = 2, 3
KEPT_TICKS = 2_048
TICKS_TO_TELL_DAYS = 64


class Fill(NamedTuple):
    tick: int
    time_ns: int
    account: int
    place: int
    quantity: float
    price: float
    mid: float
    reason: str


def connect_read_only(run: Path) -> sqlite3.Connection:
    path = (run / JOURNAL_FILE).absolute()
    # With no log beside it, nothing is writing, and SQLite need make no files of its own.
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    return sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)


class Reader:
    """`run` is the run's id. Read only inside `opened`, and from one thread at a time."""

    def __init__(self, connect: Callable[[], sqlite3.Connection], run: str) -> None:
        self._connect, self._run = connect, run
        self.instruments: list[str] = []
        # A tick never changes once it is journaled.
        self.time = lru_cache(4 * KEPT_TICKS)(self._time)
        self.mid = lru_cache(4 * KEPT_TICKS)(self._mid)
        self.totals = lru_cache(KEPT_TICKS)(self._totals)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Raise LookupError if the journal is out of reach, damaged, or another run's."""
        try:
            with closing(self._connect()) as self._database:
                self._database.execute("BEGIN")
                if self._fact("run") != self._run:
                    raise LookupError("the journal is another run's")
                if not self.instruments:
                    self._take_layout()
                yield
        except (
            sqlite3.Error,
            struct.error,
            zlib.error,
            InputError,
            ValueError,
            TypeError,
        ) as error:
            raise LookupError(str(error)) from None

    def accounts(self) -> list[str]:
        return [name for (name,) in self._query("SELECT name FROM accounts ORDER BY id")]

    def first_tick(self) -> int:
        return self._query("SELECT number FROM ticks ORDER BY number LIMIT 1")[0][0]

    def is_daily(self, start: int, stop: int) -> bool:
        ticks = range(start, min(stop, start + TICKS_TO_TELL_DAYS) + 1)
        return is_daily([self.time(tick) for tick in ticks])

    def events(self) -> list[tuple[int, str, str | None, str | None]]:
        """List the tick, kind, account and reason of each opening, halt and resumption."""
        return self._query(
            "SELECT tick, kind, account, reason FROM events "
            "WHERE kind IN ('open', 'halt', 'limit', 'resume') ORDER BY id"
        )

    def fills(
        self, instrument: int, account: int | None, start: int, stop: int, most: int
    ) -> list[Fill]:
        """Return the last fills that came between the ticks start and stop."""
        statement = (
            f"SELECT {', '.join(Fill._fields)} FROM fills "
            "WHERE tick >= ? AND tick < ? AND instrument = ? AND account = coalesce(?, account) "
            "ORDER BY tick DESC LIMIT ?"
        )
        rows = self._query(statement, start, stop, instrument, account, most)
        return sorted(map(Fill._make, rows))

    def _take_layout(self) -> None:
        """Every field of these records is a double."""
        records = self._fact("records")
        self._quote, self._total = ([name for name, _ in records[k]] for k in ("quote", "total"))
        self.instruments = self._fact("terms")["instruments"]

    def _time(self, tick: int) -> int:
        return self._from_market(tick, 0, "<q")[0]

    def _mid(self, tick: int, instrument: int) -> float | None:
        """An instrument has no price before it is listed, or once it has ended."""
        width = len(self._quote)
        values = self._from_market(tick, 8 + 8 * width * instrument, f"<{width}d")
        quote = dict(zip(self._quote, values, strict=True))
        return None if quote["status"] in (UNLISTED, ENDED) else quote["mid"]

    def _totals(self, tick: int) -> list[dict[str, float]]:
        """Return each account's P&L, exploration spent and exposure, by its id."""
        [(data,)] = self._query("SELECT totals FROM ticks WHERE number = ?", tick)
        rows = struct.iter_unpack(f"<{len(self._total)}d", data)
        return [dict(zip(self._total, row, strict=True)) for row in rows]

    def _from_market(self, tick: int, offset: int, layout: str) -> tuple[Any, ...]:
        end = offset + struct.calcsize(layout)
        statement = "SELECT market, deflated FROM ticks WHERE number = ?"
        [(data, deflated)] = self._query(statement, tick)
        head = zlib.decompressobj().decompress(data, end) if deflated else data
        return struct.unpack_from(layout, head, offset)

    def _fact(self, key: str) -> Any:
        return json.loads(self._query("SELECT value FROM facts WHERE key = ?", key)[0][0])

    def _query(self, statement: str, *values: Any) -> list[Any]:
        return self._database.execute(statement, values).fetchall()
