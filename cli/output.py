"""Results go to stdout. Notices and progress go to stderr."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..simulator.text import money

if TYPE_CHECKING:
    from rich.table import Table


def notice(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_finite(result), allow_nan=False), flush=True)


def table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> "Table":
    """Cells are plain text, never markup. Floats are money, and None is a dash."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0))
    for column, heading in enumerate(headings):
        wordy = all(isinstance(row[column], str) for row in rows)
        result.add_column(heading, justify="left" if wordy else "right", overflow="fold")
    for row in rows:
        result.add_row(*(Text(_cell(value)) for value in row))
    return result


def print_table(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    from rich.console import Console

    Console(width=None if sys.stdout.isatty() else 200).print(table(headings, rows))


@contextmanager
def progress(task: str) -> Iterator[Callable[..., None]]:
    """Yield `show(share_done, note="")`, which draws a bar where stderr is a terminal."""
    if not sys.stderr.isatty():
        yield lambda share_done, note="": None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    label, remark = (
        TextColumn(f"{{task.{f}}}", markup=False) for f in ("description", "fields[note]")
    )
    columns = (label, BarColumn(), TimeRemainingColumn(), remark)
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        number = bar.add_task(task, total=1.0, note="")
        yield lambda share_done, note="": bar.update(number, completed=share_done, note=note)


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return money(value) if abs(value) < 0.01 else f"{value:,.2f}"
    return f"{value:,}" if type(value) is int else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
