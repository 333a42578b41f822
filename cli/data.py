"""The command that shows what was understood of a data file."""

from typing import Annotated, Any

import typer

from ..simulator.support.text import printable
from . import options
from .output import print_json

SHOWN_INSTRUMENTS = 20


def inspect(
    files: Annotated[
        list[str],
        typer.Argument(metavar="FILE...", help="CSV or Parquet files, folders, zips, or sp500."),
    ],
    timezone: options.Timezone = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Show what was understood of a data file, and which rows were dropped."""
    from ..simulator.files import read_history
    from ..simulator.markets.paths import split_paths
    from ..simulator.settings import validate
    from ..simulator.settings.files import FileSettings

    market = options.settings_from(config, pairs, timezone=timezone).market
    chosen = validate(FileSettings, market.parameters, "market.")
    paths = [path for name in files for path in split_paths(name)]
    history = read_history([*paths, *chosen.files], chosen)
    if as_json:
        return print_json(history.summary())
    print(_describe(history.summary(), history.describe_dropped()))


def _describe(summary: dict[str, Any], dropped: str) -> str:
    files, instruments = summary["files"], list(summary["instruments"].items())
    lines = [
        ("File", files[0] + (f" and {len(files) - 1:,} more" if files[1:] else "")),
        ("Kind", summary["kind"]),
        ("Layout", summary["layout"]),
        ("Columns", ", ".join(f"{role}={name}" for role, name in summary["columns"].items())),
        ("Rows", f"{summary['rows']:,}"),
        ("Dropped", dropped or "none"),
        ("From", summary["first_time"]),
        ("To", summary["last_time"]),
    ]
    for name, one in instruments[:SHOWN_INSTRUMENTS]:
        prices = f"{one['first_price']:.10g} to {one['last_price']:.10g}"
        lines.append(("Instrument", f"{name}: {one['usable_rows']:,} usable rows, {prices}"))
    if more := instruments[SHOWN_INSTRUMENTS:]:
        lines.append(("", f"and {len(more):,} more"))
    lines += [("Note", note) for note in summary["notes"]]
    return "\n".join(f"{label:<11}{printable(text)}" for label, text in lines)
