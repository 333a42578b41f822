"""Ticks and orders as bytes, for the journal and for the market's topic."""

import struct

import numpy as np

from ..core.order import Order
from ..core.tape import FILL_QUOTE, QUOTE, Tick
from ..core.terms import Terms
from ..core.venue import Venue

TIME = struct.Struct("<q")
# Per account: how many arrays of its order follow, then its P&L and exploration spent so far.
ENTRY = struct.Struct("<Bdd")

Entry = tuple[Order | None, float, float]


def pack_tick(tick: Tick) -> bytes:
    arrays = (tick.quotes, tick.fill_quotes, tick.features.astype(np.float32, copy=False))
    return b"".join([TIME.pack(tick.time_ns), *(array.tobytes() for array in arrays)])


def unpack_tick(terms: Terms, number: int, data: bytes) -> Tick:
    """Raise ValueError if the bytes are not one tick under these terms."""
    count, width = len(terms.instruments), len(terms.market_features)
    fills_at = TIME.size + count * QUOTE.itemsize
    features_at = fills_at + count * FILL_QUOTE.itemsize
    if len(data) != features_at + count * width * 4:
        raise ValueError("a tick of the wrong size")
    # Writable, because the kernels would be compiled a second time for read-only arrays.
    buffer = bytearray(data)
    return Tick(
        number,
        TIME.unpack_from(data)[0],
        np.ndarray(count, QUOTE, buffer, TIME.size),
        np.ndarray(count, FILL_QUOTE, buffer, fills_at),
        np.ndarray((count, width), np.float32, buffer, features_at),
    )


def pack_entries(venue: Venue, orders: dict[str, Order]) -> bytes:
    """Pack the orders that were just settled, and where they left each account."""
    parts: list[bytes] = []
    for name, account in venue.accounts.items():
        # An order that does not explore has its target once.
        order = orders.get(name)
        both = (one.target for one in (order, order and order.greedy) if one)
        arrays = dict.fromkeys(array.tobytes() for array in both if array is not None)
        parts += ENTRY.pack(len(arrays), account.standing.pnl, account.standing.spent), *arrays
    return b"".join(parts)


def unpack_entries(terms: Terms, data: bytes) -> list[Entry]:
    count, place, entries = len(terms.instruments), 0, []
    while place < len(data):
        arrays, pnl, spent = ENTRY.unpack_from(data, place)
        values = np.frombuffer(data, np.float64, arrays * count, place + ENTRY.size).copy()
        order = Order(values[:count], greedy=Order(values[-count:]))
        entries.append((order if arrays else None, pnl, spent))
        place += ENTRY.size + values.nbytes
    return entries
