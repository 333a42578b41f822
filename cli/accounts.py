"""The table of accounts that ends a run."""

from typing import Any

from .output import print_json, print_table

COLUMNS = {
    "P&L": "pnl",
    "gross": "gross_pnl",
    "spread": "spread",
    "fees": "fees",
    "impact": "impact",
    "fills": "fills",
    "explored": "exploration_spent",
    "budget": "exploration_budget",
}


def accounts_table(accounts: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    columns = dict(COLUMNS)
    if any("implementation_shortfall" in account for account in accounts.values()):
        columns["shortfall"] = "implementation_shortfall"
    rows = [[name, *map(account.get, columns.values())] for name, account in accounts.items()]
    notes = [_notes(account) for account in accounts.values()]
    if not any(notes):
        return ["account", *columns], rows
    return ["account", *columns, "notes"], [[*row, n] for row, n in zip(rows, notes, strict=True)]


def print_accounts(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    print(f"After {summary['ticks']:,} ticks:")
    print_table(*accounts_table(summary["agents"]))


def _notes(account: dict[str, Any]) -> str:
    notes = [f"halted ({account['halt_reason']})"] if account["halted"] else []
    refusals = [f"{count:,} {reason}" for reason, count in account["refused"].items()]
    return "; ".join(notes + [f"refused: {', '.join(refusals)}"] * bool(refusals))
