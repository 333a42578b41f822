"""Give the columns under a header their roles."""

import re
from collections.abc import Mapping, Sequence

from ..support.errors import InputError
from . import columns as known
from .columns import KEYS, NUMERIC, PRICES, ROLES, SIZES, Roles, Sample, filled, has_price
from .history import NoTableError
from .numbers import number

TICKER = r"\^?[A-Z][A-Z0-9]*(?:[-.=/][A-Z0-9]+)*"


def named(role: str, name: str, header: list[str], sample: Sample) -> int:
    """Find the column that a setting names."""
    if role not in (*ROLES, "feature"):
        raise InputError(f"{role!r} is not a column's role. Choose from {', '.join(ROLES)}.")
    if name and name in header:
        return header.index(name)
    for spell in (str.strip, str.casefold, known.plain):
        names = [spell(one) for one in header]
        if spell(str(name)) and spell(str(name)) in names:
            return names.index(spell(str(name)))
    if re.fullmatch(r"[0-9]{1,4}", str(name)) and 1 <= int(name) <= len(sample):
        return int(name) - 1
    choices = listed(header) if any(header) else f"the numbers 1 to {len(sample)}"
    raise InputError(f"there is no column {name!r} for the {role}. Choose from {choices}.")


def listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")


def find_keys(header: list[str], sample: Sample, chosen: Roles) -> Roles:
    """Find the columns that say when a row is, and of what."""
    options = known.candidates(header)
    keys = {
        role: index
        for role in KEYS
        for index in [i for i in options.get(role, []) if _could_be(role, sample[i])][:1]
        if index not in chosen.values()
    }
    if "time" in chosen and not known.are_times_of_day(sample[chosen["time"]]):
        keys.pop("date", None)
    if "date" in chosen and "time" in keys and not known.are_times_of_day(sample[keys["time"]]):
        del keys["time"]
    keys |= {role: chosen[role] for role in KEYS if role in chosen}
    if "contract" in keys and "symbol" in keys and "contract" not in chosen:
        # Databento numbers a stock anew each day.
        renumbered = known.plain(header[keys["contract"]]) == "instrumentid"
        if renumbered and not re.search(r"\d", "".join(sample[keys["symbol"]])):
            del keys["contract"]
    if "time" not in keys and "date" not in keys:
        # An index saved by pandas has no name, or that of its header row.
        others = (i for i in range(len(sample)) if i not in keys.values())
        dated = [i for i in others if known.are_dates(sample[i])]
        if len(dated) != 1:
            raise NoTableError(
                f"no time is recognised among the columns {listed(header)}. "
                f"Name it with the setting market.columns.time=NAME."
            )
        keys["time"] = dated[0]
    return keys


def _could_be(role: str, cells: Sequence[str]) -> bool:
    return any(role not in ("time", "date") or re.search(r"\d", cell) for cell in filled(cells))


def numeric_roles(names: Sequence[str], sample: Sample, table: str = "names") -> Roles:
    roles = {}
    for role, indexes in known.candidates(names, table).items():
        if role in SIZES:  # a column of zeros gives way to one that is filled
            indexes = sorted(indexes, key=lambda i: not any(map(number, sample[i][:50])))
        if role in PRICES:
            twins = [i for i in indexes if known.plain(names[i]) == known.plain(names[indexes[0]])]
            if any(sample[i] != sample[twins[0]] for i in twins):
                raise InputError(
                    f"several columns could be the {role}: {listed([names[i] for i in twins])}. "
                    "Choose by name or number with the setting "
                    f"market.columns.{role}={twins[0] + 1}."
                )
        if role in NUMERIC:
            roles[role] = indexes[0]
    return roles


def side_by_side(
    names: list[str], sample: Sample, labels: Sequence[list[str]]
) -> dict[str, Mapping[str, int]]:
    """Return each ticker's columns by name: from a line of tickers, or names like AAPL.Close."""
    splits = [list(zip(row, names, strict=False)) for row in labels if _labels_all(row, names)]
    # Among tickers, C is Citigroup.
    words = [name if len(name) > 2 or not name.isupper() else "" for name in names]
    if not any(has_price(known.candidates(words, table)) for table in ("names", "book_names")):
        ticker = f"(?P<ticker>{TICKER})"
        for pattern in (rf"\W*{ticker}[\W_]+(?P<name>.+)", rf"(?P<name>.+?)[ _.,']+{ticker}\W*"):
            matches = [re.fullmatch(pattern, name[:80]) for name in names]
            splits.append([(m["ticker"], m["name"]) if m else ("", "") for m in matches])
        tickers = set(filter(None, names))
        bar = tickers >= {"O", "C", "H", "L"} or tickers <= set("OHLCVPS")
        if len(tickers) > 1 and not bar and all(re.fullmatch(TICKER, one) for one in tickers):
            plain = not known.candidates(words).keys() & NUMERIC
            splits.append([(name, "close" * plain) for name in names])
    for split in splits:
        members: dict[str, Mapping[str, int]] = {}
        for index, (ticker, name) in enumerate(split):
            if ticker and name:
                members[ticker] = {**members.get(ticker, {}), name: index}
        shapes = {frozenset(known.candidates(list(own))) for own in members.values()}
        if len(shapes) == 1 and has_price(*shapes):
            return members
    return {}


def _labels_all(row: list[str], names: list[str]) -> bool:
    """Whether a line has a ticker, and not a unit or a heading, over every named column."""
    tickers = [label for label, name in zip(row, names, strict=False) if name]
    return all(re.fullmatch(r"\^?[A-Z0-9][-A-Z0-9.=^/_]*", label) for label in tickers)


def lone_price(names: list[str], sample: Sample) -> Roles:
    """Beside a time, a single column of numbers can only be the price."""
    numbers = [i for i, name in enumerate(names) if name and known.are_numbers(sample[i])]
    if len(numbers) != 1 or known.candidates([names[numbers[0]]]):
        return {}
    return {"price": numbers[0]}


def deeper_levels(best: Roles, header: list[str], most: int) -> Roles:
    """Find the columns of a book's other levels, by counting on from the names of its best."""
    places, levels = {name: index for index, name in enumerate(header)}, {}
    for role in best.keys() & {"bid", "ask", "bid_size", "ask_size"}:
        count = re.search(r"\d+", header[best[role]])
        for level in range(1, most):
            if count:
                digits = str(int(count[0]) + level).zfill(len(count[0]))
                index = places.get(count.string.replace(count[0], digits, 1))
            else:  # without a header, each level repeats the columns of the first
                index = best[role] + 4 * level if best[role] + 4 * level < len(header) else None
            if index is not None:
                levels[f"{known.LEVEL}{role}:{level}"] = index
    return levels
