"""Numbers as people write them: decimal commas, thousands marks, currency signs, K and M."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import polars as pl

from ..support.errors import InputError

EMPTY = ["", "-", "--", ".", "nan", "null", "none", "na", "n/a", "#n/a", "nat", "<na>", "\\n"]
ORNAMENT = r"""[\s"'’$€£¥₹₩%]"""  # noqa: RUF001
MINUS = "\u2212"
MULTIPLES = {"k": 1e3, "m": 1e6, "b": 1e9, "t": 1e12}

_TAIL = r"(?:e[-+]?\d+)?[kmbt]?$"
_GROUPS = r"[1-9]\d{0,2}(?:MARK\d{2,3})*MARK\d{3}"  # pairs too, as India groups its digits
SPELLING = {
    "point": rf"^[-+]?(?:(?:\d+|{_GROUPS.replace('MARK', ',')})(?:\.\d*)?|\.\d+){_TAIL}",
    "comma": rf"^[-+]?(?:(?:\d+|{_GROUPS.replace('MARK', '[.]')})(?:,\d*)?|,\d+){_TAIL}",
}
_PATTERNS = {decimal: re.compile(pattern) for decimal, pattern in SPELLING.items()}
_SIMPLE = re.compile(r"[0-9]{1,30}(\.[0-9]+)?")


def _bare(cell: str) -> str:
    return re.sub(ORNAMENT, "", unicodedata.normalize("NFKC", cell)).lower().replace(MINUS, "-")


def number(cell: str, decimal: str | None = None) -> float | None:
    """Read one cell of a sample, with either decimal mark unless one is given."""
    if decimal != "comma" and _SIMPLE.fullmatch(cell):
        return float(cell)
    bare = _bare(cell)
    for mark in [decimal] if decimal else SPELLING:
        if _PATTERNS[mark].match(bare):
            plain = bare.replace(",", "") if mark == "point" else bare.replace(".", "")
            return float(plain.replace(",", ".").rstrip("kmbt")) * MULTIPLES.get(bare[-1], 1)
    return None


def decimal_mark(cells: Iterable[str], separator: str) -> str | None:
    """Return "point" or "comma", or None while the cells hold no mark at all."""
    votes = {"point": 0, "comma": 0}
    either, short = [], False  # 1,234 and 1.234 fit both
    for cell, count in Counter(cells).items():
        bare = cell if _SIMPLE.fullmatch(cell) else _bare(cell)
        fits = [mark for mark, pattern in _PATTERNS.items() if pattern.match(bare)]
        if len(fits) == 1:
            votes[fits[0]] += count
        elif fits and ("," in bare or "." in bare):
            either.append(bare)
        elif fits:
            short |= len(bare) == 3
    if votes["point"] != votes["comma"]:
        return max(votes, key=lambda mark: votes[mark])
    if separator == ",":
        return "point"
    if not either:
        return None
    # Beside 999, the mark in 1.001 may well count thousands.
    if not (short and any(bare[:2] in ("1.", "1,") for bare in either)):
        if not any("," in bare for bare in either):
            return "point"
        if separator == ";" and not any("." in bare for bare in either):
            return "comma"
    raise InputError(
        f"the mark in {either[0]} could be for decimals or for thousands. "
        f"Name the decimal mark with the setting market.decimal=point|comma."
    )


def parse_numbers(cells: pl.Series, decimal: str) -> pl.Series:
    """Return floats: null where a cell is empty, infinite where it is not a number."""
    bare = cells.str.normalize("NFKC").str.replace_all(ORNAMENT, "").str.to_lowercase()
    bare = bare.str.replace(MINUS, "-", literal=True)
    plain = bare.str.replace_all("," if decimal == "point" else ".", "", literal=True)
    digits = plain.str.replace(",", ".", literal=True).str.strip_chars_end("kmbt")
    multiple = bare.str.tail(1).replace_strict(MULTIPLES, default=1.0, return_dtype=pl.Float64)
    return pl.select(
        pl.when(bare.is_null() | bare.is_in(EMPTY))
        .then(None)
        .when(bare.str.contains(SPELLING[decimal]))
        .then(digits.cast(pl.Float64, strict=False) * multiple)
        .otherwise(float("inf"))
        .alias(cells.name)
    ).to_series()
