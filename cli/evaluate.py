"""The commands that give a verdict, and a page for a finished run."""

import sys
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer

from ..simulator.support.errors import InputError
from . import options
from .output import notice, print_json, print_table, progress

LONGEST_SCHEDULE = 13
AgentList = Annotated[list[str] | None, typer.Argument(metavar="AGENT...", help=options.AGENT_HELP)]
Seeds = Annotated[int | None, typer.Option(help="Trainings and runs of each agent (3).")]
Report = Annotated[
    Path | None, typer.Option("--report", metavar="FILE.html", help="Write a page of charts.")
]


def evaluate(
    agents: AgentList = None,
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
    as_json: options.Json = False,
) -> None:
    """Say whether agents have an edge: out of sample, after costs, against baselines."""
    from ..agents.registry import parse_agents
    from ..research import evaluation
    from ..research.evaluation.folds import choose_folds
    from ..research.report import write_report

    settings = options.settings_from(
        config,
        pairs,
        agents=[*(agents or ()), *(agent or ())],
        market=market,
        seed=seed,
        ticks=ticks,
        timezone=timezone,
        seeds=seeds,
        steps=steps,
        seconds=seconds,
    )
    if not settings.agents:
        raise InputError("Name at least one agent, as in: tickdesk evaluate dqn --market signal")
    check_page(page)
    specs = parse_agents(settings.agents)
    # What an agent prints is no result.
    with redirect_stdout(sys.stderr):
        folds = choose_folds(settings, specs)
        for line in folds.notices:
            notice(line)
        with progress("Evaluating") as show:
            findings = evaluation.evaluate(specs, settings, folds, show)
    for name, figures in findings["agents"].items():
        for warning in figures["warnings"]:
            notice(f"{name}: {warning}")
    if as_json:
        print_json(evaluation.without_charts(findings))
    else:
        print_findings(findings)
    if page:
        write_report(page, "evaluation", findings)
        notice(f"Wrote {page}")


def report(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run's folder.")],
    page: Annotated[Path, typer.Argument(metavar="FILE.html", help="The page to write.")],
) -> None:
    """Write one page of charts for a run."""
    from ..research.evaluation.finished_run import findings_of_run
    from ..research.report import write_report

    check_page(page)
    write_report(page, "run", findings_of_run(run))
    notice(f"Wrote {page}")


def check_page(page: Path | None) -> None:
    from ..research.report.page import is_report
    from ..simulator.support.durable import check_writable

    if page is None:
        return
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A report is a web page, so {page} must end in .html.")
    check_writable(page, is_report)


def print_findings(findings: Mapping[str, Any]) -> None:
    from ..research.evaluation.tables import COSTS, RESULTS, account_table, scope

    print(scope(findings), end="\n\n")
    for keys in (RESULTS, COSTS):
        print_table(*account_table(findings, keys))
        print()
    for name, figures in (findings["agents"] | findings["baselines"]).items():
        if 1 < len(held := figures["charts"]["schedule"] or ()) <= LONGEST_SCHEDULE:
            print(f"{name} holds, trade by trade: {', '.join(f'{share:.0%}' for share in held)}")
    for name, figures in findings["agents"].items():
        print(f"{name}: {figures['verdict'].upper()}. {figures['reason']}")
