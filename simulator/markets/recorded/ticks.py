"""Make ticks from rows. They are the same however the rows and the ticks are cut into blocks."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...core.flow import Flow
from ...core.tape import CLOSED, ENDED, FILL_QUOTE, UNLISTED, Tape
from ...files.history import MINUTE, Events
from ...files.sessions import Session
from ...support.kernels import Floats, Records
from ..features import FeatureEstimator
from .estimates import StepEstimator, running_volume
from .events import flow_of
from .series import NEVER, PriceSeries

LARGEST_FEATURE = 1e18
# Planes of the array in which a block is gathered, an instrument at a time.
MID, HALF_SPREAD, BID_SIZE, ASK_SIZE, SIZE, STEP, SHARES, STATUS, CLOSING, *FILL = range(
    9 + len(FILL_QUOTE.names or ())
)


class TickBuilder:
    """Holds what carries from one block of ticks to the next.

    `ends` and `last_decisions`, as clock.py gives them, are known only for a whole file.
    """

    def __init__(
        self, series: Sequence[PriceSeries], session: Session, volume: float | None, flat: bool
    ) -> None:
        self.series, self.session, self.flat = series, session, flat
        count = len(series)
        self.last_time: int | None = None
        self.ends = np.full(count, NEVER)
        self.last_decisions: Sequence[tuple[Floats, Floats]] | None = None
        self._volume = (np.full(count, volume or 0.0), np.zeros(count))
        self._features, self._steps = FeatureEstimator(count), StepEstimator(count)

    def build(self, times: Floats, flow_rows: Sequence[PriceSeries] | None = None) -> Tape:
        """Make the ticks at these times. The flow is made later, from `flow_rows` if given."""
        before = np.append(times[0] if self.last_time is None else self.last_time, times[:-1])
        self.last_time = int(times[-1])
        names = max((one.rows.features for one in self.series), key=len)
        planes = np.zeros((len(self.series), FILL[-1] + 1 + len(names), len(times)))
        planes[:, SHARES], planes[:, STATUS] = 1.0, UNLISTED
        for index, one in enumerate(self.series):
            if len(one.known) and (first := times.searchsorted(one.known[0])) < len(times):
                self._gather(index, times[first:], before[first:], planes[index, :, first:])
        planes = np.ascontiguousarray(planes.transpose(1, 2, 0))

        quotes, features = self._quotes(planes)
        fill_quotes = np.zeros(quotes.shape, FILL_QUOTE)
        for field, plane in zip(FILL_QUOTE.names or (), FILL, strict=True):
            fill_quotes[field] = planes[plane]
        if names:
            extras = np.moveaxis(planes[FILL[-1] + 1 :], 0, 2)
            features = np.concatenate([features, extras], axis=2, dtype=np.float32)
        features.clip(-LARGEST_FEATURE, LARGEST_FEATURE, out=features)
        arrives = fill_quotes["cost_scale"] > 0
        make = partial(flow_of, flow_rows or self.series, times, before, arrives, self.session)
        return Tape(times.copy(), quotes, fill_quotes, features, flow=Flow(make))

    def _quotes(self, planes: Floats) -> tuple[Records, Floats]:
        mid, half_spread, bid, ask = planes[[MID, HALF_SPREAD, BID_SIZE, ASK_SIZE]]
        imbalance = (bid - ask) / np.maximum(bid + ask, 1e-300)
        volume = running_volume(planes[SIZE], *self._volume)
        listed = planes[STATUS] != UNLISTED
        quotes, features = self._features.update(mid, half_spread, imbalance, volume, listed)
        # Data without volume says nothing of thin trading.
        quotes["eta"][volume == 0], quotes["volume"][volume == 0] = 0.0, 1.0
        quotes["status"], quotes["closing"] = planes[STATUS], planes[CLOSING]
        if self.series[0].quoted:
            quotes["bid_size"], quotes["ask_size"] = bid, ask
        spread = half_spread * any(one.rows.half_spread is not None for one in self.series)
        estimate = self._steps.update(mid, spread, planes[SHARES])
        quotes["tick_size"] = np.where(planes[STEP] > 0, planes[STEP], estimate)
        return quotes, features

    def _gather(self, index: int, times: Floats, before: Floats, out: Floats) -> None:
        """Fill in one instrument's planes, for ticks at which it has been listed."""
        one = self.series[index]
        rows, seen = one.rows, one.latest(np.append(before[0], times))
        now, then = seen[1:], seen[:-1]
        out[MID], out[HALF_SPREAD] = rows.price[now], one.half_spread[now]
        out[SHARES] = one.shares(rows.time[now])
        out[STATUS] = np.where(times >= self.ends[index], ENDED, CLOSED * one.is_closed(times, now))
        # The first tick that shows an instrument follows no order for it.
        fresh = (then < 0) | (times == before)
        if rows.bid_size is not None and rows.ask_size is not None:
            out[BID_SIZE], out[ASK_SIZE] = rows.bid_size[now], rows.ask_size[now]
            out[SIZE] = (out[BID_SIZE] + out[ASK_SIZE]) / 2
        if rows.tick_size is not None:
            out[STEP] = rows.tick_size[now] * out[SHARES]
        if rows.volume is not None:
            out[SIZE] = one.traded[now + 1] - one.traded[np.where(fresh, now, then + 1)]
        for plane, values in enumerate(rows.features.values(), FILL[-1] + 1):
            out[plane] = values[now]

        fills, then = one.fills(before, then), np.where(fresh, now, then)
        # An order that has met no price by this tick lapses.
        met = (fills.time <= times) & ~fresh
        if self.flat:
            out[CLOSING] = self._closing(index, times)
        if one.quoted and self.session.limited:
            inside = self.session.is_open(np.minimum(fills.time, times))
            met &= inside | self._closing(index, before) if self.flat else inside
        mid, half_spread, cost_scale, dividend, funding = FILL
        out[mid] = np.where(met, fills.price, rows.price[then])
        out[half_spread] = one.half_spread[np.where(met, fills.row, then)]
        out[cost_scale] = met | (times == before)
        if rows.dividends is not None:
            # Those who hold into a bar are paid, just before its open.
            paid = rows.dividends.time + (one.kind == "bars")
            filled = np.where(met, fills.time, times)
            out[dividend] = _total(rows.dividends, paid, before, filled)
            out[funding] = _total(rows.dividends, paid, filled, times)
        if rows.funding is not None:
            due = rows.funding.time
            due = one.known[np.minimum(rows.time.searchsorted(due), len(rows.time) - 1)]
            out[funding] += _total(rows.funding, due, before, times)

    def _closing(self, index: int, times: Floats) -> Floats:
        one = self.series[index]
        if self.last_decisions is not None:
            starts, stops = self.last_decisions[index]
            day = starts.searchsorted(times, side="right") - 1
            return (day >= 0) & (times <= np.maximum(stops, starts)[day])
        # With rows still to come, only the clock can tell: the last minute, or the last bar.
        row = one.latest(times)
        margin = np.maximum(one.known[row] - one.rows.time[row], MINUTE)
        left = self.session.day_end(times - one.quoted) - times
        return left <= margin


def _total(events: Events, due: Floats, after: Floats, until: Floats) -> Floats:
    """Sum the events that fall due in each span. The spans are in order, and do not overlap."""
    near = slice(*due.searchsorted([after[0], until[-1]], side="right"))
    due, span = due[near], until.searchsorted(due[near])
    inside = due > after[span]
    return np.bincount(span[inside], events.value[near][inside], len(until))
