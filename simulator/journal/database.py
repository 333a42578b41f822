"""A run's journal: one SQLite file that holds what happened, and enough to recompute it."""

import json
import os
import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..core.tape import Tick
from ..core.terms import Terms
from ..settings import Settings, validate
from ..support.durable import replace_file
from ..support.errors import InputError
from ..support.kernels import Records
from . import migrations
from .folder import JOURNAL_FILE
from .packing import TOTAL, describe_records, inflate, pack_tick, unpack_tick
from .schema import FORMAT, TABLES, checksum

PAGE_BYTES = 1 << 20


class Journal:
    """Open it in a `with` block. Any number may read, while one Recorder writes."""

    def __init__(self, run: Path) -> None:
        self.run, self.path = run, run / JOURNAL_FILE
        if not self.path.is_file():
            raise InputError(f"{run} is no run: it has no {JOURNAL_FILE}. Name a run's folder.")
        with self.explained():
            self.database = _connect(self.path)
        [(version,)] = self.query("PRAGMA user_version")
        if version > FORMAT:
            raise InputError(
                f"{self.path} has journal format {version}, and this tickdesk reads up to "
                f"{FORMAT}. Upgrade tickdesk."
            )
        if version < 1:
            raise self.damaged("it has no format number")
        self._outdated = version < FORMAT
        if self._outdated:
            with self.explained():
                migrations.show_as_current(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    @staticmethod
    def create(run: Path, tick: Tick, facts: dict[str, Any]) -> None:
        """Write it whole or not at all, so that a crash leaves no half-made journal."""
        draft = sqlite3.connect(":memory:", isolation_level=None)
        for table, columns in TABLES.items():
            draft.execute(f"CREATE TABLE {table} {columns}")
        draft.execute(f"PRAGMA user_version = {FORMAT}")
        facts = facts | {"records": describe_records()}
        rows = [(key, json.dumps(value)) for key, value in facts.items()]
        draft.executemany("INSERT INTO facts VALUES (?, ?)", rows)
        market, state = pack_tick(tick), json.dumps({"halted": False, "accounts": {}})
        draft.execute(
            "INSERT INTO ticks VALUES (0, ?, x'', x'', ?, 0)", (market, checksum(0, market))
        )
        draft.execute("INSERT INTO snapshots VALUES (0, ?)", (state,))
        with replace_file(run / JOURNAL_FILE) as file:
            file.write(draft.serialize())
        draft.close()

    def upgrade(self) -> None:
        """Bring the file itself to today's format. Only the run's writer may."""
        if self._outdated:
            with self.explained():
                migrations.rewrite(self.database)
            self._outdated = False

    def damaged(self, cause: object) -> InputError:
        return InputError(
            f"{self.path} is damaged ({cause}). It was left as it is: restore a copy, or start "
            "a new run."
        )

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn what SQLite raises, and what damaged contents raise, into a message."""
        try:
            yield
        except InputError:
            raise
        except (sqlite3.Error, ValueError, LookupError, TypeError, struct.error) as error:
            name = getattr(error, "sqlite_errorname", "")
            if not any(word in name for word in ("FULL", "IOERR", "READONLY", "OPEN", "BUSY")):
                raise self.damaged(str(error).partition("\n")[0]) from None
            raise InputError(
                f"Cannot use {self.path}: {error}. Free some disk space, or check the folder's "
                "permissions, then resume the run. All that was journaled is kept."
            ) from None

    def query(self, statement: str, *values: Any) -> list[Any]:
        with self.explained():
            return self.database.execute(statement, values).fetchall()

    def hold_still(self) -> None:
        """From now on read the journal as it is at this moment, though its desk trades on."""
        self.query("BEGIN")

    def check_file(self) -> None:
        [(verdict,)] = self.query("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self.damaged(" ".join(verdict.split()))

    def fact(self, key: str) -> Any:
        with self.explained():
            return json.loads(self.query("SELECT value FROM facts WHERE key = ?", key)[0][0])

    def set_fact(self, key: str, value: Any) -> None:
        self.query("REPLACE INTO facts VALUES (?, ?)", key, json.dumps(value))

    @cached_property
    def terms(self) -> Terms:
        with self.explained():
            return Terms.model_validate(self.fact("terms"))

    @property
    def settings(self) -> Settings:
        return validate(Settings, self.fact("settings"))

    @property
    def accounts(self) -> list[str]:
        """Names in the order of opening. An account's place here is its id."""
        return [name for (name,) in self.query("SELECT name FROM accounts ORDER BY id")]

    @property
    def first_tick(self) -> int:
        """0, unless old ticks have expired."""
        return self._end("min")

    @property
    def last_tick(self) -> int:
        """The tick that is open for orders, and so the number of decisions made."""
        return self._end("max")

    def rows(self, start: int, stop: int) -> Iterator[tuple[Tick, bytes, Records]]:
        """Yield the ticks from start up to, but without, stop, with packed orders and TOTALs."""
        page = 1
        while start < stop:
            statement = "SELECT * FROM ticks WHERE number >= ? AND number < ? ORDER BY number"
            rows = self.query(statement, start, min(start + page, stop))
            if not rows:
                raise self.damaged(f"tick {start} is missing")
            for number, market, orders, totals, written, deflated in rows:
                with self.explained():
                    if number != start or checksum(number, market, orders, totals) != written:
                        raise self.damaged(f"tick {start} is missing or fails its checksum")
                    if deflated:
                        market, orders = inflate(market), inflate(orders)
                    tick = unpack_tick(self.terms, number, market)
                yield tick, orders, np.frombuffer(totals, TOTAL)
                start += 1
                page = 1 + PAGE_BYTES // (len(market) + len(orders))

    def ask(self, kind: str, account: str | None) -> int | None:
        """Leave a command for whoever writes the run, and return its id."""
        with self.explained():
            statement = "INSERT INTO commands VALUES (NULL, ?, ?)"
            return self.database.execute(statement, (kind, account)).lastrowid

    def _end(self, which: str) -> int:
        [(number,)] = self.query(f"SELECT {which}(number) FROM ticks")
        if number is None:
            raise self.damaged("it has no ticks")
        return number


def _connect(path: Path) -> sqlite3.Connection:
    """SQLite writes beside a journal even to read it, unless told that nothing can change it."""
    frozen = not os.access(path.parent, os.W_OK) and not os.path.exists(f"{path}-wal")
    uri = path.absolute().as_uri() + "?immutable=1" * frozen
    return sqlite3.connect(uri, timeout=30, isolation_level=None, uri=True)
