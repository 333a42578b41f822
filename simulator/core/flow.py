"""What happened between ticks: trades, quote changes, and the arrival of orders."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..support.kernels import Floats, Records, concatenated

EVENT = np.dtype(
    [("time_ns", np.int64), ("kind", np.int64), ("price", np.float64), ("size", np.float64)]
)
# SELL and BUY are trades by their aggressor, and TRADE one whose aggressor is unknown. A LEVEL is
# the size shown at a price behind the best. At ARRIVAL the last decision reaches the market. A
# BREAK, such as a session's end, cancels all resting orders.
BEST_BID, BEST_ASK, SELL, BUY, TRADE, BID_LEVEL, ASK_LEVEL, ARRIVAL, BREAK = range(9)


class Flow:
    """A tape's events. Only resting orders need them, so `make` runs on first use.

    It returns all events, and spans [ticks, instruments, (start, stop)] into them: those since the
    tick before, in causal order. A trade thus comes before the quote that reflects it.
    """

    def __init__(self, make: Callable[[], tuple[Records, Floats]]) -> None:
        self._make = make

    @cached_property
    def arrays(self) -> tuple[Records, Floats]:
        events, spans = self._make()
        # What it was made from may be large.
        del self._make
        return events, np.ascontiguousarray(spans, np.int64)

    def __getitem__(self, index: Any) -> "Flow":
        """Select ticks and instruments, as from a tape's quotes."""
        return Flow(lambda: (self.arrays[0], self.arrays[1][index]))

    def compact(self) -> tuple[Records, Floats]:
        """Return only the events that the spans cover, in their order, with new spans."""
        events, spans = self.arrays
        starts, counts = spans[..., 0].ravel(), np.diff(spans).ravel()
        packed = spans_of(counts.reshape(spans.shape[:-1]))
        shifts = np.repeat(starts - packed[..., 0].ravel(), counts)
        return events[shifts + np.arange(len(shifts))], packed

    @staticmethod
    def join(flows: Sequence["Flow | None"]) -> "Flow | None":
        """Lay flows end to end. There is none unless every part has one."""
        known = [flow for flow in flows if flow]

        def make() -> tuple[Records, Floats]:
            events, spans = zip(*(flow.compact() for flow in known), strict=True)
            return concatenated(events), spans_of(np.diff(np.concatenate(spans))[..., 0])

        return Flow(make) if len(known) == len(flows) else None


def spans_of(counts: Floats) -> Floats:
    """Return the spans of events that lie one cell after another, given each cell's count."""
    stops = counts.cumsum(dtype=np.int64).reshape(counts.shape)
    return np.stack([stops - counts, stops], axis=-1)


def regular_events(times_ns: Any, *columns: tuple[Any, Any, Any]) -> tuple[Records, Floats]:
    """Give every cell the same number of events: one for each (kind, price, size).

    The arrays broadcast to [ticks, instruments]. A trade of size 0 did not happen.
    """
    shape = np.broadcast_shapes(*(np.shape(part) for column in columns for part in column))
    events = np.empty((*shape, len(columns)), EVENT)
    events["time_ns"] = np.reshape(times_ns, (-1, 1, 1))
    for place, column in enumerate(columns):
        for field, values in zip(("kind", "price", "size"), column, strict=True):
            events[field][..., place] = values
    return events.ravel(), spans_of(np.full(shape, len(columns)))
