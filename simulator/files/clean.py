"""Make one instrument's rows usable. No row's fate or value depends on a later row."""

from pathlib import Path
from typing import Any

import numpy as np

from ..settings.files import FileSettings
from ..support.errors import InputError
from . import actions, bars, jumps, quotes
from .columns import SIZES
from .history import Events, Floats, Instrument, Times, iso_time
from .plan import FEATURE, ColumnPlan
from .sessions import Session
from .sieve import LARGEST, Sieve, are_usable
from .vendors import is_crypto

# With this share of its bars repeating a time at another price, a symbol is two things.
INTERLEAVED = 0.25
AS_READ = ("price", "half_spread", "end", "open", "high", "low", "tick_size")


def clean(rows: Sieve, path: Path, plan: ColumnPlan, options: FileSettings) -> Instrument | None:
    """Return None where no row is usable."""
    columns, session = rows.columns, Session(options.session, plan.zone)
    tape = quotes.set_trades_aside(rows) if "bid" in columns and "price" in columns else None
    if "bid" in columns:
        quotes.to_mids(rows, carry=plan.kind == "quotes")
    else:
        price = columns.pop("close" if plan.kind == "bars" else "price")
        if not are_usable(price):
            if len(plan.groups) > 1:  # a blank among tickers side by side is no faulty row
                rows.keep &= ~np.isnan(price)
            rows.drop("unreadable price", np.isinf(price))
            rows.drop("empty", ~(np.abs(price) < LARGEST))
        columns["price"] = np.abs(price) if plan.vendor.unsigned else price
    if plan.kind == "bars":
        _drop_idle_bars(rows)
    elif session.limited:
        rows.drop("outside the session", ~session.is_open(rows.time))
    if plan.kind == "bars" and rows.keep.any():
        _place_bars(rows, plan, options, session)
    parts: dict[str, Any] = _payments(rows, path, plan, options) if rows.keep.any() else {}
    if not rows.keep.any():
        return None

    parts["depth"] = quotes.depth(rows, tape)
    if tape:
        parts["trades"] = quotes.trades_among(rows, tape, session, plan.vendor.book_after_trade)
        parts["outages"] = quotes.outages(rows.time, tape["event"])
    elif plan.kind == "trades":
        parts["trades"] = quotes.visible_trades(rows.time, columns, rows.keep)
    parts |= {role: rows.take(role) for role in AS_READ if role in columns}
    parts |= {role: quotes.sizes(rows.take(role)) for role in SIZES if role in columns}
    jumps.blank_wild_parts(parts)
    features = {
        role.removeprefix(FEATURE): rows.kept(_known_so_far(columns.pop(role)))
        for role in list(columns)
        if role.startswith(FEATURE)
    }
    return Instrument(name=rows.name, time=rows.kept(rows.time), features=features, **parts)


def _known_so_far(values: Floats) -> Floats:
    if are_usable(values):
        return values
    known = np.abs(values) < LARGEST
    return np.where(known, values, 0.0)[quotes.last_known(known)]


def _drop_idle_bars(rows: Sieve) -> None:
    """Drop repeats, and the flat, empty bars with which some vendors pad nights and weekends."""
    time, close = rows.kept(rows.time), rows.kept("price")
    if (time[1:] == time[:-1]).any():
        repeats = np.append(False, time[1:] == time[:-1])
        if (repeats & (close != np.roll(close, 1))).sum() > max(2, INTERLEAVED * len(time)):
            raise InputError(
                f"{rows.name} has several bars at {iso_time(time[repeats][0])} and at other times, "
                "so it is more than one instrument. Name the column that tells them apart with "
                "the setting market.columns.contract=NAME."
            )
        for role in rows.columns.keys() & {"dividend", "gain", "split", "funding"}:
            rows.columns[role] = rows.columns[role].copy()
            rows.columns[role][np.flatnonzero(rows.keep)[repeats]] = 0.0
        rows.drop("repeated time", repeats)
    if rows.columns.keys() >= {"open", "volume"} and not rows.columns["volume"].all():
        opens, close, volume = map(rows.kept, ("open", "price", "volume"))
        flat = (volume == 0) & (opens == close) & (close == np.roll(close, 1))
        reported = np.logical_or.accumulate(volume > 0)
        rows.drop("market closed", flat & reported)


def _place_bars(rows: Sieve, plan: ColumnPlan, options: FileSettings, session: Session) -> None:
    """Give each bar its start, as its time, and its end."""
    stamps, stamped = rows.kept(rows.time), options.stamps or plan.stamps
    if plan.last_bars is None or not np.array_equal(stamps, plan.last_bars[0]):
        at_end = stamped == "end" if stamped else bars.look_stamped_at_end(stamps, plan.zone)
        plan.last_bars = stamps, at_end, *bars.spans(stamps, at_end, plan.bar_length)
    _, at_end, starts, ends = plan.last_bars
    if at_end and not options.stamps:
        rows.findings.notes.append("Bars bear the time of their end (market.stamps).")
    rows.columns["end"] = rows.among_all(ends)
    if rows.keep.all():
        rows.time = starts
    elif at_end:
        rows.time = np.where(rows.keep, rows.among_all(starts), rows.time)
    if session.limited and not bars.are_daily(stamps):
        rows.drop("outside the session", ~session.is_open(stamps - at_end))


def _payments(
    rows: Sieve, path: Path, plan: ColumnPlan, options: FileSettings
) -> dict[str, Events | None]:
    """Find splits, dividends and funding, and hold back the wild prices that none explains."""
    columns, time, close = rows.columns, rows.kept(rows.time), rows.kept("price")
    adjusted = plan.vendor.adjusted
    if bars.blank_other_scales(rows) or plan.adjusted_close:
        adjusted = "dividends"
    opens = rows.kept("open") if "open" in columns else None
    shown = actions.take_columns(rows)
    if not shown and plan.vendor.factor_files:
        shown = actions.factor_file(path, rows.name, time, plan.zone)
    explained = bool(adjusted or plan.vendor.shows_splits or shown.keys() & actions.SHOW_SPLITS)
    splits, dividends, found = np.ones(1), np.zeros(1), {}
    if shown:
        with np.errstate(all="ignore"):  # where a price is zero or less, no ratio holds
            implied = actions.implied_steps(close, shown, bars.are_daily(time))
            first = close if opens is None else np.where(opens > 0, opens, close)
            splits, dividends = actions.splits_and_dividends(close, first, shown, implied, adjusted)
        explained |= bool((splits != 1).any() or (implied and dividends.any()))
    if "dividend" in shown and options.dividends == "pay":
        dividends = shown["dividend"]
    elif "dividend" in shown and (shown["dividend"] != dividends).any():
        rows.findings.notes.append(
            "Prices are already adjusted for dividends, so none is paid again "
            "(market.dividends=pay if they are not)."
        )
    if options.dividends != "ignore":
        found["dividends"] = _events(time, dividends, 0.0)
    if "funding" in columns and options.funding:
        columns["funding"] = actions.funding_due(rows.time, columns["funding"])
        found["funding"] = _events(time, -rows.take_summed("funding") * close, 0.0)

    if (splits != 1).any():
        shares = splits.cumprod()
        close, opens = close * shares, None if opens is None else opens * shares
    may_split = not (explained or plan.venue or is_crypto(rows.name))
    gaps = jumps.hold_back(rows, close, opens, may_split, options)
    return found | {"splits": _events(time, splits * gaps, 1.0)}


def _events(time: Times, values: Floats, neutral: float) -> Events | None:
    rows = np.flatnonzero(values != neutral)
    return Events(time=time[rows], value=values[rows]) if len(rows) else None
