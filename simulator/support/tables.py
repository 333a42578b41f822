"""Tables for a terminal and for a notebook. Floats are money, and None is a dash."""

import io
import re
from collections.abc import Sequence
from html import escape
from typing import Any, Literal

from .text import money, printable

FIGURE = r"-|-?\d[\d,.e+-]*(%|x costs| to .*)?"


def table_html(headings: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    def line(tag: str, values: Sequence[Any]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(_cell(value))}</{tag}>' for value in values)}</tr>"

    body = "".join(line("td", row) for row in rows)
    return f"<table><thead>{line('th', headings)}</thead><tbody>{body}</tbody></table>"


def table_text(headings: Sequence[str], rows: Sequence[Sequence[Any]], width: float) -> str:
    """Columns past the width go on below, never cut."""
    from rich import box
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    names, *others = [[*map(_cell, cells)] for cells in zip(headings, *rows, strict=True)]

    def room(columns: list[list[str]]) -> int:
        return sum(max(map(cell_len, cells)) + 1 for cells in columns) - 1

    blocks = [[names]]
    for cells in others:
        if blocks[-1][1:] and room([*blocks[-1], cells]) > width:
            blocks.append([names])
        blocks[-1].append(cells)
    # Where a second space between the columns fits, it is easier to read.
    padding = (0, int(room([names, *others]) + len(others) <= width), 0, 0)
    console = Console(file=(text := io.StringIO()), width=1_000_000, color_system=None)
    for block in blocks:
        columns = [Column(Text(cells[0]), justify=_side(cells, cells is names)) for cells in block]
        table = Table(
            *columns, box=box.SIMPLE_HEAD, padding=padding, show_edge=False, pad_edge=False
        )
        for row in list(zip(*block, strict=True))[1:]:
            table.add_row(*map(Text, row))
        console.print(table, "")
    return re.sub(r" +\n", "\n", text.getvalue()).rstrip()


def _side(cells: list[str], first: bool) -> Literal["left", "right"]:
    return "left" if first or not any(re.fullmatch(FIGURE, cell) for cell in cells) else "right"


def _cell(value: Any) -> str:
    if value is None:
        return "-"
    if isinstance(value, float):
        return money(value) if abs(value) < 0.01 else f"{value:,.2f}"
    return f"{value:,}" if type(value) is int else printable(str(value))
