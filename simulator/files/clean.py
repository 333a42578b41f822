"""Make one instrument's rows usable. No row's fate or value depends on a later row."""

from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..settings.files import FileSettings
from ..support.errors import InputError
from . import actions, bars, jumps, quotes
from .columns import SIZES
from .history import Columns, Events, Floats, Instrument, Times, iso_time, option
from .plan import FEATURE, ColumnPlan
from .quotes import LARGEST, last_known
from .sessions import Session
from .vendors import is_crypto

# With this share of its bars repeating a time at another price, a symbol is two things.
INTERLEAVED = 0.25


@dataclass
class Report:
    """What a reading left out or assumed."""

    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def time_order(time: Times) -> slice | np.ndarray:
    """Return the index that puts rows oldest first, keeping the order of rows that tie."""
    backward = int((time[1:] < time[:-1]).sum())
    if backward == 0:
        return slice(None)
    if backward > int((time[1:] > time[:-1]).sum()):  # newest first, so ties are reversed too
        return len(time) - 1 - np.argsort(time[::-1], kind="stable")
    return np.argsort(time, kind="stable")


@dataclass
class Cleaner:
    """Takes rows in time order, and empties `columns` as it goes, to keep memory down."""

    name: str
    path: Path
    plan: ColumnPlan
    time: Times
    columns: Columns
    options: FileSettings
    report: Report

    def __post_init__(self) -> None:
        self.keep = np.ones(len(self.time), dtype=bool)
        self.session = Session(self.options.session, self.plan.zone)

    def drop(self, reason: str, faulty: np.ndarray) -> None:
        """Each row is counted under its first fault."""
        self.report.dropped[reason] += int(np.count_nonzero(faulty & self.keep))
        self.keep &= ~faulty

    def drop_kept(self, reason: str, faulty: np.ndarray) -> None:
        """The same, for a test of the rows still kept."""
        self.report.dropped[reason] += int(np.count_nonzero(faulty))
        if faulty.any():
            self.keep[self.keep] = ~faulty

    def kept(self, values: np.ndarray) -> np.ndarray:
        return values if self.keep.all() else values[self.keep]

    def instrument(self) -> Instrument | None:
        """Return None where no row is usable."""
        columns, kind = self.columns, self.plan.kind
        tape = dict(columns) if "bid" in columns and "price" in columns else {}
        events = self._set_aside_trades() if tape else None
        if "bid" in columns:
            carry = kind == "quotes"
            if count := quotes.to_mids(self.time, columns, carry, self.keep, self.drop):
                self.report.notes.append(
                    f"{self.name}: {count:,} one-sided row(s) keep the last other side."
                )
        else:
            price = columns.pop("close" if kind == "bars" else "price")
            self.drop("unreadable price", np.isinf(price))
            self.drop("empty", ~(np.abs(price) < LARGEST))
            columns["price"] = np.abs(price) if self.plan.vendor.unsigned else price
        if kind == "bars":
            self._bars()
        elif self.session.limited:
            self.drop("outside the session", ~self.session.is_open(self.time))
        payments = self._payments() if self.keep.any() else {}
        if not self.keep.any():
            return None

        parts = {}
        if tape:
            assert events is not None
            parts = {
                "trades": self._trades(tape, events),
                "outages": quotes.outages(self.time, events),
            }
        elif kind == "trades":
            parts = {"trades": quotes.visible_trades(self.time, columns, self.keep)}
        levels = columns | {role: tape[role] for role in ("price", "volume") if role in tape}
        depth = quotes.depth(self.time, levels, events, self.keep)
        arrays = {
            role: self.kept(columns.pop(role))
            for role in ("price", "half_spread", "end", "open", "high", "low", "tick_size")
            if role in columns
        }
        arrays |= {r: quotes.sizes(self.kept(columns.pop(r))) for r in SIZES if r in columns}
        _blank_wild_parts(arrays)
        features = {
            role.removeprefix(FEATURE): self.kept(_known_so_far(columns.pop(role)))
            for role in list(columns)
            if role.startswith(FEATURE)
        }
        named = {"name": self.name, "time": self.kept(self.time), "features": features}
        return Instrument(**named, **arrays, **payments, **parts, depth=depth)  # pyright: ignore

    def _set_aside_trades(self) -> Floats:
        """Return each row's kind of event. Rows that hold no quote are not faulty quotes."""
        columns = self.columns
        price = columns.pop("price")
        del columns["volume"]
        events = columns.pop("event") if "event" in columns else np.isfinite(price) * quotes.TRADE
        quoted = [np.nan_to_num(columns[side]) != 0 for side in ("bid", "ask")]
        self.keep &= (events == quotes.QUOTE) | quoted[0] | quoted[1]
        return events

    def _trades(self, tape: Columns, events: Floats) -> quotes.Trades:
        rows = events == quotes.TRADE
        if self.session.limited:
            rows &= self.session.is_open(self.time)
        up_to = self.keep.cumsum()
        before = up_to - self.keep
        counts = np.stack([before if self.plan.vendor.book_after_trade else up_to, before])
        trades = quotes.visible_trades(self.time, tape, rows, counts)
        # A book that is written on the trade's own row is in its true place.
        return replace(
            trades, late_ns=-1 if self.plan.kind == "book" or (rows & self.keep).any() else 0
        )

    def _bars(self) -> None:
        columns = self.columns
        time, close = self.kept(self.time), self.kept(columns["price"])
        repeats = np.append(False, time[1:] == time[:-1])[: len(time)]
        if (repeats & (close != np.roll(close, 1))).sum() > max(2, INTERLEAVED * len(time)):
            raise InputError(
                f"{self.name} has several bars at {iso_time(time[repeats][0])} and at other times, "
                "so it is more than one instrument. Name the column that tells them apart with "
                f"{option('columns', 'contract=NAME')}."
            )
        for role in ("dividend", "split", "funding"):
            if role in columns and repeats.any():
                columns[role] = columns[role].copy()
                columns[role][np.flatnonzero(self.keep)[repeats]] = 0.0
        self.drop_kept("repeated time", repeats)
        if "volume" in columns and "open" in columns:
            bar = (self.kept(columns[role]) for role in ("open", "price", "volume"))
            self.drop_kept("market closed", _fillers(*bar))
        if not self.keep.any():
            return
        stamps = self.kept(self.time)
        stamped = self.options.stamps or self.plan.stamps
        if stamped is None and bars.look_stamped_at_end(stamps, self.plan.zone):
            stamped = "end"
        if stamped == "end" and not self.options.stamps:
            self.report.notes.append("Bars bear the time of their end (market.stamps).")
        self.time, columns["end"] = self.time.copy(), self.time.copy()
        self.time[self.keep], columns["end"][self.keep] = bars.spans(stamps, stamped == "end")
        if self.session.limited and not bars.are_daily(stamps):
            inside = self.session.is_open(stamps - (stamped == "end"))
            self.drop_kept("outside the session", ~inside)

    def _payments(self) -> dict[str, Events]:
        """Hold back wild rows, and return the splits, dividends and funding that the rest see."""
        columns, options, vendor = self.columns, self.options, self.plan.vendor
        time, close = self.kept(self.time), self.kept(columns["price"])
        mixed = self._blank_other_scales()
        opens = self.kept(columns["open"]) if "open" in columns else None
        shown = {role: self.kept(columns.pop(role)) for role in actions.RATIOS if role in columns}
        shown |= {
            role: self._moved_to_kept(role) for role in ("dividend", "split") if role in columns
        }
        if not shown and "Lean" in self.plan.layout.name:
            shown = actions.factor_file(self.path, self.name, time, self.plan.zone)
        splits, dividends = np.ones(1), np.zeros(1)
        adjusted = "dividends" if mixed or self.plan.adjusted_close else vendor.adjusted
        explained = bool(adjusted or vendor.shows_splits or shown.keys() & actions.SHOW_SPLITS)
        if shown:
            implied = actions.implied_steps(close, shown, bars.are_daily(time))
            first = close if opens is None else np.where(opens > 0, opens, close)
            splits, dividends = actions.splits_and_dividends(close, first, shown, implied, adjusted)
            explained |= bool((splits != 1).any() or (implied and dividends.any()))
            if options.dividends == "pay" and "dividend" in shown:
                dividends = shown["dividend"]
            elif "dividend" in shown and (shown["dividend"] != dividends).any():
                self.report.notes.append(
                    "Prices are already adjusted for dividends, so none is paid again "
                    f"({option('dividends', 'pay')} if they are not)."
                )
        shares = splits.cumprod() if (splits != 1).any() else None
        price, opens = (x if x is None or shares is None else x * shares for x in (close, opens))
        may_split = not (explained or self.plan.venue or is_crypto(self.name))
        wild, gaps = jumps.screen(self.name, time, price, opens, may_split, options)
        found = {"splits": _events(time, splits * gaps, 1.0)}
        if options.dividends != "ignore":
            found["dividends"] = _events(time, dividends, 0.0)
        if "funding" in columns and options.funding:
            columns["funding"] = actions.funding_due(self.time, columns["funding"])
            found["funding"] = _events(time, -self._moved_to_kept("funding") * close, 0.0)
        # No row can confirm the last. A collapse counts, one bar late, but a misprint does not.
        unconfirmed = wild[-1] and "end" in columns and not wild.all()
        if unconfirmed and not jumps.in_other_units(price[~wild][-1], price[-1]):
            last = np.flatnonzero(self.keep)[-1]
            columns["end"][last] += columns["end"][last] - self.time[last]
            wild[-1] = False
        self.drop_kept("wild price", wild)
        return {part: events for part, events in found.items() if events}

    def _blank_other_scales(self) -> bool:
        """Where only the close is adjusted, the rest of the bar is no price to trade at."""
        columns = self.columns
        if not columns.keys() >= {"high", "low"}:
            return False
        mixed = np.zeros(len(self.time), bool)
        mixed[self.keep] = bars.off_scale(
            *(self.kept(columns[r]) for r in ("price", "high", "low"))
        )
        if mixed.any():
            for role in columns.keys() & {"open", "high", "low"}:
                columns[role] = np.where(mixed, np.nan, columns[role])
            self.report.notes.append(
                "Closes lie outside their bars, so they are taken to be adjusted, and orders "
                "fill at closes."
            )
        return bool(mixed[self.keep][0])

    def _moved_to_kept(self, role: str) -> Floats:
        """What a dropped row pays or splits goes to the next row that is kept."""
        values = np.nan_to_num(self.columns.pop(role), posinf=0.0, neginf=0.0)
        count, following = int(self.keep.sum()), self.keep.cumsum() - self.keep
        if role != "split":
            return np.bincount(following, values, count + 1)[:count]
        ratios, rows = np.ones(count + 1), values > 0
        np.multiply.at(ratios, following[rows], values[rows])
        return ratios[:count]


