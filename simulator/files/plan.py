"""Decide from a table's first rows what its columns mean."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ..settings.files import FileSettings
from ..support.errors import InputError
from . import columns as known
from .columns import CODES, KEYS, NUMERIC, PRICES, SIZES, Roles, Sample, filled, has_price
from .history import NoTableError, Times
from .numbers import decimal_mark, number
from .quotes import MOST_LEVELS
from .roles import deeper_levels, find_keys, listed, lone_price, named, numeric_roles, side_by_side
from .time_columns import TimeForm, choose_time
from .times import date_in, zone_of
from .vendors import Layout, Vendor, is_named, recognise, venue_in

FEATURE = "feature:"  # before a feature's name, where it stands among roles
NAMED = "named columns"
QUOTED = {"bid", "ask", "bid_size", "ask_size", "tick_size"}
TRADED = {"price", "volume", *CODES}
BAR = {"open", "high", "low", "close", "volume", "bid_open", "ask_open", *known.STATED}
SHOW_ACTIONS = {"adjusted", "factor", "return", "previous_close"}


@dataclass(kw_only=True)
class ColumnPlan:
    layout: Layout
    header: list[str]
    keys: Roles  # when a row is, and of what
    # Numeric roles for each instrument that has columns of its own; else one entry, named "".
    groups: dict[str, Roles]
    own_columns: Mapping[str, Mapping[str, int]] = field(default_factory=dict)  # theirs, by name
    deeper: Roles = field(default_factory=dict)  # a book's other levels, read only on demand
    vendor: Vendor = field(default_factory=Vendor)
    venue: str | None = None  # of crypto
    kind: str = ""
    time: TimeForm = field(default_factory=TimeForm)
    zone: str = "UTC"
    stamps: str | None = None
    bar_length: int | None = None  # in a file of several instruments, that of the earliest
    # The last stamps, whether they are ends, and their starts and ends, for instruments to share.
    last_bars: tuple[Times, bool, Times, Times] | None = None
    adjusted_close: bool = False
    decimal: str | None = None
    price_scale: float = 1.0
    size_scale: float = 1.0
    funding_scale: float = 1.0
    separator: str = ","
    skip: int = 0  # lines above the data
    usual_separators: int = 0  # on a line of data
    notes: list[str] = field(default_factory=list)

    @property
    def roles(self) -> Roles:
        return next(iter(self.groups.values()))

    @property
    def numeric(self) -> list[int]:
        return sorted({index for roles in self.groups.values() for index in roles.values()})

    @property
    def codes(self) -> dict[int, Mapping[str, float]]:
        """The columns of words, and the number that each pattern in them stands for."""
        tables = {**known.usual_codes(), **self.vendor.codes}
        return {self.roles[role]: tables.get(role, {}) for role in CODES if role in self.roles}

    def describe(self) -> dict[str, str]:
        roles = self.keys | self.roles
        names = {role: self.header[i] or f"column {i + 1}" for role, i in roles.items()}
        for role in self.roles:
            if others := len({own.get(role) for own in self.groups.values()}) - 1:
                names[role] += f" and {others:,} more"
        return names


def plan_columns(
    header: list[str],
    sample: Sample,
    path: str,
    options: FileSettings,
    separator: str = ",",
    labels: Sequence[list[str]] = (),
    numeric: Sequence[int] | None = None,
) -> ColumnPlan:
    """Plan a table. `labels` are the other lines above the data, which may name instruments."""
    header = [] if known.is_numbering(header) else header
    file_name = path.rpartition("/")[2]
    asked = {role.strip().lower(): name for role, name in options.columns.items()}
    # close=AAPL,MSFT names one column of closes for each instrument.
    several = str(asked.get("close", "")).split(",") if asked.get("close") not in header else []
    if several[1:]:
        asked["close"] = several[0]
    chosen = {role: named(role, name, header, sample) for role, name in asked.items()}
    if header or has_price(chosen):
        vendor = recognise(NAMED, header, sample, path)
        usual = {role: named(role, name, header, sample) for role, name in vendor.columns.items()}
        plan = _by_name(header or [""] * len(sample), sample, usual | chosen, labels)
    else:
        plan = _by_layout(sample, path, options, separator, chosen)
        vendor = recognise(plan.layout.name, header, sample, path)
    if several[1:]:
        plan.groups = {n.strip(): {"close": named("close", n, header, sample)} for n in several}
    for role in set(vendor.ignore) - chosen.keys() - {"volume" if options.size_scale else ""}:
        plan.roles.pop(role, None)
    if not plan.layout.partner or plan.keys:
        unit = options.time_unit or plan.layout.unit
        plan.time = choose_time(plan.keys, plan.header, sample, date_in(file_name), unit)
    plan.vendor, plan.kind = vendor, plan.layout.kind or _kind(plan, sample)
    _drop_false_payments(plan, sample, chosen)
    _add_features(plan, options.features or (), sample, numeric)
    for roles in plan.groups.values():
        _keep_needed(plan, roles, sample)
    if plan.kind == "book":
        plan.deeper = deeper_levels(plan.roles, plan.header, MOST_LEVELS)
    cells = [cell for role, i in plan.roles.items() if role not in CODES for cell in sample[i]]
    plan.decimal = options.decimal or decimal_mark(cells, separator)
    _settle_times(plan, sample, options)
    _settle_units(plan, sample, file_name, options)
    exchanges = (sample[i][0] for i in known.candidates(header).get("exchange", []))
    plan.venue = venue_in([*exchanges, file_name]) or vendor.venue
    return plan


def _by_layout(
    sample: Sample, path: str, options: FileSettings, separator: str, chosen: Roles
) -> ColumnPlan:
    cells = (cell for column in sample[1:12] for cell in column[:50])
    found = known.find_layout(sample, path, options.decimal or decimal_mark(cells, separator))
    if found is None:
        raise NoTableError(
            f"there is no header, and rows such as {listed([cells[0] for cells in sample])} fit "
            "no known layout. Times counted from midnight need the date in the file's name, as in "
            "20240131_quote.csv. Add a header, or number the columns: "
            f"market.columns.time=1, and likewise bid and ask, or price, or close."
        )
    layout, roles = found
    roles |= chosen
    keys = {role: roles.pop(role) for role in KEYS if role in roles}
    return ColumnPlan(layout=layout, header=[""] * len(sample), keys=keys, groups={"": roles})


def _by_name(
    header: list[str], sample: Sample, chosen: Roles, labels: Sequence[list[str]]
) -> ColumnPlan:
    keys = find_keys(header, sample, chosen)
    taken = {*keys.values(), *chosen.values()}
    names = ["" if index in taken else name for index, name in enumerate(header)]
    given = {role: index for role, index in chosen.items() if role in NUMERIC}
    plan = ColumnPlan(layout=Layout(name=NAMED), header=header, keys=keys, groups={})
    plan.own_columns = {} if has_price(given) else side_by_side(names, sample, labels)
    for ticker, own in plan.own_columns.items():
        places = list(own.values())
        roles = numeric_roles(list(own), [sample[index] for index in places])
        plan.groups[ticker] = {role: places[place] for role, place in roles.items()}
    if not plan.groups:
        roles = numeric_roles(names, sample)
        if "price" in given or "close" in given:  # asking for a price overrules the quotes
            rivals = {"bid", "ask", "close", "price", *SHOW_ACTIONS}
            roles = {role: index for role, index in roles.items() if role not in rivals}
        elif has_price(book := numeric_roles(names, sample, "book_names")) and "bid" not in roles:
            roles, plan.layout = roles | book, Layout(name=NAMED, kind="book")
        plan.groups = {"": roles | given if has_price(roles | given) else lone_price(names, sample)}
    if not has_price(plan.roles):
        raise NoTableError(
            f"no price is recognised among the columns {listed(header)}. Name it with "
            "the setting market.columns.close=NAME, or likewise price, or bid and ask. "
            "For several instruments, list their closes: A,B."
        )
    if known.is_order_log(header) and "bid" not in plan.roles and not has_price(given):
        raise InputError(
            "these rows are changes to an order book, not quotes or trades. "
            "Export the best bid and ask, or book snapshots."
        )
    return plan


def _kind(plan: ColumnPlan, sample: Sample) -> str:
    roles = plan.roles
    if "bid" in roles and "ask" in roles:
        if "bid_open" in roles and "ask_open" in roles:
            return "bars"
        # A quote feed may carry the day's open too, but there it stands still.
        opens = sample[roles["open"]] if "open" in roles else []
        moving = known.mostly([a != b for a, b in pairwise(opens)], 0.3)
        return "bars" if moving and ("close" in roles or "price" in roles) else "quotes"
    if not {"close", "open", "high", "low"}.isdisjoint(roles):
        return "bars"
    return "bars" if plan.time.daily else "trades"


def _drop_false_payments(plan: ColumnPlan, sample: Sample, chosen: Roles) -> None:
    for role in plan.roles.keys() & {"dividend", "split"} - chosen.keys():
        # On most rows, it is a yield, or which of training and test the row is in.
        cells, none = sample[plan.roles[role]], (0, 1) if role == "split" else (0,)
        if sum(number(cell) not in none for cell in filled(cells)) > max(4, len(cells) / 2):
            plan.notes.append(
                f"{plan.header[plan.roles[role]]!r} is on most rows, so it is no {role}."
            )
            for roles in plan.groups.values():
                del roles[role]


def _add_features(
    plan: ColumnPlan, names: Sequence[str], sample: Sample, numeric: Sequence[int] | None
) -> None:
    if "*" in names:
        others = _unused(plan, sample, numeric)
        names = [*others, *(name for name in names if name != "*")]
        if others:
            plan.notes.append(
                f"Agents also see {listed(others)}. The setting market.features chooses which."
            )
    for ticker, roles in plan.groups.items():
        own = plan.own_columns.get(ticker, {})
        for name in names:
            index = own[name] if name in own else named("feature", name, plan.header, sample)
            roles[FEATURE + name] = index


def _unused(plan: ColumnPlan, sample: Sample, numeric: Sequence[int] | None) -> list[str]:
    """Name the numeric columns that neither have a role nor look like a price or a size."""
    if numeric is None:
        numeric = [index for index, cells in enumerate(sample) if known.are_numbers(cells)]
    # A short name such as `s` has a role only where nothing better has it.
    shown = {"return", "funding", *CODES}
    free = set(numeric) - set(plan.keys.values())
    free -= {i for roles in plan.groups.values() for role, i in roles.items() if role not in shown}
    free -= set(deeper_levels(plan.roles, plan.header, 1000).values() if plan.layout.kind else ())
    owned = {index for own in plan.own_columns.values() for index in own.values()}
    columns = {plan.header[index]: index for index in sorted(free - owned)}
    first, *rest = [*plan.own_columns.values()] or [{}]
    columns |= {name: i for name, i in first.items() if all(name in own for own in rest)}
    return [
        name
        for name, index in columns.items()
        if name and index in free and (len(name) <= 2 or known.candidates([name]).keys() <= shown)
    ]


def _keep_needed(plan: ColumnPlan, roles: Roles, sample: Sample) -> None:
    quoted = "bid" in roles and "ask" in roles
    needed = {"funding"} | (QUOTED if quoted else set())
    if plan.kind == "bars":
        if "price" in roles:
            roles.setdefault("close", roles["price"])
        adjusted = {
            role: "adj" in plan.header[roles[role]].lower()
            for role in ("open", "high", "low", "close")
            if role in roles
        }
        plan.adjusted_close = adjusted.get("close", False)
        needed |= BAR | (set() if plan.adjusted_close else SHOW_ACTIONS)
        needed -= {role for role in adjusted if adjusted[role] != plan.adjusted_close}
        needed -= {"high", "low", "close"} if quoted else set()
        if "open" in roles and "open" not in needed:
            plan.notes.append("Only one of open and close is adjusted, so orders fill at closes.")
    elif plan.kind == "trades" or _has_trades(plan, sample):
        needed |= TRADED - (
            {"event"} if plan.kind == "trades" and not plan.layout.partner else set()
        )
    for role in [role for role in roles if role not in needed and not role.startswith(FEATURE)]:
        del roles[role]


def _has_trades(plan: ColumnPlan, sample: Sample) -> bool:
    """Whether trades come among these quotes. A last price on every row is not a trade each."""
    roles = plan.roles
    if "price" not in roles or "volume" not in roles:
        return False
    if "event" in roles and known.are_codes(sample[roles["event"]], plan.codes[roles["event"]]):
        return True
    roles.pop("event", None)
    pairs = zip(sample[roles["price"]], sample[roles["bid"]], sample[roles["ask"]], strict=True)
    alone = [not filled(sides) for price, *sides in pairs if filled([price])]
    sparse = plan.kind != "book" and len(alone) < len(sample[roles["price"]]) / 2
    return bool(alone) and (all(alone) or sparse)


def _settle_times(plan: ColumnPlan, sample: Sample, options: FileSettings) -> None:
    # A date is the same in every zone.
    usual = None if plan.time.daily else plan.vendor.zone
    stamps = filled(sample[plan.keys["time"]]) if "time" in plan.keys else []
    plan.zone = options.timezone or usual or zone_of(stamps) or "UTC"
    if usual and not options.timezone:
        plan.notes.append(
            f"{plan.vendor.name}: times are in {usual}, unless market.timezone is set."
        )
    at_end = stamps and known.candidates([plan.header[plan.keys["time"]]]).get("end")
    plan.stamps = None if plan.time.daily else "end" if at_end else plan.vendor.stamps


def _settle_units(plan: ColumnPlan, sample: Sample, file_name: str, options: FileSettings) -> None:
    def cells(roles: Sequence[str]) -> list[str]:
        return [c for role in roles if role in plan.roles for c in filled(sample[plan.roles[role]])]

    vendor, prices = plan.vendor, cells(PRICES) if plan.vendor.scale != 1 else []
    whole = all(cell.lstrip("-").isdigit() for cell in prices) and any(len(c) > 6 for c in prices)
    plan.price_scale = vendor.scale if whole else plan.layout.scale
    plan.funding_scale = 0.01 if any("%" in cell for cell in cells(["funding"])) else 1.0
    lots = vendor.fractional_lots
    if plan.kind != "bars" and is_named("currencies", file_name):
        lots = 1e6  # no fraction of a euro is ever quoted
    fractions = lots != 1 and any((number(cell) or 0) % 1 for cell in cells(SIZES))
    plan.size_scale = options.size_scale or (lots if fractions else vendor.lots)
    if plan.size_scale != 1 and not options.size_scale:
        plan.notes.append(
            f"A size of 1 is taken as {plan.size_scale:,.0f} units, this vendor's lot."
        )
