"""The command that searches over agents, markets and settings."""

from pathlib import Path
from typing import Annotated

import typer

from ..simulator.support.errors import InputError
from ..simulator.support.text import counted
from . import options
from .evaluate import Report, Seeds
from .output import notice, print_json, print_table, progress, running_agents

SHOWN_TRIALS = 20


def sweep(
    agents: options.AgentList = None,
    market: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME|FILE", help="Repeat it for several; each has its own winner."),
    ] = None,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="A list, as in A,B,C, or a range, LOW..HIGH."),
    ] = None,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Draw this many at random, in place of the grid.")
    ] = None,
    seeds: Seeds = None,
    steps: options.Steps = None,
    seconds: options.Seconds = None,
    workers: Annotated[
        int | None, typer.Option(min=1, max=1_024, help="Local cores to use (all).")
    ] = None,
    address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A Ray cluster to use instead.")
    ] = None,
    run: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The sweep's folder, resumed if it exists.")
    ] = None,
    page: Report = None,
    agent: options.Agents = None,
    config: options.Config = None,
    pairs: options.Set = None,
    seed: options.Seed = None,
    ticks: options.Ticks = None,
    timezone: options.Timezone = None,
    trained_until: options.TrainedUntil = None,
    as_json: options.Json = False,
) -> None:
    """Search over agents, markets and settings, and confirm the winner on unseen data."""
    from ..agents.registry import parse_agents
    from ..research.evaluation import without_charts
    from ..research.report import check_page
    from ..research.sweep import results
    from ..research.sweep.cluster import LARGEST_SHIPMENT, require_ray
    from ..research.sweep.search import Sweep
    from ..research.sweep.space import make_trials, parse_axes

    if address:
        require_ray()
    settings = options.settings_from(
        config,
        pairs,
        agents=[*(agents or ()), *(agent or ())],
        market=market and market[0],
        seed=seed,
        ticks=ticks,
        timezone=timezone,
        seeds=seeds,
        steps=steps,
        seconds=seconds,
        trained_until=trained_until,
    )
    if not settings.agents:
        raise InputError("Name an agent, as in: tickdesk sweep dqn --vary learning.rate=0.5,1,2")
    if address and workers:
        raise InputError("--workers counts local cores, and a cluster has its own. Leave it out.")
    if page:
        check_page(page)
    specs, markets = parse_agents(settings.agents), market or [settings.market.name]
    with running_agents():
        search = Sweep(make_trials(settings, specs, markets, parse_axes(vary or ()), trials), run)
    folder, done = search.folder.path, len(search.rows)
    notice(
        f"{counted(len(search.trials), 'trial')} in {folder}" + (f", {done:,} done" if done else "")
    )
    if address and search.inputs.size() > LARGEST_SHIPMENT:
        notice("The files are too large to ship, so every node must have them at the same paths.")
    try:
        with running_agents(), progress("Sweeping") as show:
            result = search.run(address, workers, show)
    except KeyboardInterrupt:
        notice("Stopped. Finished trials are kept: repeat the command to go on.")
        raise typer.Exit(130) from None

    table, page = folder / "table.csv", page or folder / "report.html"
    results.write_table(table, result["trials"])
    results.write_sweep_report(page, result)
    if failed := [row for row in result["trials"] if row["error"]]:
        notice(f"{len(failed):,} failed, first trial {failed[0]['trial']}: {failed[0]['error']}")
    notice(f"Wrote {table} and {page}")
    if as_json:
        print_json(without_charts(result) | {"table": str(table), "report": str(page)})
        return
    for name, rows, winner in results.by_market(result):
        shown = rows[:SHOWN_TRIALS]
        print(f"{name}: {results.describe_rows(len(shown), len(rows))}\n")
        print_table(*results.trial_table(shown))
        if winner:
            print(f"\nThe winner is {results.describe_winner(winner)}.")
            print(f"On unseen data: {winner['verdict'].upper()}. {winner['reason']}\n")
