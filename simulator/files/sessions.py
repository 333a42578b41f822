"""Trading hours, such as 09:30-16:00, in a time zone."""

import re

import numpy as np
import polars as pl

from ..support.durations import DAY, MINUTE
from ..support.errors import InputError
from .history import Times


def wall_clock(times: Times, zone: str) -> Times:
    if zone == "UTC":
        return times
    local = pl.Series(times).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(zone)
    return local.dt.replace_time_zone(None).cast(pl.Int64).to_numpy()


def weekdays(wall: Times) -> Times:
    """Monday is 0."""
    return (wall // DAY + 3) % 7


class Session:
    """Hours may run through midnight, and several may be listed. With none, it is the whole day."""

    def __init__(self, hours: str | None, zone: str = "UTC") -> None:
        self.zone, self.limited = zone, hours is not None
        self._spans = [_span(part) for part in (hours or "0:00-24:00").split(",")]

    def is_open(self, times: Times) -> np.ndarray:
        wall = wall_clock(times, self.zone)
        since = [(wall - start) % DAY < length for start, length in self._spans]
        return np.logical_or.reduce(since)

    def next_break(self, times: Times) -> Times:
        """Return the end of the hours in which each time lies, or which come next."""
        wall = wall_clock(times, self.zone)
        left = [DAY - (wall - start - length) % DAY for start, length in self._spans]
        return times + np.minimum.reduce(left)

    def day_end(self, times: Times) -> Times:
        """Return the end of each time's trading day."""
        return times + DAY - (wall_clock(times, self.zone) - sum(self._spans[-1])) % DAY


def _span(text: str) -> tuple[int, int]:
    clock = r"\s*([01]?\d|2[0-4]):([0-5]\d)(?::00)?\s*"
    match = re.fullmatch(f"{clock}[-–]{clock}", text)
    if match is None:
        raise InputError(
            f"market.session cannot be {text!r}. Give hours such as 09:30-16:00, or "
            "09:00-11:30,12:30-15:00."
        )
    start, stop = ((int(match[at]) * 60 + int(match[at + 1])) * MINUTE for at in (1, 3))
    return start, (stop - start) % DAY or DAY
