"""Recomputes a run from its journal. Recovery, status, audit and reports all rest on this."""

import json
from collections import Counter, deque
from collections.abc import Iterator

from ..core.standing import Limits
from ..core.venue import Venue
from ..support.kernels import Records
from .database import Journal
from .packing import unpack_orders


class Playback:
    """Iterating yields each account's outcomes, tick by tick, as `venue` moves on to the end.

    It starts at the last snapshot up to `start`, or at the oldest. `totals` is what the journal
    itself says of the tick just settled.
    """

    def __init__(self, journal: Journal, start: int = 0) -> None:
        self.journal, self._last = journal, journal.last_tick
        snapshots = journal.query(
            "SELECT tick, state FROM snapshots WHERE tick <= ? ORDER BY tick DESC LIMIT 1",
            max(min(start, self._last), journal.first_tick),
        )
        with journal.explained():
            number, state = snapshots[0]
            self._rows = journal.rows(number, self._last + 1)
            limits = Limits.of(journal.settings, journal.terms)
            self.venue = Venue(journal.terms, limits, next(self._rows)[0])
            self.venue.restore(json.loads(state))
        self.totals: dict[str, tuple[float, float, float]] = {}
        statement = (
            "SELECT tick, kind, account FROM events WHERE tick >= ? AND kind != 'limit' ORDER BY id"
        )
        self._events = deque(journal.query(statement, number))
        self._apply_events()

    def __iter__(self) -> Iterator[dict[str, Records]]:
        venue = self.venue
        for tick, packed, totals in self._rows:
            with self.journal.explained():
                orders = zip(venue.accounts, unpack_orders(venue.terms, packed), strict=True)
                venue.orders = {name: order for name, order in orders if order}
                self.totals = dict(zip(venue.accounts, totals.tolist(), strict=True))
            outcomes = venue.settle(tick)
            self.settled()
            self._apply_events()
            yield outcomes

    def rounds(self, start: int) -> Iterator[tuple[Venue, dict[str, Records]]]:
        """Yield the venue at each tick from `start` on, with the outcomes that led there."""
        if self.venue.tick.number >= start:
            yield self.venue, {}
        for outcomes in self:
            if self.venue.tick.number >= start:
                yield self.venue, outcomes

    def settled(self) -> None:
        """Called where a snapshot would be taken: after a tick's fills, before its events."""

    def _apply_events(self) -> None:
        while self._events and self._events[0][0] <= self.venue.tick.number:
            _, kind, account = self._events.popleft()
            actions = {
                "open": self.venue.open,
                "cancel": self.venue.cancel,
                "halt": self.venue.halt,
                "resume": self.venue.resume,
            }
            with self.journal.explained():
                actions[kind](account)


def recover(journal: Journal) -> Venue:
    """Return the venue as it stands at the journal's end."""
    replay = Playback(journal, journal.last_tick)
    venue = replay.venue
    for _ in replay:
        for name, (pnl, _, _) in replay.totals.items():
            if not same_figure(pnl, venue.accounts[name].standing.pnl):
                raise journal.damaged(f"{name}'s P&L at tick {venue.tick.number} does not add up")
    for name, reason, count in journal.query("SELECT * FROM refusals"):
        venue.refusals.setdefault(name, Counter())[reason] = count
    return venue


def same_figure(journaled: object, recomputed: float) -> bool:
    """Allow for the last digits, in which two machines may differ."""
    if not isinstance(journaled, int | float):
        return False
    return abs(journaled - recomputed) <= 1e-9 * max(abs(recomputed), 1e-3)
