"""The command that shows what was understood of a data file."""

from typing import Annotated

import typer

from . import options
from .output import print_json


def inspect(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="Data files, folders, zips, or sp500."),
    ],
    timezone: options.Timezone = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Show what was understood of a data file, and which rows were dropped."""
    from ..simulator.markets.recorded.inspection import inspect_data

    history = inspect_data(files, options.settings_from(config, pairs, timezone=timezone))
    if as_json:
        return print_json(history.summary())
    print(history)
