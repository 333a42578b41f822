"""When each bar began and ended, and whether its prices are on one scale."""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..support.durations import DAY, HOUR, MINUTE
from .history import Times
from .sessions import wall_clock, weekdays
from .sieve import Sieve

RECENT_GAPS = 8
# A little above the median, so that neither a short bar nor a night sets the length.
USUAL_GAP = 0.6
DAILY_MEMORY = 100
SHORTEST_DAY = 23 * HOUR  # when the clocks change
OFF_SCALE = 0.2


def are_daily(stamps: Times) -> bool:
    """Whether these bars last a day or longer."""
    return len(stamps) < 2 or bool(np.median(np.diff(stamps[:50])) >= SHORTEST_DAY)


def usual_length(stamps: Times) -> int | None:
    """Return how long the first bars last, if there are enough to tell."""
    gaps = np.diff(np.unique(stamps[:20])[:4])
    return int(_lengths(gaps, None)[-1]) if len(gaps) > 2 else None


def spans(stamps: Times, at_end: bool, beside: int | None) -> tuple[Times, Times]:
    """Return starts and ends. Where the length is in doubt it is too long, and never too short.

    beside is the length of other instruments' bars in the same file.
    """
    gaps = np.diff(stamps)
    if len(gaps) > 2 and beside and gaps.min() > (4.5 if beside == DAY else 1.5) * beside:
        beside = None  # a monthly series among daily ones
    lengths = _lengths(gaps, beside) if len(gaps) else np.array([beside or DAY])
    if not at_end:
        np.minimum(lengths[:-1], gaps, out=lengths[:-1])
        return stamps, np.add(stamps, lengths, out=lengths)
    if not len(gaps) or gaps[:20].min() >= MINUTE:  # 09:59:59 stands for 10:00
        stamps = np.where(stamps % MINUTE >= MINUTE - 10**9, -(-stamps // MINUTE) * MINUTE, stamps)
    return stamps - np.append(lengths[0], np.minimum(gaps, lengths[:-1])), stamps


def _lengths(gaps: Times, beside: int | None) -> Times:
    """Return the length of a bar that the gaps before it show: [gaps + 1]."""
    usual = np.empty(len(gaps) + 1, np.int64)
    usual[0] = gaps[0]
    for count in range(1, min(RECENT_GAPS, len(usual))):
        usual[count] = sorted(gaps[:count])[math.ceil(USUAL_GAP * (count - 1))]
    if len(gaps) >= RECENT_GAPS:
        # Only a window with several gaps unlike the commonest needs sorting.
        windows, common = sliding_window_view(gaps, RECENT_GAPS), np.sort(gaps[:RECENT_GAPS])[3]
        odd, mixed = np.flatnonzero(gaps != common), np.zeros(len(windows), bool)
        crowded = odd[:-2][odd[2:] - odd[:-2] < RECENT_GAPS]
        for back in range(RECENT_GAPS if len(crowded) else 0):
            np.put(mixed, crowded - back, True, mode="clip")
        usual[RECENT_GAPS:] = common
        place = math.ceil(USUAL_GAP * (RECENT_GAPS - 1))
        usual[RECENT_GAPS:][mixed] = np.sort(windows[mixed])[:, place]
    # One gap may be a short bar's, so the second bar, like the first, lasts until the next.
    usual[1] = max(gaps[:2])
    if beside:
        usual[:2] = beside
    if usual.max() < SHORTEST_DAY:
        return usual
    rows = np.arange(len(usual))
    a_day = np.append(False, np.abs(gaps - DAY) <= HOUR)
    daily = rows - np.maximum.accumulate(np.where(a_day, rows, -DAILY_MEMORY)) < DAILY_MEMORY
    daily[:2] |= usual[:2] < 5 * DAY  # a weekend
    daily |= beside == DAY
    usual = np.where(daily & (usual >= SHORTEST_DAY), DAY, usual)
    # February is a short month.
    return np.where(usual >= 27 * DAY, np.maximum(usual, 31 * DAY), usual)


def look_stamped_at_end(stamps: Times, zone: str) -> bool:
    """Whether the first bars bear times such as 23:59:59, or 09:31 to 16:00, or each day 16:00."""
    if len(stamps) < 2:
        return False
    wall = wall_clock(stamps[:500], zone)
    clock, length = wall % DAY, np.diff(wall[:20]).min()
    if length >= MINUTE and (clock[:20] % MINUTE >= MINUTE - 10**9).all():
        return True
    closes = np.isin(clock, (15 * HOUR, 16 * HOUR))
    if length >= SHORTEST_DAY:
        # In UTC, Tokyo's and Hong Kong's days begin at these times, on Sunday to Thursday.
        days = weekdays(wall[:10])
        return bool(closes[:10].all()) and days.max() == 4
    opens = length <= 15 * MINUTE and clock[0] - length == 9 * HOUR + 30 * MINUTE
    return bool(opens and closes[wall // DAY == wall[0] // DAY][-1])


def blank_other_scales(rows: Sieve) -> bool:
    """Where only the close is adjusted, the rest of its bar is no price. Return whether it is."""
    if not rows.columns.keys() >= {"high", "low"}:
        return False
    close, high, low = map(rows.kept, ("price", "high", "low"))
    if not ((close < low) | (close > high)).any():
        return False
    outside = (close < low * (1 - 1e-4)) | (close > high * (1 + 1e-4))
    outside &= (low > 0) & (high >= low)
    if not outside.any():
        return False
    # As the adjustment fades, the close comes to lie within the bar, but is still on its own scale.
    mixed = rows.among_all(outside.cumsum() > OFF_SCALE * np.arange(1, len(close) + 1))
    for role in rows.columns.keys() & {"open", "high", "low"}:
        rows.columns[role] = np.where(mixed, np.nan, rows.columns[role])
    if adjusted := bool(rows.kept(mixed).mean() > OFF_SCALE):
        rows.findings.notes.append(
            "Closes lie outside their bars, so they are taken to be adjusted, and orders fill at "
            "closes."
        )
    return adjusted
