"""Splits, dividends and funding, from whichever columns show them, and each only once."""

from fractions import Fraction
from pathlib import Path

import numpy as np
import polars as pl

from ..support.durations import DAY, HOUR
from ..support.errors import InputError
from .history import Columns, Floats, Times
from .sieve import Sieve
from .times import localise

# A smaller step is a dividend, unless it is just one of the ratios in which shares are paid.
SMALLEST_SPLIT = 1.15
STOCK_DIVIDENDS = (1.05, 1.1, 1.125)
# Whether prices were adjusted for a smaller split cannot be told from an ordinary night's move.
VISIBLE_SPLIT = 1.08
LEAST_STEP = 1e-5  # prices have often been through 32-bit floats
FUNDING_PERIOD = 8 * HOUR
# The roles that are compared with the close, and those that would show every split.
RATIOS = ("adjusted", "factor", "return", "previous_close")
SHOW_SPLITS = {"adjusted", "factor", "split"}


def previous(values: Floats) -> Floats:
    return np.append(np.nan, values[:-1])


def last_digit(values: Floats, most: float = 0.01) -> Floats:
    """Return the worth of the finest decimal place that the values up to each row have used."""
    digit = np.full(len(values), most)
    for place in most / 10.0 ** np.arange(6):
        finer = np.abs(values / place - np.rint(values / place)) > 1e-3
        if not finer.any():
            break
        digit[finer.argmax() :] = place / 10
    return digit


def take_columns(rows: Sieve) -> Columns:
    """Return those that show splits or dividends, for the rows that are kept."""
    for role in rows.columns.keys() & {"dividend", "gain", "split"}:
        if np.isnan(rows.columns[role]).all():
            del rows.columns[role]
    shown = {role: rows.take(role) for role in RATIOS if role in rows.columns}
    shown |= {
        role: rows.take_summed(role) for role in ("dividend", "split") if role in rows.columns
    }
    if "gain" in rows.columns and "dividend" in shown:
        shown["dividend"] += rows.take_summed("gain")
    if "divisor" in rows.columns:
        divisor = rows.take("divisor")
        known = np.flatnonzero(divisor > 0)
        splits = shown.setdefault("split", np.ones(len(divisor)))
        splits[known[1:]] = divisor[known[:-1]] / divisor[known[1:]]
    return shown


def implied_steps(close: Floats, columns: Columns, daily: bool) -> tuple[Floats, Floats] | None:
    """Return the factor by which a holding gains more than the close, and its rounding error."""
    for role in ("adjusted", "factor"):
        if role in columns and (known := (columns[role] > 0) & (close > 0)).any():
            values = columns[role][known]
            level, noise = values, np.zeros(len(values))
            if role == "adjusted":
                level = values / close[known]
                noise = last_digit(values) / values + last_digit(close[known]) / close[known]
            steps, errors = np.ones(len(close)), np.zeros(len(close))
            steps[known], errors[known] = level / previous(level), np.fmax(noise, previous(noise))
            return np.nan_to_num(steps, nan=1.0), errors + LEAST_STEP
    grown = close / previous(close)
    for role in ("return", "previous_close") if daily else ():
        if role not in columns:
            continue
        values, noise = columns[role], np.full(len(close), LEAST_STEP)
        if role == "return":
            noise += last_digit(values, 1e-4) / np.minimum(grown, 1)
            logarithmic = np.abs(values - np.log(grown)) <= noise
            steps = np.where(logarithmic, 1.0, (1 + values) / grown)
        else:
            steps = previous(close) / values
        known = (steps > 0) & np.isfinite(steps)
        # A column of this name could be anything. On most days, the true one follows the close.
        if known.any() and np.mean(np.abs(steps[known] - 1) <= noise[known]) >= 0.5:
            return np.where(known, steps, 1.0), noise
    return None


