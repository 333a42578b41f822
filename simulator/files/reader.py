"""From paths to a `History`: pair files, settle dates, and gather rows by instrument."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..settings.files import FileSettings
from .clean import Columns, clean, time_order
from .columns import PRICES, SIZES
from .history import History, Times, describe_counts, iso_time, option
from .sources import Allowance, Source, find_sources
from .table import NO_TIME, Table, read_table
from .times import check_zone

MAX_INSTRUMENTS = 20_000
_DATE_IN_NAME = r"(?<!\d)(?:19|20)\d\d(?:[-_.]?\d\d){0,5}(?!\d)"
_FILLER = r"(?i)(?<![a-z])(?:quotes?|trades?|ticks?|orderbook.*|message.*)(?![a-z])"


@dataclass
class _Piece:
    """One instrument's rows from one file, in time order."""

    source: Source
    time: Times
    columns: Columns

    def price(self, row: int) -> float:
        return next(self.columns[r][row] for r in ("close", "price", "bid") if r in self.columns)


def read_history(
    paths: str | Path | Sequence[str | Path], options: FileSettings | None = None
) -> History:
    """Read files, folders, zips or glob patterns. Raises `InputError` on anything unusable."""
    options = options or FileSettings()
    if options.timezone is not None:
        check_zone(options.timezone)
    given = [paths] if isinstance(paths, str | Path) else list(paths)
    if not given:
        raise InputError("No data file was named. Give a file or a folder.")
    batches = [find_sources(path) for path in given]
    declared = Allowance()
    for source in (source for batch in batches for source in batch):
        declared.spend(source, size=source.size)
    allowance, seen = Allowance(), set[Source]()
    tables = [table for batch in batches for table in _tables(batch, options, allowance, seen)]
    kind = _one_kind(tables)
    _settle_date_order(tables)

    dropped = Counter[str](
        {"empty": 0} | ({"crossed": 0, "stub quote": 0} if kind in ("quotes", "book") else {})
    )
    always = set(dropped)
    notes = [note for table in tables for note in table.notes]
    rows = sum(len(table.readings[0]) for table in tables)
    files = tuple(str(table.source) for table in tables)
    plan = tables[0].plan
    pieces: dict[str, list[_Piece]] = {}
    named = any(table.symbol is not None or "" not in table.plan.groups for table in tables)
    while tables:  # popped, so that a table's memory goes once its pieces are copied
        for name, piece in _pieces(tables.pop(0), dropped, notes):
            pieces.setdefault(name, []).append(piece)
    piece = None
    if not named and len(pieces) > 1 and _follow_on(pieces):
        pieces = {Path(given[0]).stem or "data": [one for some in pieces.values() for one in some]}
        notes.append("The files follow one another in time and price, so they are one history.")
    pieces = _select(pieces, options.symbols)
    first = min(one.time[0] for some in pieces.values() for one in some)
    last = max(one.time[-1] for some in pieces.values() for one in some)

    instruments = []
    for name in list(pieces):
        instrument = clean(name, kind, *_join(pieces.pop(name), dropped), dropped, notes)
        if len(instrument.time):
            instruments.append(instrument)
        else:
            notes.append(f"{name} has no usable row, and is left out.")
    counts = {reason: count for reason, count in dropped.items() if count or reason in always}
    if not instruments:
        raise InputError(
            f"{files[0]} has no usable row ({describe_counts(counts)}). Check which column "
            f"is which, and name them with {option('columns', 'ROLE=NAME')}."
        )
    if dropped["crossed"] > rows / 2:
        raise InputError(
            f"{files[0]}: the bid is above the ask in most rows, so the two look swapped. "
            f"Name them with {option('columns', 'bid=NAME')}, and likewise ask."
        )
    notes = list(dict.fromkeys(notes))
    return History(
        kind=kind,
        instruments=tuple(instruments),
        rows=rows,
        span=(int(first), int(last)),
        dropped=counts,
        files=files,
        layout=plan.layout.name,
        columns=plan.describe(),
        notes=(*notes[:12], f"And {len(notes) - 12:,} more notes.") if notes[13:] else tuple(notes),
    )


