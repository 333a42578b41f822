"""What the page's charts draw, from the run's journal, for the ticks that the user has chosen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...simulator.display import time_labels
from .curves import Point, by_curve, even_ticks, short
from .figures import DeskFigures
from .reader import Fill, Reader

LATEST_TICKS = 150
MOST_FILLS = 6_000
# Fills are stored by tick, so finding one instrument's means passing over all the others'.
MOST_FILLS_SEARCHED = 2_000_000
MOST_HALTS = 200
MARKOUT_TICKS = (0, 1, 2, 5, 10, 20)
MARKOUT_FILLS = 500
# Why a fill happened, by the journal's code.
TAKING = {"taken": "took the market's price", "ended": "closed as the instrument ended"}
REASONS = TAKING | {
    "queue": "resting: its turn in the queue came",
    "trade-through": "resting: a trade went through its price",
    "crossed": "resting: the other side's quote reached it",
}


class Choice(NamedTuple):
    """Without start and stop, curves span the whole run, and prices its latest ticks."""

    instrument: int = 0
    agent: str | None = None
    start: int | None = None
    stop: int | None = None


def curves_of(
    points: Sequence[Point], figures: Sequence[str], desk: DeskFigures, daily: bool
) -> dict[str, Any]:
    """A synthetic market's times are made up, so its charts count ticks."""
    times = None if desk.synthetic else time_labels([point.time_ns for point in points], daily)
    ticks = [point.tick for point in points]
    return {"ticks": ticks, "times": times, "curves": by_curve(points, figures)}


def account_figures(desk: DeskFigures) -> list[str]:
    return ["pnl", "budget_left", *(["leverage"] if desk.follows_equity else [])]