def splits_and_dividends(
    close: Floats,
    first: Floats,
    columns: Columns,
    implied: tuple[Floats, Floats] | None,
    adjusted: str | None,
) -> tuple[Floats, Floats]:
    """Return each row's new shares for an old one, and its cash for a new one.

    first is each row's first price. adjusted is what the vendor is known to adjust prices for.
    """
    before, splits = previous(close), np.ones(len(close))
    fall = np.abs(before / first)
    steps, noise = implied or (splits, np.zeros(len(close)))
    if "split" in columns:
        # Vendors write 4 for one as 4 or as 0.25, and some also where prices are adjusted for it.
        stated = columns["split"]
        choices = np.stack([splits, stated, 1 / stated])
        nearest = np.nan_to_num(np.abs(np.log(choices / (steps if implied else fall)))).argmin(0)
        splits = np.choose(nearest, choices)
        if not implied:
            faint = np.abs(np.log(stated)) < np.log(VISIBLE_SPLIT)
            splits = np.where(faint, 1.0 if adjusted else stated, splits)
    stated = columns.get("dividend")
    if not implied:
        return splits, np.zeros(len(close)) if stated is None or adjusted == "dividends" else stated

    rest = steps / splits
    if stated is not None:
        share = np.nan_to_num(stated * splits / before)
        already_in_prices = (np.abs(rest - 1) <= noise) & (share > 2 * noise)
        stated = np.where(already_in_prices, 0.0, stated)
        rest = np.where(already_in_prices | (share >= 1), rest, rest * (1 - share))
    large = np.abs(np.log(rest)) > np.log(SMALLEST_SPLIT)
    # A step that the close does not make is a fault of the other column.
    made = np.abs(np.log(fall / splits / rest)) < np.abs(np.log(fall / splits))
    in_shares = (np.abs(rest[:, None] / STOCK_DIVIDENDS - 1) <= noise[:, None]).any(axis=1)
    in_shares &= "split" not in columns
    for row in np.flatnonzero(large & made | in_shares):
        splits[row] *= _simplest(rest[row], noise[row])
    if stated is not None:
        return splits, stated
    paid = (np.abs(rest - 1) > noise) & ~large & ~in_shares
    # A return counts the dividend at its day's close, and an adjusted price at the close before.
    from_returns = columns.keys().isdisjoint({"adjusted", "factor"}) and "return" in columns
    cash = close * (rest - 1) if from_returns else before / splits * (1 - 1 / rest)
    cash = np.where(before >= 1, cash.round(4), cash)
    return splits, np.where(paid, np.nan_to_num(cash), 0.0)


def _simplest(ratio: float, noise: float) -> float:
    if ratio < 1:
        return 1 / _simplest(1 / ratio, noise)
    simple = float(Fraction(ratio).limit_denominator(20))
    return simple if abs(simple / ratio - 1) <= noise else ratio


def funding_due(time: Times, rates: Floats) -> Floats:
    """Return each rate where it falls due. One that is repeated down the rows does so once."""
    rates = np.where(np.abs(rates) < 1, rates, 0.0)
    before = np.append(0.0, rates[:-1])
    # A rate that changes every hour is paid every hour. One that changes faster is a forecast.
    changed = (rates != before) & (np.diff(time, prepend=time[0]) >= HOUR)
    due = (before == 0) | (np.diff(time // FUNDING_PERIOD, prepend=0) != 0)
    return np.where(due | (changed & np.append(False, changed[:-1])), rates, 0.0)


def factor_file(path: Path, symbol: str, time: Times, zone: str) -> Columns:
    """Return the columns that Lean's factor_files/SYMBOL.csv, in a folder above, stands for."""
    name = f"{symbol.split('_')[0].lower()}.csv"
    places = (folder / "factor_files" / name for folder in path.resolve().parents[:4])
    found = next((place for place in places if place.name == name and place.is_file()), None)
    if found is None:
        return {}
    try:
        rows = pl.read_csv(found, has_header=False, infer_schema=False, truncate_ragged_lines=True)
        days = rows[:, 0].str.to_datetime("%Y%m%d", time_unit="ns").cast(pl.Int64)
        prices, shares = (rows[:, at].cast(pl.Float64).to_numpy() for at in (1, 2))
    except (pl.exceptions.PolarsError, IndexError, OSError):
        raise InputError(
            f"{found} is not a factor file of dates, price factors and split factors. "
            "Use the original, or remove it."
        ) from None
    # A row's factors hold up to the end of its date.
    ends = localise(days + DAY, zone).to_numpy()
    row = np.minimum(np.searchsorted(ends, time, side="right"), len(ends) - 1)
    split = shares[row] / previous(shares[row])
    return {"factor": (prices * shares)[row], "split": np.nan_to_num(split, nan=1.0)}
