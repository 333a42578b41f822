"""Findings in words and rows of text, the same in the terminal and in the report."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...simulator.support.text import counted, money
from .markouts import HORIZONS, MARKOUT_KEYS

TextTable = tuple[list[str], list[list[str]]]


def percent(share: float) -> str:
    return f"{share:z,.1%}" if abs(share) >= 0.01 or not share else f"{share:z.2%}"


COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "pnl": ("P&L", money),
    "pnl_interval": ("Interval", lambda ends: " to ".join(map(money, ends))),
    "return": ("Return", percent),
    "annual_return": ("A year", lambda x: percent(x) if x < 1e3 else "-"),
    "reward_per_tick": ("Reward a tick", lambda x: money(x) if abs(x) >= 10 else f"{x:z.3g}"),
    "implementation_shortfall": ("Shortfall an order", money),
    "shortfall_bps": ("In bp", "{:z,.2f}".format),
    "risk_an_order": ("Risk an order", money),
    "cost_an_order": ("Both together", money),
    "share_of_optimum": ("Of optimum", "{:z.1%}".format),
    "sharpe": ("Sharpe", "{:z,.2f}".format),
    "max_drawdown": ("Max drawdown", money),
    "max_drawdown_share": ("Max drawdown", percent),
    "gross_pnl": ("Gross P&L", money),
    "carry": ("Of it carry", money),
    "spread": ("Spread", money),
    "fees": ("Fees", money),
    "impact": ("Impact", money),
    "break_even_cost_multiple": ("Breaks even at", "{:,.2f}x costs".format),
    "turnover": ("Turnover", money),
    "fills": ("Fills", "{:,.0f}".format),
    "exploration_spent": ("Exploration", money),
    "maker_fills": ("Maker fills", "{:,.0f}".format),
    "maker_share": ("Of turnover", "{:.0%}".format),
} | {
    key: (f"Markout {ticks}, bp", "{:z,.2f}".format)
    for key, ticks in zip(MARKOUT_KEYS, HORIZONS, strict=True)
}
RESULTS = {
    "profit": (
        *("pnl", "pnl_interval", "reward_per_tick", "share_of_optimum"),
        *("sharpe", "max_drawdown"),
    ),
    "return": ("pnl", "pnl_interval", "return", "annual_return", "sharpe", "max_drawdown_share"),
    "liquidation": (
        *("implementation_shortfall", "shortfall_bps", "risk_an_order", "cost_an_order"),
        "share_of_optimum",
    ),
}
COSTS = (
    *("gross_pnl", "carry", "spread", "fees", "impact", "break_even_cost_multiple"),
    *("turnover", "fills", "exploration_spent"),
)
MAKING = ("maker_fills", "maker_share", *MARKOUT_KEYS)
ONLY_WHERE_KNOWN = ("annual_return", "share_of_optimum", "carry", "exploration_spent")
VARIANTS = {"probabilistic_queue": "Probabilistic queue", "twice_the_latency": "Twice the latency"}


def results_table(findings: Mapping[str, Any]) -> TextTable:
    return _account_table(_accounts(findings), RESULTS[findings["objective"]])


def costs_table(findings: Mapping[str, Any]) -> TextTable:
    return _account_table(_accounts(findings), COSTS)


def makers_table(findings: Mapping[str, Any]) -> TextTable | None:
    makers = {name: one for name, one in _accounts(findings).items() if one["maker_fills"]}
    return _account_table(makers, MAKING) if makers else None


def variants_table(findings: Mapping[str, Any]) -> TextTable | None:
    """Show how each maker's result moves with what is assumed of resting orders."""
    key = "cost_an_order" if findings["objective"] == "liquidation" else "pnl"
    rows = [
        [name, label, money(figures[key]), f"{figures['maker_fills']:,.0f}"]
        for name, agent in findings["agents"].items()
        if agent["variants"]
        for label, figures in [
            ("Cautious queue", agent),
            *((VARIANTS[variant], one) for variant, one in agent["variants"].items()),
        ]
    ]
    heading = "P&L" if key == "pnl" else "Shortfall and risk an order"
    return (["Account", "With", heading, "Maker fills"], rows) if rows else None


