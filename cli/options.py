"""Options that several commands share. Importing this loads nothing heavy."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..agents.built_in import BUILT_IN
from ..simulator.markets import MARKETS
from ..simulator.support.errors import InputError

if TYPE_CHECKING:
    from ..simulator.settings import Settings

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE", help="TOML settings.")]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Any setting, such as costs.fee_bps=1."),
]
Market = Annotated[
    str | None,
    typer.Option(
        "--market",
        metavar="NAME|FILE",
        help="A data file, a run, file.py:Class, exchange:SYMBOLS, or one of: "
        f"{', '.join(MARKETS)}. The first is the default.",
    ),
]
AGENT_HELP = (
    f"A checkpoint, file.py:Class, column:NAME, weights:NAME, or one of: "
    f"{', '.join(BUILT_IN)}. NAME=AGENT renames it."
)
Agents = Annotated[list[str] | None, typer.Option("--agent", metavar="AGENT", help=AGENT_HELP)]
AgentList = Annotated[list[str] | None, typer.Argument(metavar="AGENT...", help=AGENT_HELP)]
Seed = Annotated[int | None, typer.Option("--seed", help="The same seed gives the same run.")]
Ticks = Annotated[
    int | None, typer.Option("--ticks", help="Ticks to trade, counted from the run's start.")
]
Timezone = Annotated[
    str | None,
    typer.Option("--timezone", metavar="ZONE", help="Of a file's times that have none (UTC)."),
]
TrainedUntil = Annotated[
    str | None,
    typer.Option(
        "--trained-until",
        metavar="TIME",
        help="The end of what the agents were fitted to elsewhere. Only later ticks count.",
    ),
]
Run = Annotated[
    Path | None,
    typer.Option("--run", metavar="DIR", help="The run's folder. An existing run is resumed."),
]
Steps = Annotated[
    int | None, typer.Option("--steps", min=1, help="Steps to train: ticks times instruments.")
]
Seconds = Annotated[float | None, typer.Option("--seconds", min=0.001, help="Time to train.")]
Clock = Annotated[
    str | None,
    typer.Option("--clock", metavar="live|lockstep", help="Whether the market waits for agents."),
]
Broker = Annotated[
    str | None,
    typer.Option(
        "--broker",
        metavar="URL",
        envvar="TICKDESK_BROKER",
        help="mqtt[s]://USER:PASSWORD@HOST:PORT. The password may be in TICKDESK_PASSWORD.",
    ),
]
Desk = Annotated[
    str | None,
    typer.Option(
        "--desk", metavar="NAME", envvar="TICKDESK_DESK", help="Its name on a shared broker."
    ),
]
Port = Annotated[
    int | None, typer.Option("--port", min=0, max=65_535, help="The live page's port (8400).")
]
Speed = Annotated[
    float | None, typer.Option("--speed", metavar="X", help="Run at X times real time.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def choices_from(config: Path | None, pairs: list[str] | None, **flags: Any) -> dict[str, Any]:
    """Return what the user chose, by dotted key. Flags win over --set, and that over the file."""
    from ..simulator.settings import read_choices
    from ..simulator.settings.flags import flag_choices

    choices = read_choices(config, pairs or ()) | flag_choices(**flags)
    if flags.get("speed") is not None and flags.get("clock") == "lockstep":
        raise InputError("--speed needs the live clock, since lockstep waits. Leave one out.")
    if "desk.speed" in choices and not flags.get("clock"):
        choices["desk.clock"] = "live"
    return choices


def settings_from(config: Path | None, pairs: list[str] | None, **flags: Any) -> "Settings":
    """With agents and no market, their checkpoints bring the market, its costs and its limits."""
    from ..simulator.settings import load_settings

    choices = choices_from(config, pairs, **flags)
    if "agents" not in flags:
        return load_settings(choices)
    from ..research.choices import research_settings

    return research_settings(choices)
