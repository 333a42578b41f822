"""Decide from a table's first rows what its columns mean."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ..settings.files import FileSettings
from ..support.errors import InputError
from . import columns as known
from .columns import PRICES, ROLES, SIZES, Layout, Roles, Sample, filled, has_price, mostly
from .history import option
from .numbers import decimal_mark, number
from .time_columns import TimeForm, choose_time
from .times import date_in

FEATURE = "feature:"  # before a feature's name, where it stands among roles


@dataclass(kw_only=True)
class ColumnPlan:
    layout: Layout
    header: list[str]
    keys: Roles  # time, date and symbol
    # Numeric roles for each instrument that has columns of its own; else one entry, named "".
    groups: dict[str, Roles]
    kind: str = ""
    time: TimeForm = field(default_factory=TimeForm)
    decimal: str | None = None
    size_scale: float = 1.0
    separator: str = ","
    skip: int = 0  # lines above the data
    usual_separators: int = 0  # on a line of data
    notes: list[str] = field(default_factory=list)

    @property
    def numeric(self) -> list[int]:
        return sorted({index for roles in self.groups.values() for index in roles.values()})

    def describe(self) -> dict[str, str]:
        roles = self.keys | next(iter(self.groups.values()))
        return {role: self.header[i] or f"column {i + 1}" for role, i in roles.items()}


def plan_columns(
    header: list[str],
    sample: Sample,
    file_name: str,
    options: FileSettings,
    separator: str = ",",
    labels: Sequence[list[str]] = (),
    numeric: Sequence[int] | None = None,
) -> ColumnPlan:
    """Plan a table. `labels` are the other lines above the data, which may name instruments."""
    header = [] if known.is_numbering(header) else header
    asked = {role.strip().lower(): name for role, name in options.columns.items()}
    # close=AAPL,MSFT names one column of closes for each instrument.
    several = str(asked.get("close", "")).split(",") if asked.get("close") not in header else []
    if several[1:]:
        asked["close"] = several[0]
    chosen = {role: _chosen(role, name, header, sample) for role, name in asked.items()}
    if header or has_price(chosen):
        plan = _by_name(header or [""] * len(sample), sample, chosen, labels)
    else:
        plan = _by_layout(sample, file_name, options, separator, chosen)
    if several[1:]:
        plan.groups = {n.strip(): {"close": _chosen("close", n, header, sample)} for n in several}
    for name in options.features or ():
        others = _unused(plan, sample, numeric) if name == "*" else [name]
        for roles in plan.groups.values():
            roles |= {FEATURE + one: _chosen("feature", one, header, sample) for one in others}
        if name == "*" and others:
            plan.notes.append(f"Agents see {_listed(others)}. Choose with market.features.")
    roles = next(iter(plan.groups.values()))
    if not plan.layout.partner or plan.keys:
        plan.time = choose_time(
            plan.keys,
            plan.header,
            sample,
            date_in(file_name),
            options.time_unit or plan.layout.unit,
        )
    plan.kind = plan.layout.kind or _kind(plan, roles, sample)
    for group in plan.groups.values():
        _keep_needed(plan, group)
    cells = [cell for index in roles.values() for cell in sample[index]]
    plan.decimal = options.decimal or decimal_mark(cells, separator)
    plan.size_scale = options.size_scale or known.size_scale(header, sample, roles)
    if plan.size_scale != 1 and not options.size_scale:
        plan.notes.append(
            f"A size of 1 is taken as {plan.size_scale:,.0f} units, this vendor's lot."
        )
    return plan


def _unused(plan: ColumnPlan, sample: Sample, numeric: Sequence[int] | None) -> list[str]:
    """Name the numeric columns that have no role, nor the name of one."""
    if numeric is None:
        numeric = [i for i, cells in enumerate(sample) if known.are_numbers(cells)]
    taken = {*plan.keys.values(), *plan.numeric}
    for table in ("names", "book_names"):
        found = known.candidates(plan.header, table).values()
        taken |= {i for indexes in found for i in indexes if len(plan.header[i]) > 2}
    owned = re.compile("|".join(rf"(^|[\W_]){re.escape(t)}([\W_]|$)" for t in plan.groups))
    names = (plan.header[i] for i in numeric if i not in taken)
    return [name for name in names if name and ("" in plan.groups or not owned.search(name))]


def _chosen(role: str, name: str, header: list[str], sample: Sample) -> int:
    if role not in (*ROLES, "feature"):
        raise InputError(f"{role!r} is not a column's role. Choose from {', '.join(ROLES)}.")
    for spell in (str.strip, str.casefold, known.plain):
        names = [spell(one) for one in header]
        if spell(str(name)) and spell(str(name)) in names:
            return names.index(spell(str(name)))
    if re.fullmatch(r"[0-9]{1,4}", str(name)) and 1 <= int(name) <= len(sample):
        return int(name) - 1
    choices = _listed(header) if header else f"the numbers 1 to {len(sample)}"
    raise InputError(f"there is no column {name!r} for the {role}. Choose from {choices}.")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", ..." if len(names) > 20 else "")


def _by_layout(
    sample: Sample, file_name: str, options: FileSettings, separator: str, chosen: Roles
) -> ColumnPlan:
    cells = (cell for column in sample[1:12] for cell in column[:50])
    decimal = options.decimal or decimal_mark(cells, separator)
    found = known.find_layout(sample, file_name, date_in(file_name) is not None, decimal)
    if found is None:
        raise InputError(
            f"there is no header, and rows such as {_listed([cells[0] for cells in sample])} fit "
            "no known layout. Times counted from midnight need the date in the file's name, as in "
            "20240131_quote.csv. Add a header, or number the columns: "
            f"{option('columns', 'time=1')}, and likewise bid and ask, or price, or close."
        )
    layout, roles = found
    roles |= chosen
    keys = {role: roles.pop(role) for role in ("time", "date", "symbol") if role in roles}
    return ColumnPlan(layout=layout, header=[""] * len(sample), keys=keys, groups={"": roles})


def _by_name(
    header: list[str], sample: Sample, chosen: Roles, labels: Sequence[list[str]]
) -> ColumnPlan:
    options = known.candidates(header)
    keys = _keys(header, sample, options, chosen)
    taken = {*keys.values(), *chosen.values()}
    names = ["" if index in taken else name for index, name in enumerate(header)]
    given = {role: index for role, index in chosen.items() if role in (*PRICES, *SIZES)}
    layout = Layout(name="named columns")
    groups = {} if has_price(given) else _instrument_columns(names, sample, labels)
    if not groups:
        roles = _numeric_roles(names, sample)
        if has_price(book := _numeric_roles(names, sample, "book_names")) and "bid" not in roles:
            roles, layout = roles | book, Layout(name="named columns", kind="book")
        if "price" in given or "close" in given:  # asking for a price overrules the quotes
            rivals = ("bid", "ask", "close", "adjusted", "price")
            roles = {role: index for role, index in roles.items() if role not in rivals}
            layout = Layout(name="named columns")
        groups = {"": roles | given}
    roles = next(iter(groups.values()))
    if not has_price(roles):
        raise InputError(
            f"no price is recognised among the columns {_listed(header)}. Name it with "
            f"{option('columns', 'close=NAME')}, or likewise price, or bid and ask. "
            "For several instruments, list their closes: A,B."
        )
    if known.is_order_log(header) and "bid" not in roles and not has_price(given):
        raise InputError(
            "these rows are changes to an order book, not quotes or trades. "
            "Export the best bid and ask, or book snapshots."
        )
    return ColumnPlan(layout=layout, header=header, keys=keys, groups=groups)


def _keys(
    header: list[str], sample: Sample, options: Mapping[str, list[int]], chosen: Roles
) -> Roles:
    keys = {
        role: index
        for role in ("time", "date", "symbol")
        for index in [i for i in options.get(role, []) if _could_be(role, sample[i])][:1]
        if index not in chosen.values()
    }
    if (
        "time" in chosen
        and "date" not in chosen
        and not known.are_times_of_day(sample[chosen["time"]])
    ):
        keys.pop("date", None)
    if "date" in chosen and "time" in keys and not known.are_times_of_day(sample[keys["time"]]):
        del keys["time"]
    keys |= {role: chosen[role] for role in ("time", "date", "symbol") if role in chosen}
    if "time" not in keys and "date" not in keys:
        # An index saved by pandas has no name, or that of its header row.
        dated = [
            i
            for i, cells in enumerate(sample)
            if i != keys.get("symbol") and known.are_dates(cells)
        ]
        if len(dated) != 1:
            raise InputError(
                f"no time is recognised among the columns {_listed(header)}. "
                f"Name it with {option('columns', 'time=NAME')}."
            )
        keys["time"] = dated[0]
    return keys


def _could_be(role: str, cells: Sequence[str]) -> bool:
    return any(role == "symbol" or re.search(r"\d", cell) for cell in filled(cells))


def _numeric_roles(names: Sequence[str], sample: Sample, table: str = "names") -> Roles:
    roles = {}
    for role, indexes in known.candidates(names, table).items():
        if role in SIZES:  # a column of zeros gives way to one that is filled
            indexes = sorted(indexes, key=lambda i: not any(map(number, sample[i][:50])))
        if role in PRICES:
            twins = [i for i in indexes if known.plain(names[i]) == known.plain(names[indexes[0]])]
            if any(sample[i] != sample[twins[0]] for i in twins):
                raise InputError(
                    f"several columns could be the {role}: {_listed([names[i] for i in twins])}. "
                    f"Choose by name or number with {option('columns', f'{role}={twins[0] + 1}')}."
                )
        if role in (*PRICES, *SIZES):
            roles[role] = indexes[0]
    return roles


def _instrument_columns(
    names: list[str], sample: Sample, labels: Sequence[list[str]]
) -> dict[str, Roles]:
    """Find instruments side by side: a line of tickers, or names such as AAPL.Close."""
    splits = [list(zip(row, names, strict=False)) for row in labels if _labels_all(row, names)]
    if not has_price(known.candidates(names)) and not has_price(
        known.candidates(names, "book_names")
    ):
        ticker = r"(?P<ticker>\^?[A-Z][A-Z0-9]*(?:[-.=][A-Z0-9]+)*)"
        for pattern in (rf"\W*{ticker}[\W_]+(?P<name>.+)", rf"(?P<name>.+?)[ _.,']+{ticker}\W*"):
            matches = [re.fullmatch(pattern, name[:80]) for name in names]
            splits.append([(m["ticker"], m["name"]) if m else ("", "") for m in matches])
    for split in splits:
        members: dict[str, list[int]] = {}
        for index, (ticker, name) in enumerate(split):
            if ticker and name:
                members.setdefault(ticker, []).append(index)
        groups = {}
        for ticker, indexes in members.items():
            roles = _numeric_roles([split[i][1] for i in indexes], [sample[i] for i in indexes])
            groups[ticker] = {role: indexes[place] for role, place in roles.items()}
        shapes = {frozenset(roles) for roles in groups.values()}
        if len(shapes) == 1 and has_price(*shapes):
            return groups
    return {}


def _labels_all(row: list[str], names: list[str]) -> bool:
    """Whether a line has a ticker, and not a unit or a heading, over every named column."""
    tickers = [label for label, name in zip(row, names, strict=False) if name]
    return all(re.fullmatch(r"\^?[A-Z0-9][-A-Z0-9.=^/_]*", label) for label in tickers)


def _kind(plan: ColumnPlan, roles: Roles, sample: Sample) -> str:
    if "bid" in roles and "ask" in roles:
        if "bid_open" in roles and "ask_open" in roles:
            return "bars"
        # A quote feed may carry the day's open too, but there it stands still.
        opens = sample[roles["open"]] if "open" in roles else []
        moving = mostly([a != b for a, b in pairwise(opens)], 0.3)
        return "bars" if moving and ("close" in roles or "price" in roles) else "quotes"
    if not {"close", "open", "high", "low"}.isdisjoint(roles):
        return "bars"
    return "bars" if plan.time.daily else "trades"


def _keep_needed(plan: ColumnPlan, roles: Roles) -> None:
    if plan.kind == "bars" and "price" in roles:
        roles.setdefault("close", roles["price"])
    needed = {"bid", "ask", "bid_size", "ask_size"} if "bid" in roles and "ask" in roles else set()
    if plan.kind == "bars":
        needed |= {"open", "close", "volume", "bid_open", "ask_open"}
        if "bid" not in roles and roles.get("adjusted") != roles.get("close"):
            needed.add("adjusted")
        adjusted = {
            plan.header[roles[r]].lower().count("adj") for r in ("open", "close") if r in roles
        }
        if len(adjusted) > 1:
            needed.remove("open")
            plan.notes.append("Only one of open and close is adjusted, so orders fill at closes.")
    elif plan.kind == "trades":
        needed |= {"price", "volume"}
    for role in [role for role in roles if role not in needed and not role.startswith(FEATURE)]:
        del roles[role]
