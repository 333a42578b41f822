"""The rows of all instruments, laid end to end, so that one compiled call can go through them."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from ...files.history import Events
from ...support.kernels import Floats, in_place
from .series import NEVER, NO_TIMES, PriceSeries, read_only


class Timeline:
    """Each instrument's times, which are in order, and maybe a value for each."""

    def __init__(self, times: Sequence[Floats], values: Sequence[Floats] = ()) -> None:
        self.time, self.value = _joined(times), _joined(values)
        self.starts = np.cumsum([0, *map(len, times)])
        self._hints = self.starts[:-1].copy()
        self._shared = times[0] if times[1:] and all(one is times[0] for one in times) else None

    def after(self, times: Floats) -> Floats:
        """Return the index of the first entry later than each time: [times, instruments].

        These times are in order. Where there is no later entry, it is the next instrument's start.
        """
        if self._shared is not None:
            return self._shared.searchsorted(times, "right")[:, None] + self.starts[:-1]
        found = np.empty((len(times), len(self._hints)), np.int64)
        _first_after(self.time, self.starts, self._hints, read_only(times), found)
        self._hints = found[-1].copy()
        return found


@in_place
def _first_after(
    entries: Floats, starts: Floats, hints: Floats, times: Floats, found: Floats
) -> None:
    """A search begins at its hint, where the last one ended, unless that is already too late."""
    for i in range(len(hints)):
        at, stop = hints[i], starts[i + 1]
        if at > starts[i] and entries[at - 1] > times[0]:
            at = starts[i]
        for t in range(len(times)):
            # The answer is mostly the next entry, so strides start at one and double.
            while at < stop and entries[at] <= times[t]:
                stride = 1
                while at + 2 * stride < stop and entries[at + 2 * stride] <= times[t]:
                    stride *= 2
                at += stride
            found[t, i] = at


class Columns(NamedTuple):
    """An entry for each row. A column that no instrument has is empty."""

    time: Floats
    known: Floats
    price: Floats
    half_spread: Floats
    open: Floats
    bid_size: Floats
    ask_size: Floats
    tick_size: Floats
    shares: Floats  # that one share of the first row has been split into
    next_outage: Floats
    traded: Floats  # volume before each row, and after each instrument's last
    features: Floats  # [features, rows], float32
    # These have an entry for each instrument.
    starts: Floats
    ends: Floats
    has_volume: Floats


class Panel:
    """`ends` and `last_decisions`, as clock.py gives them, are known only for a whole file."""

    def __init__(
        self,
        series: Sequence[PriceSeries],
        ends: Floats | None = None,
        last_decisions: Sequence[tuple[Floats, Floats]] | None = None,
    ) -> None:
        # Rows that keep coming are forgotten, maybe before anyone asks for the flow.
        self.series = series = [copy(one) for one in series]
        self.has_spreads = any(one.rows.half_spread is not None for one in series)
        self.known = self.begun = Timeline([one.known for one in series])
        if any(one.rows.end is not None for one in series):
            self.begun = Timeline([one.rows.time for one in series])
        # Those who hold into a bar are paid, just before its open.
        self.dividends = _payments(series, "dividends", lambda one, at: at + (one.kind == "bars"))
        self.funding = _payments(series, "funding", _once_known)
        self.closes = None
        if last_decisions is not None:
            starts = [start for start, _ in last_decisions]
            self.closes = Timeline(starts, [np.maximum(*span) for span in last_decisions])

        def column(parts: list[Floats | None], missing: float, spare: int = 0) -> Floats:
            if all(part is None for part in parts):
                return read_only(np.full(0, missing))
            filled = (
                np.full(len(one.known) + spare, missing) if part is None else part
                for part, one in zip(parts, series, strict=True)
            )
            return _joined(list(filled))

        rows = [one.rows for one in series]
        sized = [
            one if one.bid_size is not None and one.ask_size is not None else None for one in rows
        ]
        self.columns = Columns(
            time=self.begun.time,
            known=self.known.time,
            price=_joined([one.price for one in rows]),
            half_spread=_joined([one.half_spread for one in series]),
            open=column([one.open for one in rows], np.nan),
            bid_size=column([one and one.bid_size for one in sized], 0.0),
            ask_size=column([one and one.ask_size for one in sized], 0.0),
            tick_size=column([one.tick_size for one in rows], 0.0),
            shares=column(
                [one.shares(one.rows.time) if one.is_split else None for one in series], 1.0
            ),
            next_outage=column(
                [one.next_outage(one.known) if one.rows.outages else None for one in series], NEVER
            ),
            traded=column(
                [None if one.rows.volume is None else one.traded for one in series], 0.0, 1
            ),
            features=_features(series, self.known.starts),
            starts=self.known.starts,
            ends=np.full(len(series), NEVER) if ends is None else ends,
            has_volume=np.array([one.volume is not None for one in rows]),
        )


def _joined(parts: Sequence[Floats]) -> Floats:
    return read_only(parts[0] if len(parts) == 1 else np.concatenate(parts or [np.empty(0)]))


def _features(series: Sequence[PriceSeries], starts: Floats) -> Floats:
    features = np.zeros((max(len(one.rows.features) for one in series), starts[-1]), np.float32)
    for one, start in zip(series, starts, strict=False):
        for place, values in enumerate(one.rows.features.values()):
            features[place, start : start + len(values)] = values
    return features


def _payments(
    series: Sequence[PriceSeries], name: str, due: Callable[[PriceSeries, Floats], Floats]
) -> Timeline:
    paid = [getattr(one.rows, name) or Events(time=NO_TIMES, value=np.empty(0)) for one in series]
    times = [due(one, events.time) for one, events in zip(series, paid, strict=True)]
    return Timeline(times, [events.value for events in paid])


def _once_known(one: PriceSeries, stamps: Floats) -> Floats:
    return one.known[np.minimum(one.rows.time.searchsorted(stamps), len(one.known) - 1)]
