"""The table of accounts that ends a run, and the notes below it."""

import math
from collections.abc import Mapping
from typing import Any

from ..simulator.core.advice import explain_refusal
from ..simulator.display import describe_halt
from ..simulator.support.text import counted, printable

Accounts = Mapping[str, Mapping[str, Any]]

COLUMNS = {
    "Parent orders": "parent_orders",
    "Shortfall an order": "implementation_shortfall",
    "P&L": "pnl",
    "Return": "return",
    "A year": "annual_return",
    "Gross P&L": "gross_pnl",
    "Carry": "carry",
    "Spread": "spread",
    "Fees": "fees",
    "Impact": "impact",
    "Fills": "fills",
    "As maker": "maker_fills",
    "Budget left": "budget_left",
}
SHOWN_WHERE_USED = ("parent_orders", "implementation_shortfall", "carry", "maker_fills")
PERCENTAGES = ("return", "annual_return")
# Compounded to a year, the luck of a shorter time only misleads.
FEWEST_YEARS = 0.25


def accounts_table(accounts: Accounts) -> tuple[list[str], list[list[Any]]]:
    hidden = {key for key in SHOWN_WHERE_USED if not any(a.get(key) for a in accounts.values())}
    if not any(account["exploration_spent"] for account in accounts.values()):
        hidden.add("budget_left")
    if "parent_orders" not in hidden:
        hidden |= set(PERCENTAGES)
    if not any(_years(account) >= FEWEST_YEARS for account in accounts.values()):
        hidden.add("annual_return")
    columns = {heading: key for heading, key in COLUMNS.items() if key not in hidden}
    rows = [
        [name, *(_figure(account, key) for key in columns.values())]
        for name, account in accounts.items()
    ]
    return ["Account", *columns], rows


def account_notes(accounts: Accounts) -> list[str]:
    notes = []
    for name, account in accounts.items():
        if account["halted"]:
            reason = describe_halt(account["halt_reason"], account.get("halt_limit"))
            notes.append(f"{name} is halted: {reason}.")
        if findings := account.get("findings"):
            notes.append(f"{name}: {printable(findings['sentence'])}")
        elif not (account["fills"] or account["refused"] or name == "flat"):
            notes.append(f"{name} had no fill.")
        if scaled := account.get("scaled_orders"):
            notes.append(
                f"{name} had {counted(scaled, 'order')} scaled down by a tenth or more, "
                "to stay within risk.max_leverage."
            )
        for reason, count in account["refused"].items():
            if reason != "halted":
                notes.append(f"{name} had {counted(count, 'order')} {explain_refusal(reason)}")
    return notes


def _figure(account: Mapping[str, Any], key: str) -> Any:
    value = account.get(key)
    return f"{value:z,.2%}" if key in PERCENTAGES and value is not None else value


def _years(account: Mapping[str, Any]) -> float:
    annual = account.get("annual_return") or 0.0
    return math.log1p(account["return"]) / math.log1p(annual) if annual and annual > -1 else 0.0
