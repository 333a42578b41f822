"""Commands on a run's folder: status, audit, export, halt and resume."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..simulator.journal.folder import find_run, how_to_go_on
from ..simulator.support.text import counted
from . import options
from .accounts import print_accounts
from .output import notice, print_json, progress

RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")]
AnyRun = Annotated[
    Path | None,
    typer.Argument(metavar="RUN", help="Default: the one running under ./runs, or the latest."),
]
Account = Annotated[
    str | None,
    typer.Option("--agent", metavar="NAME", help="One account, not the whole desk."),
]


class Table(StrEnum):
    fills = "fills"
    equity = "equity"
    positions = "positions"


def status(run: AnyRun = None, as_json: options.Json = False) -> None:
    """Show a run's accounts and processes."""
    from ..simulator.journal.control import read_status

    run = find_run(run)
    state = read_status(run)
    if not as_json:
        market = state["market"] or "no ticks yet"
        print(f"{run}: {market}, {'running' if state['running'] else 'stopped'}")
        pids = [f"{name} {about['pid']}" for name, about in state["services"].items()]
        if state["url"]:
            print(f"Live page: {state['url']}\nProcesses: {', '.join(pids)}")
    print_accounts(state, as_json)


def audit(run: AnyRun = None, as_json: options.Json = False) -> None:
    """Recompute every account from the journal, and name the first difference."""
    from ..simulator.journal.audit import audit as recompute

    run = find_run(run)
    with progress("Audit") as show:
        result = recompute(run, show)
    if as_json:
        print_json(result)
    elif result["ok"]:
        print(
            f"The journal of {run} adds up: ticks {result['first_tick']:,} to {result['ticks']:,}, "
            f"{counted(len(result['agents']), 'account')}, {counted(result['fills'], 'fill')}."
        )
    else:
        print(f"The journal does not add up. First difference: {result['difference']}.")
    raise typer.Exit(0 if result["ok"] else 1)


def export(
    run: RunFolder,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Ending in .csv or .parquet.")],
    table: Annotated[
        Table | None,
        typer.Option("--table", help="Default: the one that FILE is named after, or the fills."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Write a run's fills, equity or positions as CSV or Parquet."""
    from ..simulator.journal.export import export_table

    name = (table or Table.__members__.get(file.stem.lower(), Table.fills)).value
    count = export_table(run, file, name)
    if as_json:
        print_json({"file": str(file), name: count})
    else:
        print(f"Wrote {count:,} {name if name == 'fills' else f'rows of {name}'} to {file}.")


def halt(run: AnyRun = None, account: Account = None, as_json: options.Json = False) -> None:
    """Close positions at the next tick, and refuse orders until `resume`."""
    _command(find_run(run), "halt", account, as_json)


def resume(run: AnyRun = None, account: Account = None, as_json: options.Json = False) -> None:
    """Lift a halt. A stopped desk is started again by `up --run RUN`."""
    _command(find_run(run), "resume", account, as_json)


def _command(run: Path, kind: str, account: str | None, as_json: bool) -> None:
    from ..simulator.journal.control import command, read_status

    if not command(run, kind, account):
        notice(f"The desk has not answered. The {kind} is on file, and holds as soon as it does.")
        raise typer.Exit(1)
    state = read_status(run)
    notice(f"{account or run} is {'halted' if kind == 'halt' else 'free to trade'}.")
    if not state["running"]:
        notice(f"Its desk is not running: {how_to_go_on(run)}")
    print_accounts(state, as_json)
