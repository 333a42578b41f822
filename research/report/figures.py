"""The charts that set accounts side by side, as the dictionaries that plotly.js draws."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np

from ...simulator.display import COST_COLOURS, colour

Trace = dict[str, Any]

BASELINE_LINES = (
    ("#94a3b8", "solid"),
    ("#334155", "solid"),
    ("#64748b", "dash"),
    ("#64748b", "dot"),
    ("#a8a29e", "dashdot"),
    ("#0f172a", "longdash"),
    ("#a8a29e", "dot"),
    ("#334155", "dashdot"),
    ("#94a3b8", "longdash"),
)
OPTIMAL_LINE = {"color": "#ca8a04", "dash": "dash", "width": 1.4}
HALT_COLOUR = "#b91c1c"
# A baseline that strays this many times further than any agent would flatten their lines.
DWARFING = 4
MOST_LABELLED_FOLDS = 8
MOST_IN_HALF_WIDTH = 6


@dataclass(frozen=True)
class Figure:
    """title and caption are plain text. Text in traces and layout must be escaped.

    over_time says that the x axis counts ticks, which the page labels with their times.
    """

    title: str
    caption: str
    traces: list[Trace]
    layout: dict[str, Any]
    wide: bool = False
    over_time: bool = False
    height: int = 270


class Charts:
    def __init__(self, findings: Mapping[str, Any]) -> None:
        self.findings, self.agents = findings, findings["agents"]
        self.ticks = findings["charts"]["tick_numbers"]
        self.in_returns = findings["objective"] == "return"
        self.colours = {name: colour(number) for number, name in enumerate(self.agents)}
        self.accounts = [
            (name, agent, {"color": self.colours[name], "width": 2.2})
            for name, agent in self.agents.items()
        ]
        reach = max(map(_reach, self.agents.values()))
        reach = reach or _reach(findings["baselines"].get("buy-and-hold"))
        self.hidden = set()
        for (name, baseline), (shade, dash) in zip(
            findings["baselines"].items(), itertools.cycle(BASELINE_LINES)
        ):
            line = {"color": shade, "dash": dash, "width": 1.3}
            self.accounts.append((name, baseline, OPTIMAL_LINE if name == "optimal" else line))
            if name not in ("buy-and-hold", "optimal") and _reach(baseline) > DWARFING * reach > 0:
                self.hidden.add(name)

    def overview(self) -> Iterator[Figure]:
        yield self.equity()
        scheduled = any(account["charts"]["schedule"] for _, account, _ in self.accounts)
        for figure in (self.schedule() if scheduled else self.drawdown(), self.costs()):
            yield replace(figure, wide=len(self.agents) > MOST_IN_HALF_WIDTH)
        if any(agent["charts"]["learning"] for agent in self.agents.values()):
            yield self.learning()

    def over_time(
        self, title: str, caption: str, traces: list[Trace], layout: Trace, **shape: Any
    ) -> Figure:
        """Shade every other fold, and name each."""
        folds = [fold for fold in self.findings.get("fold_spans", ()) if fold["trained_on"]]
        shapes = [
            {"type": "rect", "x0": fold["first_tick"], "x1": fold["last_tick"], "layer": "below"}
            | {"yref": "paper", "y0": 0, "y1": 1, "line": {"width": 0}}
            | {"fillcolor": "#0f172a0a" if number % 2 == 0 else "#0f172a00"}
            | {"label": _fold_label(number, len(folds))}
            for number, fold in enumerate(folds, 1)
        ]
        unit = "tick" if self.findings["synthetic"] else "UTC" * (" UTC" in self.findings["span"])
        axis = {"title": {"text": unit}, "range": [self.ticks[0], self.ticks[-1]]}
        layout = layout | {"xaxis": axis, "shapes": shapes}
        return Figure(title, caption, traces, layout, over_time=True, **shape)

    def series(self, name: str, values: list[float], line: Trace, style: str = ",.6~r") -> Trace:
        return {
            "x": self.ticks[-len(values) :],
            "y": values,
            "meta": "over time",
            "hovertemplate": f"%{{text}}<br>%{{y:{style}}}",
            "name": escape(name),
            "legendgroup": name,
            "mode": "lines",
            "line": line,
            "visible": "legendonly" if name in self.hidden else True,
        }

    def equity(self) -> Figure:
        traces = []
        for name, account, line in self.accounts:
            equity = account["charts"]["equity"]
            if name in self.agents and len(account["seeds"]) > 1:
                traces += _band(name, self.ticks, equity, line["color"])
            traces.append(self.series(name, equity["mean"], line))
        halted = [(name, account) for name, account, _ in self.accounts if account["halts"]]
        traces += [self._halt_marks(name, account) for name, account in halted]
        liquidating = self.findings["objective"] == "liquidation"
        caption = "P&L after all costs" + (" and the risk penalty." if liquidating else ".")
        if any(len(agent["seeds"]) > 1 for agent in self.agents.values()):
            caption += " A band spans the worst and the best seed."
        if halted:
            caption += " A cross marks a halt, and a ring its lifting."
        if self.hidden:
            caption += " Baselines far off this scale are greyed in the legend: click to show."
        return self.over_time("Equity", caption, traces, {}, wide=True, height=360)

    def _halt_marks(self, name: str, account: Mapping[str, Any]) -> Trace:
        marks = [
            (halt["tick"], "x", f"halted at {halt['when']}: {halt['cause']}")
            for halt in account["halts"]
        ]
        marks += [
            (halt["lifted_tick"], "circle-open", f"resumed at {halt['lifted']}")
            for halt in account["halts"]
            if halt["lifted"]
        ]
        equity = account["charts"]["equity"]["mean"]
        return {
            "x": [tick for tick, _, _ in marks],
            "y": [float(np.interp(tick, self.ticks, equity)) for tick, _, _ in marks],
            "hovertext": [escape(text) for _, _, text in marks],
            "hoverinfo": "text+name",
            "name": escape(name),
            "meta": "halts",
            "legendgroup": name,
            "showlegend": False,
            "visible": "legendonly" if name in self.hidden else True,
            "mode": "markers",
            "marker": {"symbol": [mark[1] for mark in marks], "size": 11, "color": HALT_COLOUR},
        }

    def drawdown(self) -> Figure:
        style = ".2%" if self.in_returns else ",.6~r"
        traces = [
            self.series(name, [-y for y in one["charts"]["drawdown"]], line | {"width": 1.3}, style)
            for name, one, line in self.accounts
            if name in self.agents or name == "buy-and-hold"
        ]
        layout = {"yaxis": {"tickformat": ".3~%"}} if self.in_returns else {}
        return self.over_time("Drawdown", "Below the highest equity so far.", traces, layout)

    def schedule(self) -> Figure:
        traces = [
            {"y": account["charts"]["schedule"], "name": escape(name), "line": line}
            for name, account, line in self.accounts
            if account["charts"]["schedule"]
        ]
        layout = {"xaxis": {"title": {"text": "trade"}}, "yaxis": {"tickformat": ".0%"}}
        return Figure("Schedule", "Mean share of the block that is left.", traces, layout)

    def costs(self) -> Figure:
        parts = {"gross_pnl": "#94a3b8", **COST_COLOURS, "pnl": "#0f172a"}
        labels = {"gross_pnl": "gross P&L", "pnl": "net P&L"}
        traces = [
            {
                "type": "bar",
                "name": escape(labels.get(part, part)),
                "x": [escape(name) for name in self.agents],
                "y": [
                    -one[part] if part in COST_COLOURS else one[part]
                    for one in self.agents.values()
                ],
                "marker": {"color": shade},
            }
            for part, shade in parts.items()
        ]
        layout = {"xaxis": {"type": "category", "dtick": 1}, "bargap": 0.3}
        return Figure("Costs", "Gross P&L, less each cost, is net P&L.", traces, layout)

    def learning(self) -> Figure:
        curves = {
            n: curve for n, one in self.agents.items() if (curve := one["charts"]["learning"])
        }
        traces = []
        for name, curve in curves.items():
            line = {"x": curve["steps"], "y": curve["mean"], "line": {"color": self.colours[name]}}
            mode = "lines+markers" if curve["greedy"] else "lines"
            traces += _band(name, curve["steps"], curve, self.colours[name])
            traces.append(line | {"name": escape(name), "legendgroup": name, "mode": mode})
        caption = "What the greedy policy earns a tick as it trains, with its range over seeds"
        if self.findings["synthetic"]:
            caption += ", on a small set of fresh paths."
        else:
            caption += ", on ticks that the last fold trained on. That is no evidence of an edge."
        if exploring := [name for name, curve in curves.items() if not curve["greedy"]]:
            caption += f" Without save_state, {', '.join(exploring)} can show only the reward of "
            caption += "training itself, exploration included."
        if best := [curve["optimum"] for curve in curves.values() if curve["optimum"] is not None]:
            ends = [0, max(curve["steps"][-1] for curve in curves.values())]
            level = {"x": ends, "y": [best[0], best[0]], "line": OPTIMAL_LINE}
            traces.append(level | {"name": "optimal", "mode": "lines"})
        layout = {"xaxis": {"title": {"text": "steps"}}, "yaxis": {"rangemode": "tozero"}}
        return Figure("Learning", caption, traces, layout, wide=True)


def _fold_label(number: int, folds: int) -> Trace:
    text = f"fold {number}" if folds <= MOST_LABELLED_FOLDS else ""
    return {"text": text, "textposition": "top left", "font": {"size": 11, "color": "#64748b"}}


def _band(name: str, x: list[float], spread: Mapping[str, list[float]], shade: str) -> list[Trace]:
    edge = {"x": x, "mode": "lines", "line": {"width": 0}, "hoverinfo": "skip"}
    edge |= {"legendgroup": name, "showlegend": False}
    fill = {"fill": "tonexty", "fillcolor": shade + "22"}
    return [edge | {"y": spread["low"]}, edge | {"y": spread["high"]} | fill]


def _reach(account: Mapping[str, Any] | None) -> float:
    return max(map(abs, account["charts"]["equity"]["mean"])) if account else 0.0
