"""Find the table in a text file: its separator, its header, and where the data starts."""

import csv
import re

from ..settings.files import FileSettings
from ..support.errors import InputError
from . import columns as known
from .columns import filled
from .history import NoTableError
from .numbers import number
from .plan import ColumnPlan, plan_columns
from .times import match_stamp

SEPARATORS = "\t;|, "  # a comma or a space may be part of a value, so they come last
SAMPLE_LINES = 300
MAX_COLUMNS = 5000


def one_line_a_row(text: str) -> str:
    """Take the line breaks out of quoted cells."""
    quoted = r'(?<![^,;\t|\n])"(?:[^"]|""){0,1000}+"(?![^,;\t|\n])'
    return re.sub(quoted, lambda cell: cell[0].replace("\n", " "), text) if '"' in text else text


def plan_text(text: str, path: str, options: FileSettings) -> ColumnPlan:
    lines = text.split("\n", SAMPLE_LINES)[:SAMPLE_LINES]
    if not text.strip():
        raise NoTableError("the file is empty. Export it again.")
    separator, rows, start = _split(lines)
    data = [row for row in rows[start:] if any(map(_has_digit, row))]
    width = sorted(map(_width, data))[len(data) * 3 // 4]
    above = [row for row in rows[:start] if any(row)]
    # Of titles, units and tickers, the header is the line that names the most roles.
    header = max(reversed(above), key=_roles_named, default=[])
    if _roles_named(header) < 2 and not (above and _width(header) >= max(2, width - 1)):
        header = next((row for row in reversed(above) if len(filled(row)) >= max(2, width - 1)), [])
    if header and width > _width(header):
        if width == len(header) + 1 and match_stamp(data[0][0]) and not _names_time(header):
            header = ["", *header]  # R writes no name above its row labels
        elif width > len(header):
            raise InputError(
                f"the header has {len(header)} columns but line {start + 1} has more. If numbers "
                "hold commas, save the file with semicolons between the columns."
            )
    if header and above[-1] is not header and _width(above[-1]) == 1 and _names_time(above[-1]):
        header[0] = above[-1][0]  # pandas names its index on a line of its own
    width = len(header) or max(width, min(map(len, data)) - (not any(row[-1] for row in data)))
    if width > MAX_COLUMNS:
        raise InputError(f"there are over {MAX_COLUMNS:,} columns, the limit. Keep those you need.")
    sample = [[row[i] if i < len(row) else "" for row in data] for i in range(width)]
    labels = [row for row in above if row is not header and len(row) >= width]
    plan = plan_columns(header, sample, path, options, separator, labels)
    plan.separator, plan.skip = separator, start
    plan.usual_separators = len(data[0]) - 1
    return plan


def _split(lines: list[str]) -> tuple[str, list[list[str]], int]:
    """Return the separator, the cells of each line, and the first line of data."""
    for separator in SEPARATORS:
        if not any(separator in line for line in lines):
            continue
        try:
            readers = (
                csv.reader([line], delimiter=separator, skipinitialspace=True) for line in lines
            )
            rows = [[cell.strip() for cell in next(reader, [])] for reader in readers]
        except csv.Error:
            continue
        full = [index for index, row in enumerate(rows) if _is_data(row)]
        split = sum(len(row) > 1 for row in rows[full[0] :]) if full else 0
        if not full or split < sum(map(_has_digit, lines[full[0] :])) / 3:
            continue
        # Export details above a header may look like data, and a first row may lack its price.
        data = set(full)
        named = [i for i, row in enumerate(rows[: full[-1]]) if i not in data and _is_header(row)]
        start = next(index for index in full if not named or index > named[0])
        while start and rows[start - 1] and match_stamp(rows[start - 1][0]) and named:
            start -= 1
        return separator, rows, start
    raise NoTableError(
        "no row holds both a time and a price. The file needs rows of data, with commas, "
        "semicolons or tabs between the columns."
    )


def _is_data(row: list[str]) -> bool:
    if known.is_numbering(row):
        return False
    values = (c for c in row if _has_digit(c) and (number(c) is not None or match_stamp(c)))
    return next(values, None) is not None and next(values, None) is not None


def _is_header(row: list[str]) -> bool:
    return len(filled(row)) > 1 and _roles_named(row) > 1


def _has_digit(text: str) -> bool:
    return re.search(r"\d", text) is not None


def _width(row: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _roles_named(row: list[str]) -> int:
    return len(known.candidates(row).keys() | known.candidates(row, "book_names").keys())


def _names_time(header: list[str]) -> bool:
    return not {"time", "date"}.isdisjoint(known.candidates(header))
