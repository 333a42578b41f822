"""Turn one file's cells into arrays, in the file's own row order."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from ..settings.files import FileSettings
from ..support.errors import InputError
from ..support.text import counted
from . import times
from .cells import OVERFLOW, open_cells
from .columns import SIZES, code
from .history import Floats, Times
from .naming import Identity
from .numbers import EMPTY, decimal_mark, parse_numbers
from .plan import ColumnPlan
from .sniff import SAMPLE_LINES
from .sources import Allowance, Source
from .words import distinct

NO_TIME = np.iinfo(np.int64).min
# A file is of use even where these cannot be read.
OPTIONAL = (*SIZES, "high", "low", "return", "previous_close")


@dataclass
class ParsedFile:
    source: Source
    plan: ColumnPlan
    # One array, or two (day first, month first) until the date order is settled.
    readings: list[Times] = field(default_factory=list)
    # By column; NaN where empty, infinite where unreadable.
    values: dict[int, Floats] = field(default_factory=dict)
    symbol: np.ndarray | None = None  # each row's index into `symbols`
    symbols: list[Identity] = field(default_factory=list)
    malformed: int = 0  # rows with the wrong number of cells, which are given no time
    example_time: str = ""

    def keep(self, rows: slice | np.ndarray) -> None:
        """Keep these rows, in this order. Only one column at a time is held twice."""
        self.readings = [reading[rows] for reading in self.readings]
        self.symbol = None if self.symbol is None else self.symbol[rows]
        for index, column in self.values.items():
            self.values[index] = column[rows]


def parse_file(
    source: Source, options: FileSettings, allowance: Allowance, depth: bool
) -> ParsedFile:
    try:
        plan, frames = open_cells(source, options, allowance)
        plan.roles.update(plan.deeper if depth else {})
        parser = _Parser(ParsedFile(source, plan), options)
        for frame in frames:
            allowance.spend(source, rows=frame.height)
            parser.add(frame)
        return parser.finish()
    except InputError as error:
        if str(error).startswith(str(source)):
            raise
        raise type(error)(f"{source}: {error}") from None
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = " ".join(str(error).split())[:160]
        raise InputError(
            f"{source} is damaged, or has a stray quotation mark ({reason}). Export it again."
        ) from error


class _Parser:
    """Turns frames of cells into arrays, keeping count of what could not be read."""

    def __init__(self, table: ParsedFile, options: FileSettings) -> None:
        self.table, self.options = table, options
        self.plan, self.words = table.plan, table.plan.codes
        self.readings: list[list[Times]] = []
        self.values: dict[int, list[Floats]] = {index: [] for index in self.plan.numeric}
        self.codes: list[np.ndarray] = []
        self.places: dict[tuple[str, str], int] = {}  # among the table's symbols
        self.spellings: dict[str, str] = {}
        self.line, self.text_lines = self.plan.skip + 1, 0
        self.unreadable: Counter[int] = Counter()
        self.first_unreadable: dict[int, str] = {}

    def add(self, frame: pl.DataFrame) -> None:
        values = {index: self._values(index, frame[str(index)]) for index in self.values}
        if "time" in self.plan.keys:
            cells = self._time_cells(frame)
            readings = self._times(frame, cells, self.plan.zone)
            readings = [one.fill_null(NO_TIME).to_numpy() for one in readings]
        else:
            cells = pl.repeat(None, frame.height, dtype=pl.String, eager=True)
            readings = [np.full(frame.height, NO_TIME)]
        timeless = (readings[0] == NO_TIME) & (readings[-1] == NO_TIME)
        keep = self._data_rows(frame, cells, timeless, values) if timeless.any() else ~timeless
        if OVERFLOW in frame.columns and frame[OVERFLOW].null_count() < frame.height:
            ragged = keep & (frame[OVERFLOW].str.strip_chars().fill_null("") != "").to_numpy()
            self.table.malformed += int(ragged.sum())
            readings = [np.where(ragged, NO_TIME, one) for one in readings]
        rows = slice(None) if keep.all() else keep
        for index, column in values.items():
            self._count(index, frame[str(index)], np.isinf(column) & keep)
            self.values[index].append(column[rows])
        self.readings.append([one[rows] for one in readings])
        if self.plan.keys.keys() & Identity._fields:
            self.codes.append(self._codes(frame)[rows])
        if not self.table.example_time and keep.any():
            self.table.example_time = str(cells.slice(int(keep.argmax()), 1).cast(pl.String).item())
        self.line += frame.height

    def finish(self) -> ParsedFile:
        rows = sum(len(block[0]) for block in self.readings)
        table, notes = self.table, self.plan.notes
        groups = self.plan.groups.values()
        optional = {i for roles in groups for role, i in roles.items() if role in OPTIONAL}
        for index, count in self.unreadable.items():
            is_time = index not in self.values
            what = f"{self.first_unreadable[index]} is not a {'time' if is_time else 'number'}"
            what += f" ({counted(count, 'such row')})"
            if index not in optional and (count == rows or count > max(2, rows / 100)):
                hint = "date_order=day-first|month-first" if is_time else "decimal=point|comma"
                raise InputError(
                    f"{what}. Correct the file, or see if it needs the setting market.{hint}."
                )
            notes.append(f"{table.source.name}: {what}.")
        if rows == 0:
            raise InputError("no row holds both a time and a price. Check the export.")
        if self.text_lines:
            notes.append(f"{table.source.name}: {self.text_lines:,} line(s) of text are not data.")
        orders = [0, -1] if any(len(block) == 2 for block in self.readings) else [0]
        table.readings = [_joined([block[at] for block in self.readings]) for at in orders]
        self.readings.clear()
        # Popped, so that only one column at a time is held twice.
        table.values = {index: _joined(self.values.pop(index)) for index in list(self.values)}
        table.symbol = _joined(self.codes) if self.codes else None
        return table

    def _values(self, index: int, cells: pl.Series) -> Floats:
        if index in self.words:
            words, places = distinct(cells)
            return np.array([code(word, self.words[index]) or 0 for word in words], float)[places]
        if index == self.plan.roles.get("split") and cells.dtype == pl.String:
            parts = cells.str.extract_groups(r"^\D*([\d.]+)\s*(?:[:/]|-?for-?)\s*([\d.]+)\D*$")
            new, old = (part.cast(pl.Float64, strict=False) for part in parts.struct.unnest())
            return (new / old).fill_null(pl.Series(self._numbers(cells))).to_numpy()
        return self._numbers(cells)

    def _numbers(self, cells: pl.Series) -> Floats:
        if cells.dtype == pl.String:
            if self.plan.decimal is None:
                marked = cells.filter(cells.str.contains("[.,]")).head(SAMPLE_LINES)
                self.plan.decimal = decimal_mark(marked, self.plan.separator)
            cells = parse_numbers(cells, self.plan.decimal or "point")
        return cells.cast(pl.Float64).to_numpy()

    def _time_cells(self, frame: pl.DataFrame) -> pl.Series:
        cells = frame[str(self.plan.keys["time"])]
        if self.plan.time.form != "clock":
            return cells
        clocks = cells.cast(pl.String).str.strip_chars()
        # As a number, 093000 loses its zero.
        clocks = (
            clocks.str.zfill(self.plan.time.clock_digits) if self.plan.time.clock_digits else clocks
        )
        if self.plan.time.midnight:
            return f"{self.plan.time.midnight} " + clocks
        days = frame[str(self.plan.keys["date"])]
        if self.plan.time.serial_dates:
            days = times.parse_counts(pl.Series(self._numbers(days)), "days", None, None)
            days = days.cast(pl.Datetime("ns"))
        days = days.dt.date() if days.dtype.is_temporal() else days
        return days.cast(pl.String).str.strip_chars().str.strip_suffix(" 00:00:00") + " " + clocks

    def _times(self, frame: pl.DataFrame, cells: pl.Series, zone: str) -> list[pl.Series]:
        form, order = self.plan.time.form, self.options.date_order
        if cells.dtype.is_temporal():
            return [times.parse_typed(cells, zone)]
        if form in ("stamp", "clock"):
            return times.parse_stamps(cells.cast(pl.String), order, zone)
        counts = cells
        if not cells.dtype.is_integer():
            counts = pl.Series(self._numbers(cells), nan_to_null=True)
            too_long = counts.abs().is_between(2**53, 2**63).any()  # for a float to hold exactly
            if too_long and cells.dtype == pl.String:
                whole = cells.str.strip_chars().cast(pl.Int64, strict=False)
                counts = whole.fill_null(counts.cast(pl.Int64, strict=False))
        counts = counts.cast(pl.Int64, strict=False) if counts.dtype.is_integer() else counts
        if form == "epoch":
            return [times.parse_epochs(counts)]
        if "date" not in self.plan.keys:
            return [times.parse_counts(counts, form, self.plan.time.midnight, zone)]
        since = times.parse_counts(counts, form, times.EPOCH, None)
        days = times.parse_stamps(frame[str(self.plan.keys["date"])].cast(pl.String), order, None)
        return [times.localise(day + since, zone) for day in days]

    def _data_rows(
        self, frame: pl.DataFrame, cells: pl.Series, timeless: np.ndarray, values: dict[int, Floats]
    ) -> np.ndarray:
        """Tell rows with a bad time from empty rows, totals, footers and repeated headers."""
        text = cells.cast(pl.String).str.strip_chars().fill_null("")
        blank = text.str.to_lowercase().is_in(EMPTY).to_numpy()
        words = ~text.str.contains(r"\d").to_numpy() & ~blank
        priced = np.full(frame.height, not values) & ~blank
        for index in values.keys() - self.words.keys():
            priced |= np.isfinite(values[index])
        keep = ~timeless | (priced & ~words)
        self.text_lines += int((~keep & ~blank).sum())
        unreadable = timeless & keep & ~blank
        if unreadable.any() and self.plan.zone != "UTC":  # a repeated hour is well written
            unreadable &= self._times(frame, cells, "UTC")[0].is_null().to_numpy()
        self._count(self.plan.keys.get("time", -1), text, unreadable)
        return keep

    def _count(self, index: int, cells: pl.Series, unreadable: np.ndarray) -> None:
        if unreadable.any():
            at = int(unreadable.argmax())
            self.unreadable[index] += int(unreadable.sum())
            self.first_unreadable.setdefault(
                index, f"{str(cells[at])[:60]!r} on line {self.line + at}"
            )

    def _symbol(self, cell: str) -> str:
        """Return the first spelling seen of this symbol."""
        name = unicodedata.normalize("NFKC", cell).strip(' "').rstrip(".")
        # Case counts only inside a symbol: BCpC, a preferred share, is not BCPC.
        key = name if re.search("[A-Z]{2}[a-z]|[a-z][A-Z]", name) else name.upper()
        return self.spellings.setdefault(key, name)

    def _codes(self, frame: pl.DataFrame) -> np.ndarray:
        roles = [role for role in Identity._fields if role in self.plan.keys]
        parts = [pl.col(str(self.plan.keys[role])).cast(pl.String).fill_null("") for role in roles]
        names = frame.select(
            pl.concat_str(parts, separator="\0") if parts[1:] else parts
        ).to_series()
        spellings, places = distinct(names)
        codes = []
        for name in spellings:
            found = Identity(**dict(zip(roles, map(self._symbol, name.split("\0")), strict=False)))
            if not found.symbol or found.symbol == found.contract:
                found = Identity(found.security or found.contract, found.security)
            if found.key not in self.places:
                self.places[found.key] = len(self.places)
                self.table.symbols.append(found)
            codes.append(self.places[found.key])
        return np.array(codes, np.min_scalar_type(len(self.places)))[places]


def _joined(blocks: list[np.ndarray]) -> np.ndarray:
    return blocks[0] if len(blocks) == 1 else np.concatenate(blocks)
