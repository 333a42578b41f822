"""What a user is told of recorded data. These look at the whole file, so they set nothing."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...files import History
from ...files.history import describe_counts, iso_time
from ...settings import Settings
from ...settings.files import FileSettings
from ...support.kernels import Floats
from ...support.text import counted
from ..base import POSITION_VALUE
from .series import PriceSeries

FILLS = dict.fromkeys(("quotes", "book"), "the quote {:g} ms later") | {
    "trades": "the first trade after {:g} ms",
    "bars": "the next open",
}
THIN = 100  # volumes of a tick in one position
NAMED = 5


def of_reading(history: History, settings: Settings) -> list[str]:
    said = list(history.notes)
    if dropped := describe_counts(history.dropped):
        said.append(f"Dropped from {history.rows:,} rows: {dropped}.")
    if history.instruments[0].half_spread is None:
        said.append("The file has no quotes, so the spread is estimated from past prices.")
    if history.fees and settings.costs.fee_bps is None:
        said.append(
            f"This looks like crypto, so it pays an entry-level fee of {history.fees[0]:g} bp. "
            "If yours is another, set costs.fee_bps."
        )
    return said


def of_the_clock(
    history: History, given: FileSettings, interval: str, first_time: int, times: Floats
) -> list[str]:
    fills = FILLS[history.kind].format(given.latency_ms)
    if history.kind == "bars" and all(one.open is None for one in history.instruments):
        fills = "the next close, a whole bar later, since the data has no opens"
    each = "one for each bar" if history.kind == "bars" else "at most one for each row"
    pace = each if interval == "tick" else f"at market.interval={interval}"
    hours = f" Its hours are {given.session} in {history.zone}." if given.session else ""
    return [
        f"{history.kind.capitalize()}, {iso_time(first_time)} to {iso_time(times[-1])}: "
        f"{len(times) - 1:,} ticks, {pace}. Orders fill at {fills}.{hours}"
    ]


def of_listings(series: Sequence[PriceSeries], ends: Floats, first: int, last: int) -> list[str]:
    late = [one.rows.name for one in series if first < one.known[0] <= last]
    gone = [one for one, end in zip(series, ends, strict=True) if first < end <= last]
    said = [f"{_few(late)} listed after the start, and traded from then on."] if late else []
    for one in gone[:NAMED]:
        said.append(
            f"{one.rows.name} has ended: its last row is at {iso_time(one.rows.time[-1])}, and a "
            f"position in it is closed at that last price, {one.rows.price[-1]:g}."
        )
    if gone[NAMED:]:
        said.append(f"The same holds for {counted(len(gone) - NAMED, 'more instrument')}.")
    return said


def _few(names: list[str]) -> str:
    more = f" and {len(names) - NAMED:,} more" if names[NAMED:] else ""
    return f"{', '.join(names[:NAMED])}{more} {'are' if names[1:] else 'is'}"


def of_a_small_position(name: str, value: float) -> str:
    return (
        f"{name} trades far less than {POSITION_VALUE:,.0f} of its currency at a time, so its "
        f"largest position is worth {value:g}."
    )


def of_thin_trading(series: Sequence[PriceSeries], largest: ArrayLike, ticks: int) -> list[str]:
    usual = np.array([_usual_volume(one, ticks) for one in series])
    times = np.divide(largest, usual, out=np.zeros(len(usual)), where=usual > 0)
    if times.max() <= THIN:
        return []
    return [
        f"The largest position in {series[int(times.argmax())].rows.name} is "
        f"{times.max():,.0f} times a tick's volume, so impact will outweigh all else. Lower "
        "risk.max_position, or if sizes count lots, set market.size_scale."
    ]


def _usual_volume(one: PriceSeries, ticks: int) -> float:
    if one.rows.volume is not None:
        return one.traded[-1] / min(ticks, len(one.known))
    return 0.0 if one.rows.bid_size is None else float(one.rows.bid_size.mean())
