"""Findings in words and rows of text, the same in the terminal and in the report."""

from collections.abc import Callable, Mapping
from typing import Any

from ...simulator.support.text import counted, money

TextTable = tuple[list[str], list[list[str]]]

COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "pnl": ("P&L", money),
    "pnl_interval": ("Interval", lambda ends: " to ".join(map(money, ends))),
    "reward_per_tick": ("Reward a tick", lambda x: money(x) if abs(x) >= 10 else f"{x:z.3g}"),
    "implementation_shortfall": ("Shortfall an order", money),
    "shortfall_bps": ("In bp", "{:z,.1f}".format),
    "risk_an_order": ("Risk an order", money),
    "share_of_optimum": ("Of optimum", "{:z.1%}".format),
    "sharpe": ("Sharpe", "{:z,.2f}".format),
    "max_drawdown": ("Max drawdown", money),
    "gross_pnl": ("Gross P&L", money),
    "spread": ("Spread", money),
    "fees": ("Fees", money),
    "impact": ("Impact", money),
    "break_even_cost_multiple": ("Breaks even at", "{:,.2f}x costs".format),
    "turnover": ("Turnover", money),
    "fills": ("Fills", "{:,.0f}".format),
    "exploration_spent": ("Exploration", money),
}
RESULTS = ("pnl", "pnl_interval", "reward_per_tick", "share_of_optimum", "sharpe", "max_drawdown")
ORDER_RESULTS = ("implementation_shortfall", "shortfall_bps", "risk_an_order", "share_of_optimum")
COSTS = tuple(key for key in COLUMNS if key not in RESULTS + ORDER_RESULTS)


def account_table(findings: Mapping[str, Any], keys: tuple[str, ...]) -> TextTable:
    """Agents come first, then baselines."""
    accounts = [*findings["agents"].items(), *findings["baselines"].items()]
    headings, rows = figure_table([figures for _, figures in accounts], keys)
    named = [[name, *row] for (name, _), row in zip(accounts, rows, strict=True)]
    return ["Account", *headings], named


def figure_table(accounts: list[Mapping[str, Any]], keys: tuple[str, ...]) -> TextTable:
    if keys == RESULTS and any(one.get("parent_orders") for one in accounts):
        keys = ORDER_RESULTS
    known = any(one.get("share_of_optimum") is not None for one in accounts)
    shown = [key for key in keys if known or key != "share_of_optimum"]
    rows = [
        ["-" if one.get(key) is None else COLUMNS[key][1](one[key]) for key in shown]
        for one in accounts
    ]
    return [COLUMNS[key][0] for key in shown], rows


def scope(findings: Mapping[str, Any]) -> str:
    """Say what was scored."""
    agents, count = findings["agents"].values(), findings["instruments"]
    words = f"{counted(findings['ticks'], 'tick')} of {counted(count, 'instrument')}"
    if orders := max(agent.get("parent_orders") or 0 for agent in agents):
        words = f"{counted(round(orders), 'parent order')} in {words}"
    if not findings["synthetic"]:
        first, last = (findings[end][:19].replace("T", " ") for end in ("first_time", "last_time"))
        words += f", {first} to {last} UTC"
    if "folds" not in findings:
        return words + "."
    if findings["synthetic"]:
        words += ", on paths that no agent has met"
    elif any(agent["trained"] for agent in agents):
        words += f", in {counted(findings['folds'], 'walk-forward fold')}"
    seeds = max(len(agent["seeds"]) for agent in agents)
    words += f". Figures are means of {seeds} seeds." if seeds > 1 else "."
    if findings["synthetic"] and not orders:
        words += (
            "\nThe market is made up: any edge is planted, and Sharpe takes a tick for a minute."
        )
    return words
