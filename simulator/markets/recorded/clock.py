"""When decisions fall on a file, what is known at each, and what an order then meets."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.tape import DAY_NS
from ...files import Instrument
from ...support.errors import InputError
from ...support.kernels import Floats, kernel

NEVER = np.iinfo(np.int64).max
HOUR_NS = 3600 * 10**9
# With several instruments, one that has not quoted for this long is taken to be closed.
STALE_NS = HOUR_NS // 4
UNITS = {"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "min": 60 * 10**9, "h": HOUR_NS, "d": DAY_NS}


def parse_interval(text: str) -> int:
    """Return nanoseconds, or 0 for `tick`."""
    if text.strip().lower() == "tick":
        return 0
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|min|h|d|[SHD])", text.strip())
    length = round(float(match[1]) * UNITS[match[2].lower()]) if match else 0
    if not UNITS["ms"] <= length <= 366 * DAY_NS:
        raise InputError(
            f"market.interval cannot be {text!r}. Give `tick`, or a time from 1ms to 366d "
            "with its unit, such as 500ms, 30s, 5m, 1h or 1d."
        )
    return length


class Fills(NamedTuple):
    """What orders meet: [orders]."""

    time: Floats  # when the price becomes known, or NEVER
    price: Floats
    row: Floats  # the row whose spread applies


class Timeline:
    """One instrument's rows, placed at the times when they could first be known."""

    def __init__(self, kind: str, rows: Instrument, interval: int, latency: int) -> None:
        self.kind, self.rows, self.latency = kind, rows, latency
        self.known = bar_ends(rows.time) if kind == "bars" else rows.time
        self._stale = max(STALE_NS, interval)

    def latest(self, times: Floats) -> Floats:
        return np.searchsorted(self.known, times, side="right") - 1

    def fills(self, decided: Floats) -> Fills:
        rows, seen = self.rows, self.latest(decided)
        if self.kind in ("quotes", "book"):
            arrival = decided + self.latency
            row = self.latest(arrival)
            fresh = decided - rows.time[row] <= self._stale
            return Fills(np.where(fresh, arrival, NEVER), rows.price[row], row)
        # A bar starts as the last one ends, so latency would wrongly cost a whole bar.
        wait = 0 if self.kind == "bars" else max(self.latency, 1)
        following = np.searchsorted(rows.time, decided + wait)
        row = np.minimum(following, len(rows.time) - 1)
        time, price = self.known[row], rows.price[row]
        if rows.open is not None:
            opened = ~np.isnan(rows.open[row])
            # An open comes after a decision taken at the bar's start, however slightly.
            time = np.where(opened, rows.time[row] + 1, time)
            price = np.where(opened, rows.open[row], price)
        return Fills(np.where(following == row, time, NEVER), price, seen)


def bar_ends(starts: Floats) -> Floats:
    """A bar lasts the shortest gap seen so far, and is over at the latest when the next starts.

    A file that stamps its bars at their ends is thus seen one bar late, never early.
    """
    gaps = np.diff(starts)
    length = np.minimum.accumulate(gaps)
    # Clock changes shorten a day, and February a month.
    length = np.where(length >= 23 * HOUR_NS, np.maximum(length, DAY_NS), length)
    length = np.where(length >= 27 * DAY_NS, np.maximum(length, 31 * DAY_NS), length)
    lengths = np.concatenate([gaps[:1] if len(gaps) else [DAY_NS], length])
    return starts + np.minimum(lengths, np.append(gaps, NEVER))


def decision_times(series: Sequence[Timeline], interval: int, start: int, end: int) -> Floats:
    """Return the first moment from `start` when all is known, then each with something new."""
    first = max(int(one.known[0]) for one in series)
    if start > first:
        later = (one.known[np.searchsorted(one.known, start) :][:1] for one in series)
        first = int(np.concatenate([[NEVER], *later]).min())
    if first >= end:
        return np.empty(0, np.int64)
    parts = [np.array([first])]
    for one in series:
        news = one.known[np.searchsorted(one.known, first, side="right") :]
        parts.append(_distinct(-(-news // interval) * interval if interval else news))
    times = np.concatenate(parts)
    times = _distinct(np.sort(times, kind="stable")) if len(series) > 1 else times
    return _after_each_fill(series, times[: np.searchsorted(times, end)])


def _distinct(ordered: Floats) -> Floats:
    return ordered[np.append(True, ordered[1:] != ordered[:-1])] if len(ordered) else ordered


def _after_each_fill(series: Sequence[Timeline], times: Floats) -> Floats:
    """Skip ticks that fall while an order is in flight: they would carry its fill early."""
    landed = np.full(len(times), NEVER)
    for start in range(0, len(times), 2**18):
        span = slice(start, start + 2**18)
        for one in series:
            np.minimum(landed[span], one.fills(times[span]).time, out=landed[span])
    if (landed[:-1] <= times[1:]).all():
        return times
    # Where nothing can ever fill there is nothing to wait for.
    return times[_once_landed(times, np.where(landed == NEVER, times, landed))]


@kernel
def _once_landed(times: Floats, landed: Floats) -> Floats:
    keep = np.zeros(len(times), np.bool_)
    free = times[0]
    for t in range(len(times)):
        if times[t] >= free:
            keep[t], free = True, landed[t]
    return keep
