"""The `train` command."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ..simulator.support.errors import InputError
from ..simulator.support.text import printable
from . import options
from .output import notice, print_json, progress, running_agents

BARS = "▁▂▃▄▅▆▇█"


def train(
    agent: Annotated[str, typer.Argument(metavar="AGENT", help=options.AGENT_HELP)],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The checkpoint to write (NAME.pt).")
    ] = None,
    steps: options.Steps = None,
    seconds: options.Seconds = None,
    threads: Annotated[int, typer.Option(min=1, max=256, help="Threads for the networks.")] = 1,
    source: Annotated[
        Path | None,
        typer.Option("--from", metavar="RUN", help="Learn from a run's journal alone."),
    ] = None,
    market: options.Market = None,
    config: options.Config = None,
    pairs: options.Set = None,
    seed: options.Seed = None,
    ticks: options.Ticks = None,
    timezone: options.Timezone = None,
    as_json: options.Json = False,
) -> None:
    """Train an agent in one process, and save it as a checkpoint."""
    from ..agents.checkpoint import is_checkpoint
    from ..research.trainer import Trainer
    from ..simulator.support.durable import check_writable

    flags = {"market": market, "seed": seed, "ticks": ticks, "timezone": timezone}
    choices = options.choices_from(config, pairs, agents=[agent], **flags)
    if source and market:
        raise InputError("--from trains on the run's own market. Leave out --market.")
    with running_agents():
        trainer = Trainer(choices, source, threads)
        runner = trainer.runner
        out = out or _unused(runner.name)
        check_writable(out, is_checkpoint)
        for line in trainer.notices:
            notice(line)
        try:
            with progress(f"Training {runner.name}") as show:
                result = trainer.train(
                    steps, seconds, lambda so_far, done: show(done, _sketch(so_far.curve[-30:]))
                )
        except KeyboardInterrupt:
            # Half a training must not take the place of a whole one.
            partial = _unused(f"{out.with_suffix('')}-interrupted")
            runner.save(partial)
            again = shlex.join(["tickdesk", "train", str(partial), "--out", str(out)])
            notice(f"Interrupted. `{again}` goes on from here.")
            raise
        runner.save(out)
        metrics, findings = runner.metrics(), runner.findings()
    for warning in result.warnings:
        notice(warning)
    if as_json:
        extras = {"checkpoint": str(out), "metrics": metrics, "findings": findings}
        return print_json(vars(result) | extras)
    if findings:
        print(printable(findings["sentence"]))
    if result.curve:
        print(f"Reward per tick while exploring: {_sketch(result.curve)}")
    print(
        f"{runner.name} took {result.steps:,} steps in {result.seconds:.1f} s and spent "
        f"{result.exploration_spent:,.2f} on exploration. Saved as {out}."
    )


def _unused(name: str) -> Path:
    """A name that the user did not choose must not overwrite a file."""
    path, number = Path(f"{name}.pt"), 1
    while path.exists():
        number += 1
        path = Path(f"{name}-{number}.pt")
    return path


def _sketch(curve: Sequence[tuple[int, float, float]]) -> str:
    rewards = [reward for _, _, reward in curve]
    if not rewards:
        return ""
    # The first, clueless steps would flatten all the others.
    low = sorted(rewards)[len(rewards) // 20]
    step = (max(rewards) - low) / (len(BARS) - 1) or 1.0
    bars = "".join(BARS[max(round((reward - low) / step), 0)] for reward in rewards)
    return f"{rewards[0]:,.4g} {bars} {rewards[-1]:,.4g}"
