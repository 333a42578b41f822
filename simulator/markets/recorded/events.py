"""What happened between the ticks of recorded data, in the order that resting orders meet it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core import flow
from ...files.bars import SHORTEST_DAY
from ...files.sessions import Session
from ...support.kernels import Floats, Records, kernel
from .series import NEVER, PriceSeries

# The size of a trade that the data does not give.
UNLIMITED = 1e15
# Among events of one time, market data keeps its own order and comes before all else.
ORDERS, LEVELS, BREAKS = (2**60 + rank for rank in range(3))


class Batch(NamedTuple):
    """Events of one sort. Each belongs to the first tick not before it, unless `tick` is given."""

    time: Floats
    rank: ArrayLike
    kind: ArrayLike
    price: ArrayLike = 0.0
    size: ArrayLike = 0.0
    tick: Floats | None = None


def flow_of(
    series: Sequence[PriceSeries], times: Floats, before: Floats, arrives: Floats, session: Session
) -> tuple[Records, Floats]:
    """arrives is [ticks, instruments]: whether the order of the tick before meets a market."""
    events, counts = [], []
    for index, one in enumerate(series):
        ticks = np.flatnonzero(arrives[:, index] & (times > before))
        arrivals = before[ticks] + (0 if one.kind == "bars" else one.latency)
        batches = [Batch(arrivals, -1 if one.kind == "bars" else ORDERS, flow.ARRIVAL, tick=ticks)]
        if len(one.known):
            rows = slice(*(one.latest(np.array([before[0], times[-1]])) + 1))
            batches += _bars(one, rows, times, before) if one.kind == "bars" else []
            batches += _quotes(one, rows) if one.quoted else []
            batches += _trades(one, times, before)
            batches += _levels(one, arrivals, ticks) if one.quoted else []
            batches += _breaks(one, rows, times, before, session)
        own, count = _in_order(batches, times, before[0])
        events.append(own)
        counts.append(count)
    return np.concatenate(events), flow.spans_of(np.array(counts)).transpose(1, 0, 2)


def _in_order(batches: list[Batch], times: Floats, start: int) -> tuple[Records, Floats]:
    columns = []
    for *fields, tick in batches:
        time = np.asarray(fields[0])
        if tick is None:
            tick = np.where(time > start, times.searchsorted(time), len(times))
        inside = tick < len(times)
        inside = slice(None) if inside.all() else inside
        columns.append([np.broadcast_to(part, time.shape)[inside] for part in (*fields, tick)])
    time, rank, kind, price, size, tick = map(np.concatenate, zip(*columns, strict=True))
    order = np.lexsort((rank, time, tick))
    events = np.empty(len(order), flow.EVENT)
    for field, values in zip(flow.EVENT.names or (), (time, kind, price, size), strict=True):
        events[field] = values[order]
    return events, np.bincount(tick, minlength=len(times))


def _sides(one: PriceSeries, rows: slice | Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return bids, asks and their sizes. A size of 0 is unknown."""
    mid, half_spread = one.rows.price[rows], one.half_spread[rows]
    sizes = (one.rows.bid_size, one.rows.ask_size)
    bid_size, ask_size = (np.zeros(len(mid)) if size is None else size[rows] for size in sizes)
    return mid - half_spread, mid + half_spread, bid_size, ask_size


def _quotes(one: PriceSeries, rows: slice) -> Iterator[Batch]:
    """Give each side that has changed. The one that moves away comes first, so none crosses."""
    sides = _sides(one, slice(max(rows.start - 1, 0), rows.stop))
    if rows.start == 0:  # the first quote is new on both sides
        sides = [np.append(np.nan, part) for part in sides]
    now, then = [part[1:] for part in sides], [part[:-1] for part in sides]
    rising = now[1] > then[1]
    for side, kind in enumerate((flow.BEST_BID, flow.BEST_ASK)):
        price, size = now[side], now[2 + side]
        same = np.abs(price - then[side]) <= 1e-15 + 1e-13 * np.abs(then[side])
        new = np.flatnonzero(~same | (size != then[2 + side]))
        rank = 4 * (rows.start + new) + 1 + (rising[new] != side)
        yield Batch(one.known[rows][new], rank, kind, price[new], size[new])


def _trades(one: PriceSeries, times: Floats, before: Floats) -> Iterator[Batch]:
    if one.rows.trades is None:
        return
    trades = one.rows.trades.between(before[0] + 1, times[-1] + 1)
    side = np.zeros(len(trades.time)) if trades.side is None else trades.side
    size = np.full(len(side), UNLIMITED) if trades.size is None else trades.size
    kind = np.select([side > 0, side < 0], [flow.BUY, flow.SELL], flow.TRADE)
    if not one.quoted:
        yield Batch(trades.time, 0, kind, trades.price, size)
        return
    # Each trade goes just before a row of quotes.
    row = one.known.searchsorted(trades.time)
    row += 0 if trades.quotes_before is None else trades.quotes_before
    time = trades.time.copy()
    if trades.late_ns >= 0 and len(time):
        first = max(one.known.searchsorted(time[0] - trades.late_ns) - 1, 0)
        near = slice(first, row[-1])
        row -= first
        tape = (time, row, side, trades.price, size)
        _move_before_its_quote(*tape, trades.late_ns, one.known[near], *_sides(one, near))
        row += first
    # One whose quote an earlier tick has shown is counted already.
    new = time > before[times.searchsorted(trades.time)]
    yield Batch(time[new], 4 * row[new], kind[new], trades.price[new], size[new])


