"""Rows of quotes: which are sound, and the trades and depth that come among them."""

from dataclasses import replace

import numpy as np
import polars as pl

from ..support.durations import HOUR
from ..support.text import counted
from .columns import CODES, LEVEL
from .history import Columns, Depth, Floats, Rows, Times, Trades
from .sessions import Session
from .sieve import LARGEST, Sieve

SMALLEST_PRICE = 1e-18
CARRY_NS = HOUR  # an older side of a quote is no longer trusted
STUB_RATIO = 5  # an ask this many times the bid is a placeholder, whatever came before
STUB_SPREAD, STUB_JUMP, STUB_WINDOW = 0.1, 50, 200
# The values of [codes.event] in formats.toml.
QUOTE, TRADE, BID_LEVEL, ASK_LEVEL, OUTAGE = range(5)
MOST_LEVELS = 25


def prices(values: Floats, signed: np.ndarray | bool = False) -> Floats:
    """Mark as missing what is no price. Until prices have been negative, neither is 0 or less."""
    usable = (values > SMALLEST_PRICE) & (values < LARGEST)
    if usable.all():
        return values
    if np.any(signed):
        usable |= signed & (np.abs(values) < LARGEST)
    return np.where(usable, values, np.nan)


def sizes(values: Floats) -> Floats:
    usable = (values >= 0) & (values < LARGEST)
    # Some trade feeds sign the size by the side that took.
    return values if usable.all() else np.where(np.abs(values) < LARGEST, np.abs(values), 0.0)


def last_known(known: np.ndarray) -> np.ndarray:
    """Return each row's latest known row, or row 0 before there is one."""
    rows = np.arange(len(known))
    rows *= known
    return np.maximum.accumulate(rows, out=rows)


def to_mids(rows: Sieve, carry: bool) -> None:
    """Turn bid and ask into a price and a half spread. With carry, a blank side is unchanged."""
    time, columns, keep, drop = rows.time, rows.columns, rows.keep, rows.drop
    bid, ask = columns.pop("bid"), columns.pop("ask")
    drop("unreadable price", np.isinf(bid) | np.isinf(ask))
    negative = (ask < 0) & (bid < ask)
    signed = np.logical_or.accumulate(negative) if negative.any() else False
    bid, ask = prices(bid, signed), prices(ask, signed)
    drop("empty", np.isnan(bid) & np.isnan(ask))
    if one_sided := carry and int(np.count_nonzero((np.isnan(bid) | np.isnan(ask)) & keep)):
        bid, ask = _carry(time, bid, "bid", columns), _carry(time, ask, "ask", columns)
        rows.findings.notes.append(
            f"{rows.name}: in {counted(one_sided, 'row')} only one side is quoted, so the other "
            "keeps its last value."
        )
    drop("empty", np.isnan(bid) | np.isnan(ask))
    drop("crossed", bid > ask)
    drop("stub quote", _stubs(bid, ask, keep & np.logical_not(signed)))
    columns["half_spread"], columns["price"] = (ask - bid) / 2, (ask + bid) / 2
    if "bid_open" in columns and "ask_open" in columns:
        columns["open"] = (
            prices(columns["bid_open"], signed) + prices(columns["ask_open"], signed)
        ) / 2


def _carry(time: Times, side: Floats, role: str, columns: Columns) -> Floats:
    last = last_known(~np.isnan(side))
    if (size := f"{role}_size") in columns:
        columns[size] = columns[size][last]
    return np.where(time - time[last] <= CARRY_NS, side[last], np.nan)


def _stubs(bid: Floats, ask: Floats, judged: np.ndarray) -> np.ndarray:
    """Find placeholder quotes: absurdly wide, or wide and far wider than the recent ones."""
    wide = judged & (ask > (1 + STUB_SPREAD) * bid)
    stubs = wide & (ask > STUB_RATIO * bid) if wide.any() else wide
    if (wide & ~stubs).any():
        rows = judged & ~stubs
        spread = ask[rows] / bid[rows] - 1
        recent = pl.Series(spread).rolling_median(STUB_WINDOW, min_samples=1).shift(1).to_numpy()
        stubs[rows] = (spread > STUB_SPREAD) & (spread > STUB_JUMP * recent)
    return stubs