def _events(time: Times, values: Floats, neutral: float) -> Events | None:
    rows = np.flatnonzero(values != neutral)
    return Events(time=time[rows], value=values[rows]) if len(rows) else None


def _known_so_far(values: Floats) -> Floats:
    known = np.abs(values) < LARGEST
    return values if known.all() else np.where(known, values, 0.0)[last_known(known)]


def _fillers(opens: Floats, close: Floats, volume: Floats) -> np.ndarray:
    """Find the flat, empty bars with which some vendors pad nights and weekends."""
    flat = (volume == 0) & (opens == close) & (close == np.roll(close, 1))
    return flat & np.logical_or.accumulate(volume > 0)  # if volume is reported at all


def _blank_wild_parts(bar: Columns) -> None:
    """An open, high or low that is far from its close, and from the one before, is a misprint."""
    roles = bar.keys() & {"open", "high", "low"}
    if not roles:
        return
    close = bar["price"]
    before = np.append(close[0], close[:-1])
    signed = np.logical_or.accumulate(close <= 0)
    least, most = np.minimum(close, before) / jumps.WILD, np.maximum(close, before) * jumps.WILD
    for role in roles:
        values = bar[role]
        sound = (values > least) & (values < most)
        if not sound.all():
            # A bar may dip below zero and close above it.
            sound |= (signed | (values < 0) & (-values < most)) & (np.abs(values) < LARGEST)
            bar[role] = np.where(sound, values, np.nan)
