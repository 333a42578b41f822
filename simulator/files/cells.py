"""Cut one text or Parquet file into frames of the cells that its plan uses."""

import io
import re
from collections.abc import Iterator
from itertools import chain

import polars as pl

from ..settings.files import FileSettings
from ..support.errors import InputError
from .plan import ColumnPlan, plan_columns
from .sniff import SAMPLE_LINES, one_line_a_row, plan_text
from .sources import Allowance, Source

OVERFLOW = "overflow"  # a column past the last, filled only in rows with too many cells
TOTAL = re.compile(r'\n"?(?:Grand [Tt]otal|Totals?|Sum|Summe|Gesamt):?"?[,;\t|].*\s*\Z')
PARQUET_BATCH = 1_000_000


def open_cells(
    source: Source, options: FileSettings, allowance: Allowance
) -> tuple[ColumnPlan, Iterator[pl.DataFrame]]:
    if source.frame is not None:
        if options.features is None:
            options = options.model_copy(update={"features": ["*"]})
        return _typed(source.frame, source, options, allowance)
    if source.head().startswith(b"PAR1"):
        return _typed(_parquet(source, allowance), source, options, allowance)
    blocks = source.blocks(allowance)
    first = one_line_a_row(next(blocks, ""))
    plan = plan_text(first, source.name, options)
    return plan, _text_frames(plan, chain([first.split("\n", plan.skip)[-1]], blocks))


def _used(plan: ColumnPlan) -> list[int]:
    return sorted({*plan.keys.values(), *plan.numeric})


def _text_frames(plan: ColumnPlan, blocks: Iterator[str]) -> Iterator[pl.DataFrame]:
    names = [*map(str, range(len(plan.header))), OVERFLOW]
    as_text: dict[str, type[pl.DataType]] = dict.fromkeys(names, pl.String)
    typed = as_text | {str(i): pl.Float64 for i in plan.numeric if i not in plan.keys.values()}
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


def _parquet(source: Source, allowance: Allowance) -> pl.LazyFrame:
    with source.open() as stream:
        if isinstance(stream, io.BufferedReader):
            rows = pl.scan_parquet(source.path, glob=False, hive_partitioning=False)
        else:
            packed = io.BytesIO()
            while chunk := stream.read(2**24):
                allowance.spend(source, size=4 * len(chunk))  # held in memory, so counted dearer
                packed.write(chunk)
            rows = pl.scan_parquet(packed.getvalue())
    return rows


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
    plan = plan_columns(header, sample, source.name, options, numeric=numeric)
    rows = rows.select(map(str, _used(plan)))
    starts = range(0, count, PARQUET_BATCH)
    return plan, (rows.slice(start, PARQUET_BATCH).collect() for start in starts)


def _plain_type(column: pl.Expr, kind: pl.DataType) -> pl.Expr:
    if kind == pl.Time:
        return column.dt.to_string("%H:%M:%S%.9f")
    if kind == pl.Duration:
        return column.dt.total_nanoseconds()
    if kind.is_decimal() or kind == pl.Boolean:
        return column.cast(pl.Float64)
    return column if kind.is_numeric() or kind.is_temporal() else column.cast(pl.String)
