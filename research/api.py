"""The Python API. Keywords are the commands' options, and bad input raises InputError."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import date
from typing import TYPE_CHECKING

from ..agents.built_in import LEARNERS
from ..agents.checkpoint import is_checkpoint
from ..agents.loading import frozen_runner
from ..agents.loop import play_tape
from ..agents.registry import parse_agent, parse_agents
from ..simulator.journal.folder import DESK_LOCK, has_journal, hold
from ..simulator.markets.naming import market_names
from ..simulator.settings import load_settings
from ..simulator.support.durable import check_writable
from ..simulator.support.errors import InputError
from ..simulator.support.isolation import private_variables, taking_turns
from ..simulator.support.plugins import IN_MEMORY
from .arguments import (
    Agents,
    AnyMarket,
    Choices,
    OneAgent,
    Place,
    agent_text,
    as_path,
    choices_of,
)
from .backtest import Backtest
from .choices import research_settings, trading_settings
from .evaluated import Evaluation
from .results import BacktestResult, Recording, StoredRun
from .trained import TrainedAgent
from .trainer import Trainer

if TYPE_CHECKING:
    from ..simulator.files import History

log = logging.getLogger("tickdesk")


def backtest(
    agents: Agents | None = None,
    market: AnyMarket = None,
    *,
    settings: Choices | None = None,
    ticks: int | None = None,
    seed: int | None = None,
    run: Place | None = None,
    timezone: str | None = None,
    trained_until: str | date | None = None,
    config: Place | None = None,
) -> BacktestResult:
    """Trade one account for each agent. Given `run`, journal to that folder, or resume it."""
    flags = {"ticks": ticks, "seed": seed, "timezone": timezone, "trained_until": trained_until}
    choices = choices_of(agents, market, settings, config, **flags)
    folder = None if run is None else as_path(run, "run")
    with hold(folder, DESK_LOCK) if folder else nullcontext():
        chosen = trading_settings(folder, choices, log.info)
        classes = sum(IN_MEMORY in text for text in chosen.agents)
        with _working(chosen.agents), private_variables(classes > 1):
            test = Backtest(chosen, folder, log.warning)
            record = StoredRun(folder) if folder else Recording(chosen, test.feed, test.decisions)
            # A run is saved whole before the interrupt goes on. Else it may strike at once.
            with test.stopped_by(signal.SIGINT) if folder else nullcontext():
                summary = test.trade(
                    lambda *_: None, record.play if isinstance(record, Recording) else play_tape
                )
    if test.stopping:
        raise KeyboardInterrupt
    return BacktestResult(summary, record, test.notices)


def train(
    agent: OneAgent,
    market: AnyMarket = None,
    *,
    settings: Choices | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    ticks: int | None = None,
    seed: int | None = None,
    threads: int = 1,
    out: Place | None = None,
    from_run: Place | None = None,
    timezone: str | None = None,
    config: Place | None = None,
) -> TrainedAgent:
    """Train an agent on a market, or on the journal of `from_run`. Given `out`, save it there."""
    flags = {"ticks": ticks, "seed": seed, "timezone": timezone}
    choices = choices_of(agent_text(agent), market, settings, config, **flags)
    limits = load_settings(choices_of(None, None, None, None, steps=steps, seconds=seconds))
    if not (isinstance(threads, int) and threads > 0):
        raise InputError(f"threads cannot be {threads!r}: give a whole number from 1.")
    if from_run is not None and market is not None:
        raise InputError("from_run trains on the run's own market. Leave out the market.")
    if out is not None:
        check_writable(as_path(out, "out"), is_checkpoint)
    with _working(choices["agents"]):
        trainer = Trainer(choices, None if from_run is None else as_path(from_run, "run"), threads)
        training = trainer.train(limits.evaluation.steps, limits.evaluation.seconds)
        trained = TrainedAgent(trainer.runner, training, trainer.notices)
    for warning in training.warnings:
        log.warning(warning)
    if out is not None:
        trained.save(out)
    return trained


def evaluate(
    agents: Agents,
    market: AnyMarket = None,
    *,
    settings: Choices | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    seconds: float | None = None,
    ticks: int | None = None,
    seed: int | None = None,
    report: Place | None = None,
    timezone: str | None = None,
    trained_until: str | date | None = None,
    config: Place | None = None,
) -> Evaluation:
    """Say whether agents have an edge: out of sample, after costs and against baselines.

    Given a run's folder in place of agents, say so of what its frozen agents really did.
    """
    from . import evaluation
    from .report import check_page

    flags = {"ticks": ticks, "seed": seed, "timezone": timezone, "trained_until": trained_until}
    flags |= {"seeds": seeds, "steps": steps, "seconds": seconds}
    choices = choices_of(agents, market, settings, config, **flags)
    if report is not None:
        check_page(as_path(report, "report"))
    if isinstance(agents, str | os.PathLike) and has_journal(run := as_path(agents, "run")):
        del choices["agents"]
        result = Evaluation(evaluation.evaluate_run(run, choices))
    else:
        chosen = research_settings(choices)
        if not chosen.agents:
            raise InputError('Name at least one agent, such as "momentum", or a run.')
        with _working(chosen.agents), private_variables():
            result = Evaluation(evaluation.evaluate(parse_agents(chosen.agents), chosen))
    if report is not None:
        result.report(report)
    return result


def inspect(
    data: AnyMarket,
    *,
    settings: Choices | None = None,
    timezone: str | None = None,
    config: Place | None = None,
) -> "History":
    """Say what was understood of a file or a frame, and which rows were dropped."""
    from ..simulator.markets.recorded.inspection import inspect_data

    choices = choices_of(None, None, settings, config, timezone=timezone)
    return inspect_data(market_names(data), load_settings(choices))


def open_run(run: Place) -> BacktestResult:
    """Read a run's folder, whether its desk has stopped or not."""
    from ..simulator.journal.control import read_status

    folder = as_path(run, "open_run")
    return BacktestResult(read_status(folder), StoredRun(folder), [])


def load(
    checkpoint: Place, code: OneAgent | None = None, *, settings: Choices | None = None
) -> TrainedAgent:
    """Open a checkpoint. It holds no code, so one of your own agent needs its class or file."""
    path = as_path(checkpoint, "load")
    spec = parse_agent(f"{agent_text(code)}@{path}" if code else str(path))
    if spec.checkpoint is None:
        raise InputError(f"{path} is no checkpoint. Make one with train().")
    return TrainedAgent(frozen_runner(spec, choices_of(None, None, settings, None)), None, [])


@contextmanager
def _working(agents: Sequence[str]) -> Iterator[None]:
    """Keep torch to one thread, as the commands do, so that both give the same results."""
    for spec in parse_agents(agents):
        if spec.kind in LEARNERS:
            spec.preload()
    torch = sys.modules.get("torch")
    threads = torch and torch.get_num_threads()
    try:
        if torch:
            torch.set_num_threads(1)
        with taking_turns():
            yield
    finally:
        if torch:
            torch.set_num_threads(threads)
