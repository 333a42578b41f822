"""Write a workbook's sheet, or JSON, as CSV. Titles, dates and numbers then have one reader."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import polars as pl

from ..support.errors import InputError

# A spreadsheet keeps a time of day as one on its day 0.
DAY_ZERO = r"^1899-12-3[01] "


def is_json(head: bytes) -> bool:
    return re.match(rb'(\xef\xbb\xbf)?\s*(\[\s*[\[{]|\{\s*"[^"]*"\s*:)', head) is not None


def sheet_names(path: Path) -> list[str]:
    import fastexcel

    try:
        return fastexcel.read_excel(path.read_bytes()).sheet_names
    except fastexcel.FastExcelError as error:
        raise InputError(f"{path} is not a whole workbook. Save it again, or as CSV.") from error


def sheet_as_csv(path: Path, sheet: str) -> bytes:
    import fastexcel

    try:
        found = fastexcel.read_excel(path.read_bytes())
        texts, numbers = (
            pl.DataFrame(found.load_sheet(sheet or 0, header_row=None, dtypes=kind))
            for kind in ("string", "float")
        )
    except fastexcel.FastExcelError as error:
        raise InputError("the sheet is damaged. Save it again, or as CSV.") from error
    # As text, a number is cut to nine decimals.
    cells = texts.select(
        pl.when(text.str.contains(r"^-?\d+\.\d+$"))
        .then(pl.coalesce(number.cast(pl.String), text))
        .otherwise(text.str.replace(DAY_ZERO, ""))
        .alias(text.name)
        for text, number in zip(texts.cast(pl.String), numbers, strict=True)
    )
    return cells.write_csv(include_header=False).encode() if cells.width else b""


def json_as_csv(content: bytes) -> bytes:
    try:
        lines = content.strip().splitlines()
        one_a_line = len(lines) > 1 and lines[0].rstrip()[-1:] in (b"}", b"]")
        value = (
            [json.loads(line) for line in lines if line.strip()]
            if one_a_line
            else json.loads(content)
        )
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(_rows(value))
        return text.getvalue().encode()
    except (ValueError, TypeError, AttributeError, RecursionError, csv.Error) as error:
        raise InputError(
            f"this JSON holds no table ({str(error)[:100]}). Give a list of rows, or CSV."
        ) from error


def _rows(value: Any) -> list[Any]:
    """Find the table: a list of rows or records, columns by name, or records by time."""
    if isinstance(value, list):
        if not value or not isinstance(value[0], dict):
            return value
        header = list(dict.fromkeys(name for record in value for name in record))
        return [header, *([record.get(name) for name in header] for record in value)]
    parts = {name: part for name, part in value.items() if isinstance(part, list | dict) and part}
    if parts.keys() >= {"columns", "data"}:  # pandas' orient="split"
        index = parts.get("index", range(len(parts["data"])))
        rows = ([when, *row] for when, row in zip(index, parts["data"], strict=True))
        return [[_index_name(index), *parts["columns"]], *rows]
    if len(parts) > 1 and len({len(part) for part in parts.values()}) == 1:
        first = next(iter(parts.values()))
        if isinstance(first, list):
            return [list(parts), *zip(*parts.values(), strict=True)]
        if next(iter(parts))[:2].isdigit():
            return _rows([{"time": when} | dict(record) for when, record in parts.items()])
        rows = ([when, *(part[when] for part in parts.values())] for when in first)
        return [[_index_name(first), *parts], *rows]
    if not parts:
        raise ValueError("it has no list of rows")
    return _rows(max(parts.values(), key=lambda part: len(str(part))))


def _index_name(index: Any) -> str:
    return "time" if len(str(next(iter(index)))) >= 8 else "index"
