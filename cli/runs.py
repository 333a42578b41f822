"""Commands on a run's folder: status, audit, export, halt and resume."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from . import options
from .output import notice, print_json, print_table, progress

if TYPE_CHECKING:
    from ..simulator.settings import Settings

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")]
Account = Annotated[
    str | None,
    typer.Option("--agent", "--account", metavar="NAME", help="One account, not the whole desk."),
]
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


def status(run: RunFolder, as_json: options.Json = False) -> None:
    """Show a run's accounts and processes."""
    from ..simulator.runs.control import read_status

    state = read_status(run)
    if not as_json:
        market = state["market"] or "no ticks yet"
        print(f"{run}: {market}, {'running' if state['running'] else 'stopped'}")
        pids = [f"{name} {about['pid']}" for name, about in state["services"].items()]
        if state["url"]:
            print(f"Live page: {state['url']}\nProcesses: {', '.join(pids)}")
    print_accounts(state, as_json)


def audit(run: RunFolder, as_json: options.Json = False) -> None:
    """Recompute every account from the journal, and name the first difference."""
    from ..simulator.runs.audit import audit as recompute

    with progress("Audit") as show:
        result = recompute(run, show)
    if as_json:
        print_json(result)
    elif result["ok"]:
        print(
            f"The journal adds up: ticks {result['first_tick']:,} to {result['ticks']:,}, "
            f"{len(result['agents'])} account(s), {result['fills']:,} fills."
        )
    else:
        print(f"The journal does not add up. First difference: {result['difference']}.")
    raise typer.Exit(0 if result["ok"] else 1)


def export(
    run: RunFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ending in .csv or .parquet.")],
    as_json: options.Json = False,
) -> None:
    """Write a run's fills as CSV or Parquet."""
    from ..simulator.runs.export import export_fills

    count = export_fills(run, file)
    if as_json:
        print_json({"file": str(file), "fills": count})
    else:
        print(f"Wrote {count:,} fills to {file}.")


def halt(run: RunFolder, account: Account = None, as_json: options.Json = False) -> None:
    """Close positions at the next tick, and refuse orders until `resume`."""
    _command(run, "halt", account, as_json)


def resume(run: RunFolder, account: Account = None, as_json: options.Json = False) -> None:
    """Lift a halt."""
    _command(run, "resume", account, as_json)


def _command(run: Path, kind: str, account: str | None, as_json: bool) -> None:
    from ..simulator.runs.control import command, read_status

    if not command(run, kind, account):
        notice(f"The desk has not answered. The {kind} is on file, and holds as soon as it does.")
        raise typer.Exit(1)
    print_accounts(read_status(run), as_json)


def run_settings(run: Path | None, choices: dict[str, Any], *, guests: bool = False) -> "Settings":
    """Return the settings for trading: a new run's, or those of the one that `run` holds.

    Guests are agents that others start, so here they need be no more than names.
    """
    import re

    from ..agents.catalogue import parse_agents
    from ..agents.seat import DESK_AGENTS
    from ..simulator.names import NAME_PATTERN, check_name
    from ..simulator.runs.resuming import settle_settings
    from ..simulator.settings import load_settings

    texts = load_settings({"agents": choices.get("agents", [])}).agents
    names = [t for t in texts if guests and re.fullmatch(NAME_PATTERN, t) and "." not in t]
    for name in names:
        check_name(name)
    specs = parse_agents(text for text in texts if text not in names)
    choices = {key: value for key, value in choices.items() if key != "agents"}
    if texts:
        choices["agents"] = [*(f"{name}={name}" for name in names), *(s.text() for s in specs)]
    defaults = {} if guests else {"agents": [f"{name}={name}" for name in DESK_AGENTS]}
    if run is None:
        return load_settings(defaults | choices)
    return settle_settings(run, choices, defaults, notice)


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
