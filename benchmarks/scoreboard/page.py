"""Writes the scoreboard's tables and plot into docs/agents.md."""

import re
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from tickdesk.agents.built_in import LEARNERS
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

from . import trials
from .trials import FOUR, SEEDS, SIGNAL, Trial

DOCS = Path(__file__).parents[2] / "docs"


class Page:
    def __init__(self, results: dict[str, Any]) -> None:
        self.results = results

    def write(self) -> None:
        page = (DOCS / "agents.md").read_text()
        tables = (self.reference, self.further, self.quoting, self.variants)
        for part in (*tables, self.textbook, self.budgets):
            marks = re.compile(rf"(<!-- {part.__name__} -->\n).*?(<!-- end -->)", re.DOTALL)
            page = marks.sub(rf"\1\n{part()}\n\2", page)
        (DOCS / "agents.md").write_text(page)
        self.plot()

    def figures(self, trial: Trial, name: str) -> list[float]:
        return [self.results[trial.key(seed)][name] for seed in SEEDS]

    def cell(self, trial: Trial) -> str:
        if trial.choices["market.name"] == "no-edge":
            return f"{median(self.figures(trial, 'turnover')):.4f}"
        if trial.choices["market.name"] == "stocks":
            return f"{median(self.figures(trial, 'reward_per_tick')):.3f}"
        shares = self.figures(trial, "share_of_optimum")
        return f"{median(shares):z.1%} ({min(shares):z.0%})"

    def reference(self) -> str:
        rows = []
        for agent in LEARNERS:
            row = [Trial("full", agent, choices) for choices in trials.REFERENCE.values()]
            seconds = [median(self.figures(trial, "seconds")) for trial in row]
            rows.append(
                [f"`{agent}`", *map(self.cell, row), f"{seconds[0]:.0f} to {max(seconds):.0f}"]
            )
        return table(["Learner", *trials.REFERENCE, "Seconds"], rows)

    def further(self) -> str:
        rows = []
        for name, choices in trials.FURTHER.items():
            drawn = ", ".join(f"{value:g}" for value in list(choices.values())[1:])
            cells = (self.cell(Trial("full", agent, choices)) for agent in FOUR)
            rows.append([f"`signal`: {drawn}" if drawn else name, *cells])
        cells = (self.cell(Trial("full", agent, trials.LINGERING)) for agent in FOUR)
        rows.append(["`liquidation` with lingering impact", *cells])
        return table(["Market", *(f"`{agent}`" for agent in FOUR)], rows)

    def quoting(self) -> str:
        rows = []
        for choices in trials.QUOTING:
            drawn = ", ".join(f"{value:g}" for value in list(choices.values())[1:])
            rows.append([drawn or "Default", *(self.cell(Trial("full", a, choices)) for a in FOUR)])
        seconds = (self.figures(Trial("full", agent, trials.MAKING), "seconds") for agent in FOUR)
        rows.append(["Seconds", *(f"{median(taken):.0f}" for taken in seconds)])
        return table(["`market-making`", *(f"`{agent}`" for agent in FOUR)], rows)

    def variants(self) -> str:
        rows = []
        for agent, choices in trials.VARIANTS:
            pairs = ", ".join(f"`{key}={str(value).lower()}`" for key, value in choices.items())
            rows.append([f"`{agent}`, {pairs}", self.cell(Trial("full", agent, SIGNAL | choices))])
        journal = "`cql`, from the journal of `random`: 8 instruments, 20,000 ticks"
        rows.append([journal, self.cell(Trial("offline", "cql", SIGNAL))])
        return table(["Learner", "`signal`"], rows)

    def textbook(self) -> str:
        def costs(agent: str, choices: trials.Choices) -> Iterable[str]:
            for name in ("steps", "spent"):
                value = median(self.figures(Trial("race", agent, choices), name))
                yield "not reached" if value == float("inf") else f"{float(f'{value:.2g}'):,.0f}"

        rows = [[f"`{a}`", *costs(a, SIGNAL), *costs(a, trials.TEXTBOOK)] for a in trials.ONLINE]
        return table(["Learner", "Steps, default", "Dollars", "Steps, textbook", "Dollars"], rows)

    def budgets(self) -> str:
        rows = [
            [f"{budget}", *(self.cell(Trial("brief", a, trials.paying(budget))) for a in FOUR)]
            for budget in trials.BUDGETS
        ]
        return table(["Budget", *(f"`{agent}`" for agent in FOUR)], rows)

    def plot(self) -> None:
        mpl.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": ""}
        figure = Figure(figsize=(7, 3.6), layout="constrained")
        axes = figure.subplots()
        for agent in FOUR:
            paid = [Trial("brief", agent, trials.paying(budget)) for budget in trials.BUDGETS]
            rewards = [median(self.figures(trial, "reward_per_tick")) for trial in paid]
            axes.plot(trials.BUDGETS, rewards, marker="o", label=agent)
        optimum = Feed(load_settings(trials.paying(0))).optimum()
        axes.axhline(optimum.reward_per_tick, color="grey", ls="--", lw=0.8, label="optimum")
        axes.set(xlabel="exploration budget", ylabel="reward per tick", xticks=trials.BUDGETS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False, loc="lower right")
        figure.savefig(DOCS / "images" / "budget.svg", metadata={"Date": None, "Creator": None})


def table(headings: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows))
