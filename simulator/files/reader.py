"""From paths to a `History`: find the files, pair them, and settle what they must agree on."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..settings.files import FileSettings
from ..support.errors import InputError
from ..support.text import counted
from .clean import clean
from .crypto import crypto_fees
from .frames import is_frame
from .history import History, Instrument, NoTableError, describe_counts
from .leaks import describe_leaks
from .parsing import NO_TIME, ParsedFile, parse_file
from .pieces import Piece, by_instrument, follow_on, join, pieces_of, select
from .plan import ColumnPlan
from .sessions import Session
from .sieve import Findings, Sieve
from .sources import Allowance, Source, find_sources
from .times import check_zone
from .vendors import is_named

# Where quotes and trades come as two streams, a trade may be stamped this long after its quote.
LATE_TRADE_NS = 50 * 10**6
BESIDE = {"quotes": "trades", "bars of quotes": "bars"}
FILES_AT_ONCE = 4


def read_history(paths: Any, options: FileSettings | None = None, depth: bool = False) -> History:
    """Read files, folders, zips, patterns or frames. Raises `InputError` on anything unusable."""
    options = options or FileSettings()
    if options.timezone is not None:
        check_zone(options.timezone)
    Session(options.session)  # refused before a long read
    given = [paths] if isinstance(paths, str | Path) or is_frame(paths) else list(paths)
    if not given:
        raise InputError("No data file was named. Give a file or a folder.")
    sources = [source for path in given for source in find_sources(path)]
    declared = Allowance()
    for source in sources:
        declared.spend(source, size=source.size)
    tables = _tables(sources, options, depth)
    plan = _leading_plan(tables)
    _settle_date_order(tables)

    always = ["empty", *(("crossed", "stub quote") if plan.kind in ("quotes", "book") else ())]
    findings = Findings(
        Counter(dict.fromkeys(always, 0)), [n for one in tables for n in one.plan.notes]
    )
    rows = sum(len(table.readings[0]) for table in tables)
    files = tuple(str(table.source) for table in tables)
    venue = next(filter(None, (table.plan.venue for table in tables)), None)
    pieces = select(_gathered(tables, findings), options.symbols)
    first = min(one.time[0] for some in pieces.values() for one in some)
    last = max(one.time[-1] for some in pieces.values() for one in some)
    found = (_instrument(name, pieces.pop(name), plan, options, findings) for name in list(pieces))
    instruments = tuple(filter(None, found))

    counts = {why: count for why, count in findings.dropped.items() if count or why in always}
    if not instruments:
        raise InputError(
            f"{files[0]} has no usable row ({describe_counts(counts)}). Check which column "
            f"is which, and name them with the setting market.columns.ROLE=NAME."
        )
    if findings.dropped["crossed"] > rows / 2:
        raise InputError(
            f"{files[0]}: the bid is above the ask in most rows, so the two look swapped. "
            f"Name them with the setting market.columns.bid=NAME, and likewise ask."
        )
    leaks = describe_leaks(max(instruments, key=lambda one: len(one.time)))
    fees = crypto_fees(venue, instruments, sources[0].place)
    notes = list(dict.fromkeys([*leaks, *_describe_payments(instruments), *findings.notes]))
    return History(
        kind=plan.kind,
        instruments=instruments,
        rows=rows,
        span=(int(first), int(last)),
        dropped=counts,
        files=files,
        layout=plan.layout.name,
        columns=plan.describe(),
        notes=(*notes[:12], f"And {len(notes) - 12:,} more notes.") if notes[13:] else tuple(notes),
        zone=plan.zone,
        fees=fees,
        with_depth=cache(lambda: read_history(given, options, True)) if plan.deeper else None,
    )


def _gathered(tables: list[ParsedFile], findings: Findings) -> dict[str, list[Piece]]:
    named = any(table.symbol is not None or "" not in table.plan.groups for table in tables)
    pieces: list[Piece] = []
    while tables:  # popped, so that a table's memory goes once its pieces are copied
        pieces += pieces_of(tables.pop(0), findings)
    if not named and len({piece.identity for piece in pieces}) > 1 and follow_on(pieces):
        findings.notes.append(
            "The files follow one another in time and price, so they are one history."
        )
        return {pieces[0].source.path.resolve().parent.name: pieces}
    return by_instrument(pieces)


def _instrument(
    name: str, pieces: list[Piece], plan: ColumnPlan, options: FileSettings, findings: Findings
) -> Instrument | None:
    """Clean an instrument's rows. Trades in files of their own join its quotes."""

    def cleaned(own: list[Piece]) -> Instrument | None:
        if not own:
            return None
        rows = Sieve(name, *join(own, findings.dropped), findings)
        if plan.kind == "bars" and is_named("currencies", name) and not options.size_scale:
            rows.columns.pop("volume", None)  # currencies have no tape: it counts ticks or lots
        return clean(rows, own[0].source.path, own[0].plan, options)

    leading = [one for one in pieces if _holds(one.plan) == _holds(plan)]
    main, tape = cleaned(leading), cleaned([p for p in pieces if _holds(p.plan) != _holds(plan)])
    if tape and not leading:
        raise InputError(
            f"{pieces[0].source} holds {_holds(pieces[0].plan)} of {name}, but no file holds its "
            f"{_holds(plan)}. Give the two halves of a pair one symbol, or use one kind of file."
        )
    if main is None:
        findings.notes.append(f"{name} has no usable row, and is left out.")
    elif tape and tape.end is not None:  # bars of trades beside bars of quotes
        row = np.minimum(tape.time.searchsorted(main.time), len(tape.time) - 1)
        parts = {
            "volume": (tape.volume, 0.0),
            "high": (tape.high, np.nan),
            "low": (tape.low, np.nan),
        }
        same = tape.time[row] == main.time
        found = {k: np.where(same, v[row], none) for k, (v, none) in parts.items() if v is not None}
        return replace(main, **found)
    elif tape and tape.trades and main.trades is None:
        return replace(main, trades=replace(tape.trades, late_ns=LATE_TRADE_NS))
    return main


