"""Gather rows by instrument, across tables and files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..support.errors import InputError
from .clean import Columns, time_order
from .columns import PRICES, SIZES
from .history import Times, iso_time, option
from .parsing import NO_TIME, ParsedFile
from .sources import Source

MAX_INSTRUMENTS = 20_000
_DATE_IN_NAME = r"(?<!\d)(?:19|20)\d\d(?:[-_.]?\d\d){0,5}(?!\d)"
_FILLER = r"(?i)(?<![a-z])(?:quotes?|trades?|ticks?|orderbook.*|message.*)(?![a-z])"


@dataclass
class Piece:
    """One instrument's rows from one file, in time order."""

    source: Source
    time: Times
    columns: Columns

    def price(self, row: int) -> float:
        return next(self.columns[r][row] for r in ("close", "price", "bid") if r in self.columns)


def pieces_of(
    table: ParsedFile, dropped: Counter[str], notes: list[str]
) -> Iterator[tuple[str, Piece]]:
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
                Piece(table.source, stamps[order], columns),
            )


def _rows_by_symbol(
    table: ParsedFile, timed: np.ndarray, dropped: Counter[str]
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


def follow_on(pieces: dict[str, list[Piece]]) -> bool:
    """Whether files with unrelated names (monday.csv, tuesday.csv) are one instrument's."""
    ordered = sorted((one for some in pieces.values() for one in some), key=lambda one: one.time[0])
    return all(
        early.time[-1] < late.time[0] and abs(early.price(-1) - late.price(0)) < 0.1 * late.price(0)
        for early, late in pairwise(ordered)
    )


def select(pieces: dict[str, list[Piece]], symbols: Sequence[str]) -> dict[str, list[Piece]]:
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


def join(pieces: list[Piece], dropped: Counter[str]) -> tuple[Times, Columns]:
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
