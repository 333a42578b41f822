"""Give columns their roles: by name where there is a header, else by a vendor's layout."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from .numbers import EMPTY, number
from .times import is_clock, is_epoch, match_stamp
from .vendors import Layout, layouts_for

Roles = dict[str, int]  # role -> index of its column
Sample = Sequence[Sequence[str]]  # [columns][first rows]

KEYS = ("time", "date", "symbol", "security", "contract")
PRICES = ("bid", "ask", "bid_open", "ask_open", "open", "high", "low", "close", "adjusted", "price")
SIZES = ("bid_size", "ask_size", "volume")
STATED = ("dividend", "gain", "split", "divisor")
PAYMENTS = (*STATED, "factor", "return", "previous_close", "funding")
CODES = ("event", "side", "maker", "venue", "condition", "suspicious")  # words, read as numbers
NUMERIC = (*PRICES, *SIZES, *PAYMENTS, *CODES, "tick_size")
ROLES = (*KEYS, *NUMERIC)
LEVEL = "level:"  # before the role and number of a book's deeper level
_NUMBERED = re.compile(r"^(column_?|V)")


@cache
def _formats() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("formats.toml").read_text(encoding="utf-8"))


@lru_cache(maxsize=2**15)
def plain(name: str) -> str:
    """Reduce a column's name to what matters: `1. Close (USD)` becomes `close`."""
    name = re.sub(r"^\d+[a-z]?\. |(?<=\w) *(\(.*\)|\[\D*\])", "", name)
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name).casefold()))


@cache
def _names(table: str) -> dict[str, list[str]]:
    return {role: [plain(name) for name in names] for role, names in _formats()[table].items()}


def candidates(header: Sequence[str], table: str = "names") -> dict[str, list[int]]:
    """Return the columns that could play each role, best first."""
    places: dict[str, list[int]] = {}
    for index, name in enumerate(header):
        places.setdefault(plain(name), []).append(index)
    found = {
        role: [index for name in dict.fromkeys(names) for index in places.get(name, [])]
        for role, names in _names(table).items()
    }
    if table == "names":
        if "o" not in places:  # without an o, a c is a trade's conditions
            found["close"] = [index for index in found["close"] if plain(header[index]) != "c"]
        # As in "Volume BTC".
        volumes = [name for name in places if name.startswith("volume") and name != "volumema"]
        volumes.sort(key=lambda name: bool(re.search("usd|eur|quote|to$", name)))  # money last
        found["volume"] += [index for name in volumes for index in places[name]]
    return {role: indexes for role, indexes in found.items() if indexes}


def is_numbering(header: Sequence[str]) -> bool:
    """Whether these are the names that pandas, polars or R give to columns that have none."""
    numbers = [_NUMBERED.sub("", name) for name in header if name]
    return any(numbers == list(map(str, range(at, at + len(numbers)))) for at in (0, 1))


def has_price(roles: Any) -> bool:
    return "close" in roles or "price" in roles or ("bid" in roles and "ask" in roles)


def is_order_log(header: Sequence[str]) -> bool:
    names = set(map(plain, header))
    return any(names >= set(map(plain, marks)) for marks in _formats()["order_logs"]["columns"])


def usual_codes() -> dict[str, Mapping[str, float]]:
    return _formats()["codes"]


def code(cell: str, patterns: Mapping[str, float]) -> float | None:
    """Return the number of the first pattern that a word fits."""
    word = unicodedata.normalize("NFKC", cell).strip(' ".').removesuffix(".0")
    return next((value for key, value in patterns.items() if re.fullmatch(key, word, re.I)), None)


def are_codes(cells: Sequence[str], patterns: Mapping[str, float]) -> bool:
    return mostly([code(cell, patterns) is not None for cell in filled(cells)[:50]])


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in EMPTY]


def mostly(checks: Sequence[object], share: float = 0.6) -> bool:
    return bool(checks) and sum(map(bool, checks)) >= share * len(checks)


def are_numbers(cells: Sequence[str]) -> bool:
    return mostly([number(cell) is not None for cell in filled(cells)[:20]])


def are_stamps(cells: Sequence[str]) -> bool:
    return mostly([match_stamp(cell) for cell in filled(cells)[:20]])


def are_dates(cells: Sequence[str]) -> bool:
    """Whether these are stamps that could not be taken for numbers, as 20240102 could."""
    return are_stamps(cells) and not mostly([number(cell) for cell in filled(cells)[:20]])


def are_times_of_day(cells: Sequence[str]) -> bool:
    """Whether these are times such as 09:30, or 93000 from 093000."""
    compact = r"[012]?\d([0-5]\d){0,2}|[012]?\d[0-5]\d[0-5]\d{4}"
    return are_clocks(cells) or mostly([re.fullmatch(compact, c) for c in filled(cells)], 0.98)