def _describe_payments(instruments: Sequence[Instrument]) -> Iterator[str]:
    for part, noun, effect in (
        ("splits", "split", "A run undoes them, and counts in the first row's shares."),
        ("dividends", "dividend", "A holder is paid them, and a short owes them."),
        ("funding", "funding payment", "At a positive rate, longs pay shorts."),
    ):
        if count := sum(len(rows.time) for one in instruments if (rows := getattr(one, part))):
            yield f"The data shows {counted(count, noun)}. {effect}"


def _tables(sources: list[Source], options: FileSettings, depth: bool) -> list[ParsedFile]:
    allowance = Allowance()

    def parsed(source: Source) -> ParsedFile | NoTableError:
        try:
            return parse_file(source, options, allowance, depth)
        except NoTableError as error:
            if not source.sheet:  # a workbook often has a sheet of notes
                raise
            return error

    # Unpacking and parsing let other threads run.
    unique, threads = dict.fromkeys(sources), min(FILES_AT_ONCE, pl.thread_pool_size())
    with ThreadPoolExecutor(threads) as pool:
        apply = pool.map if min(threads, len(unique)) > 1 else map
        found = dict(zip(unique, apply(parsed, unique), strict=True))
    passed_over = [one for one in found.values() if isinstance(one, NoTableError)]
    left = {source: one for source, one in found.items() if isinstance(one, ParsedFile)}
    tables: list[ParsedFile] = []
    for source in filter(left.__contains__, unique):
        table = left.pop(source)
        if table.plan.layout.partner:
            partner = _partner(source, *table.plan.layout.partner)
            other = left.pop(partner, None) or parse_file(partner, options, Allowance(), depth)
            table = _paired(table, other)
        tables.append(table)
    if not tables:
        raise passed_over[0]
    tables[0].plan.notes += [f"Left out {str(error).partition('. ')[0]}." for error in passed_over]
    return tables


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
    width = len(book.plan.header)
    book.plan.roles.update({role: width + index for role, index in timed.plan.roles.items()})
    book.plan.header += timed.plan.header
    book.plan.notes[:0] = timed.plan.notes
    return replace(
        book,
        readings=timed.readings,
        values=book.values | {width + index: column for index, column in timed.values.items()},
        malformed=timed.malformed,
    )


def _holds(plan: ColumnPlan) -> str:
    quoted = plan.kind == "bars" and "bid" in plan.roles
    return plan.kind.replace("book", "quotes") + " of quotes" * quoted


def _leading_plan(tables: list[ParsedFile]) -> ColumnPlan:
    """All files must be of one kind, but for trades beside quotes, or bars of each."""
    first = next((table for table in tables if "bid" in table.plan.roles), tables[0])
    leading = _holds(first.plan)
    for table in tables:
        if _holds(table.plan) not in (leading, BESIDE.get(leading)):
            raise InputError(
                f"{first.source} holds {leading} but {table.source} holds {_holds(table.plan)}. "
                "Use one kind, with a pattern such as '*_quote.zip'."
            )
    return first.plan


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
                f"month first. Say which with the setting market.date_order=day-first|month-first."
            )
        table.readings = [table.readings[min(orders, default=0)]]
