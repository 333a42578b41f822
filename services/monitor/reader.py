"""Reads single ticks out of a run's journal, with nothing but the standard library.

It never replays the run, so the monitor stays small and a long run costs no more than a short one.
"""

import json
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from ...simulator.display import is_daily
from ...simulator.journal.folder import JOURNAL_FILE

KEPT_TICKS = 4_096
TICKS_TO_TELL_DAYS = 64


class Fill(NamedTuple):
    tick: int
    account: int
    time_ns: int
    quantity: float
    price: float
    mid: float
    reason: str


class Reader:
    """Read only inside `opened`, and from one thread at a time."""

    def __init__(self, path: Path, run: str) -> None:
        self.path, self._run = path, run
        self._terms: dict[str, Any] = {}
        self.time = lru_cache(KEPT_TICKS)(self._time)
        self.mid = lru_cache(4 * KEPT_TICKS)(self._mid)
        self.standings = lru_cache(KEPT_TICKS)(self._standings)

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Raise LookupError if the journal is out of reach, damaged, or another run's."""
        # With no log beside it, nothing is writing, and SQLite need make no files of its own.
        mode = "mode=ro" if Path(f"{self.path}-wal").exists() else "immutable=1"
        try:
            with closing(sqlite3.connect(f"{self.path.as_uri()}?{mode}", uri=True)) as database:
                self._database = database
                database.execute("BEGIN")
                if self._fact("run") != self._run:
                    raise LookupError(f"this {JOURNAL_FILE} is another run's")
                self._terms = self._terms or self._fact("terms")
                yield
        except (sqlite3.Error, struct.error, ValueError, TypeError) as error:
            raise LookupError(str(error)) from None

    @property
    def instruments(self) -> list[str]:
        return self._terms["instruments"]

    def accounts(self) -> list[str]:
        return [name for (name,) in self._query("SELECT name FROM accounts ORDER BY id")]

    def first_tick(self) -> int:
        return self._query("SELECT min(number) FROM ticks")[0][0]

    def is_daily(self, start: int, stop: int) -> bool:
        ticks = range(start, min(stop, start + TICKS_TO_TELL_DAYS) + 1)
        return is_daily([self.time(tick) for tick in ticks])

    def events(self) -> list[tuple[int, str, str | None, str | None]]:
        """List each tick, kind, account and reason of a halt or a resume, and of an opening."""
        return self._query("SELECT tick, kind, account, 'operator' FROM events ORDER BY id")

    def fills(
        self, instrument: int, account: int | None, start: int, stop: int, most: int
    ) -> list[Fill]:
        """Return the last fills that were decided from start up to, but without, stop."""
        statement = (
            "SELECT tick, account, time_ns, quantity, price, mid, 'taking' FROM fills "
            "WHERE tick >= ? AND tick < ? AND instrument = ? AND account = coalesce(?, account) "
            "ORDER BY tick DESC LIMIT ?"
        )
        rows = self._query(statement, start, stop, instrument, account, most)
        return [Fill._make(row) for row in reversed(rows)]

    def _time(self, tick: int) -> int:
        return self._unpack("<q", "market", tick, 0)[0]

    def _mid(self, tick: int, instrument: int) -> float | None:
        return self._unpack("<d", "market", tick, 8 + 48 * instrument)[0]

    def _standings(self, tick: int) -> list[dict[str, float]]:
        [(data,)] = self._query("SELECT entries FROM ticks WHERE number = ?", tick)
        place, standings = 0, []
        while place < len(data):
            arrays, pnl, spent = struct.unpack_from("<Bdd", data, place)
            standings.append({"pnl": pnl, "spent": spent, "exposure": 0.0})
            place += 17 + 8 * arrays * len(self.instruments)
        return standings

    def _unpack(self, layout: str, column: str, tick: int, offset: int) -> tuple[Any, ...]:
        with self._database.blobopen("ticks", column, tick, readonly=True) as blob:
            blob.seek(offset)
            return struct.unpack(layout, blob.read(struct.calcsize(layout)))

    def _fact(self, key: str) -> Any:
        return json.loads(self._query("SELECT value FROM facts WHERE key = ?", key)[0][0])

    def _query(self, statement: str, *values: Any) -> list[Any]:
        return self._database.execute(statement, values).fetchall()
