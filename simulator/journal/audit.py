"""Recomputes every account from the journal's ticks and orders, and compares it all."""

import json
import math
from collections.abc import Callable
from itertools import zip_longest
from pathlib import Path
from typing import Any, NoReturn

from .database import Journal
from .playback import Playback, same_figure
from .recorder import SNAPSHOT_TICKS, fill_rows
from .schema import FILL_FIELDS

FIGURES = ("time_ns", "reason", *FILL_FIELDS)


class DifferenceError(Exception):
    """The first place at which the journal disagrees with its own recomputation."""


def audit(run: Path, show: Callable[[float], None] = lambda share_done: None) -> dict[str, Any]:
    """Return `ok`, the first `difference` if any, and what was checked."""
    with Journal(run) as journal:
        journal.hold_still()
        journal.check_file()
        check, first, last = Audit(journal), journal.first_tick, journal.last_tick
        difference = None
        try:
            for _ in check:
                check.compare_fills(check.venue.tick.number - 1, fill_rows(check.venue))
                check.compare_totals()
                show((check.venue.tick.number - first) / (last - first))
            check.compare_fills(last, [], onwards=True)
            check.sum_fills()
        except DifferenceError as error:
            difference = str(error)
        [(fills,)] = journal.query("SELECT count(*) FROM fills")
    checked = {"first_tick": first, "fills": fills, **check.venue.summary()}
    return {"ok": difference is None, "difference": difference, **checked}


class Audit(Playback):
    def compare_fills(self, tick: int, due: list[Any], *, onwards: bool = False) -> None:
        statement = (
            f"SELECT * FROM fills WHERE tick {'>=' if onwards else '='} ? ORDER BY 1, 2, 3, 4"
        )
        journaled = self.journal.query(statement, tick)
        if journaled == due:
            return
        for theirs, ours in zip_longest(journaled, due):
            if theirs is None or (ours is not None and ours[:4] < theirs[:4]):
                self._differs(ours, "is missing from the journal")
            if ours is None or ours[:4] != theirs[:4]:
                self._differs(theirs, "is in the journal, but no order leads to it")
            for field, a, b in zip(FIGURES, theirs[4:], ours[4:], strict=True):
                if a != b and not (isinstance(b, float) and same_figure(a, b)):
                    self._differs(ours, f"has {field} {a!r} in the journal, but {b!r} recomputed")

    def compare_totals(self) -> None:
        for name, (pnl, spent, _) in self.totals.items():
            standing = self.venue.accounts[name].standing
            self._compare(f"{name}'s P&L", pnl, standing.pnl)
            self._compare(f"{name}'s exploration spent", spent, standing.spent)
            if spent > self.venue.limits.budget:
                raise DifferenceError(f"tick {self.venue.tick.number}: {name} is over its budget")

    def settled(self) -> None:
        number = self.venue.tick.number
        if number % SNAPSHOT_TICKS == 0:
            with self.journal.explained():
                [(state,)] = self.journal.query(
                    "SELECT state FROM snapshots WHERE tick = ?", number
                )
                self._compare("the snapshot", json.loads(state), self.venue.state())

    def sum_fills(self) -> None:
        """Add up the fills in SQL, apart from the ledger's code. This covers expired ticks too."""
        statement = (
            "SELECT account, count(*), total(quantity), -total(quantity * price + fee), total(fee),"
            " total(abs(quantity * price)), total(abs(quantity)) FROM fills GROUP BY account"
        )
        sums = {account: row for account, *row in self.journal.query(statement)}
        for number, (name, account) in enumerate(self.venue.accounts.items()):
            count, position, cash, fees, value, units = sums.get(number, [0] * 6)
            cash += float(account.books["carry"].sum())
            totals = {"fills": (count, 0), "fees": (fees, fees)}
            # A parent order's block arrives without a fill.
            if not self.venue.terms.order_ticks:
                totals |= {"position": (position, units), "cash": (cash, value)}
            for field, (total, scale) in totals.items():
                booked = float(account.books[field].sum())
                if not math.isclose(total, booked, abs_tol=1e-9 * scale):
                    raise DifferenceError(
                        f"{name}'s fills add up to {field} {total!r}, but its books say {booked!r}"
                    )

    def _compare(self, what: str, journaled: Any, recomputed: Any) -> None:
        if journaled == recomputed:
            return
        if isinstance(recomputed, dict) and journaled:
            # An older snapshot lacks the newer figures, and an account's opening is no result.
            for key in (key for key in journaled if key != "opened_ns"):
                self._compare(f"{what}, {key}", journaled[key], recomputed[key])
        elif isinstance(recomputed, list):
            for pair in zip(journaled, recomputed, strict=True):
                self._compare(what, *pair)
        elif not (isinstance(recomputed, float) and same_figure(journaled, recomputed)):
            raise DifferenceError(
                f"tick {self.venue.tick.number}: {what} is {journaled!r} in the journal, "
                f"but {recomputed!r} recomputed"
            )

    def _differs(self, fill: Any, how: str) -> NoReturn:
        tick, account, instrument = fill[:3]
        name = dict(enumerate(self.venue.accounts)).get(account, account)
        symbol = dict(enumerate(self.venue.terms.instruments)).get(instrument, instrument)
        raise DifferenceError(f"tick {tick}: {name}'s fill in {symbol} {how}")
