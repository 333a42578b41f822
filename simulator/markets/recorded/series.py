"""One instrument's rows, placed at the times when they could first be known."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...files.history import Depth, Events, Instrument
from ...support.durations import HOUR
from ...support.kernels import Floats, kernel
from .estimates import SpreadEstimator

NEVER = np.iinfo(np.int64).max
# An instrument that has been silent for this long is taken to be closed.
STALE_NS = HOUR // 4
NO_TIMES = np.empty(0, np.int64)


@kernel
def is_closed(now: int, start: int, known: int, stale: int, next_outage: int) -> bool:
    """Whether an instrument whose latest row this is has fallen silent, or missed a whole bar."""
    silent = now - known
    return (silent > stale and silent >= known - start - HOUR) or next_outage <= now


def read_only(values: Floats) -> Floats:
    """Arrays from polars are read-only, and a kernel would be compiled anew for one that is not."""
    view = np.ascontiguousarray(values).view()
    view.flags.writeable = False
    return view


class PriceSeries:
    """Takes rows block by block, and restates them in the first row's shares.

    A split is thus no gain or loss, and changes nothing that came before it.
    """

    def __init__(self, kind: str, name: str, interval: int, latency: int) -> None:
        self.kind, self.latency, self.quoted = kind, latency, kind in ("quotes", "book")
        self.stale = max(STALE_NS, interval)
        # From a decision to the first price that its order can meet. A bar starts as the last one
        # ends, so latency would wrongly cost a whole bar.
        self.wait = 0 if kind == "bars" else latency if self.quoted else max(latency, 1)
        self.rows = Instrument(name=name, time=NO_TIMES, price=np.empty(0))
        self.known = NO_TIMES
        self.half_spread = np.empty(0)
        self.traded = np.zeros(1)  # volume before each row, and after the last
        self.read_depth: Callable[[], Depth | None] | None = None  # where rows come without it
        self._spreads = SpreadEstimator(kind)
        self._shares = Events(time=np.array([-NEVER]), value=np.ones(1))

    @property
    def is_split(self) -> bool:
        return len(self._shares.time) > 1

    def append(self, rows: Instrument) -> None:
        if rows.splits is not None:
            shares = np.append(self._shares.value[-1], rows.splits.value).cumprod()[1:]
            self._shares = self._shares.followed_by(replace(rows.splits, value=shares))
        if self.is_split:
            rows = self._unsplit(rows)
        if rows.volume is not None:
            sums = np.append(self.traded[-1], rows.volume).cumsum()
            self.traded = np.append(self.traded[:-1], sums) if len(self.traded) > 1 else sums
        self.rows = self.rows.followed_by(rows)
        self.known = self.rows.time if self.rows.end is None else self.rows.end
        if self.rows.half_spread is not None:
            self.half_spread = self.rows.half_spread
        elif len(rows.time):
            halves = self._spreads.update(read_only(rows.price))
            self.half_spread = (
                np.append(self.half_spread, halves) if len(self.half_spread) else halves
            )

    def forget(self, time: int) -> None:
        """Drop the rows that no tick from this time on can need."""
        if (first := int(self.latest(np.array([time]))[0]) - 1) <= 0:
            return
        count, depth = len(self.known), self.rows.depth
        if depth is not None and len(earlier := depth.time[depth.time <= time]):
            depth = depth.between(earlier[-1], NEVER)
        self.rows = replace(self.rows.between(self.rows.time[first], NEVER), depth=depth)
        gone = slice(count - len(self.rows.time), None)
        self.known, self.half_spread = self.known[gone], self.half_spread[gone]
        self.traded = self.traded if self.rows.volume is None else self.traded[gone]

    def shares(self, times: Floats) -> Floats:
        """Return what one share of the first row has been split into by these stamps."""
        return self._shares.value[self._shares.time.searchsorted(times, side="right") - 1]

    def latest(self, times: Floats) -> Floats:
        """Return the last row known at each time, or -1."""
        return self.known.searchsorted(times, "right") - 1

    def news(self) -> list[Floats]:
        """Return the times at which something new is known."""
        others = (self.rows.trades if self.quoted else None, self.rows.outages)
        return [self.known, *(rows.time for rows in others if rows is not None)]

    def next_outage(self, times: Floats) -> Floats:
        """Return when the data is first cut off from each time on, or NEVER."""
        outages = np.append(self.rows.outages.time if self.rows.outages else NO_TIMES, NEVER)
        return outages[outages.searchsorted(times)]

    def _unsplit(self, rows: Instrument) -> Instrument:
        def restated(part: object, times: Floats, prices: str, sizes: str = "") -> dict:
            shares = self.shares(times)
            factors = dict.fromkeys(prices.split(), shares) | dict.fromkeys(
                sizes.split(), 1 / shares
            )
            found = {name: getattr(part, name) for name in factors}
            return {name: old * factors[name] for name, old in found.items() if old is not None}

        prices, sizes = "price half_spread open high low", "volume bid_size ask_size"
        changes = restated(rows, rows.time, prices, sizes)
        for name, fields in (
            ("dividends", ["value"]),
            ("funding", ["value"]),
            ("trades", ["price", "size"]),
        ):
            if (part := getattr(rows, name)) is not None:
                changes[name] = replace(part, **restated(part, part.time, *fields))
        return replace(rows, **changes)
