"""Lays findings out as HTML. Every piece of text is escaped where it enters the page."""

import json
from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

from ...simulator.support.durable import replace_file
from ..evaluation.tables import COSTS, RESULTS, TextTable, account_table, scope
from .figures import Figure, figures

METHOD = (
    "An agent has an edge when its gain after all costs (in a liquidation: over twap, risk "
    "included) is more than luck explains, and more than holding its own average position would "
    "have made. The chance of luck is multiplied by the number compared. "
    "Open positions are closed at the end, at the usual costs. Sharpe ratios are yearly."
)
NO_VERDICT = (
    "This is the record of one run, in which agents may have been learning, so it gives no "
    "verdict: tickdesk evaluate does. Open positions are marked, not closed. "
    "Sharpe ratios are yearly."
)


def write_report(path: Path, kind: str, findings: Mapping[str, Any]) -> None:
    names, market = ", ".join(findings["agents"]), Path(findings["market"]).name
    write_page(path, kind, f"{names} on {market}", findings_section(findings))


def write_page(path: Path, kind: str, title: str, body: str) -> None:
    template = Template(Path(__file__).with_suffix(".html").read_text("utf-8"))
    script = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    page = template.substitute(kind=escape(kind), title=escape(title), body=body, plotly=script)
    with replace_file(path) as file:
        file.write(page.encode(errors="replace"))


def is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b'<meta name="generator" content="tickdesk">' in file.read(1_000)


def findings_section(findings: Mapping[str, Any]) -> str:
    agents = findings["agents"]
    cards = [_card(name, agent) for name, agent in agents.items() if "verdict" in agent]
    notes = [
        *(f"{name}: {text}" for name, agent in agents.items() for text in agent["warnings"]),
        *findings["notices"],
        METHOD if cards else NO_VERDICT,
        f"Intervals are at {(1 - findings['level']) * 100:g}%, from a block bootstrap.",
    ]
    return "\n".join(
        [
            f'<p class="scope">{escape(scope(findings))}</p>',
            f'<div class="cards">{"".join(cards)}</div>',
            table(
                "Results",
                account_table(findings, RESULTS),
                len(agents),
            ),
            f'<div class="charts">{"".join(map(_figure, figures(findings)))}</div>',
            table("Costs and activity", account_table(findings, COSTS), len(agents)),
            f'<section class="notes"><h2>Notes</h2><ul>{_tags("li", notes)}</ul></section>',
        ]
    )


def table(title: str, content: TextTable, leading: int) -> str:
    """The first rows lead; the others are there for comparison."""
    headings, rows = content
    lines = [
        f'<tr class="{"leading" if number < leading else "other"}">{_tags("td", row)}</tr>'
        for number, row in enumerate(rows)
    ]
    return (
        f"<section><h2>{escape(title)}</h2><div class='scroll'><table>"
        f"<thead><tr>{_tags('th', headings)}</tr></thead><tbody>{''.join(lines)}</tbody>"
        "</table></div></section>"
    )


def _card(name: str, agent: Mapping[str, Any]) -> str:
    verdict = escape(agent["verdict"])
    return (
        f'<section class="card {verdict.replace(" ", "-")}"><h2>{escape(name)}'
        f'<span class="verdict">{verdict}</span></h2><p>{escape(agent["reason"])}</p></section>'
    )


def _figure(figure: Figure) -> str:
    chart = json.dumps(_rounded({"data": figure.traces, "layout": figure.layout}))
    # In a script element only "<" can end the data early.
    chart = chart.replace("<", "\\u003c")
    return (
        f'<section class="{"wide" if figure.wide else "half"}"><h2>{escape(figure.title)}</h2>'
        f'<p>{escape(figure.caption)}</p><div class="chart"></div>'
        f'<script type="application/json">{chart}</script></section>'
    )


def _tags(tag: str, texts: Iterable[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_rounded(item) for item in value]
    return float(f"{value:.8g}") if isinstance(value, float) else value