class Series:
    """The journal up to the tick of `desk`, so that the charts end on the table's figures."""

    def __init__(self, reader: Reader, desk: DeskFigures, choice: Choice) -> None:
        self._reader, self._desk, self._choice = reader, desk, choice
        self._accounts = reader.accounts()
        self.first = min(reader.first_tick(), desk.tick)
        self.daily = reader.is_daily(self.first, desk.tick)
        stop = desk.tick if choice.stop is None else min(choice.stop, desk.tick)
        self._stop = max(stop, self.first)
        self._start = min(max(choice.start or 0, self.first), self._stop)

    def whole(self) -> dict[str, Any]:
        """Return the chosen instrument's series, and those of the whole desk."""
        instruments = self._reader.instruments
        about = {"instruments": instruments, "first_tick": self.first, "daily": self.daily}
        return self.instrument() | {"desk": about, "history": self.history(), "halts": self.halts()}

    def history(self) -> dict[str, Any]:
        points = [self._point(tick) for tick in even_ticks(self._start, self._stop)]
        return curves_of(points, account_figures(self._desk), self._desk, self.daily)

    def halts(self) -> list[dict[str, Any]]:
        """List each account's halts, lifted ones too, oldest first."""
        halts: list[dict[str, Any]] = []
        standing: dict[str, dict[str, Any] | None] = {}
        desk_halted = False
        for tick, kind, account, reason in self._reader.events():
            if kind == "open" and account:
                standing[account] = None
            elif account is None:
                desk_halted = kind == "halt"
            halting = desk_halted if kind == "open" else kind != "resume"
            for name in [account] if account else list(standing):
                if halting and not standing.get(name):
                    cause = self._desk.describe_halt(reason or "operator")
                    text = f"{name} was halted {self._when(tick)}: {cause}."
                    halts.append({"account": name, "tick": tick, "text": text, "lifted": ""})
                    standing[name] = halts[-1]
                elif not halting and (halt := standing.get(name)):
                    halt["lifted"], standing[name] = f" It was resumed {self._when(tick)}.", None
        return halts[-MOST_HALTS:]

    def instrument(self) -> dict[str, Any]:
        """Return one instrument's prices, fills, resting orders and markouts."""
        reader, choice, stop = self._reader, self._choice, self._stop
        count = len(reader.instruments)
        # The choice may be left from an earlier run.
        instrument = choice.instrument if choice.instrument < count else 0
        account = self._accounts.index(choice.agent) if choice.agent in self._accounts else None
        start = max(self._start, stop - LATEST_TICKS) if choice.start is None else self._start
        reach = max(LATEST_TICKS, MOST_FILLS_SEARCHED // (count * len(self._accounts) or 1))
        since = max(start, stop - reach)
        fills = reader.fills(instrument, account, since, stop, MOST_FILLS + 1)
        if len(fills) > MOST_FILLS:
            since = fills[0].tick + 1
            fills = [fill for fill in fills if fill.tick >= since]
        ticks = even_ticks(start, stop)
        resting = self._desk.resting if stop == self._desk.tick else []
        return {
            "instrument": instrument,
            "prices": [(tick, reader.mid(tick, instrument)) for tick in ticks],
            "price_times": None if self._desk.synthetic else self._times(ticks),
            "fills": [self._describe(fill) for fill in fills],
            "left_out": " ".join(self._left_out(since if since > start else None)),
            "resting": [order.model_dump() for order in resting if order.instrument == instrument],
            "markouts": self._markouts(instrument, fills),
        }

    def _left_out(self, fills_before: int | None) -> Iterator[str]:
        if fills_before:
            when = self._when(fills_before)
            yield f"Fills before those {when} are left out: zoom in, or choose an agent."
        sent = len(self._desk.resting)
        if sent < sum(account.resting_orders for account in self._desk.accounts.values()):
            yield f"Only {sent:,} of the desk's resting orders are shown."

    def _point(self, tick: int) -> Point:
        values: dict[str, dict[str, float]] = defaultdict(dict)
        budget = self._desk.limits.get("budget")
        totals = self._reader.totals(tick)
        if tick == 0 and self._desk.tick:
            # Nothing is journaled of the accounts until their first orders are settled.
            totals = [dict.fromkeys(first, 0.0) for first in self._reader.totals(1)]
        for name, standing in zip(self._accounts, totals, strict=False):
            values["pnl"][name] = short(standing["pnl"])
            if budget is not None:
                values["budget_left"][name] = short(budget - standing["spent"])
            if self._desk.follows_equity and (equity := self._desk.capital + standing["pnl"]) > 0:
                values["leverage"][name] = round(standing["exposure"] / equity, 4)
        return Point(tick, self._reader.time(tick), values)

    def _describe(self, fill: Fill) -> tuple[Any, ...]:
        tick, time_ns = fill.tick, fill.time_ns
        if self.daily:
            # An order that is decided on one day's bar fills during the next day's.
            tick, time_ns = tick + 1, self._reader.time(tick + 1)
        when = f"tick {tick:,}" if self._desk.synthetic else time_labels([time_ns], self.daily)[0]
        name, reason = self._accounts[fill.account], REASONS.get(fill.reason, fill.reason)
        return tick, name, short(fill.quantity), fill.price, reason, when

    def _markouts(self, instrument: int, fills: Sequence[Fill]) -> dict[str, Any]:
        """Mark recent maker fills at later mids, in basis points of the value traded."""
        last = self._desk.tick - MARKOUT_TICKS[-1]
        made = [fill for fill in fills if fill.reason not in TAKING and fill.tick <= last]
        gains: dict[int, list[float]] = defaultdict(lambda: [0.0] * len(MARKOUT_TICKS))
        traded: dict[int, float] = defaultdict(float)
        for fill in made[-MARKOUT_FILLS:]:
            mids = [self._reader.mid(fill.tick + ticks, instrument) for ticks in MARKOUT_TICKS[1:]]
            if None not in mids and fill.price:
                traded[fill.account] += abs(fill.quantity * fill.price)
                for place, mid in enumerate([fill.mid, *mids]):
                    gains[fill.account][place] += fill.quantity * ((mid or 0.0) - fill.price)
        curves = [
            (self._accounts[account], [short(1e4 * gain / value) for gain in gains[account]])
            for account, value in sorted(traded.items())
        ]
        return {"ticks": MARKOUT_TICKS, "curves": curves}

    def _times(self, ticks: Sequence[int]) -> list[str]:
        return time_labels([self._reader.time(tick) for tick in ticks], self.daily)

    def _when(self, tick: int) -> str:
        if self._desk.synthetic or tick < self.first:
            return f"at tick {tick:,}"
        [time] = self._times([tick])
        return f"on {time}{'' if self.daily else ' UTC'} (tick {tick:,})"