@kernel
def _move_before_its_quote(
    time: Floats,
    row: Floats,
    side: Floats,
    price: Floats,
    size: Floats,
    late_ns: int,
    quoted: Floats,
    bid: Floats,
    ask: Floats,
    bid_size: Floats,
    ask_size: Floats,
) -> None:
    """A trade that comes after the quote that reflects it would shorten a queue twice."""
    for t in range(len(time)):
        same, q = 1e-9 * abs(price[t]), row[t] - 1
        while q > 0 and quoted[q] >= time[t] - late_ns:
            left_bid = abs(bid[q - 1] - price[t]) <= same and (
                bid[q] < price[t] - same
                or (bid[q] <= price[t] + same and bid_size[q - 1] - bid_size[q] >= 0.999 * size[t])
            )
            left_ask = abs(ask[q - 1] - price[t]) <= same and (
                ask[q] > price[t] + same
                or (ask[q] >= price[t] - same and ask_size[q - 1] - ask_size[q] >= 0.999 * size[t])
            )
            if (left_bid and side[t] <= 0) or (left_ask and side[t] >= 0):
                time[t], row[t] = quoted[q], q
                break
            q -= 1


def _levels(one: PriceSeries, arrivals: Floats, ticks: Floats) -> Iterator[Batch]:
    """Give the book behind the best, as it stands when each order arrives."""
    depth = one.read_depth() if one.read_depth else one.rows.depth
    if depth is None or not len(depth.time):
        return
    row = depth.time.searchsorted(arrivals, side="right") - 1
    known = (row >= 0) & (arrivals - depth.time[row] <= one.stale)
    best = _sides(one, one.latest(arrivals))
    shares = np.reshape(one.shares(arrivals), (-1, 1))
    for side, kind in enumerate((flow.BID_LEVEL, flow.ASK_LEVEL)):
        price, size = depth.levels[row, side, :, 0] * shares, depth.levels[row, side, :, 1] / shares
        behind = (price - best[side][:, None]) * (2 * side - 1) > 1e-9 * np.abs(price)
        order, level = np.nonzero(behind & (size > 0) & known[:, None])
        yield Batch(
            arrivals[order], LEVELS, kind, price[order, level], size[order, level], ticks[order]
        )


def _bars(one: PriceSeries, rows: slice, times: Floats, before: Floats) -> Iterator[Batch]:
    """A bar is a sale at its low and a purchase at its high."""
    bars, ends = one.rows, one.known[rows]
    close = bars.price[rows]
    if bars.half_spread is not None:
        bid, ask, _, _ = _sides(one, rows)
        yield from (Batch(ends, 2, flow.BEST_BID, bid), Batch(ends, 3, flow.BEST_ASK, ask))
    # Of a bar that was under way at the decision, only the close is known to have come later.
    whole = bars.time[rows] >= before[times.searchsorted(ends)]
    traded = [bars.high, bars.low, *([bars.open] if bars.half_spread is None else [])]
    prices = [np.where(whole, part[rows], np.nan) for part in traded if part is not None]
    prices.append(close if bars.half_spread is None else np.full(len(close), np.nan))
    low, high = np.fmin.reduce(prices), np.fmax.reduce(prices)
    size = np.zeros(len(close)) if bars.volume is None else bars.volume[rows]
    size, known = np.where(size > 0, size, UNLIMITED), ~np.isnan(low)
    yield Batch(ends[known], 0, flow.SELL, low[known], size[known])
    yield Batch(ends[known], 1, flow.BUY, high[known], size[known])


def _breaks(
    one: PriceSeries, rows: slice, times: Floats, before: Floats, session: Session
) -> Iterator[Batch]:
    """Resting orders do not outlast a silence, an outage or a session."""
    numbers = np.arange(max(rows.start - 1, 0), rows.stop)
    last = one.known[numbers]
    # A silence counts from the last row that is known to the start of the next.
    following = np.append(one.rows.time[numbers[1:]], NEVER)[: len(numbers)]
    if rows.stop < len(one.known) and len(numbers):
        following[-1] = one.rows.time[rows.stop]
    within_a_day = last - one.rows.time[numbers] < SHORTEST_DAY
    silent = (following > last + one.stale) & within_a_day
    yield Batch(last[silent] + one.stale, BREAKS, flow.BREAK)
    if one.rows.outages is not None:
        yield Batch(one.rows.outages.time, BREAKS, flow.BREAK)
    if session.limited and within_a_day.all():
        closes = session.next_break(before)
        yield Batch(closes[closes <= times], BREAKS, flow.BREAK)
