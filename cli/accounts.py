"""Prints the accounts that end a run."""

from typing import Any

from ..research.accounts import account_notes, accounts_table
from ..simulator.support.text import counted
from .output import print_json, print_table


def print_accounts(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(summary)
    print(f"After {counted(summary['ticks'], 'tick')}:")
    print_table(*accounts_table(summary["agents"]))
    for note in account_notes(summary["agents"]):
        print(note)
