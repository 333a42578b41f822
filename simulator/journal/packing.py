"""Ticks, orders and standings as bytes, for the journal and for the market's topic."""

import struct
import zlib
from typing import Any

import numpy as np

from ..core.flow import EVENT, Flow, spans_of
from ..core.order import Order
from ..core.tape import FILL_QUOTE, QUOTE, Tick
from ..core.terms import Terms
from ..core.venue import Venue
from ..support.kernels import Records, record

TIME = struct.Struct("<q")
# Where a tick left an account. spent is the exploration spent so far.
TOTAL = record("pnl", "spent", "exposure")
RECORDS = {"quote": QUOTE, "fill_quote": FILL_QUOTE, "event": EVENT, "total": TOTAL}
# An order starts with its flags and its ladders' depth. Its greedy order, if any, follows it.
ORDER_HEAD = struct.Struct("<BB")
GIVEN, TARGET, WEIGHTS, GREEDY = 1, 2, 4, 8


def describe_records() -> dict[str, list[list[str]]]:
    """Name each record's fields and their types, so that a later layout can read this one."""
    return {name: [list(field) for field in dtype.descr] for name, dtype in RECORDS.items()}


def deflate(packed: bytes) -> bytes:
    # zlib's usual tables take longer to set up than a tick takes to compress.
    deflater = zlib.compressobj(level=1, wbits=12, memLevel=4)
    return deflater.compress(packed) + deflater.flush()


def inflate(deflated: bytes) -> bytes:
    try:
        return zlib.decompress(deflated)
    except zlib.error as error:
        raise ValueError(error) from None


def pack_tick(tick: Tick) -> bytes:
    """Time, quotes, fill quotes and features; then, with a flow, event counts and events."""
    arrays = [tick.quotes, tick.fill_quotes, tick.features.astype(np.float32, copy=False)]
    if tick.flow:
        events, spans = tick.flow.arrays
        arrays += _events_of_row(events, spans[tick.flow_row])
    return b"".join([TIME.pack(tick.time_ns), *(array.tobytes() for array in arrays)])


def _events_of_row(events: Records, spans: Any) -> list[Records]:
    starts, stops = spans.T.tolist()
    counts = (spans[:, 1] - spans[:, 0]).astype(np.uint32)
    if starts[1:] == stops[:-1]:
        return [counts, events[starts[0] : stops[-1]]]
    return [counts, *(events[start:stop] for start, stop in spans.tolist())]


def unpack_tick(terms: Terms, number: int, data: bytes, records: dict[str, Any] = RECORDS) -> Tick:
    """Raise ValueError if the bytes are not one tick under these terms."""
    count, width = len(terms.instruments), len(terms.market_features)
    # Writable, because the kernels would be compiled a second time for read-only arrays.
    buffer, place, arrays = bytearray(data), TIME.size, []
    for dtype, length in ((records["quote"], 1), (records["fill_quote"], 1), (np.float32, width)):
        arrays.append(np.frombuffer(buffer, dtype, count * length, place))
        place += arrays[-1].nbytes
    quotes, fill_quotes, features = arrays
    flow = None
    if place < len(data):
        counts = np.frombuffer(data, np.uint32, count, place)
        events = np.frombuffer(data, records["event"], -1, place + counts.nbytes)
        if len(events) != sum(counts.tolist()):
            raise ValueError("a tick of the wrong size")
        flow = Flow(lambda: (events.copy(), spans_of(counts.astype(np.int64)[None])))
    time_ns = TIME.unpack_from(data)[0]
    return Tick(number, time_ns, quotes, fill_quotes, features.reshape(count, width), flow)


def pack_totals(venue: Venue) -> bytes:
    standings = [account.standing for account in venue.accounts.values()]
    totals = [figure for one in standings for figure in (one.pnl, one.spent, one.exposure)]
    return struct.pack(f"<{len(totals)}d", *totals)


def pack_order(order: Order | None) -> bytes:
    if order is None:
        return ORDER_HEAD.pack(0, 0)
    target, ladders, greedy = order.target, order.ladders, order.greedy
    flags = GIVEN | TARGET * (target is not None) | WEIGHTS * order.weights
    body = b"".join(array.tobytes() for array in (target, ladders) if array is not None)
    depth = 0 if ladders is None else ladders.shape[2]
    plain = ORDER_HEAD.pack(flags, depth) + body
    # An order that does not explore is written once.
    if greedy is None or (other := pack_order(greedy)) == plain:
        return plain
    return ORDER_HEAD.pack(flags | GREEDY, depth) + body + other


def unpack_orders(terms: Terms, data: bytes) -> list[Order | None]:
    """Return each account's order, by its id."""
    count, place = len(terms.instruments), 0

    def numbers(length: int) -> Any:
        nonlocal place
        place += 8 * length
        return np.frombuffer(data, np.float64, length, place - 8 * length).copy()

    def next_order() -> Order | None:
        nonlocal place
        flags, depth = ORDER_HEAD.unpack_from(data, place)
        place += ORDER_HEAD.size
        target = numbers(count) if flags & TARGET else None
        ladders = numbers(count * depth * 4).reshape(count, 2, depth, 2) if depth else None
        greedy = next_order() if flags & GREEDY else None
        return Order(target, bool(flags & WEIGHTS), ladders, greedy) if flags else None

    orders = []
    while place < len(data):
        orders.append(next_order())
    return orders
