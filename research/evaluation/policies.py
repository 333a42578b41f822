"""Trains a learner for each seed and fold, on other cores where that is safe."""

import itertools
import multiprocessing
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...agents.built_in import LEARNERS
from ...agents.inheritance import code_settings
from ...agents.registry import AgentSpec
from ...agents.runner import Runner
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.plugins import is_class_reference
from ...simulator.support.randomness import for_agents
from ..processes import WAKE_SECONDS, process_pool, usable_cores
from ..training import train
from .folds import FEWEST_TICKS, Folds
from .learning_curve import GreedyCurve, LearningCurve

# An agent, a seed and a fold.
Key = tuple[AgentSpec, int, int]


@dataclass
class FoldTraining:
    exploration_spent: float = 0.0
    warnings: list[str] = field(default_factory=list)
    findings: dict[str, Any] | None = None
    curve: LearningCurve | None = None


class Policies:
    """Hands out a fresh, frozen agent for each fold.

    A built-in learner is trained once, and kept as a checkpoint in `folder`. A user's is trained
    whenever it is asked for, since it need not be able to save itself.
    """

    def __init__(self, settings: Settings, folds: Folds, folder: Path, curves: bool) -> None:
        self._settings, self._folds, self._folder, self._curves = settings, folds, folder, curves
        self._terms = Feed(settings, folds.stream).terms
        self._elsewhere: dict[Key, Future[FoldTraining]] = {}
        self._kept: dict[Key, FoldTraining] = {}

    def untrained(self, spec: AgentSpec, seed: int) -> Runner:
        return Runner(spec, self._terms, for_agents(self._settings.changed({"seed": seed})))

    def trained(self, spec: AgentSpec, seed: int, fold: int) -> tuple[Runner, FoldTraining]:
        key = spec, seed, fold
        if spec.kind not in LEARNERS:
            return self._train(*key)
        if key not in self._kept:
            job = self._elsewhere.get(key)
            while job and not job.done():
                wait([job], WAKE_SECONDS)
            try:
                self._kept[key] = job.result() if job else self.train_and_keep(key)
            except BrokenExecutor:
                raise InputError(
                    f"A process that was training {spec.name} died, perhaps for want of memory. "
                    "Set evaluation.workers=1 to train one at a time."
                ) from None
        runner = self.untrained(replace(spec, checkpoint=self._path(key)), seed)
        runner.freeze()
        return runner, self._kept[key]

    def train_and_keep(self, key: Key) -> FoldTraining:
        runner, training = self._train(*key)
        runner.save(self._path(key))
        return training

    def spread(self, specs: Sequence[AgentSpec], seeds: Sequence[int], stack: ExitStack) -> None:
        """Start every built-in learner's trainings, in the order in which they will be needed."""
        learners = [s for s in specs if s.kind in LEARNERS and s.name in self._folds.learners]
        folds = range(len(self._folds.bounds) - 1)
        keys = [
            (spec, seed, fold) for seed, fold, spec in itertools.product(seeds, folds, learners)
        ]
        workers = min(self._settings.evaluation.workers or usable_cores(), len(keys))
        if workers > 1 and _can_fork(self._settings):
            pool = stack.enter_context(process_pool(workers, "fork"))
            copy = Policies(self._settings, self._folds, self._folder, self._curves)
            self._elsewhere = {key: pool.submit(copy.train_and_keep, key) for key in keys}

    def _path(self, key: Key) -> Path:
        spec, seed, fold = key
        return self._folder / f"{spec.name}-{spec.kind}-{seed}-{fold}.pt"

    def _train(self, spec: AgentSpec, seed: int, fold: int) -> tuple[Runner, FoldTraining]:
        runner, chosen, result = (
            self.untrained(spec, seed),
            self._settings.evaluation,
            FoldTraining(),
        )
        past = None if self._terms.synthetic else self._folds.bounds[fold]
        if past is None or past >= FEWEST_TICKS:
            is_last = fold == len(self._folds.bounds) - 2
            greedy = GreedyCurve(runner, self._settings, past) if self._curves and is_last else None
            done = train(
                runner, steps=chosen.steps, seconds=chosen.seconds, span=(0, past), report=greedy
            )
            curve = greedy and greedy.finish(done)
            result = FoldTraining(done.exploration_spent, done.warnings, runner.findings(), curve)
        runner.freeze()
        return runner, result


@contextmanager
def policies_for(
    settings: Settings,
    folds: Folds,
    curves: bool,
    specs: Sequence[AgentSpec] = (),
    seeds: Sequence[int] = (),
) -> Iterator[Policies]:
    """The trainings of these agents and seeds are spread over the cores."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tickdesk-"))
        policies = Policies(settings, folds, Path(folder), curves)
        policies.spread(specs, seeds, stack)
        yield policies


def _can_fork(settings: Settings) -> bool:
    """A fork shares the file that has been read, and needs no guard in the user's script.

    It is not safe on macOS, beside a GPU, or for a user's code, which may use polars' threads.
    """
    torch = sys.modules.get("torch")
    markets = (settings.market.name, str(settings.market.parameters.get("file")))
    return (
        sys.platform == "linux"
        and not multiprocessing.current_process().daemon
        and not (torch and torch.accelerator.is_available())
        and not code_settings(settings)
        and not any(map(is_class_reference, markets))
    )
