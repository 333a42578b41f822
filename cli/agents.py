"""The commands that start an agent of your own and test it."""

import shlex
from dataclasses import asdict
from typing import Annotated

import typer

from . import options
from .output import print_json, running_agents


def new_agent(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The file will be NAME.py.")],
    as_json: options.Json = False,
) -> None:
    """Write a one-file agent that works as it is."""
    from ..agents.authoring.template import write_agent

    reference = write_agent(name)
    file = reference.rpartition(":")[0]
    if as_json:
        return print_json({"file": file, "agent": reference})
    word = shlex.quote(reference)
    print(f"Wrote {file}. Edit act(), then:")
    for command in ("check-agent", "backtest --agent", "evaluate", "join"):
        print(f"  tickdesk {command} {word}")


def check_agent(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help=options.AGENT_HELP)],
    config: options.Config = None,
    pairs: options.Set = None,
    market: options.Market = None,
    seed: options.Seed = None,
    timezone: options.Timezone = None,
    as_json: options.Json = False,
) -> None:
    """Test an agent against the contract. Exit status 1 if it fails."""
    from ..agents.authoring import checker
    from ..agents.registry import parse_agent

    settings = options.settings_from(
        config, pairs, agents=[agent], market=market, seed=seed, timezone=timezone
    )
    with running_agents():
        spec = parse_agent(agent)
        findings = list(checker.check_agent(spec, settings))
    passed = all(finding.passed for finding in findings)
    if as_json:
        checks = [asdict(finding) | {"remedy": finding.remedy} for finding in findings]
        print_json({"agent": spec.name, "passed": passed, "checks": checks})
    else:
        for finding in findings:
            print(f"{'ok' if finding.passed else 'FAIL':6}{finding.check:15}{finding.detail}")
            if finding.remedy:
                print(f"{'':21}{finding.remedy}")
        print(f"{spec.name} {'keeps' if passed else 'breaks'} the contract.")
    if not passed:
        raise typer.Exit(1)
