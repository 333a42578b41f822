"""`tickdesk up` and `replay`."""

from typing import Annotated

import typer

from ..simulator.journal.folder import check_platform
from ..simulator.support.lazy import importing
from . import options


def up(
    market: options.Market = None,
    agent: options.Agents = None,
    ticks: options.Ticks = None,
    seed: options.Seed = None,
    run: options.Run = None,
    clock: options.Clock = None,
    speed: options.Speed = None,
    broker: options.Broker = None,
    desk: options.Desk = None,
    port: options.Port = None,
    timezone: options.Timezone = None,
    trained_until: options.TrainedUntil = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Run the desk: broker, market, execution, monitor and one process per agent."""
    check_platform()
    with importing():
        from .launch import launch

    choices = options.choices_from(
        config,
        pairs,
        market=market,
        agents=agent,
        ticks=ticks,
        seed=seed,
        timezone=timezone,
        trained_until=trained_until,
        clock=clock,
        speed=speed,
    )
    launch(run, choices, broker, desk, port, grafana=True, as_json=as_json)


def replay(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A data file, a folder, sp500, or an earlier run.")
    ],
    follow: Annotated[
        bool, typer.Option("--follow", help="Go on as rows are added to the file.")
    ] = False,
    agent: options.Agents = None,
    ticks: options.Ticks = None,
    seed: options.Seed = None,
    run: options.Run = None,
    clock: options.Clock = None,
    speed: options.Speed = None,
    broker: options.Broker = None,
    desk: options.Desk = None,
    port: options.Port = None,
    timezone: options.Timezone = None,
    trained_until: options.TrainedUntil = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Run the desk on a file or an earlier run. Without --speed, it waits for every agent."""
    check_platform()
    with importing():
        from .launch import launch

    choices = options.choices_from(
        config,
        pairs,
        market=file,
        agents=agent,
        ticks=ticks,
        seed=seed,
        timezone=timezone,
        trained_until=trained_until,
        clock=clock,
        speed=speed,
    )
    if follow:
        choices["desk.follow"] = True
    choices.setdefault("desk.clock", "lockstep")
    launch(run, choices, broker, desk, port, grafana=False, as_json=as_json)
