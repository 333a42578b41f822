"""When each bar began and ended, and whether its prices are on one scale."""

import numpy as np
import polars as pl

from .history import DAY, HOUR, MINUTE, Floats, Times
from .sessions import wall_clock, weekdays

RECENT_GAPS = 8
# A little above the median, so that neither a short bar nor a night sets the length.
USUAL_GAP = 0.6
DAILY_MEMORY = 100
SHORTEST_DAY = 23 * HOUR  # when the clocks change
OFF_SCALE = 0.2


def are_daily(stamps: Times) -> bool:
    """Whether these bars last a day or longer."""
    return len(stamps) < 2 or bool(np.median(np.diff(stamps[:50])) >= SHORTEST_DAY)


def spans(stamps: Times, at_end: bool) -> tuple[Times, Times]:
    """Return starts and ends. Where the length is in doubt it is too long, and never too short."""
    if len(stamps) < 2:
        return (stamps - DAY, stamps) if at_end else (stamps, stamps + DAY)
    if at_end:
        ends = np.where(stamps % MINUTE >= MINUTE - 10**9, -(-stamps // MINUTE) * MINUTE, stamps)
        ends = ends if np.diff(stamps).min() >= MINUTE else stamps
        gaps = np.diff(ends)
        return ends - np.append(gaps[0], np.minimum(gaps, _lengths(gaps)[:-1])), ends
    gaps = np.diff(stamps)
    lengths = _lengths(gaps)
    lengths[:-1] = np.minimum(lengths[:-1], gaps)
    return stamps, stamps + lengths


def _lengths(gaps: Times) -> Times:
    """Return the length of a bar that the gaps before it show: [gaps + 1]."""
    recent = pl.Series(gaps).rolling_quantile(USUAL_GAP, "higher", RECENT_GAPS, min_samples=1)
    usual = np.append(gaps[0], recent.to_numpy().astype(np.int64))
    # One gap may be a short bar's, so the second bar, like the first, lasts until the next.
    usual[1] = max(gaps[:2])
    if usual.max() < SHORTEST_DAY:
        return usual
    rows = np.arange(len(usual))
    a_day = np.append(False, np.abs(gaps - DAY) <= HOUR)
    daily = rows - np.maximum.accumulate(np.where(a_day, rows, -DAILY_MEMORY)) < DAILY_MEMORY
    daily[:2] |= usual[:2] < 5 * DAY  # a weekend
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


def off_scale(close: Floats, high: Floats, low: Floats) -> np.ndarray:
    """Find the rows up to which the close has often lain outside its bar, as adjusted ones do."""
    outside = (close < low - 1e-4 * np.abs(low)) | (close > high + 1e-4 * np.abs(high))
    outside &= (low > 0) & (high >= low)
    return outside.cumsum() > OFF_SCALE * np.arange(1, len(close) + 1) if outside.any() else outside
