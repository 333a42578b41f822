"""What an evaluation gives, as the API hands it out."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import polars as pl

from .showing import Shown, Table, accounts_frame, line_chart

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True)
class AgentResult:
    """A baseline has no verdict. Every other key of --json is in `figures`, and an attribute."""

    name: str
    verdict: Literal["edge", "no edge", "inconclusive"] | None
    reason: str | None
    p_value: float | None
    pnl: float
    sharpe: float | None
    figures: dict[str, Any] = field(repr=False)

    def __getattr__(self, key: str) -> Any:
        try:
            return vars(self)["figures"][key]
        except KeyError:
            raise AttributeError(f"An agent's result has no figure {key!r}.") from None

    def __getitem__(self, key: str) -> Any:
        return self.figures[key]


class Evaluation(Shown):
    """summary is what --json prints. agents and baselines hold an AgentResult for each name."""

    def __init__(self, findings: dict[str, Any]) -> None:
        from .evaluation import without_charts

        self._findings = findings
        self.summary: dict[str, Any] = without_charts(findings)
        self.notices: list[str] = findings["notices"]
        self.ticks: int = findings["ticks"]
        self.agents = _results(self.summary["agents"])
        self.baselines = _results(self.summary["baselines"])

    @cached_property
    def accounts(self) -> pl.DataFrame:
        """A row for each agent, then each baseline: `account`, and the keys of --json."""
        return accounts_frame(self.summary["agents"] | self.summary["baselines"])

    @cached_property
    def curves(self) -> pl.DataFrame:
        """time, account and gain: the running P&L at the charts' points, as a mean over seeds."""
        findings = self._findings
        times = pl.Series(findings["charts"]["times"]).str.to_datetime(time_zone="UTC")
        return pl.concat(
            pl.DataFrame({"time": times, "account": name, "gain": one["charts"]["equity"]["mean"]})
            for name, one in (findings["agents"] | findings["baselines"]).items()
        )

    def plot(self) -> "Figure":
        """Return a plotly figure of the agents' and the baselines' gains out of sample."""
        figure = line_chart(self.curves, "time", "gain", "Gain after costs")
        for name in self.baselines:
            figure.update_traces({"line": {"dash": "dot", "width": 1}}, selector={"name": name})
        return figure

    def report(self, path: str | os.PathLike[str]) -> Path:
        """Write one self-contained page of charts."""
        from .report import write_report

        write_report(Path(path), self._findings)
        return Path(path)

    def _parts(self) -> list[str | Table]:
        from .evaluation import tables

        findings = self._findings
        parts = [tables.scope(findings), tables.results_table(findings)]
        parts += tables.halt_lines(findings)
        for name, agent in self.agents.items():
            verdict = f"{str(agent.verdict).upper()}. {agent.reason}"
            lines = (tables.forecast_line(agent.figures), verdict, *agent.warnings)
            parts += [f"{name}: {line}" for line in lines if line]
        return parts + self.notices


def _results(accounts: dict[str, Any]) -> dict[str, AgentResult]:
    keys = ("verdict", "reason", "p_value", "pnl", "sharpe")
    return {
        name: AgentResult(name, **{key: figures.get(key) for key in keys}, figures=figures)
        for name, figures in accounts.items()
    }
