"""Market data: one tick for all instruments, and a tape of many ticks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..support.kernels import Floats, Records, record

# variance is that of one tick's price move. closing is 1 on a parent order's last decision.
QUOTE = record("mid", "half_spread", "variance", "eta", "volume", "closing")
# cost_scale is what spread and impact really cost, as a multiple of what was quoted.
# It is 0 where an instrument meets no price before the next tick: its order then lapses.
FILL_QUOTE = record("mid", "half_spread", "cost_scale")

DAY_NS = 86_400 * 10**9


class Tick(NamedTuple):
    """quotes, fill_quotes: [instruments]. features: [instruments, features], float32.

    fill_quotes price the orders of the tick before, so they travel only once those have closed.
    Agents never see a Tick, only the Observation made from it.
    """

    number: int
    time_ns: int
    quotes: Records
    fill_quotes: Records
    features: Floats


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

    def __len__(self) -> int:
        return len(self.times_ns)

    def __getitem__(self, span: slice) -> "Tape":
        arrays = (self.times_ns, self.quotes, self.fill_quotes, self.features)
        hidden = None if self.expected_move is None else self.expected_move[span]
        return Tape(*(array[span] for array in arrays), expected_move=hidden)

    def ticks(self, first_number: int) -> Iterator[Tick]:
        numbers = range(first_number, first_number + len(self))
        columns = (numbers, self.times_ns.tolist(), self.quotes, self.fill_quotes, self.features)
        return map(Tick._make, zip(*columns, strict=True))


def stack(ticks: Sequence[Tick]) -> Tape:
    _, *columns = zip(*ticks, strict=True)
    return Tape(*map(np.array, columns))


def join(tapes: Sequence[Tape]) -> Tape:
    """Lay tapes end to end, without what is hidden."""
    fields = ("times_ns", "quotes", "fill_quotes", "features")
    return Tape(*(np.concatenate([getattr(tape, field) for tape in tapes]) for field in fields))


def make_quotes(
    mid: Floats,
    *,
    variance: ArrayLike,
    half_spread: ArrayLike = 0.0,
    eta: ArrayLike = 0.0,
    volume: ArrayLike = 1.0,
    closing: ArrayLike = 0.0,
) -> Records:
    quotes = np.empty(mid.shape, QUOTE)
    for field, values in zip(
        QUOTE.names or (), (mid, half_spread, variance, eta, volume, closing), strict=True
    ):
        quotes[field] = values
    return quotes
