"""How results show themselves: as text, in a notebook, and as a chart."""

import json
import shutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING, Any

import polars as pl

from ..simulator.display import colour
from ..simulator.support.tables import table_html, table_text
from ..simulator.support.text import printable

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# More points than a screen has pixels only make a notebook heavy.
MOST_POINTS = 2_000

Table = tuple[Sequence[str], Sequence[Sequence[Any]]]


class Shown(ABC):
    @abstractmethod
    def _parts(self) -> Sequence[str | Table]:
        """Return the sentences and tables to show, in order."""

    def __repr__(self) -> str:
        width = shutil.get_terminal_size((120, 24)).columns
        return "\n".join(
            "\n".join(map(printable, part.splitlines()))
            if isinstance(part, str)
            else table_text(*part, width)
            for part in self._parts()
        )

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape(part)}</p>" if isinstance(part, str) else table_html(*part)
            for part in self._parts()
        )


def accounts_frame(accounts: Mapping[str, Mapping[str, Any]]) -> pl.DataFrame:
    """Nested figures become JSON text, so that the frame can be written as CSV."""
    rows = [
        {"account": name} | {key: _flat(value) for key, value in figures.items()}
        for name, figures in accounts.items()
    ]
    return pl.DataFrame(rows, infer_schema_length=None, strict=False)


def _flat(value: Any) -> Any:
    return json.dumps(value) if isinstance(value, dict | list) else value


def line_chart(table: pl.DataFrame, x: str, y: str, y_title: str) -> "Figure":
    """Draw a line for each account."""
    from plotly.graph_objects import Figure, Scatter

    figure = Figure(layout={"template": "plotly_white", "yaxis_title": y_title, "showlegend": True})
    for number, rows in enumerate(table.partition_by("account")):
        name, points = rows["account"][0], _thinned(rows, y)
        line = {"color": colour(number)}
        figure.add_trace(
            Scatter(
                x=points[x].to_list(), y=points[y].to_list(), name=name, mode="lines", line=line
            )
        )
    return figure


def _thinned(rows: pl.DataFrame, y: str) -> pl.DataFrame:
    """Keep the ends, and the highest and lowest point of each stretch: no drawdown may hide."""
    if len(rows) <= MOST_POINTS:
        return rows
    row = pl.col("row")
    stretches = rows.with_row_index("row").group_by(row // (2 * len(rows) // MOST_POINTS + 1))
    kept = stretches.agg(low=row.get(pl.col(y).arg_min()), high=row.get(pl.col(y).arg_max()))
    return rows[sorted({0, len(rows) - 1, *kept["low"], *kept["high"]})]
