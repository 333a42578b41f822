"""A sweep's one table and one report."""

import csv
import io
import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from ...simulator.support.durable import replace_file
from ...simulator.support.text import inert
from ..evaluation.tables import COLUMNS, RESULTS, TextTable, figure_table
from ..report import findings_section, table, write_page

Rows = Sequence[Mapping[str, Any]]
REPORTED_ROWS = 100


def trial_table(rows: Rows) -> TextTable:
    headings, figures = figure_table(rows, RESULTS[rows[0].get("objective", "profit")])
    cells = [
        [
            str(row["trial"]),
            row["agent"],
            *map(_text, row["settings"].values()),
            *numbers,
            "failed" if row["error"] else row["verdict"],
        ]
        for row, numbers in zip(rows, figures, strict=True)
    ]
    return ["Trial", "Agent", *rows[0]["settings"], *headings, "Verdict"], cells


def describe_winner(winner: Mapping[str, Any]) -> str:
    settings = "".join(f", {key}={_text(value)}" for key, value in winner["settings"].items())
    return f"trial {winner['trial']}: {winner['agent']}{settings}"


def describe_rows(shown: int, total: int) -> str:
    return ("all" if shown == total else f"the best {shown:,} of {total:,}") + " trials, by reward"


def by_market(result: Mapping[str, Any]) -> list[tuple[str, Rows, Mapping[str, Any] | None]]:
    """Return each market with its rows, and its winner unless all its trials failed."""
    winners = {winner["market"]: winner for winner in result["winners"]}
    return [
        (market, [row for row in result["trials"] if row["market"] == market], winners.get(market))
        for market in dict.fromkeys(row["market"] for row in result["trials"])
    ]


def write_table(path: Path, rows: Rows) -> None:
    figures = ["reward", *(key for key in COLUMNS if key != "pnl_interval"), "p_value"]
    settings, words = list(rows[0]["settings"]), ["verdict", "reason", "error"]
    keys = ["trial", "market", "agent", *settings, *figures, "pnl_low", "pnl_high", *words]
    text = io.StringIO()
    writer = csv.DictWriter(text, keys, extrasaction="ignore")
    writer.writeheader()
    for row in rows:
        low, high = row.get("pnl_interval", (None, None))
        cells = {**row, **row["settings"], "pnl_low": low, "pnl_high": high}
        writer.writerow({k: inert(v) if isinstance(v, str) else v for k, v in cells.items()})
    with replace_file(path) as file:
        file.write(text.getvalue().encode(errors="replace"))


def write_sweep_report(path: Path, result: Mapping[str, Any]) -> None:
    parts = []
    for market, rows, winner in by_market(result):
        shown = rows[:REPORTED_ROWS]
        title = f"Search on {market}: {describe_rows(len(shown), len(rows))}"
        parts.append(table(title, trial_table(shown), [str(shown[0]["trial"])]))
        if winner:
            heading = f"The winner is {describe_winner(winner)}. On data that the search never saw:"
            parts.append(f'<h2 class="part">{escape(heading)}</h2>')
            parts.append(findings_section(winner["confirmation"]))
    rows = result["trials"]
    agents = ", ".join(sorted({row["agent"] for row in rows}))
    write_page(path, "sweep", f"{len(rows):,} trials of {agents}", "\n".join(parts))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)
