"""The commands that give a verdict, and a page for a finished run."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from ..simulator.support.errors import InputError
from ..simulator.support.text import printable
from . import options
from .output import notice, print_json, print_table, progress, running_agents

LONGEST_SCHEDULE = 13
Seeds = Annotated[int | None, typer.Option(help="Trainings and runs of each agent (3).")]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write a page of charts.")
]


def evaluate(
    agents: options.AgentList = None,
    market: options.Market = None,
    agent: options.Agents = None,
    page: Report = None,
    seeds: Seeds = None,
    steps: options.Steps = None,
    seconds: options.Seconds = None,
    config: options.Config = None,
    pairs: options.Set = None,
    seed: options.Seed = None,
    ticks: options.Ticks = None,
    timezone: options.Timezone = None,
    trained_until: options.TrainedUntil = None,
    as_json: options.Json = False,
) -> None:
    """Say whether agents have an edge: out of sample, after costs, against baselines.

    Given a run's folder in place of agents, it says so of what the run's frozen agents really did.
    """
    from ..agents.registry import parse_agents
    from ..research import evaluation
    from ..research.report import check_page, write_report
    from ..simulator.journal.folder import has_journal

    names = [*(agents or ()), *(agent or ())]
    flags = {"market": market, "seed": seed, "ticks": ticks, "timezone": timezone, "seeds": seeds}
    flags |= {"steps": steps, "seconds": seconds, "trained_until": trained_until}
    run = next((Path(name) for name in names if has_journal(Path(name))), None)
    if page:
        check_page(page)
    if run and len(names) > 1:
        raise InputError(f"{run} is a run, which is evaluated alone. For its ticks, give --market.")
    if run:
        findings = evaluation.evaluate_run(run, options.choices_from(config, pairs, **flags))
    else:
        settings = options.settings_from(config, pairs, agents=names, **flags)
        if not settings.agents:
            raise InputError("Name an agent or a run, as in: tickdesk evaluate dqn --market signal")
        with running_agents(), progress("Evaluating") as show:
            specs = parse_agents(settings.agents)
            findings = evaluation.evaluate(specs, settings, show, notice, curves=bool(page))
    if as_json:
        print_json(evaluation.without_charts(findings))
    else:
        print_findings(findings)
    if page:
        write_report(page, findings)
        notice(f"Wrote {page}")


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")],
    page: Annotated[Path, typer.Argument(metavar="FILE.html", help="The page to write.")],
) -> None:
    """Write one page of charts for a run."""
    from ..research.evaluation import findings_of_run
    from ..research.report import check_page, write_report

    check_page(page)
    write_report(page, findings_of_run(run))
    notice(f"Wrote {page}")


def print_findings(findings: Mapping[str, Any]) -> None:
    from ..research.evaluation import tables

    print(tables.scope(findings), end="\n\n")
    for table in (
        tables.spans_table(findings),
        tables.results_table(findings),
        tables.costs_table(findings),
        tables.makers_table(findings),
        tables.variants_table(findings),
    ):
        if table:
            print_table(*table)
            print()
    for name, figures in (findings["agents"] | findings["baselines"]).items():
        if 1 < len(held := figures["charts"]["schedule"] or ()) <= LONGEST_SCHEDULE:
            print(f"{name} holds, trade by trade: {', '.join(f'{share:.0%}' for share in held)}")
    for line in tables.halt_lines(findings):
        print(line)
    for name, figures in findings["agents"].items():
        if found := tables.forecast_line(figures):
            print(f"{name}: {printable(found)}")
    for name, figures in findings["agents"].items():
        print(f"{name}: {figures['verdict'].upper()}. {figures['reason']}")
