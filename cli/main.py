"""The `tickdesk` command."""

import atexit
import gc
import logging
import os
import sys
from typing import Annotated

import typer

from ..simulator.support.errors import InputError
from ..simulator.support.lazy import import_named
from .output import forgiving_stderr, notice

# Each is a function of the same name, in the module given.
COMMANDS = {
    "Trade": {"up": "desk", "replay": "desk", "backtest": "backtest", "record": "record"},
    "Research": {"train": "train", "evaluate": "evaluate", "sweep": "sweep", "inspect": "data"},
    "Runs": {
        "status": "runs",
        "show": "show",
        "report": "evaluate",
        "audit": "runs",
        "export": "runs",
        "halt": "runs",
        "resume": "runs",
    },
    "Your own agents": {"new-agent": "agents", "check-agent": "agents", "join": "standalone"},
    "Containers": {"serve": "standalone"},
}
SERVICES = ("up", "replay", "join", "serve", "show", "record")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tickdesk {version('tickdesk')}")
        raise typer.Exit


def _tickdesk(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """A simulated trading desk for reinforcement-learning agents."""


def build_app(first_word: str | None = None) -> typer.Typer:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_tickdesk)
    every = [(panel, *entry) for panel, entries in COMMANDS.items() for entry in entries.items()]
    for panel, name, module in [entry for entry in every if entry[1] == first_word] or every:
        function = import_named(f".{module}:{name.replace('-', '_')}", __package__)
        app.command(name, rich_help_panel=panel)(function)
    return app


def main() -> None:
    # The networks are tiny: more threads only contend, and would make runs differ by machine.
    for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(pool, "1")
    sys.stderr = forgiving_stderr()
    first_word = sys.argv[1] if len(sys.argv) > 1 else None
    # Start-up makes half a million objects that live to the end: do not sift them all the while.
    # A service must sift, since every message leaves a little garbage.
    if first_word not in SERVICES:
        gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    log = logging.getLogger("tickdesk")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        build_app(first_word)(prog_name="tickdesk")
    except InputError as error:
        notice(f"tickdesk: {error}")
        sys.exit(2)


if __name__ == "__main__":
    main()
