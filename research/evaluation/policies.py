"""Trains a learner for each seed and fold, on several cores at once."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ...agents.built_in import LEARNERS
from ...agents.registry import AgentSpec
from ...agents.runner import Runner
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.randomness import for_agents
from ..shared_work import SharedWork, usable_cores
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
        self._shared: dict[Key, Callable[[], FoldTraining]] = {}
        self._kept: dict[Key, FoldTraining] = {}

    def untrained(self, spec: AgentSpec, seed: int) -> Runner:
        return Runner(spec, self._terms, for_agents(self._settings.changed({"seed": seed})))

    def trained(self, spec: AgentSpec, seed: int, fold: int) -> tuple[Runner, FoldTraining]:
        key = spec, seed, fold
        if spec.kind not in LEARNERS:
            return self._train(*key)
        if key not in self._kept:
            shared = self._shared.get(key)
            self._kept[key] = shared() if shared else self.train_and_keep(key)
        runner = self.untrained(replace(spec, checkpoint=self._path(key)), seed)
        runner.freeze()
        return runner, self._kept[key]

    def train_and_keep(self, key: Key) -> FoldTraining:
        # With one thread everywhere, the result is the same whichever process trains.
        with threadpool_limits(1):
            runner, training = self._train(*key)
        runner.save(self._path(key))
        return training

    def spread(self, specs: Sequence[AgentSpec], seeds: Sequence[int], stack: ExitStack) -> None:
        """Share out the built-in learners' trainings, in the order in which they are needed."""
        learners = [s for s in specs if s.kind in LEARNERS and s.name in self._folds.learners]
        folds = range(len(self._folds.bounds) - 1)
        keys = [
            (spec, seed, fold) for seed, fold, spec in itertools.product(seeds, folds, learners)
        ]
        processes = self._settings.evaluation.workers or usable_cores()
        if processes > 1 and len(keys) > 1:
            # The calls are pickled, so they belong to a copy that never holds the shared work.
            copy = Policies(self._settings, self._folds, self._folder, self._curves)
            calls = [partial(copy.train_and_keep, key) for key in keys]
            work = stack.enter_context(SharedWork(calls, self._folder, processes))
            self._shared = {key: partial(work.result, number) for number, key in enumerate(keys)}

    def _path(self, key: Key) -> Path:
        spec, seed, fold = key
        return self._folder / f"{spec.name}-{spec.kind}-{seed}-{fold}.pt"

    def _train(self, spec: AgentSpec, seed: int, fold: int) -> tuple[Runner, FoldTraining]:
        runner, result = self.untrained(spec, seed), FoldTraining()
        chosen = self._settings.evaluation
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
