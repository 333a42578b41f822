"""Prices that jump: a bad print, a split that the file does not mention, or a true move."""

import math

import numpy as np
import polars as pl

from ..settings.files import FileSettings
from ..support.durations import HOUR
from ..support.errors import InputError
from .actions import last_digit
from .history import Columns, Floats, Times, iso_time
from .sieve import LARGEST, Sieve

WILD = 5.0  # times the price before, or that many times less
WILD_IN_A_DAY = 1.4
# A jump is also this many times the median move of the rows before.
UNUSUAL, RECENT_ROWS = 5.0, 20
NIGHT = 4 * HOUR
SPLIT_RATIOS = np.array([1.5, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20, 25, 30, 40, 50, 100])
# How far the market may move while a share is split: overnight, close to close, and at 3 for 2.
NIGHTS_MOVE, DAYS_MOVE, THREE_FOR_TWO = 0.05, 0.07, 0.02
OTHER_UNITS = (100, 1000)
COMPARED_AT_ONCE = 2**15  # rows, which stay in the processor's cache


def hold_back(
    rows: Sieve, price: Floats, opens: Floats | None, may_split: bool, given: FileSettings
) -> Floats:
    """Drop wild rows. Return each kept row's split, where gaps are taken for splits.

    A wild row is held back whatever follows it. If the next row confirms it, that one is used.
    """
    lowest, moved = price.min(), [price] if opens is None else [price, opens]
    if 0 < price.max() < WILD_IN_A_DAY * lowest or (
        lowest > 0 and all(_stay_near(now[1:], price[:-1], WILD_IN_A_DAY) for now in moved)
    ):
        return np.ones(1)
    # What has gone from above zero to below it is no stock.
    crosses = (price[1:] < 0) & (np.abs(price[:-1]) < WILD * -price[1:])
    may_split &= not (crosses & ((price[:-1] == 0) | (-price[1:] < WILD * price[:-1]))).any()
    wild, splits = _screen(rows.name, rows.kept(rows.time), price, opens, may_split, given.gaps)
    wild &= (price <= 0) | (given.wild_prices == "hold")
    # No row can confirm the last. A collapse counts, one bar late, but a misprint does not.
    unconfirmed = wild[-1] and "end" in rows.columns and not wild.all()
    if unconfirmed and not _in_other_units(price[~wild][-1], price[-1]):
        last = np.flatnonzero(rows.keep)[-1]
        rows.columns["end"] = rows.columns["end"].copy()  # other instruments may share it
        rows.columns["end"][last] += rows.columns["end"][last] - rows.time[last]
        wild[-1] = False
    rows.drop("wild price", wild)
    return splits


def _stay_near(values: Floats, others: Floats, times: float) -> bool:
    """Whether no value is anything like that many times its other, or that many times less."""
    for start in range(0, len(values), COMPARED_AT_ONCE):
        part = slice(start, start + COMPARED_AT_ONCE)
        with np.errstate(all="ignore"):
            ratios = values[part] / others[part]
        if ((ratios > 0.999 * times) | (ratios < 1.001 / times)).any():
            return False
    return True


def _screen(
    name: str, time: Times, price: Floats, opens: Floats | None, may_split: bool, gaps: str | None
) -> tuple[np.ndarray, Floats]:
    wild, splits = np.zeros(len(price), bool), np.ones(len(price))
    first = price if opens is None else np.where(opens > 0, opens, price)
    last = -1  # the latest row that is not held back
    for row in map(int, _suspects(price, first)):
        last = row - 1 if row and not wild[row - 1] else last
        now, past = price[row], price[max(last - RECENT_ROWS, 0) : last + 1]
        if now <= 0:
            if _crosses_zero(past, now, price[max(row - 1, 0)]):
                break  # from here on, ratios mean nothing
            wild[row] = True
        elif last >= 0:
            overnight = time[row] - time[row - 1] >= NIGHT
            limit = WILD if overnight or row < RECENT_ROWS else WILD_IN_A_DAY
            asked = may_split and overnight and gaps != "moves"
            split = _usual_ratio(past, first[row], first is not price) if asked else 1.0
            if split != 1 and gaps == "splits":
                splits[row] = split
                continue
            if split != 1 and not _is_spike(past[-1], price[row : row + 2]):
                raise InputError(
                    f"{name} goes from {past[-1]:g} to {first[row]:g} by {iso_time(time[row])}, "
                    "as in a split, and no column says whether it is one. Give a file with an "
                    "adjusted close, or settle all such gaps with "
                    "the setting market.gaps=splits|moves."
                )
            wild[row] = split != 1 or not 1 / limit < now / past[-1] < limit
    return wild, splits


