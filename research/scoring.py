"""Scores a frozen policy on fresh paths of a synthetic market, beside the known optimum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..agents.loop import play
from ..agents.registry import parse_agent
from ..agents.runner import Runner
from ..simulator.core.account import Limits
from ..simulator.core.venue import Venue
from ..simulator.markets.feed import Feed, Stream
from ..simulator.settings import Settings

MARKETS = 512
TICKS = 1_000
# The optimum is a long-run mean, so the first ticks from flat are left out.
SETTLING_TICKS = 50


@dataclass(frozen=True)
class Score:
    """Means per tick and instrument. turnover is in largest positions."""

    reward_per_tick: float
    share_of_optimum: float | None
    turnover: float


class Scorer:
    """Uses the expected price move where the market knows it; noise would swamp the comparison."""

    def __init__(
        self,
        settings: Settings,
        markets: int = MARKETS,
        ticks: int = TICKS,
        stream: Stream = "evaluation",
    ) -> None:
        self.settings = settings.changed({"market.instruments": markets})
        self._open: Callable[[], Feed] = lambda: Feed(self.settings, stream)
        feed = self._open()
        self.terms = feed.terms
        period = self.terms.order_ticks or 1
        self._skip = 0 if self.terms.order_ticks else SETTLING_TICKS
        self._ticks = max(ticks // period, 1) * period
        self.best: float | None = None
        if feed.optimum():
            self.best, _ = self._run(Runner(parse_agent("optimal"), self.terms, self.settings))

    def score(self, runner: Runner) -> Score:
        """The runner must be able to act on this many markets. It learns nothing here."""
        reward, turnover = self._run(runner)
        share = None
        if self.best and self.terms.order_ticks:
            share = self.best / reward if reward else None
        elif self.best and self.best > 0:
            share = reward / self.best
        return Score(reward, share, turnover)

    def _run(self, runner: Runner) -> tuple[float, float]:
        was_learning = runner.agent.learning
        runner.freeze()
        try:
            return self._mean_reward(runner)
        finally:
            runner.agent.learning = was_learning

    def _mean_reward(self, runner: Runner) -> tuple[float, float]:
        size = np.array(self.terms.max_position)
        venue, expected, reward, turnover = None, None, 0.0, 0.0
        for tape in self._open().tapes(0, self._skip + self._ticks + 1):
            number = venue.tick.number + 1 if venue else 0
            for place, tick in enumerate(tape.ticks(number)):
                if venue is None:
                    venue = Venue(self.terms, Limits(), tick)
                else:
                    outcome = next(play(venue, [runner], [tick]))[runner.name]
                    if tick.number > self._skip:
                        gain = outcome["pnl"]
                        if expected is not None:
                            costs = outcome["spread"] + outcome["fee"] + outcome["impact"]
                            gain = outcome["target"] * size * expected - costs
                        reward += float((gain - outcome["penalty"]).mean())
                        turnover += float(np.abs(outcome["quantity"] / size).mean())
                expected = None if tape.expected_move is None else tape.expected_move[place]
        return reward / self._ticks, turnover / self._ticks
