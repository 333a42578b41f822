"""The charts and the table that show one agent."""

import calendar
from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from ..evaluation.markouts import HORIZONS, MARKOUT_KEYS
from ..evaluation.tables import TextTable, percent
from .figures import Charts, Figure

SHORT_TO_LONG = [[0, "#c2410c"], [0.5, "#f1f5f9"], [1, "#1d4ed8"]]
MOST_INSTRUMENTS = 30


def agent_figures(charts: Charts, name: str) -> Iterator[Figure]:
    findings, agent = charts.findings, charts.agents[name]
    if not agent["charts"]["schedule"]:
        yield _positions(charts, name)
    if charts.in_returns:
        yield _exposure(charts, name)
    if findings["instruments"] > 1:
        yield _by_instrument(name, findings["charts"]["instruments"], agent)
    if agent["maker_fills"]:
        yield _markouts(name, agent, charts.colours[name])
    if policy := agent["charts"]["policy"]:
        which = ["the first seed"] if len(agent["seeds"]) > 1 else []
        if agent["trained"] and findings["folds"] > 1:
            which.append("the last fold" if policy["asked"] else "all folds")
        yield _policy(f"Policy: {name}", policy, " and ".join(which))
        best = (findings["agents"] | findings["baselines"]).get("optimal")
        if best and best is not agent and best["charts"]["policy"]:
            yield _policy("Policy: the optimum", best["charts"]["policy"], "")


def monthly_returns(agent: Mapping[str, Any]) -> TextTable | None:
    """A row for each year. A return is P&L over the equity at the start of its month or year."""
    by_month, equity = agent["charts"]["by_month"], agent["charts"]["opening_equity"]
    if len(by_month) < 2:
        return None
    rows = []
    for year in dict.fromkeys(month[:-3] for month in by_month):
        cells, opening = [year], equity
        for month in range(1, 13):
            pnl = by_month.get(f"{year}-{month:02}")
            cells.append("" if pnl is None else _return(pnl, equity))
            equity += pnl or 0.0
        rows.append([cells[0], _return(equity - opening, opening), *cells[1:]])
    return ["Year", "In all", *calendar.month_abbr[1:]], rows


def _return(pnl: float, equity: float) -> str:
    return percent(pnl / equity) if equity > 0 else "-"


def _positions(charts: Charts, name: str) -> Figure:
    shade, agent, shared = charts.colours[name], charts.agents[name], charts.findings["charts"]
    held = agent["charts"]["position"]
    position = charts.series("position", held, {"color": shade, "width": 0, "shape": "vh"}, ".0%")
    position |= {"fill": "tozeroy", "fillcolor": shade + "55"}
    price = charts.series("price", shared["price"], {"color": "#0f172a", "width": 1.2})
    reach = 1.05 * max(1.0, *map(abs, held))
    layout = {
        "yaxis": {"range": [-reach, reach], "tickformat": ".0%"},
        "yaxis2": {"overlaying": "y", "side": "right", "tickmode": "auto", "showgrid": False},
    }
    caption = f"In {shared['instruments'][0]}, as a share of the largest position"
    caption += ", for the first seed." if len(agent["seeds"]) > 1 else "."
    traces = [position, price | {"yaxis": "y2"}]
    return charts.over_time(f"Position over price: {name}", caption, traces, layout)


def _exposure(charts: Charts, name: str) -> Figure:
    series, shade = charts.agents[name]["charts"], charts.colours[name]
    traces = [
        charts.series("leverage", series["leverage"], {"color": "#0f172a", "width": 1.2}, ".1%"),
        charts.series(
            "net exposure", series["net_exposure"], {"color": shade, "width": 1.2}, ".1%"
        ),
    ]
    caption = "Leverage is longs plus shorts over equity, at its highest. "
    caption += "Net exposure is longs less shorts, on average."
    layout = {"yaxis": {"tickformat": ".3~%", "rangemode": "tozero"}}
    return charts.over_time(f"Exposure: {name}", caption, traces, layout)


def _by_instrument(name: str, instruments: list[str], agent: Mapping[str, Any]) -> Figure:
    ranked = sorted(zip(agent["charts"]["by_instrument"], instruments, strict=True), reverse=True)
    caption, half = "After costs.", MOST_INSTRUMENTS // 2
    if len(ranked) > MOST_INSTRUMENTS:
        between = ranked[half:-half]
        others = sum(pnl for pnl, _ in between), f"{len(between):,} others"
        ranked = [*ranked[:half], others, *ranked[-half:]]
        caption = f"After costs, for the best and the worst {half}. The others are summed."
    bars = {
        "type": "bar",
        "x": [escape(instrument, quote=False) for _, instrument in ranked],
        "y": [pnl for pnl, _ in ranked],
        "marker": {"color": ["#15803d" if pnl > 0 else "#b91c1c" for pnl, _ in ranked]},
        "hovertemplate": "%{x}: %{y:,.6~r}<extra></extra>",
    }
    axis = {"type": "category", "dtick": 1, "tickfont": {"size": 9 if len(ranked) > 16 else 12}}
    layout = {"xaxis": axis, "showlegend": False}
    return Figure(f"P&L by instrument: {name}", caption, [bars], layout)


def _markouts(name: str, agent: Mapping[str, Any], shade: str) -> Figure:
    bars = {
        "type": "bar",
        "x": list(map(str, HORIZONS)),
        "y": [agent[key] for key in MARKOUT_KEYS],
        "marker": {"color": shade},
        "hovertemplate": "%{y:.3g} bp after %{x}<extra></extra>",
    }
    layout = {
        "xaxis": {"type": "category", "title": {"text": "ticks later"}},
        "yaxis": {"title": {"text": "bp"}},
        "showlegend": False,
    }
    caption = "What its resting orders' fills were worth at later mids, before fees. "
    caption += "A fall is adverse selection."
    return Figure(f"Markouts: {name}", caption, [bars], layout)


def _policy(title: str, policy: Mapping[str, Any], which: str) -> Figure:
    key = {"tickvals": [-1, 0, 1], "ticktext": ["100% short", "flat", "100% long"]}
    heatmap = {
        "type": "heatmap",
        "x": policy["values"],
        "y": policy["held"],
        "z": policy["target"],
        "zmin": -1,
        "zmax": 1,
        "colorscale": SHORT_TO_LONG,
        "colorbar": key | {"thickness": 10, "outlinewidth": 0},
        "hoverongaps": False,
        "hovertemplate": "at %{x:.3g}, holding %{y:.0%}: target %{z:.0%}<extra></extra>",
        "xgap": 1,
        "ygap": 1,
    }
    plain = {"showgrid": False, "zeroline": False}
    held = {"title": {"text": "position held"}, "tickformat": ".0%", "tickvals": policy["held"]}
    layout = {
        "xaxis": plain | {"title": {"text": escape(policy["feature"], quote=False)}},
        "yaxis": plain | held,
        "showlegend": False,
    }
    caption = "Its mean target" if policy["asked"] else "The mean position that it took"
    caption += ", by the feature that explains most of it" + (f", for {which}." if which else ".")
    if not policy["asked"]:
        caption += " It was never free to choose in the empty cells."
    return Figure(title, caption, [heatmap], layout)
