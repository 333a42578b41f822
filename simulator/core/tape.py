"""Market data: one tick for all instruments, and a tape of many ticks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..support.kernels import Floats, Records, concatenated, record
from .flow import Flow

# What agents see. In this record and the next, 0 is the neutral value of any field left unset.
# variance is that of one tick's price move. closing is 1 where the account must be flat after this
# decision. A size of 0 is unknown. buying is 1 while a parent order is a purchase.
QUOTE = record(
    *("mid", "half_spread", "variance", "eta", "volume", "closing"),
    *("bid_size", "ask_size", "tick_size", "status", "buying"),
)
OPEN, CLOSED, UNLISTED, ENDED = range(4)
# What the orders of the tick before meet. cost_scale is what spread and impact really cost, as a
# multiple of what was quoted, or 0 where there is no price and the order lapses. dividend is paid
# on each unit held before the fill, and funding on each unit held after it.
FILL_QUOTE = record("mid", "half_spread", "cost_scale", "dividend", "funding")


class Tick(NamedTuple):
    """quotes, fill_quotes: [instruments]. features: [instruments, features], float32.

    fill_quotes, and row `flow_row` of the flow, tell what happened since the tick before, so they
    travel only once its orders have closed. Agents see only the Observation made from a Tick.
    """

    number: int
    time_ns: int
    quotes: Records
    fill_quotes: Records
    features: Floats
    flow: Flow | None = None
    flow_row: int = 0


@dataclass(frozen=True)
class Tape:
    """Consecutive ticks: Tick's arrays with time as their first axis.

    expected_move is the hidden mean of the next price move. It serves scoring alone.
    """

    times_ns: Floats
    quotes: Records
    fill_quotes: Records
    features: Floats
    expected_move: Floats | None = None
    flow: Flow | None = None

    def __len__(self) -> int:
        return len(self.times_ns)

    def __getitem__(self, span: slice) -> "Tape":
        return self._select(self.times_ns[span], span, lambda part: part[span])

    def windows(self, starts: Floats, instruments: Floats, ticks: int) -> "Tape":
        """Return a tape whose columns are stretches of these instruments, from these rows on.

        A tape has one clock, which is that of the first stretch.
        """
        rows = starts + np.arange(ticks)[:, None]
        cells = rows * self.quotes.shape[1] + instruments
        # `take` moves records whole, where an index would go field by field.
        return self._select(
            self.times_ns[rows[:, 0]],
            (rows, instruments),
            lambda part: part.reshape(self.quotes.size, *part.shape[2:]).take(cells, 0),
        )

    def ticks(self, first_number: int) -> Iterator[Tick]:
        numbers = range(first_number, first_number + len(self))
        arrays = (self.times_ns.tolist(), self.quotes, self.fill_quotes, self.features)
        flows = (repeat(self.flow, len(self)), range(len(self)))
        # As Tick._make does, but with no Python call for each tick.
        return map(tuple.__new__, repeat(Tick), zip(numbers, *arrays, *flows, strict=True))

    def _select(self, times_ns: Floats, index: Any, pick: Callable[[Floats], Floats]) -> "Tape":
        arrays = map(pick, (self.quotes, self.fill_quotes, self.features))
        moves = None if self.expected_move is None else pick(self.expected_move)
        return Tape(times_ns, *arrays, expected_move=moves, flow=self.flow and self.flow[index])


def stack(ticks: Sequence[Tick]) -> Tape:
    _, *arrays, flows, rows = zip(*ticks, strict=True)
    parts = [flow and flow[row : row + 1] for flow, row in zip(flows, rows, strict=True)]
    times_ns, quotes, fill_quotes, features = map(np.array, arrays)
    return Tape(times_ns, quotes, fill_quotes, features, flow=Flow.join(parts))


def join(tapes: Sequence[Tape]) -> Tape:
    """Lay tapes end to end, without the expected moves."""
    fields = ("times_ns", "quotes", "fill_quotes", "features")
    arrays: Any = (concatenated([getattr(tape, field) for tape in tapes]) for field in fields)
    return Tape(*arrays, flow=Flow.join([tape.flow for tape in tapes]))


def make_quotes(
    mid: Floats, *, variance: ArrayLike, volume: ArrayLike = 1.0, **fields: ArrayLike
) -> Records:
    """fields are any others of QUOTE, such as half_spread, eta and closing."""
    quotes = np.zeros(mid.shape, QUOTE)
    for field, values in ({"mid": mid, "variance": variance, "volume": volume} | fields).items():
        quotes[field] = values
    return quotes
