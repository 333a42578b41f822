"""What tells one instrument from another: symbols, codes, and the names of files."""

import calendar
import re
from typing import NamedTuple

import numpy as np

from ..support.durations import DAY
from .sources import SUFFIXES, Source

_DATE = r"(?<!\d)(?:19|20)\d\d(?:[-_.]?\d\d){0,5}(?!\d)"
_MONTH = r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[012])"
_FILLER = r"(?i)(?<![a-z])(?:quotes?|trades?|ticks?|orderbook.*|message.*|book_?ticker|aggtrades|book_snapshot_\d+)(?![a-z])"  # noqa: E501
_TURNS = "(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(part|day|week|chunk|file|data)"
_TURNS += "|[qh](?=[1-4])|old|new|first|second|third|train|valid(ation)?|test"


class Identity(NamedTuple):
    symbol: str = ""
    security: str = ""  # a code that stays when the symbol changes
    contract: str = ""  # tells apart things with one symbol

    @property
    def key(self) -> tuple[str, str]:
        return self.security or self.symbol, self.contract


def from_file_name(source: Source, first_time: int) -> str:
    """Name an instrument after its file, less the dates that set daily files apart."""
    endings = "|".join(map(re.escape, SUFFIXES))
    stem = re.sub(rf"(?i)({endings})+$", "", source.name)
    stem = re.sub(r"_\d{8}_\d{8}_(?=orderbook|message)", "_", stem)
    dates, expiry = re.findall(_DATE, stem), ""
    if len(dates) == 1 and re.fullmatch(_MONTH, dates[0]):
        # A month in which the rows do not begin is a contract's.
        expiry = "" if re.sub(r"\D", "", dates[0]) in _months(first_time, "%Y%m") else dates[0]
    if lean := re.fullmatch(r"\d{8}_.+_(?i:trade|quote)_(?:.+_)?(\d{6}|\d{8})", stem):
        expiry = lean[1]
    stem = re.sub(_FILLER, "", re.sub(_DATE, "", stem))
    stem = re.sub(r"([-_ .])[-_ .]+", r"\1", f"{stem}_{expiry}").strip("-_ .,")
    return stem or source.path.resolve().parent.name


def without_counter(name: str, first_time: int) -> str:
    """Take out of a file's name what only says which part of a history it holds."""
    months = [calendar.month_name[int(month)] for month in _months(first_time, "%m")]
    words = "|".join([_TURNS, *months, *(month[:3] for month in months)])
    return re.sub(rf"(?i)(?<![a-z0-9])(({words})\d{{0,3}}|\d{{1,3}}$)(?![a-z0-9])|[-_ .]", "", name)


def _months(time: int, form: str) -> list[str]:
    """The month of a time, in any zone."""
    days = (np.datetime64(int(time) + shift, "ns") for shift in (0, DAY))
    return [day.astype("datetime64[D]").item().strftime(form) for day in days]