def spans_table(findings: Mapping[str, Any]) -> TextTable | None:
    """Show what was trained on, and what was scored."""
    folds = findings.get("fold_spans", ())
    rows = [
        [f"Fold {number}", fold["trained_on"], fold["scored_on"]]
        for number, fold in enumerate(folds, 1)
        if fold["trained_on"]
    ]
    scored = "fresh paths" if findings["synthetic"] else findings["span"]
    rows += [
        [name, one["span"] + (f" of {one['market']}" if one["market"] else ""), scored]
        for name, agent in findings["agents"].items()
        for one in agent["trained_on"]
    ]
    return (["Span", "Trained on", "Scored on"], rows) if rows else None


def figure_table(accounts: Sequence[Mapping[str, Any]], keys: Sequence[str]) -> TextTable:
    shown = [
        key for key in keys if key not in ONLY_WHERE_KNOWN or any(one.get(key) for one in accounts)
    ]
    rows = [
        ["-" if one.get(key) is None else COLUMNS[key][1](one[key]) for key in shown]
        for one in accounts
    ]
    return [COLUMNS[key][0] for key in shown], rows


def halt_lines(findings: Mapping[str, Any]) -> Iterator[str]:
    for name, account in _accounts(findings).items():
        seeds = [one["seed"] for one in account["seeds"]]
        for halt in account["halts"]:
            seed = f", with seed {seeds.index(halt['seed']) + 1} of {len(seeds)}" * (len(seeds) > 1)
            after = (
                f"That was lifted at {halt['lifted']}" if halt["lifted"] else "It traded no more"
            )
            yield f"{name} was halted at {halt['when']}{seed}: {halt['cause']}. {after}."


def forecast_line(agent: Mapping[str, Any]) -> str | None:
    found = agent["findings"]
    if not found or not (sentence := found.get("sentence")):
        return None
    if found["trainings"] < 2:
        return str(sentence)
    counts = f"{found['trainings_that_found']} of its {found['trainings']} trainings"
    return f"An edge was found in {counts}. In the last fold, with the first seed: {sentence}"


def scope(findings: Mapping[str, Any]) -> str:
    """Say what was scored."""
    agents, count = findings["agents"].values(), findings["instruments"]
    words = f"{counted(findings['ticks'], 'tick')} of {counted(count, 'instrument')}"
    if orders := max(agent.get("parent_orders") or 0 for agent in agents):
        words = f"{counted(round(orders), 'parent order')} in {words}"
    if not findings["synthetic"]:
        words += f", {findings['span']}"
    if findings["kind"] == "run":
        return words + "."
    if findings["synthetic"]:
        words += ", on paths that no agent has met"
    elif any(agent["trained"] for agent in agents):
        words += f", in {counted(findings['folds'], 'walk-forward fold')}"
    seeds = max(len(agent["seeds"]) for agent in agents)
    words += f". Figures are means of {seeds} seeds." if seeds > 1 else "."
    if findings["objective"] == "profit":
        words += (
            "\nThe market is made up: any edge is planted, and Sharpe takes a tick for a minute."
        )
    return words


def _accounts(findings: Mapping[str, Any]) -> dict[str, Any]:
    """Agents come first, then baselines."""
    return findings["agents"] | findings["baselines"]


def _account_table(accounts: Mapping[str, Any], keys: Sequence[str]) -> TextTable:
    headings, rows = figure_table(list(accounts.values()), keys)
    names = [name + " (halted)" * bool(one["halts"]) for name, one in accounts.items()]
    return ["Account", *headings], [[name, *row] for name, row in zip(names, rows, strict=True)]