def _tables(
    sources: list[Source], options: FileSettings, allowance: Allowance, seen: set[Source]
) -> Iterator[Table]:
    for source in sources:
        if source in seen:
            continue
        seen.add(source)
        table = read_table(source, options, allowance)
        if table.plan.layout.partner:
            partner = _partner(source, *table.plan.layout.partner)
            seen.add(partner)
            table = _paired(table, read_table(partner, options, Allowance()))
        yield table


def _partner(source: Source, word: str, other: str) -> Source:
    name = re.sub(word, other, source.name, flags=re.IGNORECASE)
    beside = find_sources(source.path) if source.member else []
    if len(beside) < 2:
        path = source.path.with_name(re.sub(word, other, source.path.name, flags=re.IGNORECASE))
        beside = find_sources(path) if path.is_file() else []
    for candidate in beside:
        if candidate.name.lower() == name.lower():
            return candidate
    raise InputError(
        f"{source} is half of a pair: one file has the times and the other the book. "
        f"Put {name} beside it."
    )


def _paired(one: Table, other: Table) -> Table:
    timed, book = (one, other) if "time" in one.plan.keys else (other, one)
    if len(timed.readings[0]) != len(book.readings[0]) or not other.plan.layout.partner:
        raise InputError(
            f"{one.source} and {other.source} must match row by row, but have "
            f"{len(one.readings[0]):,} and {len(other.readings[0]):,} rows. Use the original pair."
        )
    readings = timed.readings
    return replace(
        book, readings=readings, malformed=timed.malformed, notes=timed.notes + book.notes
    )


def _one_kind(tables: list[Table]) -> str:
    def shape(table: Table) -> tuple[str, bool]:
        quoted = all("bid" in roles for roles in table.plan.groups.values())
        return table.plan.kind.replace("book", "quotes"), quoted

    for table in tables:
        if shape(table) != shape(tables[0]):
            first, other = (
                f"{one.source} holds {one.plan.kind}"
                + " of quotes" * (shape(one) == ("bars", True))
                for one in (tables[0], table)
            )
            raise InputError(
                f"{first} but {other}. Use one kind, with a pattern such as '*_quote.zip'."
            )
    return tables[0].plan.kind


def _settle_date_order(tables: list[Table]) -> None:
    """Keep the one order in which every date exists; a file that fits both follows the rest."""
    orders: set[int] = set()
    unsettled = []
    for table in (table for table in tables if len(table.readings) == 2):
        day_first, month_first = (reading != NO_TIME for reading in table.readings)
        only = [(day_first & ~month_first).any(), (month_first & ~day_first).any()]
        if all(only):
            raise InputError(
                f"{table.source} has dates with the day first and others with the month first, "
                "as a spreadsheet can leave them. Use the original file."
            )
        if any(only):
            orders.add(int(only[1]))
            table.readings = [table.readings[int(only[1])]]
        else:
            unsettled.append(table)
    for table in unsettled:
        if len(orders) != 1 and not np.array_equal(*table.readings):
            raise InputError(
                f"{table.source}: dates such as {table.example_time} could have the day or the "
                f"month first. Say which with {option('date_order', 'day-first|month-first')}."
            )
        table.readings = [table.readings[min(orders, default=0)]]


def _pieces(table: Table, dropped: Counter[str], notes: list[str]) -> Iterator[tuple[str, _Piece]]:
    time, scale = table.readings[0], table.plan.layout.scale
    timed = time != NO_TIME
    dropped["malformed"] += table.malformed
    dropped["no time"] += int((~timed).sum()) - table.malformed
    for symbol, rows in _rows_by_symbol(table, timed, dropped):
        if not len(stamps := time[rows]):
            continue
        order = time_order(stamps)
        if not isinstance(order, slice):
            notes.append(f"{table.source.name}: rows were out of time order, and are sorted.")
        for ticker, roles in table.plan.groups.items():
            columns = {role: table.values[index][rows][order] for role, index in roles.items()}
            if scale != 1:
                columns |= {role: columns[role] / scale for role in PRICES if role in columns}
            if (lot := table.plan.size_scale) != 1:
                columns |= {role: columns[role] * lot for role in SIZES if role in columns}
            yield (
                ticker or symbol or _name(table.source),
                _Piece(table.source, stamps[order], columns),
            )


