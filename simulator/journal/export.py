"""Writes a run's fills as CSV or Parquet, a batch at a time."""

import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from ..support.durable import check_writable, replace_file
from ..support.errors import InputError
from ..support.text import inert
from .database import FILL_FIELDS, Journal

BATCH_ROWS = 100_000
SCHEMA: dict[str, Any] = dict.fromkeys(
    ("tick", "account", "instrument", "time"), pl.Int64
) | dict.fromkeys(FILL_FIELDS, pl.Float64)


def export_fills(run: Path, path: Path) -> int:
    """Return how many fills were written. Times are those of the decisions, in UTC."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell a format from {path.name}. End it in .csv or .parquet.")
    check_writable(path, _holds_fills)
    with (
        Journal(run) as journal,
        replace_file(path) as file,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".tickdesk-") as scratch,
        journal.explained(),
    ):
        journal.hold_still()
        symbols = journal.terms.instruments
        if kind == ".csv":
            symbols = list(map(inert, symbols))
        cursor = journal.database.execute("SELECT * FROM fills ORDER BY 1, 2, 3")
        parts: list[Path] = []
        count = 0
        while (rows := cursor.fetchmany(BATCH_ROWS)) or not parts:
            parts.append(Path(scratch, f"{len(parts)}.parquet"))
            pl.DataFrame(rows, SCHEMA, orient="row").write_parquet(parts[-1])
            count += len(rows)
        fills = pl.scan_parquet(parts, glob=False).select(
            pl.col("time").cast(pl.Datetime("ns", "UTC")),
            "tick",
            _named("account", journal.accounts),
            _named("instrument", symbols),
            *FILL_FIELDS,
        )
        if kind == ".csv":
            fills.sink_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
        else:
            fills.sink_parquet(file)
    return count


def _holds_fills(path: Path) -> bool:
    scan = pl.scan_csv if path.suffix.lower() == ".csv" else pl.scan_parquet
    try:
        return set(scan(path, glob=False).collect_schema()) == set(SCHEMA)
    except (OSError, pl.exceptions.PolarsError):
        return False


def _named(column: str, names: list[str]) -> pl.Expr:
    return pl.col(column).replace_strict(dict(enumerate(names)), return_dtype=pl.String)
