"""Writes one of a run's tables as CSV or Parquet, without holding it all in memory."""

import tempfile
from pathlib import Path

import polars as pl

from ..support.durable import check_writable, replace_file
from ..support.errors import InputError
from ..support.text import inert
from .database import Journal
from .tables import COLUMNS, batches


def export_table(run: Path, path: Path, table: str = "fills") -> int:
    """Write fills, equity or positions, and return how many rows that was. Times are in UTC."""
    kind = path.suffix.lower()
    if kind not in (".csv", ".parquet"):
        raise InputError(f"Cannot tell a format from {path.name}. End it in .csv or .parquet.")
    check_writable(path, _is_export)
    with (
        Journal(run) as journal,
        replace_file(path) as file,
        tempfile.TemporaryDirectory(dir=path.parent, prefix=".tickdesk-") as scratch,
        journal.explained(),
    ):
        journal.hold_still()
        parts, count = [], 0
        try:
            for batch in batches(journal, table, inert if kind == ".csv" else str):
                parts.append(Path(scratch, f"{len(parts)}.parquet"))
                batch.write_parquet(parts[-1])
                count += len(batch)
            rows = pl.scan_parquet(parts, glob=False)
            if kind == ".csv":
                rows.sink_csv(file, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")
            else:
                rows.sink_parquet(file)
        except (OSError, pl.exceptions.PolarsError) as error:
            # polars words the system's error in its own way, with no number or no strerror.
            raise OSError(0, str(error).partition("\n")[0].rpartition(": ")[2]) from None
    return count


def _is_export(path: Path) -> bool:
    scan = pl.scan_csv if path.suffix.lower() == ".csv" else pl.scan_parquet
    try:
        columns = set(scan(path, glob=False).collect_schema())
    except (OSError, pl.exceptions.PolarsError):
        return False
    return any(columns | {"reason"} == {*known, "reason"} for known in COLUMNS.values())
