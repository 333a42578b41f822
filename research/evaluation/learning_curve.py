"""What a learner's greedy policy earns as its training goes on."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...agents.contract import Agent, AgentError
from ...agents.loop import play_tape
from ...agents.runner import Runner
from ...simulator.core.standing import Limits
from ...simulator.core.tape import join
from ...simulator.core.venue import Venue
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ..training import Training
from .objective import objective_of
from .optimum import scorer_for

# Shares of the training. Most is learned early.
PROBES = (0.0, 0.05, 0.1, 0.2, 0.4, 0.7)
SYNTHETIC_MARKETS, SYNTHETIC_TICKS = 128, 100
RECORDED_TICKS = 300


@dataclass
class LearningCurve:
    """Reward for a tick and instrument. Unless greedy, it is that of training, which explores."""

    steps: list[int]
    rewards: list[float]
    greedy: bool
    optimum: float | None = None


class GreedyCurve:
    """Give it to `train` as its report. It tries a copy, so that the training is not disturbed.

    On a file the copy trades the last ticks before `past`.
    """

    def __init__(self, runner: Runner, settings: Settings, past: int | None) -> None:
        self._runner, self._curve = runner, LearningCurve([], [], greedy=True)
        self._can_copy = type(runner.agent).save_state is not Agent.save_state
        self._scorer = None
        if past is None:
            size = SYNTHETIC_MARKETS, SYNTHETIC_TICKS
            self._scorer = scorer_for(runner.spec, settings, "training", *size)
            self._curve.optimum = self._scorer.best
        else:
            episode = objective_of(runner.terms).episode_ticks
            start = max(past - RECORDED_TICKS, 0) // episode * episode
            self._tape = join(list(Feed(settings).tapes(start, past + 1)))

    def __call__(self, training: Training, share_done: float) -> None:
        taken = len(self._curve.steps)
        if taken < len(PROBES) and PROBES[taken] <= share_done < 1:
            self._probe(training.steps)

    def finish(self, training: Training) -> LearningCurve | None:
        self._probe(training.steps)
        if self._can_copy:
            return self._curve
        steps = [int(done) for done, _, _ in training.curve]
        rewards = [reward for _, _, reward in training.curve]
        return LearningCurve(steps, rewards, greedy=False) if steps else None

    def _probe(self, steps: int) -> None:
        if self._can_copy and (copy := self._copy()):
            reward = self._scorer.score(copy).reward_per_tick if self._scorer else self._trade(copy)
            self._curve.steps.append(steps)
            self._curve.rewards.append(reward)

    def _copy(self) -> Runner | None:
        runner = self._runner
        with tempfile.TemporaryDirectory(prefix="tickdesk-") as folder:
            spec = replace(runner.spec, checkpoint=Path(folder, "copy.pt"))
            try:
                runner.save(Path(folder, "copy.pt"))
                copy = Runner(spec, runner.terms, runner.settings)
            except AgentError:
                # Evaluation does not otherwise need an agent's checkpoints to work.
                self._can_copy = False
                return None
        copy.freeze()
        return copy

    def _trade(self, runner: Runner) -> float:
        venue = Venue(runner.terms, Limits(), next(self._tape.ticks(0)))
        (outcomes,) = play_tape(venue, [runner], self._tape[1:]).values()
        return float(np.mean(outcomes["pnl"] - outcomes["penalty"]))
