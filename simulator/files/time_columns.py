"""Decide from a table's first rows which columns hold the time, and in what form."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import NoReturn

from ..support.errors import InputError
from . import columns as known
from .columns import Roles, Sample, filled, mostly
from .numbers import number
from .times import NANOSECONDS, match_stamp


@dataclass(frozen=True)
class TimeForm:
    form: str = "stamp"  # or "clock", "epoch", or the unit of a count
    midnight: date | None = None  # the day of clocks and counts, from the file's name
    whole: bool = False  # counts have no fractions
    clock_digits: int = 0  # of a clock written without colons
    serial_dates: bool = False  # the date beside a clock is a spreadsheet's day number
    daily: bool = False  # there is no time of day


def choose_time(
    keys: Roles, header: list[str], sample: Sample, named_day: date | None, unit: str | None
) -> TimeForm:
    """Return the form, leaving in `keys` a time column, and a date column only if it is needed."""
    if "time" in keys and "date" in keys:
        clocks, dates = filled(sample[keys["time"]]), filled(sample[keys["date"]])
        if known.are_clocks(clocks) or (unit is None and known.are_times_of_day(clocks)):
            digits = 0 if known.are_clocks(clocks) else _clock_digits(clocks)
            return TimeForm("clock", clock_digits=digits, serial_dates=known.are_serials(dates))
        if _within_day(clocks, unit or "ms") and not known.are_stamps(clocks):
            return TimeForm(unit or _refuse_count(clocks))
        if len(set(dates)) > len(set(clocks)) or _are_rounded(clocks):
            del keys["time"]
        else:
            del keys["date"]
    if "date" in keys:
        keys["time"] = keys.pop("date")
    cells = filled(sample[keys["time"]])
    whole = all(re.fullmatch(r"-?[0-9]{1,19}", cell) for cell in cells)
    if known.are_dates(cells) or (unit is None and known.are_stamps(cells)):
        return TimeForm("stamp", daily=_are_days(cells, len(keys) > 1))
    if known.are_clocks(cells):
        if named_day is None:
            _refuse_undated(cells)
        return TimeForm("clock", named_day)
    if _are_rounded(cells) or (cells and re.fullmatch(r"\d\d:\d\d[.,]\d", cells[0])):
        raise InputError(
            f"times such as {cells[0]} were cut short by a spreadsheet. Use the original file."
        )
    if unit is not None:
        if not _within_day(cells, unit):
            return TimeForm(unit, whole=whole, daily=whole and unit == "days")
        if named_day is None:
            _refuse_undated(cells)
        return TimeForm(unit, named_day, whole)
    if known.are_epochs(cells) and not _within_day(cells, "ms"):
        return TimeForm("epoch", whole=whole)
    # Under another name than "date", a spreadsheet's days could be seconds since midnight.
    name = known.plain(header[keys["time"]])
    if known.are_serials(cells) and ("dat" in name or not name or _skip_weekends(cells)):
        return TimeForm("days", whole=whole, daily=whole)
    if mostly([number(cell) is not None for cell in cells[:20]]):
        _refuse_count(cells)
    return TimeForm("stamp")


def _refuse_undated(cells: Sequence[str]) -> NoReturn:
    raise InputError(
        f"times such as {cells[0]} have no date. Add a date column, or put the date in "
        "the file's name, as in 2024-01-31.csv."
    )


def _refuse_count(cells: Sequence[str]) -> NoReturn:
    raise InputError(
        f"times such as {cells[0]} have no clear unit. Give it with "
        "the setting market.time_unit=days|s|ms|us|ns. Small ones count from midnight of the row's "
        "date, or of the date in the file's name."
    )


def _clock_digits(clocks: Sequence[str]) -> int:
    longest = max(map(len, clocks))
    return 9 if longest > 6 else 6 if longest > 4 or longest == 1 else 4


def _are_days(cells: Sequence[str], has_symbols: bool) -> bool:
    """Many trades may share the first second of a day."""
    one_moment = len(cells) > 1 and len(set(cells)) == 1 and ":" in cells[0] and not has_symbols
    return all(map(_is_midnight, filter(None, map(match_stamp, set(cells))))) and not one_moment


def _is_midnight(stamp: re.Match[str]) -> bool:
    return not any(re.search("[1-9]", stamp[part] or "") for part in "HMSf")


def _are_rounded(cells: Sequence[str]) -> bool:
    return mostly([re.fullmatch(r"\d([.,]\d{1,5})?E\+\d\d", cell) for cell in cells], 0.9)


def _within_day(cells: Sequence[str], unit: str) -> bool:
    counts = [number(cell) for cell in cells[:20]]
    day = NANOSECONDS["days"] / NANOSECONDS[unit]
    return mostly([0 <= count < day for count in counts if count is not None], 0.9)


def _skip_weekends(cells: Sequence[str]) -> bool:
    """Whether, read as a spreadsheet's days, these span weeks and never fall on a weekend."""
    days = {int(number(cell) or 2) for cell in cells}
    return len(days) >= 20 and all(day % 7 > 1 for day in days)
