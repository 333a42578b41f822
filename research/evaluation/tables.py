"""Findings in words and rows of text, the same in the terminal and in the report."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ...simulator.text import money

Table = tuple[list[str], list[list[str]]]

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "pnl": ("P&L", money),
    "pnl_interval": ("Interval", lambda ends: " to ".join(map(money, ends))),
    "reward_per_tick": ("Reward a tick", lambda x: money(x) if abs(x) >= 10 else f"{x:z.3g}"),
    "share_of_optimum": ("Of optimum", "{:z.1%}".format),
    "implementation_shortfall": ("Shortfall", money),
    "sharpe": ("Sharpe", "{:z,.2f}".format),
    "max_drawdown": ("Drawdown", money),
    "gross_pnl": ("Gross P&L", money),
    "spread": ("Spread", money),
    "fees": ("Fees", money),
    "impact": ("Impact", money),
    "break_even_cost_multiple": ("Breaks even at", "{:,.2f}x costs".format),
    "turnover": ("Turnover", money),
    "fills": ("Fills", "{:,.0f}".format),
    "exploration_spent": ("Exploration", money),
}
RESULTS, COSTS = list(COLUMNS)[:7], list(COLUMNS)[7:]
OPTIONAL = ("share_of_optimum", "implementation_shortfall")


def account_table(findings: Mapping[str, Any], keys: Iterable[str]) -> Table:
    """Agents come first, then baselines."""
    accounts = [*findings["agents"].items(), *findings["baselines"].items()]
    headings, rows = figure_table([figures for _, figures in accounts], keys)
    named = [[name, *row] for (name, _), row in zip(accounts, rows, strict=True)]
    return ["Account", *headings], named


def figure_table(accounts: list[Mapping[str, Any]], keys: Iterable[str]) -> Table:
    shown = [
        key
        for key in keys
        if key not in OPTIONAL or any(one.get(key) is not None for one in accounts)
    ]
    rows = [
        ["-" if one.get(key) is None else COLUMNS[key][1](one[key]) for key in shown]
        for one in accounts
    ]
    return [COLUMNS[key][0] for key in shown], rows


def scope(findings: Mapping[str, Any]) -> str:
    """Say what was scored."""
    agents, count = findings["agents"].values(), findings["instruments"]
    words = f"{findings['ticks']:,} ticks of {count:,} instrument{'s' * (count != 1)}"
    if not findings["synthetic"]:
        first, last = (findings[end][:19].replace("T", " ") for end in ("first_time", "last_time"))
        words += f", {first} to {last} UTC"
    if "folds" not in findings:
        return words + "."
    if findings["synthetic"]:
        words += ", on paths that no agent has met"
    elif any(agent["trained"] for agent in agents):
        folds = findings["folds"]
        words += f", in {folds} walk-forward fold{'s' * (folds != 1)}"
    seeds = max(len(agent["seeds"]) for agent in agents)
    return words + (f". Figures are means of {seeds} seeds." if seeds > 1 else ".")
