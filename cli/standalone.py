"""`tickdesk join` and `serve`: one process of a desk, with no supervisor."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ..simulator.journal.folder import (
    DESK_LOCK,
    RUNS,
    RunFolder,
    check_platform,
    fresh_run,
    has_journal,
    hold,
    is_running,
    read_processes,
    running_run,
)
from ..simulator.support.errors import InputError
from . import options
from .accounts import print_accounts
from .output import notice, print_json, running_agents

Bind = Annotated[str, typer.Option("--bind", metavar="ADDRESS", help="For metrics and the page.")]
MetricsPort = Annotated[
    int, typer.Option("--metrics-port", min=0, max=65_535, help="0 takes any free port.")
]
Advertise = Annotated[
    str | None, typer.Option("--advertise", metavar="HOST", help="Where Prometheus finds it.")
]


class Service(StrEnum):
    market = "market"
    execution = "execution"
    monitor = "monitor"


def join(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help=options.AGENT_HELP)],
    run: Annotated[
        Path | None,
        typer.Option("--run", metavar="DIR", help="Default: the one running under ./runs."),
    ] = None,
    broker: options.Broker = None,
    desk: options.Desk = None,
    state: Annotated[
        Path,
        typer.Option("--state", metavar="DIR", help="With --broker: where checkpoints are kept."),
    ] = RUNS / "joined",
    credentials: Annotated[
        bool,
        typer.Option("--credentials", help="Only print the login for an account named AGENT."),
    ] = False,
    bind: Bind = "127.0.0.1",
    metrics_port: MetricsPort = 0,
    advertise: Advertise = None,
    as_json: options.Json = False,
) -> None:
    """Add an agent to a running desk. It may leave, and come back to its account."""
    check_platform()
    import uvloop

    from ..agents.registry import parse_agent
    from ..services import standalone
    from ..services.bus.address import BrokerAddress, Credentials
    from ..services.bus.client import MetricsEndpoint
    from ..services.process import set_up_log, set_up_sentences
    from ..simulator.journal.control import read_status
    from ..simulator.support.names import check_name

    if credentials:
        check_name(agent)
        return print_json(Credentials.read(_running(run)).handout(agent))
    spec, endpoint = parse_agent(agent), MetricsEndpoint(bind, metrics_port, advertise)
    with running_agents():
        spec.preload()
    if broker and not run:
        set_up_log(spec.name)
        address = BrokerAddress.parse(broker, desk)
        with running_agents():
            return uvloop.run(
                standalone.join_broker(address, spec, endpoint, state, search=not desk)
            )
    run = _running(run)
    if spec.name in read_processes(run)["services"]:
        raise InputError(
            f"The desk runs a {spec.name} of its own. Write NAME={agent} to add another."
        )
    set_up_sentences()
    notice(f"{spec.name} joins {run}. Ctrl-C saves it and leaves; its positions stay.")
    folder = RunFolder(run)
    with running_agents():
        uvloop.run(standalone.join_run(folder, spec, endpoint))
    summary = read_status(folder.path)
    own = {name: account for name, account in summary["agents"].items() if name == spec.name}
    print_accounts({"ticks": summary["ticks"], "agents": own}, as_json)


def serve(
    service: Annotated[Service, typer.Argument(help="The one service to run.")],
    broker: options.Broker = None,
    desk: options.Desk = None,
    run: options.Run = None,
    market: options.Market = None,
    agent: Annotated[
        list[str] | None,
        typer.Option("--agent", metavar="NAME", help="An account to wait for at the start."),
    ] = None,
    ticks: options.Ticks = None,
    seed: options.Seed = None,
    clock: options.Clock = None,
    speed: options.Speed = None,
    port: options.Port = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="A further name for the live page."),
    ] = None,
    bind: Bind = "127.0.0.1",
    metrics_port: MetricsPort = 0,
    advertise: Advertise = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Run one service, for containers. Execution holds the settings and the run."""
    check_platform()
    import uvloop

    from ..services.bus.address import DEFAULT_PORT, BrokerAddress
    from ..services.bus.client import Bus, MetricsEndpoint
    from ..services.process import set_up_log, until_stopped

    if not broker:
        raise InputError("A single service needs a broker. Give --broker mqtt://HOST:PORT.")
    endpoint = MetricsEndpoint(bind, metrics_port, advertise)
    bus = Bus(BrokerAddress.parse(broker, desk), service.value, endpoint)
    set_up_log(service.value)
    if service == "monitor":
        from ..services.monitor.service import run_monitor

        work = run_monitor(bus, bind, DEFAULT_PORT if port is None else port, allow_host or ())
        uvloop.run(until_stopped(bus, work))
        return
    choices = options.choices_from(
        config,
        pairs,
        market=market,
        agents=agent,
        ticks=ticks,
        seed=seed,
        timezone=timezone,
        clock=clock,
        speed=speed,
    )
    if service == "market":
        from ..services.market import MarketService

        uvloop.run(until_stopped(bus, MarketService(bus, run, choices).run()))
        return

    from ..services.execution.service import Execution
    from ..simulator.journal.control import read_status
    from .trading import run_settings

    run = run or fresh_run()
    with hold(run, DESK_LOCK):
        settings = run_settings(run, choices, guests=True)
        folder = RunFolder(run)
        expected = dict.fromkeys(text.partition("=")[0] for text in settings.agents)
        execution = Execution(bus, folder, settings, expected, launch="serve")
        uvloop.run(until_stopped(bus, execution.run(shared=True)))
    if has_journal(folder.path):
        print_accounts(read_status(folder.path), as_json)


def _running(run: Path | None) -> Path:
    found = run or running_run("Choose one with --run.")
    if found is None or not is_running(found):
        raise InputError(
            f"No desk is running {f'on {run}' if run else f'under ./{RUNS}'}. Start one with "
            "`tickdesk up`, or point to one with --run DIR or --broker URL."
        )
    return found
