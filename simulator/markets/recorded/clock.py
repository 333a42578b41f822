"""When decisions fall on recorded data, and which are the last of their day."""

import re
from collections.abc import Sequence

import numpy as np

from ...files.sessions import Session
from ...support.durations import DAY, HOUR, MINUTE
from ...support.errors import InputError
from ...support.kernels import Floats, kernel
from .series import NEVER, NO_TIMES, STALE_NS, PriceSeries, is_closed

UNITS = {"ms": 10**6, "s": 10**9, "m": MINUTE, "min": MINUTE, "h": HOUR, "d": DAY}
# An instrument has ended once others have traded on this many days without it.
DAYS_TO_AN_END = 5
MOST_TICKS = 30_000_000


def parse_interval(text: str) -> int:
    """Return nanoseconds, or 0 for `tick`."""
    if text.strip().lower() == "tick":
        return 0
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?(ms|s|m|min|h|d|[SHD])", text.strip())
    length = round(float(match[1]) * UNITS[match[2].lower()]) if match else 0
    if not UNITS["ms"] <= length <= 366 * DAY:
        raise InputError(
            f"market.interval cannot be {text!r}. Give `tick`, or a time from 1ms to 366d "
            "with its unit, such as 500ms, 30s, 5m, 1h or 1d."
        )
    return length


def decision_times(
    series: Sequence[PriceSeries], interval: int, session: Session, after: int | None, until: int
) -> Floats:
    """Return the moment of the first price, then each with something new, up to `until`.

    With `after`, go on from the decision at that time.
    """
    listed = [one for one in series if len(one.known)]
    if not listed:
        return NO_TIMES
    first = min(int(one.known[0]) for one in listed) if after is None else after
    parts = [np.array([first])]
    for times in (times for one in listed for times in one.news()):
        news = times[times.searchsorted(first, side="right") :]
        news = _distinct(-(-news // interval) * interval if interval else news)
        if not np.array_equal(news, parts[-1]):  # many instruments may share one calendar
            parts.append(news)
    times = np.concatenate(parts)
    times = _distinct(np.sort(times, kind="stable")) if len(parts) > 2 else times
    if interval and session.limited and listed[0].quoted:
        times = _on_every_interval(listed, times, interval, session, until)
    times = _after_each_fill(listed, times[: times.searchsorted(until, side="right")])
    return times if after is None else times[1:]


def _on_every_interval(
    series: Sequence[PriceSeries], times: Floats, interval: int, session: Session, until: int
) -> Floats:
    """Within a session a quote stands until it is stale, so the clock goes on without news."""
    news = (known for one in series for known in one.news())
    last = max(known[at - 1] for known in news if (at := known.searchsorted(times[0], "right")))
    starts = np.append(-(-last // interval) * interval, times[1:])
    stops = np.append(starts[1:] - 1, starts[-1] if until == NEVER else until)
    stops = np.minimum(stops, starts + STALE_NS - interval)
    counts = np.maximum((stops - starts) // interval, 0)
    if counts.sum() > MOST_TICKS:
        raise InputError(
            f"This session has over {MOST_TICKS:,} ticks, the limit. Lengthen market.interval."
        )
    steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts) + 1
    quiet = np.append(starts[0], np.repeat(starts, counts) + steps * interval)
    quiet = quiet[(quiet > times[0]) & session.is_open(quiet - 1)]
    return _distinct(np.sort(np.concatenate([times, quiet]), kind="stable"))


def _distinct(ordered: Floats) -> Floats:
    new = ordered[1:] != ordered[:-1]
    return ordered if new.all() else ordered[np.append(True, new)]


def _after_each_fill(series: Sequence[PriceSeries], times: Floats) -> Floats:
    """Skip ticks that fall while an order is in flight: they would carry its fill early."""
    if series[0].kind == "bars":
        return times
    landed = arrivals = times + series[0].wait
    if not series[0].quoted:
        landed = np.full(len(times), NEVER)
        for one in series:
            trades = np.append(one.known, NEVER)
            np.minimum(landed, trades[one.known.searchsorted(arrivals)], out=landed)
    return times if (landed[:-1] <= times[1:]).all() else times[_once_landed(times, landed)]


@kernel
def _once_landed(times: Floats, landed: Floats) -> Floats:
    keep = np.zeros(len(times), np.bool_)
    free = times[0]
    for t in range(len(times)):
        if times[t] >= free:
            keep[t], free = True, landed[t]
    return keep


def ends(series: Sequence[PriceSeries], times: Floats) -> Floats:
    """Return the tick at which each instrument counts as ended, or NEVER.

    That is days after its last row, so that until then an end looks just like a pause.
    """
    return np.array([_end(one, times) for one in series])


def _end(one: PriceSeries, times: Floats) -> int:
    at = int(times.searchsorted(one.known[-1]))
    if at >= len(times) - 1:
        return NEVER
    for _ in range(DAYS_TO_AN_END):
        at = int(times.searchsorted((times[at] // DAY + 1) * DAY))
        if at == len(times):
            outage = int(one.next_outage(one.known[-1]))
            last_row = one.rows.time[-1], one.known[-1], one.stale, outage
            return times[-1] if is_closed(times[-1], *last_row) else NEVER
    return times[at]


def last_decisions(one: PriceSeries, times: Floats, session: Session) -> tuple[Floats, Floats]:
    """Return each day's last tick whose order still fills that day, and when its trading is over.

    A whole file stands for the exchange's calendar, which traders know in advance.
    """
    # A bar belongs to the day that it lies in, whichever end its stamp is at.
    inside = one.known - 1 if one.kind == "bars" else one.known
    if one.kind == "bars":
        inside = np.where(session.is_open(inside), inside, one.rows.time)
    day_ends = session.day_end(inside)
    rows = np.flatnonzero(np.append(np.diff(day_ends) > 2 * HOUR, True))
    deadlines = over = one.rows.time[rows] - max(one.wait, one.quoted)
    if one.quoted:
        # After the day's last quote an order still meets that quote. Others wait for the morning.
        over = times[np.minimum(times.searchsorted(one.known[rows]), len(times) - 1)]
        if session.limited:
            over = np.maximum(over, times[times.searchsorted(day_ends[rows], side="right") - 1])
            deadlines = over - 1
    return times[np.maximum(times.searchsorted(deadlines, side="right") - 1, 0)], over