def _in_other_units(before: float, now: float) -> bool:
    """Whether one of these looks like the other in pence, or in thousands."""
    return now <= 0 or any(
        abs(abs(math.log(abs(before) / now)) - math.log(units)) < 0.1 for units in OTHER_UNITS
    )


def _suspects(price: Floats, first: Floats) -> np.ndarray:
    before, far = price[:-1], np.zeros(len(price), bool)
    for now in (price[1:], first[1:]):
        far[1:] |= (now >= WILD_IN_A_DAY * before) | (before >= WILD_IN_A_DAY * now)
    if far.any():
        moves = np.abs(np.diff(price))
        usual = pl.Series(moves).rolling_median(RECENT_ROWS, min_samples=3).shift(1).fill_null(0.0)
        far[1:] &= np.maximum(moves, np.abs(first[1:] - before)) > UNUSUAL * usual.to_numpy()
    return np.flatnonzero(far | (price <= 0))


def _crosses_zero(past: Floats, now: float, row_before: float) -> bool:
    """Whether a price of zero or less is real. Feeds write 0, -1 or -999 for "none"."""
    if len(past) > 1 and past[-1] <= UNUSUAL * np.median(np.abs(np.diff(past))):
        return abs(now) < WILD * past.max()
    confirms = row_before < 0 and row_before != now
    return now < 0 and (confirms or not len(past) or 1 / WILD < -now / past[-1] < WILD)


def _usual_ratio(past: Floats, first: float, at_open: bool) -> float:
    """Return the split that this gap looks like, or 1."""
    ratios = np.append(SPLIT_RATIOS, 1 / SPLIT_RATIOS[1:])
    errors = np.abs(np.log(past[-1] / first / ratios))
    ratio, allowed = ratios[errors.argmin()], NIGHTS_MOVE if at_open else DAYS_MOVE
    if ratio == 1.5:  # an ordinary crash is that large
        allowed = THREE_FOR_TWO * (at_open or len(past) > RECENT_ROWS)
    # From 0.01 to 0.02 is the least that a penny stock can move.
    coarse = abs(past[-1] - first) <= 3.5 * last_digit(np.append(past, first))[-1]
    return float(ratio) if errors.min() < allowed and not coarse else 1.0


def _is_spike(before: float, rows: Floats) -> bool:
    """Whether the next row undoes the first. This decides a refusal, and never a row's fate."""
    if len(rows) == 1:
        return _in_other_units(before, rows[0])
    return rows[1] <= 0 or abs(math.log(rows[1] / before)) < abs(math.log(rows[1] / rows[0]))


def blank_wild_parts(bar: Columns) -> None:
    """An open, high or low that is far from its close, and from the one before, is a misprint."""
    close, parts = bar["price"], bar.keys() & {"open", "high", "low"}
    if not (roles := [role for role in parts if not _stay_near(bar[role], close, WILD)]):
        return
    before = np.append(close[0], close[:-1])
    least, most = np.minimum(close, before) / WILD, np.maximum(close, before) * WILD
    for role in roles:
        values = bar[role]
        sound = (values > least) & (values < most)
        if not sound.all():
            # A bar may dip below zero and close above it.
            signed = np.logical_or.accumulate(close <= 0) | (values < -least) & (-values < most)
            bar[role] = np.where(sound | signed & (np.abs(values) < LARGEST), values, np.nan)
