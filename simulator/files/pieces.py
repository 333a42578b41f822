"""Gather rows by instrument, across tables and files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..support.errors import InputError
from .bars import usual_length
from .columns import LEVEL, PRICES, SIZES
from .history import Columns, Floats, Times, iso_time
from .naming import Identity, from_file_name, without_counter
from .parsing import NO_TIME, ParsedFile
from .plan import ColumnPlan
from .sieve import LARGEST, Findings
from .sources import Source

MAX_INSTRUMENTS = 20_000


@dataclass
class Piece:
    """One instrument's rows from one file, in time order."""

    identity: Identity
    source: Source
    plan: ColumnPlan
    time: Times
    columns: Columns

    def price(self, row: int) -> float:
        prices = [self.columns[r][row] for r in ("close", "bid", "price") if r in self.columns]
        return next((price for price in prices if not np.isnan(price)), np.nan)


def pieces_of(table: ParsedFile, findings: Findings) -> Iterator[Piece]:
    plan, timed = table.plan, table.readings[0] != NO_TIME
    findings.dropped["malformed"] += table.malformed
    findings.dropped["no time"] += len(timed) - int(np.count_nonzero(timed)) - table.malformed
    table.keep(slice(None) if timed.all() else timed)
    earliest = None
    for identity, rows in _rows_by_symbol(table, findings.dropped):
        if not len(stamps := table.readings[0][rows]):
            continue
        order = time_order(stamps)
        if not isinstance(order, slice):
            findings.notes.append(
                f"{table.source.name}: rows were out of time order, and are sorted."
            )
        stamps = stamps[order]
        several = plan.kind == "bars" and max(len(table.symbols), len(plan.groups)) > 1
        if (
            several
            and (earliest is None or stamps[0] < earliest)
            and (length := usual_length(stamps))
        ):
            plan.bar_length, earliest = length, stamps[0]
        for ticker, roles in plan.groups.items():
            columns = {
                role: _in_units(table.values[index][rows][order], role, plan)
                for role, index in roles.items()
            }
            symbol = ticker or identity.symbol or from_file_name(table.source, stamps[0])
            yield Piece(identity._replace(symbol=symbol), table.source, plan, stamps, columns)


def time_order(time: Times) -> slice | np.ndarray:
    """Return the index that puts rows oldest first, keeping the order of rows that tie."""
    backward = np.count_nonzero(time[1:] < time[:-1])
    if backward == 0:
        return slice(None)
    if backward > np.count_nonzero(time[1:] > time[:-1]):  # newest first, so ties are reversed too
        return len(time) - 1 - np.argsort(time[::-1], kind="stable")
    return np.argsort(time, kind="stable")


def _in_units(values: Floats, role: str, plan: ColumnPlan) -> Floats:
    role = role.split(":")[1] if role.startswith(LEVEL) else role
    if role in PRICES and plan.price_scale != 1:
        prices = values / plan.price_scale
        prices[(values > LARGEST) & (values < np.inf)] = np.nan
        return prices
    scale = plan.size_scale if role in SIZES else plan.funding_scale if role == "funding" else 1
    return values if scale == 1 else values * scale


def _rows_by_symbol(table: ParsedFile, dropped: Counter[str]) -> Iterator[tuple[Identity, slice]]:
    """Sort the table by symbol, if it has several, and give the rows of each."""
    order, spans = slice(None), [slice(0, len(table.readings[0]))]
    if table.symbol is not None and len(table.symbols) > 1:
        order = np.argsort(table.symbol, kind="stable")
        codes = np.arange(len(table.symbols) + 1, dtype=table.symbol.dtype)
        spans = [slice(*ends) for ends in pairwise(table.symbol.searchsorted(codes, sorter=order))]
    found = [
        (one, rows)
        for one, rows in zip(table.symbols, spans, strict=False)
        if rows.stop > rows.start
    ]
    names = [one for one, _ in found if one.symbol]
    if len(names) <= 1:
        yield names[0] if names else Identity(), slice(None)
        return
    if len(names) > MAX_INSTRUMENTS:
        raise InputError(
            f"{table.source} has {len(names):,} symbols, past the limit of {MAX_INSTRUMENTS:,}. "
            f"Keep fewer, or name another column with the setting market.columns.symbol=NAME."
        )
    table.keep(order)
    for identity, rows in found:
        if identity.symbol:
            yield identity, rows
        else:
            dropped["no symbol"] += rows.stop - rows.start


def by_instrument(pieces: list[Piece]) -> dict[str, list[Piece]]:
    """A security keeps its first symbol. Where two share one, each has its code after it."""
    groups: dict[tuple[str, str], list[Piece]] = {}
    for piece in sorted(pieces, key=lambda one: one.time[0]):
        groups.setdefault(piece.identity.key, []).append(piece)
    firsts = [some[0].identity for some in groups.values()]
    uses = Counter(identity.symbol for identity in firsts)
    names = (" ".join(filter(None, one)) if uses[one.symbol] > 1 else one.symbol for one in firsts)
    return dict(zip(names, groups.values(), strict=True))


def follow_on(pieces: list[Piece]) -> bool:
    """Whether files named only for their turn (monday.csv, tuesday.csv) are one instrument's."""
    ordered = sorted(pieces, key=lambda one: one.time[0])
    if len({without_counter(one.identity.symbol, one.time[0]) for one in ordered}) > 1:
        return False
    return all(
        early.time[-1] < late.time[0] and abs(early.price(-1) - late.price(0)) < 0.1 * late.price(0)
        for early, late in pairwise(ordered)
    )


def select(pieces: dict[str, list[Piece]], symbols: Sequence[str]) -> dict[str, list[Piece]]:
    if not pieces:
        raise InputError(
            "No row has a usable time. Check the file, and the time zone if one is set."
        )
    chosen = {}
    for symbol in symbols:
        found = {n: some for n, some in pieces.items() if symbol in (n, *some[0].identity[:2])}
        if not found:
            raise InputError(
                f"There is no instrument {symbol!r}. Choose from {', '.join(list(pieces)[:30])}."
            )
        chosen |= found
    return chosen or dict(sorted(pieces.items()))


def _overlapping(early: Piece, late: Piece) -> InputError:
    both, advice = f"{early.source} and {late.source}", "put each one's symbol in its file's name"
    if early.source.frame is not None and late.source.frame is not None:
        both, advice = "Two frames", "give a dictionary of frames by symbol"
    return InputError(
        f"{both} both cover {iso_time(late.time[0])}, with different rows. Remove one, or if they "
        f"are different instruments, {advice}."
    )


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
                raise _overlapping(latest, piece)
            start = int(np.searchsorted(piece.time, latest.time[-1], side="right"))
            dropped["repeated time"] += start
        starts.append(start)
        latest = max(latest, piece, key=lambda one: one.time[-1])
    parts = list(zip(pieces, starts, strict=True))
    columns = {}
    for role in dict.fromkeys(role for piece in pieces for role in piece.columns):
        columns[role] = np.concatenate(
            [
                (p.columns.pop(role) if role in p.columns else np.full(len(p.time), np.nan))[start:]
                for p, start in parts
            ]
        )
    return np.concatenate([piece.time[start:] for piece, start in parts]), columns