def _rows_by_symbol(
    table: Table, timed: np.ndarray, dropped: Counter[str]
) -> Iterator[tuple[str, slice | np.ndarray]]:
    present = [] if table.symbol is None else np.flatnonzero(np.bincount(table.symbol[timed]))
    names = [table.symbols[code] for code in present if table.symbols[code]]
    if table.symbol is None or len(names) <= 1:
        yield "".join(names), slice(None) if timed.all() else timed
        return
    if len(names) > MAX_INSTRUMENTS:
        raise InputError(
            f"{table.source} has {len(names):,} symbols, past the limit of {MAX_INSTRUMENTS:,}. "
            f"Keep fewer, or name another column with {option('columns', 'symbol=NAME')}."
        )
    rows = np.flatnonzero(timed)
    rows = rows[np.argsort(table.symbol[rows], kind="stable")]
    ends = np.cumsum(np.bincount(table.symbol[rows]))
    for symbol, own in zip(table.symbols, np.split(rows, ends[:-1]), strict=False):
        if symbol:
            yield symbol, own
        else:
            dropped["no symbol"] += len(own)


def _name(source: Source) -> str:
    """Name an instrument after its file, less the dates that set daily files apart."""
    stem = re.sub(r"(?i)(\.(csv|tsv|txt|dat|parquet|pq|zip|gz|bz2|xz))+$", "", source.name)
    stem = re.sub(r"_\d{8}_\d{8}_(?=orderbook|message)", "_", stem)
    stem = re.sub(_FILLER, "", re.sub(_DATE_IN_NAME, "", stem))
    return (
        re.sub(r"([-_ .])[-_ .]+", r"\1", stem).strip("-_ .,") or source.path.resolve().parent.name
    )


def _follow_on(pieces: dict[str, list[_Piece]]) -> bool:
    """Whether files with unrelated names (monday.csv, tuesday.csv) are one instrument's."""
    ordered = sorted((one for some in pieces.values() for one in some), key=lambda one: one.time[0])
    return all(
        early.time[-1] < late.time[0] and abs(early.price(-1) - late.price(0)) < 0.1 * late.price(0)
        for early, late in pairwise(ordered)
    )


def _select(pieces: dict[str, list[_Piece]], symbols: Sequence[str]) -> dict[str, list[_Piece]]:
    if not pieces:
        raise InputError(
            "No row has a usable time. Check the file, and the time zone if one is set."
        )
    for symbol in symbols:
        if symbol not in pieces:
            raise InputError(
                f"There is no instrument {symbol!r}. Choose from {', '.join(list(pieces)[:30])}."
            )
    return {name: pieces[name] for name in symbols or sorted(pieces)}


def _join(pieces: list[_Piece], dropped: Counter[str]) -> tuple[Times, Columns]:
    """Join an instrument's files end to end. Where two overlap, they must agree."""
    if len(pieces) == 1:
        return pieces[0].time, pieces[0].columns
    pieces.sort(key=lambda piece: piece.time[0])
    starts, latest = [0], pieces[0]
    for piece in pieces[1:]:
        start = 0
        if piece.time[0] < latest.time[-1]:
            same = range(*np.searchsorted(latest.time, [piece.time[0], piece.time[0] + 1]))
            if not any(
                np.isclose(latest.price(row), piece.price(0), 1e-6, 0, True) for row in same
            ):
                raise InputError(
                    f"{latest.source} and {piece.source} both cover {iso_time(piece.time[0])}, "
                    "with different rows. Remove one, or if they are different instruments, "
                    "put each one's symbol in its file's name."
                )
            start = int(np.searchsorted(piece.time, latest.time[-1], side="right"))
            dropped["repeated time"] += start
        starts.append(start)
        latest = max(latest, piece, key=lambda one: one.time[-1])
    parts = list(zip(pieces, starts, strict=True))
    columns = {}
    for role in {role for piece in pieces for role in piece.columns}:
        columns[role] = np.concatenate(
            [
                (p.columns.pop(role) if role in p.columns else np.full(len(p.time), np.nan))[start:]
                for p, start in parts
            ]
        )
    return np.concatenate([piece.time[start:] for piece, start in parts]), columns
