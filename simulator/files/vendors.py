"""Recognise a file's vendor, and look up in vendors.toml what the file itself does not say."""

import re
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from .times import date_in

TESTS = ("layout", "header", "without", "file", "row")
ROWS_TESTED = 50


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """The facts of vendors.toml, which explains them."""

    name: str = ""
    zone: str | None = None
    stamps: str | None = None
    scale: float = 1.0
    lots: float = 1.0
    fractional_lots: float = 1.0
    venue: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    ignore: Sequence[str] = ()
    codes: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    adjusted: str | None = None
    shows_splits: bool = False
    factor_files: bool = False
    unsigned: bool = False
    book_after_trade: bool = False


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The columns of files without a header. vendors.toml explains the fields."""

    name: str
    columns: Sequence[str] = ()
    file: str = ""
    equities: bool = False
    stamp: str = ".*"
    unit: str | None = None
    scale: int = 1
    partner: Sequence[str] = ()
    kind: str | None = None


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("vendors.toml").read_text(encoding="utf-8"))


def layouts_for(path: str) -> list[Layout]:
    """Return the layouts that a file with this path could have."""
    name = path.rpartition("/")[2]
    is_pair = is_named("crypto_pair", name) or is_named("currencies", name)
    is_equity = not (is_pair or re.search(_known()["not_an_equity"], path, re.IGNORECASE))
    return [
        layout
        for layout in (Layout(**entry) for entry in _known()["layouts"])
        if re.search(layout.file, name, re.IGNORECASE)
        and (is_equity or not layout.equities)
        and (date_in(name) or not layout.unit)
    ]


def recognise(
    layout: str, header: Sequence[str], sample: Sequence[Sequence[str]], path: str
) -> Vendor:
    names = set(map(_squeezed, header))
    rows = [",".join(row) for row in zip(*(cells[:ROWS_TESTED] for cells in sample), strict=True)]
    facts: dict[str, Any] = {}
    for entry in _known()["vendors"]:
        if (
            re.search(entry.get("layout", ""), layout)
            and names >= set(map(_squeezed, entry.get("header", ())))
            and names.isdisjoint(map(_squeezed, entry.get("without", ())))
            and re.search(entry.get("file", ""), path, re.IGNORECASE)
            and ("row" not in entry or all(re.fullmatch(entry["row"], row) for row in rows))
        ):
            facts = {key: value for key, value in entry.items() if key not in TESTS} | facts
    return Vendor(**facts)


def _squeezed(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def is_named(kind: str, name: str) -> bool:
    """Whether a symbol or a file's name is of a kind under [patterns]."""
    word = rf"(?<![a-z0-9])(?:{_known()['patterns'][kind]})(?![a-z0-9])"
    return re.search(word, name[-200:], re.IGNORECASE) is not None


def is_crypto(name: str) -> bool:
    return is_named("coin", name) or is_named("crypto_pair", name)


def venue_in(texts: Iterable[str]) -> str | None:
    """Return the crypto venue that the first of these texts to name one names."""
    venues = [venue for venue in _known()["fees"] if venue != "other"]
    found = (re.search(f"(?i)(?<![a-z])(?:{venue})", text) for text in texts for venue in venues)
    return next((match[0].lower() for match in found if match), None)


def entry_fees(venue: str) -> tuple[float, float]:
    """Return what a new customer of a crypto venue pays to take and to make, in basis points."""
    fees = _known()["fees"]
    taker, maker = next((fees[name] for name in fees if re.match(name, venue)), fees["other"])
    return float(taker), float(maker)
