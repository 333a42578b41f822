"""Rows of quotes: which are sound, and the trades and depth that come among them."""

from collections.abc import Callable

import numpy as np
import polars as pl

from .columns import LEVEL
from .history import HOUR, Columns, Depth, Floats, Rows, Times, Trades

LARGEST = 1e18  # past any price or size; some feeds write 2**63 - 1 for "none"
SMALLEST_PRICE = 1e-18
CARRY_NS = HOUR  # an older side of a quote is no longer trusted
STUB_RATIO = 5  # an ask this many times the bid is a placeholder, whatever came before
STUB_SPREAD, STUB_JUMP, STUB_WINDOW = 0.1, 50, 200
# The values of [codes.event] in formats.toml.
QUOTE, TRADE, BID_LEVEL, ASK_LEVEL, OUTAGE = range(5)
MOST_LEVELS = 25

Drop = Callable[[str, np.ndarray], None]


def prices(values: Floats, signed: np.ndarray | bool = False) -> Floats:
    """Mark as missing what is no price. Until prices have been negative, neither is 0 or less."""
    usable = (values > SMALLEST_PRICE) & (values < LARGEST)
    if usable.all():
        return values
    return np.where(usable | signed & (np.abs(values) < LARGEST), values, np.nan)


def sizes(values: Floats) -> Floats:
    usable = (values >= 0) & (values < LARGEST)
    # Some trade feeds sign the size by the side that took.
    return values if usable.all() else np.where(np.abs(values) < LARGEST, np.abs(values), 0.0)


def last_known(known: np.ndarray) -> np.ndarray:
    """Return each row's latest known row, or row 0 before there is one."""
    return np.maximum.accumulate(np.where(known, np.arange(len(known), dtype=np.int32), 0))


def to_mids(time: Times, columns: Columns, carry: bool, keep: np.ndarray, drop: Drop) -> int:
    """Turn bid and ask into a price and half spread. Return how many rows kept an old side."""
    bid, ask = columns.pop("bid"), columns.pop("ask")
    drop("unreadable price", np.isinf(bid) | np.isinf(ask))
    negative = (ask < 0) & (bid < ask)
    signed = np.logical_or.accumulate(negative) if negative.any() else False
    bid, ask = prices(bid, signed), prices(ask, signed)
    drop("empty", np.isnan(bid) & np.isnan(ask))
    if one_sided := carry and int((np.isnan(bid + ask) & keep).sum()):
        bid, ask = _carry(time, bid, "bid", columns), _carry(time, ask, "ask", columns)
    drop("empty", np.isnan(bid) | np.isnan(ask))
    drop("crossed", bid > ask)
    drop("stub quote", _stubs(bid, ask, keep & np.logical_not(signed)))
    columns["half_spread"], columns["price"] = (ask - bid) / 2, (ask + bid) / 2
    if "bid_open" in columns and "ask_open" in columns:
        columns["open"] = sum(prices(columns[r], signed) for r in ("bid_open", "ask_open")) / 2
    return one_sided


def _carry(time: Times, side: Floats, role: str, columns: Columns) -> Floats:
    last = last_known(~np.isnan(side))
    if (size := f"{role}_size") in columns:
        columns[size] = columns[size][last]
    return np.where(time - time[last] <= CARRY_NS, side[last], np.nan)


def _stubs(bid: Floats, ask: Floats, judged: np.ndarray) -> np.ndarray:
    """Find placeholder quotes: absurdly wide, or wide and far wider than the recent ones."""
    stubs = judged & (ask > STUB_RATIO * bid)
    rows = judged & ~stubs
    if (rows & (ask > (1 + STUB_SPREAD) * bid)).any():
        spread = ask[rows] / bid[rows] - 1
        recent = pl.Series(spread).rolling_median(STUB_WINDOW, min_samples=1).shift(1).to_numpy()
        stubs[rows] = (spread > STUB_SPREAD) & (spread > STUB_JUMP * recent)
    return stubs


def visible_trades(
    time: Times, columns: Columns, rows: np.ndarray, quotes: np.ndarray | None = None
) -> Trades:
    """Return the trades among these rows, but for those that a code marks as hidden.

    quotes is how many usable quotes come before each row's trade, and before each row.
    """
    rows = rows & (columns["price"] != 0) & (np.abs(columns["price"]) < LARGEST)
    for role in columns.keys() & {"side", "maker", "venue", "condition", "suspicious"}:
        rows &= ~np.isnan(columns[role])
    chosen = slice(None) if rows.all() else rows
    side, time, all_times = columns.get("maker", columns.get("side")), time[chosen], time
    return Trades(
        time=time,
        price=columns["price"][chosen],
        size=sizes(columns["volume"][chosen]) if "volume" in columns else None,
        side=None if side is None else side[chosen],
        quotes_before=None
        if quotes is None
        else quotes[0][chosen] - quotes[1][all_times.searchsorted(time)],
    )


def outages(time: Times, events: Floats) -> Rows | None:
    return Rows(time=time[events == OUTAGE]) if (events == OUTAGE).any() else None


def depth(time: Times, columns: Columns, events: Floats | None, keep: np.ndarray) -> Depth | None:
    """Gather the levels behind the best: from columns of their own, or from a row for each."""
    if wide := [role for role in columns if role.startswith(LEVEL)]:
        names = [role.removeprefix(LEVEL).split(":") for role in wide]
        levels = np.full((int(keep.sum()), 2, max(int(n) for _, n in names), 2), np.nan)
        for role, (part, number) in zip(wide, names, strict=True):
            side, is_size = int(part.startswith("ask")), int(part.endswith("size"))
            levels[:, side, int(number) - 1, is_size] = columns.pop(role)[keep]
        return Depth(time=time[keep], levels=levels)
    if events is None or not (rows := (events == BID_LEVEL) | (events == ASK_LEVEL)).any():
        return None
    times, snapshot = np.unique(time[rows], return_inverse=True)
    side = (events[rows] == ASK_LEVEL).astype(int)
    place = pl.select(group=2 * snapshot + side).select(pl.int_range(pl.len()).over("group"))
    level = np.minimum(place.to_series().to_numpy(), MOST_LEVELS - 1)
    levels = np.full((len(times), 2, MOST_LEVELS, 2), np.nan)
    levels[snapshot, side, level] = np.stack([columns["price"][rows], columns["volume"][rows]], 1)
    return Depth(time=times, levels=levels)
