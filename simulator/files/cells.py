"""Cut one file into blocks of the cells that its plan uses."""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl

from ..settings.files import FileSettings
from ..support.errors import InputError
from .converting import is_json, json_as_csv, sheet_as_csv
from .plan import ColumnPlan, plan_columns
from .sniff import SAMPLE_LINES, one_line_a_row, plan_text
from .sources import Allowance, Source

OVERFLOW = "overflow"  # a column past the last, filled only in rows with too many cells
TOTAL = re.compile(r'\n"?(?:Grand [Tt]otal|Totals?|Sum|Summe|Gesamt):?"?[,;\t|].*\s*\Z')
BATCH_ROWS = 4_000_000
BINARY = {
    b"PAR1": partial(pl.scan_parquet, glob=False, hive_partitioning=False),
    b"ARROW1": partial(pl.scan_ipc, glob=False, hive_partitioning=False),
}
# These are held in memory whole, so they count this many times their size.
PACKED_MEMORY, JSON_MEMORY = 4, 20


def open_cells(
    source: Source, options: FileSettings, allowance: Allowance
) -> tuple[ColumnPlan, Iterator[pl.DataFrame]]:
    """Roles may be added to the plan until the first block is taken."""
    if source.frame is not None:
        if options.features is None:
            options = options.model_copy(update={"features": ["*"]})
        return _typed(source.frame, source, options, allowance)
    if source.sheet is not None:
        source = replace(source, content=sheet_as_csv(source.path, source.sheet))
    head = source.head()
    for magic, scan in BINARY.items():
        if head.startswith(magic):
            return _typed(scan(_path_or_bytes(source, allowance)), source, options, allowance)
    if is_json(head) or (head and source.name.lower().endswith(".json")):
        source = replace(source, content=json_as_csv(source.whole(allowance, JSON_MEMORY)))
    blocks = source.blocks(allowance)
    first = one_line_a_row(next(blocks, ""))
    plan = plan_text(first, source.place, options)
    return plan, _text_frames(plan, chain([first.split("\n", plan.skip)[-1]], blocks))


def _used(plan: ColumnPlan) -> list[int]:
    return sorted({*plan.keys.values(), *plan.numeric})


def _text_frames(plan: ColumnPlan, blocks: Iterator[str]) -> Iterator[pl.DataFrame]:
    names = [*map(str, range(len(plan.header))), OVERFLOW]
    as_text: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    words = {*plan.keys.values(), *plan.codes}
    typed = as_text | {str(index): pl.Float64 for index in plan.numeric if index not in words}
    if plan.time.whole and plan.time.form not in ("stamp", "clock"):
        typed[str(plan.keys["time"])] = pl.Int64

    def parse(data: bytes, schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
        rows = pl.scan_csv(
            data, separator=plan.separator, schema=schema, truncate_ragged_lines=True
        )
        return rows.select(*map(str, _used(plan)), OVERFLOW).collect()

    plain = plan.decimal == "point"
    for block in blocks:
        # A sum of epochs can pass for a time.
        if total := TOTAL.search(block, max(0, len(block) - 2000)):
            block = block[: total.start() + 1]
            plan.notes.append("The last line is a total, not data.")
        last = block[block.rfind("\n") + 1 :]
        if 0 < last.count(plan.separator) < min(len(plan.header) - 1, plan.usual_separators):
            # The file was cut off mid-row, so the last number may be cut too.
            block += plan.separator * (len(plan.header) - last.count(plan.separator)) + "cut"
        data = f"{plan.separator.join(names)}\n{block}".encode()
        try:
            frame = parse(data, typed if plain else as_text)
        except pl.exceptions.ComputeError:  # a number that needs reading by hand
            frame = parse(data, as_text)
        yield frame


def _path_or_bytes(source: Source, allowance: Allowance) -> Path | bytes:
    with source.open() as stream:
        packed = not isinstance(getattr(stream, "raw", None), io.FileIO)
    return source.whole(allowance, PACKED_MEMORY) if packed else source.path


def _typed(
    rows: pl.LazyFrame, source: Source, options: FileSettings, allowance: Allowance
) -> tuple[ColumnPlan, Iterator[pl.DataFrame]]:
    count = rows.select(pl.len()).collect().item()
    Allowance(rows=allowance.rows).spend(source, rows=count)
    if count == 0:
        raise InputError("the table has no rows. Export it again.")
    schema = rows.collect_schema()
    header = [name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
    rows = rows.select(
        _plain_type(pl.nth(schema.names().index(name)), schema[name]).alias(str(index))
        for index, name in enumerate(header)
    )
    head = rows.head(SAMPLE_LINES).collect()
    sample = [column.cast(pl.String).fill_null("").to_list() for column in head]
    numeric = [index for index, kind in enumerate(head.dtypes) if kind.is_numeric()]
    plan = plan_columns(header, sample, source.place, options, numeric=numeric)
    zone = getattr(head.dtypes[plan.keys.get("time", 0)], "time_zone", None)
    plan.zone = options.timezone or (zone if zone and "/" in zone else plan.zone)
    batches = (rows.slice(start, BATCH_ROWS) for start in range(0, count, BATCH_ROWS))
    return plan, (batch.select(map(str, _used(plan))).collect() for batch in batches)


def _plain_type(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind == pl.Time:
        return column.dt.to_string("%H:%M:%S%.9f")
    if kind == pl.Duration:
        return column.dt.total_nanoseconds()
    if kind.is_decimal() or kind == pl.Boolean:
        return column.cast(pl.Float64)
    return column if kind.is_numeric() or kind.is_temporal() else column.cast(pl.String)
