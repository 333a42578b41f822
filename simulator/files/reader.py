"""From paths to a `History`: find the files, pair them, and settle what they must agree on."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..settings.files import FileSettings
from ..support.errors import InputError
from .clean import clean
from .frames import is_frame
from .history import History, describe_counts, option
from .parsing import NO_TIME, ParsedFile, parse_file
from .pieces import Piece, follow_on, join, pieces_of, select
from .sources import Allowance, Source, find_sources
from .times import check_zone


def read_history(paths: Any, options: FileSettings | None = None) -> History:
    """Read files, folders, zips, patterns or frames. Raises `InputError` on anything unusable."""
    options = options or FileSettings()
    if options.timezone is not None:
        check_zone(options.timezone)
    given = [paths] if isinstance(paths, str | Path) or is_frame(paths) else list(paths)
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
    pieces: dict[str, list[Piece]] = {}
    named = any(table.symbol is not None or "" not in table.plan.groups for table in tables)
    while tables:  # popped, so that a table's memory goes once its pieces are copied
        for name, piece in pieces_of(tables.pop(0), dropped, notes):
            pieces.setdefault(name, []).append(piece)
    piece = None
    if not named and len(pieces) > 1 and follow_on(pieces):
        pieces = {
            batches[0][0].path.parent.name or "data": [
                one for some in pieces.values() for one in some
            ]
        }
        notes.append("The files follow one another in time and price, so they are one history.")
    pieces = select(pieces, options.symbols)
    first = min(one.time[0] for some in pieces.values() for one in some)
    last = max(one.time[-1] for some in pieces.values() for one in some)

    instruments = []
    for name in list(pieces):
        instrument = clean(name, kind, *join(pieces.pop(name), dropped), dropped, notes)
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
) -> Iterator[ParsedFile]:
    for source in sources:
        if source in seen:
            continue
        seen.add(source)
        table = parse_file(source, options, allowance)
        if table.plan.layout.partner:
            partner = _partner(source, *table.plan.layout.partner)
            seen.add(partner)
            table = _paired(table, parse_file(partner, options, Allowance()))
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


def _paired(one: ParsedFile, other: ParsedFile) -> ParsedFile:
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


def _one_kind(tables: list[ParsedFile]) -> str:
    def shape(table: ParsedFile) -> tuple[str, bool]:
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


def _settle_date_order(tables: list[ParsedFile]) -> None:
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
