"""What a backtest gives, whether it was kept in memory or in a run's folder."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from ..agents.loop import play_tape
from ..agents.runner import Runner
from ..simulator.core.account import Account
from ..simulator.core.tape import Tape, join, stack
from ..simulator.core.venue import Venue
from ..simulator.journal.database import Journal
from ..simulator.journal.tables import read_table
from ..simulator.journal.transcript import Transcript
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.text import counted
from .accounts import account_notes, accounts_table
from .showing import Shown, Table, accounts_frame, line_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Recording:
    """Keeps a backtest that has no journal."""

    def __init__(self, settings: Settings, feed: Feed, decisions: int) -> None:
        from .evaluation import RunRecord

        self._transcript = Transcript(feed.terms)
        self._accounts: dict[str, Account] = {}
        self._record = RunRecord(settings, feed.terms, decisions)

    def play(self, venue: Venue, runners: Sequence[Runner], tape: Tape) -> None:
        self._accounts = venue.accounts
        before = stack([venue.tick])
        self._record.add(join([before, tape]), play_tape(venue, runners, tape, self._transcript))

    def table(self, name: str) -> pl.DataFrame:
        return self._transcript.table(name)

    def findings(self) -> dict[str, Any]:
        return self._record.findings(self._accounts)


class StoredRun:
    def __init__(self, run: Path) -> None:
        self.run = run.absolute()

    def table(self, name: str) -> pl.DataFrame:
        with Journal(self.run) as journal:
            journal.hold_still()
            return read_table(journal, name)

    def findings(self) -> dict[str, Any]:
        from .evaluation import findings_of_run

        return findings_of_run(self.run)


class BacktestResult(Shown):
    """summary is what --json prints. Tables are polars frames, made when they are first read."""

    def __init__(
        self, summary: dict[str, Any], record: Recording | StoredRun, notices: list[str]
    ) -> None:
        self.summary, self.notices, self._record = summary, notices, record
        self.ticks: int = summary["ticks"]

    @cached_property
    def accounts(self) -> pl.DataFrame:
        """A row for each account: `account`, and the keys of --json."""
        return accounts_frame(self.summary["agents"])

    @cached_property
    def equity(self) -> pl.DataFrame:
        """time, tick, account and equity."""
        return self._table("equity")

    @cached_property
    def positions(self) -> pl.DataFrame:
        """time, tick, account, instrument, position in units, and value."""
        return self._table("positions")

    @cached_property
    def fills(self) -> pl.DataFrame:
        """time, tick, account, instrument, quantity, price, the costs, and the reason."""
        return self._table("fills", decided=True)

    def plot(self) -> "Figure":
        """Return a plotly figure of each account's equity."""
        return line_chart(self.equity, "time", "equity", "Equity")

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained page of charts."""
        from .report import write_report

        write_report(Path(path), self._record.findings())
        return Path(path)

    def _table(self, name: str, decided: bool = False) -> pl.DataFrame:
        # A run may have gone on since its accounts were read.
        table = self._record.table(name)
        return table.head(table["tick"].search_sorted(self.ticks - decided, side="right"))

    def _parts(self) -> list[str | Table]:
        accounts = self.summary["agents"]
        heading = f"After {counted(self.ticks, 'tick')}:"
        return [heading, accounts_table(accounts), *account_notes(accounts), *self.notices]
