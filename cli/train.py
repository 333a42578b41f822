"""The `train` command."""

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from ..simulator.support.errors import InputError
from . import options
from .output import notice, print_json, progress

# A checkpoint goes on under the settings that it was trained with.
CONTINUED = ("market", "costs", "risk", "exploration", "rehearsal")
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
    from ..agents.registry import parse_agent
    from ..agents.runner import Runner
    from ..research import training
    from ..simulator.journal.experience import read_terms
    from ..simulator.markets.feed import Feed
    from ..simulator.support.durable import check_writable

    flags = {"market": market, "seed": seed, "ticks": ticks, "timezone": timezone}
    settings = options.settings_from(config, pairs, CONTINUED, agents=[agent], **flags)
    settings = settings.changed({"learning.keep_learning": True})
    spec = parse_agent(agent)
    out = out or _unused(spec.name)
    check_writable(out, is_checkpoint)
    if source and market:
        raise InputError("--from trains on the run's own market. Leave out --market.")
    if source:
        terms, lessons = read_terms(source), training.lessons_of(source)
    else:
        feed = Feed(settings)
        terms, lessons = feed.terms, None
        for line in feed.market.notices:
            notice(line)
    notice(terms.describe())
    runner = Runner(spec, terms, settings)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(threads)

    training.warm_up(spec, settings)
    try:
        with progress(f"Training {spec.name}") as show:
            result = training.train(
                runner,
                steps=steps,
                seconds=seconds,
                span=(0, settings.ticks and settings.ticks + 1),
                lessons=lessons,
                report=lambda so_far, done: show(done, _sketch(so_far.curve[-30:])),
            )
    except KeyboardInterrupt:
        # Half a training must not take the place of a whole one.
        partial = _unused(f"{out.with_suffix('')}-interrupted")
        runner.save(partial)
        again = shlex.join(["tickdesk", "train", str(partial), "--out", str(out)])
        notice(f"Interrupted. `{again}` goes on from here.")
        raise
    runner.save(out)
    for warning in result.warnings:
        notice(warning)
    if as_json:
        print_json(vars(result) | {"checkpoint": str(out), "metrics": runner.agent.metrics()})
        return
    if result.curve:
        print(f"Reward per tick while exploring: {_sketch(result.curve)}")
    print(
        f"{spec.name} took {result.steps:,} steps in {result.seconds:.1f} s and spent "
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
    # The first, clueless steps would flatten all the others.
    low = sorted(rewards)[len(rewards) // 20]
    step = (max(rewards) - low) / (len(BARS) - 1) or 1.0
    bars = "".join(BARS[max(round((reward - low) / step), 0)] for reward in rewards)
    return f"{rewards[0]:,.4g} {bars} {rewards[-1]:,.4g}"
