"""Make one instrument's rows usable. No row's fate or value depends on a later row."""

from collections import Counter

import numpy as np
import polars as pl

from ..support.text import counted
from .columns import SIZES
from .history import Floats, Instrument, Times
from .plan import FEATURE

Columns = dict[str, Floats]  # by role

LARGEST = 1e18  # past any price or size; some feeds write 2**63 - 1 for "none"
SMALLEST_PRICE = 1e-18
CARRY_NS = 3600 * 10**9  # an hour-old side of a quote is no longer trusted
SMALLEST_SPLIT = 1.15  # a smaller step is a dividend
STUB_RATIO = 5  # an ask this many times the bid is a placeholder, whatever came before
STUB_SPREAD, STUB_JUMP, STUB_WINDOW = 0.1, 50, 200


def time_order(time: Times) -> slice | np.ndarray:
    """Return the index that puts rows oldest first, keeping the order of rows that tie."""
    backward = int((time[1:] < time[:-1]).sum())
    if backward == 0:
        return slice(None)
    if backward > int((time[1:] > time[:-1]).sum()):  # newest first, so ties are reversed too
        return len(time) - 1 - np.argsort(time[::-1], kind="stable")
    return np.argsort(time, kind="stable")


def clean(
    name: str, kind: str, time: Times, columns: Columns, dropped: Counter[str], notes: list[str]
) -> Instrument:
    """Drop what cannot be traded on, counting each row under its first fault.

    Takes rows in time order, and empties `columns` as it goes, to keep memory down.
    """
    keep = np.ones(len(time), dtype=bool)

    def drop(reason: str, faulty: np.ndarray) -> None:
        dropped[reason] += int((faulty & keep).sum())
        keep[faulty] = False

    quoted = "bid" in columns
    for role in ("bid", "ask") if quoted else ("close" if kind == "bars" else "price",):
        drop("unreadable price", np.isinf(columns[role]))
    if quoted:
        bid, ask = _prices(columns.pop("bid")), _prices(columns.pop("ask"))
        drop("empty", np.isnan(bid) & np.isnan(ask))
        if kind == "quotes" and (one_sided := int((np.isnan(bid + ask) & keep).sum())):
            bid, ask = _carry(time, bid, "bid", columns), _carry(time, ask, "ask", columns)
            notes.append(f"{name}: {one_sided:,} one-sided row(s) keep the last other side.")
        drop("empty", np.isnan(bid) | np.isnan(ask))
        drop("crossed", bid > ask)
        drop("stub quote", _stubs(bid, ask, keep))
        columns["half_spread"], columns["price"] = (ask - bid) / 2, (ask + bid) / 2
        del bid, ask
        if "bid_open" in columns and "ask_open" in columns:
            columns["open"] = (_prices(columns["bid_open"]) + _prices(columns["ask_open"])) / 2
    else:
        price = columns["close" if kind == "bars" else "price"]
        drop("price not above zero", price <= 0)
        columns["price"] = _prices(price)
        drop("empty", np.isnan(columns["price"]))
    if kind == "bars":
        kept = np.flatnonzero(keep)
        repeats = np.zeros(len(time), dtype=bool)
        repeats[kept[1:]] = time[kept[1:]] == time[kept[:-1]]
        drop("repeated time", repeats)
        columns["open"] = _prices(columns.get("open", np.zeros(len(time))))
        if "volume" in columns:
            drop("market closed", _fillers(columns, keep))

    rows = slice(None) if keep.all() else keep
    features = {
        role.removeprefix(FEATURE): _known_so_far(columns.pop(role))[rows]
        for role in list(columns)
        if role.startswith(FEATURE)
    }
    arrays = {role: _sizes(columns.pop(role)[rows]) for role in SIZES if role in columns}
    for role in ("price", "half_spread", "open"):
        if role in columns:
            arrays[role] = columns.pop(role)[rows]
    if "adjusted" in columns:
        splits = _splits(arrays["price"], _prices(columns.pop("adjusted")[rows]))
        if count := int((splits != 1).sum()):
            arrays["shares"] = splits.cumprod()
            notes.append(
                f"{name}: the adjusted close shows {counted(count, 'split')}. A run undoes them, "
                "and counts in the first row's shares."
            )
    return Instrument(name=name, time=time[rows], features=features, **arrays)


def _prices(values: Floats) -> Floats:
    """Mark as missing what is no price: feeds write 0, or a huge number, for an absent side."""
    usable = (values > SMALLEST_PRICE) & (values < LARGEST)
    return values if usable.all() else np.where(usable, values, np.nan)


def _splits(close: Floats, adjusted: Floats) -> Floats:
    """Return each row's ratio: a jump in the close that the adjusted close does not make."""
    raw, true = (np.diff(np.log(prices), prepend=np.nan) for prices in (close, adjusted))
    split = (np.abs(true - raw) > np.log(SMALLEST_SPLIT)) & (np.abs(true) < np.abs(raw))
    return np.exp(np.where(split, true - raw, 0.0))


def _sizes(values: Floats) -> Floats:
    usable = (values >= 0) & (values < LARGEST)
    # Some trade feeds sign the size by the side that took.
    return values if usable.all() else np.where(np.abs(values) < LARGEST, np.abs(values), 0.0)


def _last_known(known: np.ndarray) -> np.ndarray:
    """Return each row's latest known row, or row 0 before there is one."""
    return np.maximum.accumulate(np.where(known, np.arange(len(known), dtype=np.int32), 0))


def _known_so_far(values: Floats) -> Floats:
    known = np.abs(values) < LARGEST
    return np.where(known, values, 0.0)[_last_known(known)]


def _carry(time: Times, side: Floats, role: str, columns: Columns) -> Floats:
    last = _last_known(~np.isnan(side))
    if (size := f"{role}_size") in columns:
        columns[size] = columns[size][last]
    return np.where(time - time[last] <= CARRY_NS, side[last], np.nan)


def _fillers(bars: Columns, keep: np.ndarray) -> np.ndarray:
    """Find the flat, empty bars with which some vendors pad nights and weekends."""
    close, opens, volume = (bars[role][keep] for role in ("price", "open", "volume"))
    flat = (volume == 0) & (opens == close) & (close == np.roll(close, 1))
    fillers = np.zeros_like(keep)
    fillers[keep] = flat & np.logical_or.accumulate(volume > 0)  # if volume is reported at all
    return fillers


def _stubs(bid: Floats, ask: Floats, keep: np.ndarray) -> np.ndarray:
    """Find placeholder quotes: absurdly wide, or wide and far wider than the recent ones."""
    stubs = ask > STUB_RATIO * bid
    rows = keep & ~stubs
    if (rows & (ask > (1 + STUB_SPREAD) * bid)).any():
        spread = ask[rows] / bid[rows] - 1
        recent = pl.Series(spread).rolling_median(STUB_WINDOW, min_samples=1).shift(1).to_numpy()
        stubs[rows] = (spread > STUB_SPREAD) & (spread > STUB_JUMP * recent)
    return stubs
