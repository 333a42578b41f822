"""Lays findings out as HTML. Every piece of text is escaped where it enters the page."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...simulator.display import shared_text
from ...simulator.support.durable import check_writable, replace_file
from ...simulator.support.errors import InputError
from ..evaluation import tables
from ..evaluation.tables import TextTable
from .agent_figures import agent_figures, monthly_returns
from .figures import Charts, Figure

FOLDER = Path(__file__).parent
MOST_NAMED = 4
METHOD = (
    "An agent has an edge when its gain after all costs is more than luck explains, is more than "
    "holding its own average position would have made, and holds up in the last quarter of the "
    "ticks. In a liquidation the gain is that over the best benchmark, risk included. The chance "
    "of luck is multiplied by the number compared."
)
NO_VERDICT = (
    "This is the record of one run, in which agents may have been learning, so it gives no "
    "verdict: tickdesk evaluate does."
)
OPEN_POSITIONS = {
    "evaluation": "Open positions are closed at the end, at the usual costs.",
    "run": "Open positions are marked, not closed.",
}


def check_page(path: Path) -> None:
    """Refuse a place that cannot take a report, or that holds something else."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {path} must end in .html.")
    check_writable(path, _is_report)


def write_report(path: Path, findings: Mapping[str, Any]) -> None:
    check_page(path)
    agents, market = findings["agents"], Path(findings["market"]).name
    names = ", ".join(agents) if len(agents) <= MOST_NAMED else f"{len(agents)} agents"
    write_page(path, findings["kind"], f"{names} on {market}", findings_section(findings))


def write_page(path: Path, kind: str, title: str, body: str) -> None:
    page = Template((FOLDER / "page.html").read_text("utf-8")).substitute(
        kind=escape(kind),
        title=escape(title),
        body=body,
        table_style=shared_text("tables.css"),
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
        script=shared_text("charts.js") + (FOLDER / "report.js").read_text("utf-8"),
    )
    with replace_file(path) as file:
        file.write(page.encode(errors="replace"))


def findings_section(findings: Mapping[str, Any]) -> str:
    agents, charts = findings["agents"], Charts(findings)
    cards = [_card(name, agent) for name, agent in agents.items() if "verdict" in agent]
    notes = [
        *(f"{name}: {text}" for name, agent in agents.items() for text in agent["warnings"]),
        *findings["notices"],
        METHOD if cards else NO_VERDICT,
        f"{OPEN_POSITIONS[findings['kind']]} Sharpe ratios are yearly. Intervals are at "
        f"{(1 - findings['level']) * 100:g}%, from a block bootstrap.",
    ]
    dated = not findings["synthetic"]
    labels = findings["charts"]["labels"] if dated else [f"tick {n:,}" for n in charts.ticks]
    parts = [
        _data({"ticks": charts.ticks, "labels": labels, "dated": dated}),
        f'<p class="scope">{escape(tables.scope(findings))}</p>',
        f'<div class="cards">{"".join(cards)}</div>',
        table("Results", tables.results_table(findings), agents),
        _list("Halts", list(tables.halt_lines(findings))),
        _figures(charts.overview()),
        table("Trained and scored", tables.spans_table(findings)),
        table("Costs and activity", tables.costs_table(findings), agents),
        table("Resting orders", tables.makers_table(findings), agents),
        table("If resting orders fill otherwise", tables.variants_table(findings)),
    ]
    for name, agent in agents.items():
        months = monthly_returns(agent) if charts.in_returns else None
        parts.append(f'<h2 class="part">{escape(name)}</h2>')
        parts += [_figures(agent_figures(charts, name)), table(f"Returns by month: {name}", months)]
    return f'<div class="findings">{"".join(parts)}{_list("Notes", notes)}</div>'


def table(title: str, content: TextTable | None, leading: Iterable[str] | None = None) -> str:
    """Rows that begin with one of the leading names stand out, and the others recede."""
    if not content:
        return ""
    headings, rows = content

    def kind(row: list[str]) -> str:
        if leading is None:
            return "plain"
        return "leading" if row[0].split()[0] in leading else "other"

    lines = [f'<tr class="{kind(row)}">{_tags("td", row)}</tr>' for row in rows]
    return (
        f"<section><h2>{escape(title)}</h2><div class='scroll'><table>"
        f"<thead><tr>{_tags('th', headings)}</tr></thead><tbody>{''.join(lines)}</tbody>"
        "</table></div></section>"
    )


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="tickdesk">' in file.read(1_000)


def _card(name: str, agent: Mapping[str, Any]) -> str:
    verdict, texts = escape(agent["verdict"]), [agent["reason"], tables.forecast_line(agent)]
    return (
        f'<section class="card {verdict.replace(" ", "-")}"><h2>{escape(name)}'
        f'<span class="verdict">{verdict}</span></h2>{_tags("p", filter(None, texts))}</section>'
    )


def _list(title: str, lines: list[str]) -> str:
    items = f"<h2>{title}</h2><ul>{_tags('li', lines)}</ul>"
    return f'<section class="{title.lower()}">{items}</section>' if lines else ""


def _figures(figures: Iterable[Figure]) -> str:
    shown = list(figures)
    halves = [place for place, figure in enumerate(shown) if not figure.wide]
    # Of an odd number of half-width charts, widen the first: a policy must stay beside the optimum.
    if len(halves) % 2:
        shown[halves[0]] = replace(shown[halves[0]], wide=True)
    return f'<div class="charts">{"".join(map(_figure, shown))}</div>'


def _figure(figure: Figure) -> str:
    chart = _data({"data": figure.traces, "layout": figure.layout, "overTime": figure.over_time})
    size = f'data-height="{figure.height}" style="--height: {figure.height}px"'
    return (
        f'<section class="{"wide" if figure.wide else "half"}"><h2>{escape(figure.title)}</h2>'
        f'<p>{escape(figure.caption)}</p><div class="chart" {size}></div>{chart}</section>'
    )


def _data(content: Any) -> str:
    rounded = json.loads(json.dumps(content), parse_float=lambda text: float(f"{float(text):.8g}"))
    # In a script element only "<" can end the data early.
    text = json.dumps(rounded, separators=(",", ":")).replace("<", "\\u003c")
    return f'<script type="application/json">{text}</script>'


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
