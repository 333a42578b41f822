"""The table of accounts that ends a run."""

from typing import Any

from ..simulator.core.advice import explain_refusal
from ..simulator.support.text import counted, printable
from .output import print_json, print_table

COLUMNS = {
    "P&L": "pnl",
    "Gross P&L": "gross_pnl",
    "Spread": "spread",
    "Fees": "fees",
    "Impact": "impact",
    "Fills": "fills",
    "Budget left": "budget_left",
}
ORDER_COLUMNS = {"Parent orders": "parent_orders", "Shortfall an order": "implementation_shortfall"}


def accounts_table(accounts: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    liquidating = any("parent_orders" in account for account in accounts.values())
    columns = ORDER_COLUMNS | COLUMNS if liquidating else COLUMNS
    rows = [[name, *map(account.get, columns.values())] for name, account in accounts.items()]
    return ["Account", *columns], rows


def account_notes(accounts: dict[str, Any]) -> list[str]:
    notes = []
    for name, account in accounts.items():
        if account["halted"]:
            notes.append(f"{name} is halted ({account['halt_reason']}).")
        if findings := account.get("findings"):
            notes.append(f"{name}: {printable(findings['sentence'])}")
        for reason, count in account["refused"].items():
            if reason != "halted":
                notes.append(f"{name} had {counted(count, 'order')} {explain_refusal(reason)}")
    return notes


def print_accounts(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    print(f"After {counted(summary['ticks'], 'tick')}:")
    print_table(*accounts_table(summary["agents"]))
    for note in account_notes(summary["agents"]):
        print(note)
