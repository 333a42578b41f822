"""A venue that journals all it does. The execution service and a backtest both trade on it."""

import json
import secrets
from collections import defaultdict
from pathlib import Path
from typing import Any

from ..core.account import Account
from ..core.ledger import REASONS
from ..core.tape import Tick
from ..core.terms import Terms
from ..core.venue import Venue
from ..settings import Settings
from ..support.durable import check_room
from ..support.kernels import Records
from .database import Journal
from .folder import RunFolder
from .packing import deflate, pack_order, pack_tick, pack_totals
from .playback import recover
from .schema import FILL_FIELDS, checksum

SNAPSHOT_TICKS = 1_000
ADD_TICK = "INSERT INTO ticks VALUES (?, ?, ?, ?, ?, ?)"
ADD_FILL = f"INSERT INTO fills VALUES (?, ?, ?, ?, ?, ?{', ?' * len(FILL_FIELDS)})"
EXPIRE = "DELETE FROM {} WHERE {} < (SELECT max(tick) FROM snapshots WHERE tick <= ?)"


def fill_rows(venue: Venue) -> list[tuple[Any, ...]]:
    """Return the journal's rows for the tick that the venue has just settled."""
    rows, tick = [], venue.tick.number - 1
    for number, account in enumerate(venue.accounts.values()):
        last, place = None, 0
        for instrument, time_ns, reason, *figures, _ in account.fills.tolist():
            last, place = instrument, place + 1 if instrument == last else 0
            rows.append((tick, number, instrument, place, time_ns, REASONS[reason], *figures))
    return rows


class Recorder(Venue):
    """Takes up the run where its journal ends. Hold the run's writer lock meanwhile.

    Nothing is on disk, and so nothing may be reported, until `commit`.
    """

    def __init__(self, journal: Journal, settings: Settings) -> None:
        recovered = recover(journal)
        super().__init__(recovered.terms, recovered.limits, recovered.tick)
        self.accounts, self.refusals = recovered.accounts, recovered.refusals
        self.halted = recovered.halted
        self.journal, self._folder = journal, RunFolder(journal.run)
        journal.upgrade()
        self._keep_ticks = settings.journal.keep_ticks
        self._pending: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._recounted: set[tuple[str, str]] = set()
        # A killed process loses nothing. A power cut may lose the last ticks, each one whole.
        journal.query("PRAGMA journal_mode = WAL")
        journal.query("PRAGMA synchronous = NORMAL")
        journal.query("PRAGMA journal_size_limit = 16777216")
        journal.set_fact("settings", settings.model_dump(mode="json"))

    def open(self, name: str) -> Account:
        if name not in self.accounts:
            self.write("INSERT INTO accounts (id, name) VALUES (?, ?)", len(self.accounts), name)
            self._note("open", name)
        return super().open(name)

    def refuse(self, name: str, reason: str) -> None:
        super().refuse(name, reason)
        self._recounted.add((name, reason))

    def halt(self, name: str | None = None) -> None:
        super().halt(name)
        self._note("halt", name)

    def resume(self, name: str | None = None) -> None:
        super().resume(name)
        self._note("resume", name)

    def cancel(self, name: str) -> None:
        if self.accounts[name].resting is not None:
            super().cancel(name)
            self._note("cancel", name)

    def settle(self, next_tick: Tick, deflated: bytes | None = None) -> dict[str, Records]:
        """`deflated` is the same tick as the market service sends it.

        A desk runs for days, so its rows are deflated. Doing so in a backtest would halve
        its speed.
        """
        number = next_tick.number
        if number % SNAPSHOT_TICKS == 0:
            self.commit()
            check_room(self._folder.path)
        orders = b"".join([pack_order(self.orders.get(name)) for name in self.accounts])
        trading = [
            (name, one.standing) for name, one in self.accounts.items() if not one.standing.halted
        ]
        outcomes = super().settle(next_tick)
        market, orders = (deflated, deflate(orders)) if deflated else (pack_tick(next_tick), orders)
        blobs = market, orders, pack_totals(self)
        self.write(ADD_TICK, number, *blobs, checksum(number, *blobs), bool(deflated))
        self._pending[ADD_FILL] += fill_rows(self)
        for name, standing in trading:
            if standing.halted:
                self._note("limit", name, standing.halt_reason, standing.halt_limit)
        if number % SNAPSHOT_TICKS == 0:
            self.write("INSERT INTO snapshots VALUES (?, ?)", number, json.dumps(self.state()))
            if self._keep_ticks:
                self.write(EXPIRE.format("ticks", "number"), number - self._keep_ticks)
                self.write(EXPIRE.format("snapshots", "tick"), number - self._keep_ticks)
        return outcomes

    def obey(self) -> list[tuple[str, str | None]]:
        """Carry out the halts and resumes left by `Journal.ask`. Return every command taken."""
        commands = self.journal.query("SELECT id, kind, account FROM commands ORDER BY id")
        for number, kind, name in commands:
            if kind in ("halt", "resume") and (name is None or name in self.accounts):
                (self.halt if kind == "halt" else self.resume)(name)
            self.write("DELETE FROM commands WHERE id = ?", number)
        return [(kind, name) for _, kind, name in commands]

    def write(self, statement: str, *values: Any) -> None:
        """Add to the next commit. Statements run in the order of their first use."""
        self._pending[statement].append(values)

    def commit(self) -> None:
        while self._recounted:
            name, reason = self._recounted.pop()
            count = self.refusals[name][reason]
            self.write("REPLACE INTO refusals VALUES (?, ?, ?)", name, reason, count)
        if not self._pending:
            return
        database = self.journal.database
        with self.journal.explained(), database:
            database.execute("BEGIN IMMEDIATE")
            for statement, rows in self._pending.items():
                database.executemany(statement, rows)
        self._pending.clear()

    def _note(
        self, kind: str, name: str | None, reason: str | None = None, amount: float | None = None
    ) -> None:
        event = (self.tick.number, kind, name, self.tick.time_ns, reason, amount)
        self.write("INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?)", *event)


def start_journal(run: Path, settings: Settings, terms: Terms, first: Tick) -> None:
    facts = {
        "run": secrets.token_hex(6),
        "launch": None,
        "settings": settings.model_dump(mode="json"),
        "terms": terms.model_dump(mode="json"),
    }
    Journal.create(run, first, facts)