def set_trades_aside(rows: Sieve) -> Columns:
    """Take out the columns of trades. A row that holds no quote is not a faulty quote."""
    tape = {r: rows.columns.pop(r) for r in ("price", "volume", *CODES) if r in rows.columns}
    tape.setdefault("event", np.isfinite(tape["price"]) * float(TRADE))
    bid, ask = (np.nan_to_num(rows.columns[side]) != 0 for side in ("bid", "ask"))
    rows.keep &= (tape["event"] == QUOTE) | bid | ask
    return tape


def trades_among(rows: Sieve, tape: Columns, session: Session, book_after_trade: bool) -> Trades:
    """Return the trades that were set aside, each in its place among the quotes of its time."""
    traded = tape["event"] == TRADE
    if session.limited:
        traded &= session.is_open(rows.time)
    trades, up_to = visible_trades(rows.time, tape, traded), rows.keep.cumsum()
    before = up_to - rows.keep
    own = (before if book_after_trade else up_to)[_visible(tape, traded)]
    # A book that is written on the trade's own row is in its true place.
    late_ns = -1 if (traded & rows.keep).any() else 0
    return replace(
        trades, quotes_before=own - before[rows.time.searchsorted(trades.time)], late_ns=late_ns
    )


def visible_trades(time: Times, tape: Columns, traded: np.ndarray) -> Trades:
    visible = _visible(tape, traded)
    rows, side = slice(None) if visible.all() else visible, tape.get("maker", tape.get("side"))
    return Trades(
        time=time[rows],
        price=tape["price"][rows],
        size=sizes(tape["volume"][rows]) if "volume" in tape else None,
        side=None if side is None else side[rows],
    )


def _visible(tape: Columns, traded: np.ndarray) -> np.ndarray:
    """A code of NaN marks a trade as hidden."""
    traded = traded & (tape["price"] != 0) & (np.abs(tape["price"]) < LARGEST)
    for role in tape.keys() & CODES:
        traded &= ~np.isnan(tape[role])
    return traded


def outages(time: Times, events: Floats) -> Rows | None:
    return Rows(time=time[events == OUTAGE]) if (events == OUTAGE).any() else None


def depth(rows: Sieve, tape: Columns | None) -> Depth | None:
    """Gather the levels behind the best: from columns of their own, or from a row for each."""
    if wide := [role for role in rows.columns if role.startswith(LEVEL)]:
        names = [role.removeprefix(LEVEL).split(":") for role in wide]
        levels = np.full((int(rows.keep.sum()), 2, max(int(n) for _, n in names), 2), np.nan)
        for role, (part, number) in zip(wide, names, strict=True):
            side, is_size = int(part.startswith("ask")), int(part.endswith("size"))
            levels[:, side, int(number) - 1, is_size] = rows.take(role)
        return Depth(time=rows.kept(rows.time), levels=levels)
    if tape is None or not (shown := np.isin(tape["event"], (BID_LEVEL, ASK_LEVEL))).any():
        return None
    times, snapshot = np.unique(rows.time[shown], return_inverse=True)
    side = (tape["event"][shown] == ASK_LEVEL).astype(int)
    place = pl.select(group=2 * snapshot + side).select(pl.int_range(pl.len()).over("group"))
    level = np.minimum(place.to_series().to_numpy(), MOST_LEVELS - 1)
    levels = np.full((len(times), 2, MOST_LEVELS, 2), np.nan)
    levels[snapshot, side, level] = np.stack([tape["price"][shown], tape["volume"][shown]], axis=1)
    return Depth(time=times, levels=levels)