def are_clocks(cells: Sequence[str]) -> bool:
    return mostly([is_clock(cell) for cell in filled(cells)[:20]])


def are_epochs(cells: Sequence[str]) -> bool:
    return mostly([is_epoch(number(cell) or 0) for cell in filled(cells)[:20]], 0.5)


def are_serials(cells: Sequence[str]) -> bool:
    """Whether these could be a spreadsheet's day numbers, from 1927 to 2064."""
    days = [number(cell) or 0 for cell in filled(cells)[:20]]
    steps = [abs(a - b) <= 31 for a, b in pairwise(days)]
    return mostly([10_000 < day < 60_000 for day in days]) and mostly(steps or [True])


def find_layout(sample: Sample, path: str, decimal: str | None) -> tuple[Layout, Roles] | None:
    """Return the first layout that the rows fit."""
    values = [[number(cell, decimal) for cell in cells] for cells in sample[:12]]
    for layout in layouts_for(path):
        for columns in _spellings(layout, len(sample)):
            roles = {role: index for index, role in enumerate(columns) if role in ROLES}
            fits = (_cells_fit(role, sample[i], layout, roles) for i, role in enumerate(columns))
            if all(fits) and _prices_fit({r: values[i] for r, i in roles.items()}, layout):
                return layout, roles
    return None


def _spellings(layout: Layout, width: int) -> Iterator[list[str]]:
    columns = [role for role in layout.columns if role != "..."]
    forms = [columns]
    if "time" in columns and not layout.unit:
        at = columns.index("time")
        forms.insert(0, [*columns[:at], "date", *columns[at:]])
    for form in forms:
        if width == len(form) or (width > len(form) and "..." in layout.columns):
            yield form


def _cells_fit(role: str, cells: Sequence[str], layout: Layout, roles: Roles) -> bool:
    some = filled(cells)[:20]
    if role == "time" and layout.unit:
        day = 86_400 * (1000 if layout.unit == "ms" else 1)
        counts = [number(cell) for cell in some]
        return mostly([c is not None and 0 <= c <= day for c in counts]) and not _are_days(some)
    if role == "time" and "date" in roles:
        return are_clocks(some) or mostly(
            [re.fullmatch(r"[012]\d([0-5]\d){1,2}", c) for c in some], 1
        )
    if role == "time":
        fits = are_stamps(some) or are_epochs(some) or are_serials(some)
        return fits and re.fullmatch(layout.stamp, some[0]) is not None
    if role == "date":
        return are_stamps(some) or are_serials(some)
    if role == "maker":
        return mostly([cell.lower() in ("true", "false") for cell in some])
    if role in ("text", "symbol", "venue"):
        return mostly([number(cell) is None and not is_clock(cell) for cell in some])
    return role in ("_", *CODES) or mostly([number(cell) is not None for cell in some])


def _are_days(cells: Sequence[str]) -> bool:
    """Tell 20240102, or a spreadsheet's 45293, from a time of day in milliseconds."""
    whole = all(re.fullmatch(r"[0-9]{1,9}", cell) for cell in cells)
    return whole and mostly([abs(int(a) - int(b)) == 1 for a, b in pairwise(cells)])


def _prices_fit(values: dict[str, list[float | None]], layout: Layout) -> bool:
    """Check that the price columns behave as their roles say, so that no layout fits by luck."""
    prices = {role: column for role, column in values.items() if role in PRICES}
    levels, bounds = [], []
    for role, column in prices.items():
        known = [value for value in column if value is not None and value > 0]
        if not known or (layout.scale > 1 and any(value % 1 or value < 100 for value in known)):
            return False
        steps = [max(a / b, b / a) for a, b in pairwise(known)]
        if steps and median(steps) > 1.25 and "symbol" not in values:
            return False
        # A wild day's high may be half as much again as its low.
        levels += [median(known)] if role not in ("high", "low") else []
        bounds.append(median(known))
    apart = levels and (max(levels) > 1.25 * min(levels) or max(bounds) > 2 * min(bounds))
    if apart and not layout.partner:
        return False

    sizes = [size for size in values.get("volume", []) if size]
    if layout.scale > 1 and any(size % 1 for size in sizes):
        return False
    if (
        "price" in prices
        and sizes
        and not layout.partner
        and mostly([0.9 < size / levels[0] < 1.1 for size in sizes])
    ):
        return False  # the "size" is a second price

    def below(low: str, high: str, share: float) -> bool:
        if low not in prices or high not in prices:
            return True
        pairs = [a <= b for a, b in zip(prices[low], prices[high], strict=True) if a and b]
        return not pairs or mostly(pairs, share)

    pairs = [("low", "open"), ("low", "close"), ("open", "high"), ("close", "high")]
    return below("bid", "ask", 0.6) and all(below(low, high, 0.9) for low, high in pairs)
