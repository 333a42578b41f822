"""Practice in the in-process simulator, at quoted costs, where mistakes are free."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from ..simulator.core.account import Limits
from ..simulator.core.tape import Tape, Tick
from ..simulator.core.terms import Terms
from ..simulator.core.venue import Venue
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.randomness import random_stream
from .built_in import is_built_in
from .checkpoint import Checkpoint
from .contract import Agent, AgentError, Step
from .loop import play
from .models.forecast.planner import Planner
from .seen import SeenTicks, draw_windows, fewest_ticks, from_a_parent_order

if TYPE_CHECKING:
    from .runner import Runner

# While a new forecast waits for its learner, rehearsal runs this many times as fast.
CATCH_UP = 32
# Somebody is waiting for a live desk, and its learners go on rehearsing between ticks.
LIVE_SHARE = 0.5


def create_agent(
    kind: type[Agent],
    terms: Terms,
    settings: Settings,
    rng: np.random.Generator,
    saved: Checkpoint | None,
) -> Agent:
    """Return a new agent, ready to take the saved state if there is one.

    On recorded data, a built-in learner that takes prices plans against a forecast.
    """
    learning = settings.learning
    if not is_built_in(kind):
        plans = False
    elif saved:
        plans = "forecast" in saved.state
    else:
        plans = settings.forecast.enabled and learning.counterfactuals and not terms.synthetic
        plans = plans and settings.rehearsal.steps != 0 and learning.order_kind(terms) == "taking"
    return (Planner.around(kind) if plans else kind).create(terms, settings, rng)


class Rehearsal:
    """A synthetic market gives fresh paths. A recorded one gives windows of the ticks seen."""

    def __init__(self, runner: "Runner") -> None:
        agent, terms, settings = runner.agent, runner.terms, runner.settings
        self.steps = 0
        chosen = settings.rehearsal.steps
        self.due = agent.rehearsal_steps if chosen is None else chosen
        # On the live clock, long work must leave the way clear for the next order.
        self.live = False
        self.markets = agent.rehearsal_markets or len(terms.instruments)
        self.planner = agent if isinstance(agent, Planner) else None
        own = None if terms.synthetic else SeenTicks(terms)
        self.seen = self.planner.seen if self.planner else own
        self._runner, self._terms, self._settings = runner, terms, settings
        self._owed = self._steps_on_seen = 0
        self._rounds = self._play()
        self._stage: Tape | None = None

    @property
    def ready(self) -> bool:
        if self.planner:
            return self.planner.pupil.stage is not None
        return self.seen is None or len(self.seen) >= fewest_ticks(self._terms)

    def room(self) -> int:
        """Return the steps left. After many passes, the same ticks are only learned by heart."""
        if self.seen is None:
            return sys.maxsize
        if not self.ready:
            return 0
        allowed = self.seen.added * len(self._terms.instruments) * self._settings.rehearsal.passes
        return max(allowed - self._steps_on_seen, self._lacking(), 0)

    def study(self, tape: Tape) -> None:
        """Take in a stretch of a recorded market's past."""
        assert self.seen is not None
        self.seen.add_tape(tape)

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        """Rehearse before the first tick, reporting steps done and steps due."""
        hurried = self.live and self._settings.rehearsal.steps is None
        due = int(self.due * LIVE_SHARE) if hurried else self.due
        while self.steps < due and self.room():
            self.round()
            if report:
                report(self.steps, due)

    def follow(self, step: Step) -> None:
        """Note a step that the account has taken, and rehearse a little."""
        if not self.due:
            return
        if self.planner:
            self._runner.call("refit its forecast", self.planner.keep_up, self.live)
        elif self.seen is not None:
            self.seen.add_step(step)
        self._owed += self._settings.rehearsal.steps_per_tick * (CATCH_UP if self._lacking() else 1)
        while self._owed >= self.markets:
            self._owed -= self.markets
            if self.room():
                self.round()

    def round(self) -> Step | None:
        """Play one tick on every market, and return the step that was learned from."""
        if self.planner and self.planner.pupil.stage is not self._stage:
            self._stage, self._rounds = self.planner.pupil.stage, self._play()
        self.steps += self.markets
        self._steps_on_seen += self.markets
        try:
            return next(self._rounds)
        except AgentError:
            # A rehearsal cannot go on past an error.
            self.due = 0
            raise

    def _lacking(self) -> int:
        return self.planner.steps_lacking() if self.planner else 0

    def _play(self) -> Iterator[Step | None]:
        for terms, ticks in self._paths():
            venue = Venue(terms, Limits(), next(ticks))
            for _ in play(venue, [self._runner], map(_at_quoted_costs, ticks), rehearsal=True):
                step, self._runner.last_step = self._runner.last_step, None
                yield step

    def _paths(self) -> Iterator[tuple[Terms, Iterator[Tick]]]:
        # Numbered by the steps so far, so that a resumed agent does not meet its old paths.
        if self.seen is None:
            settings = self._settings.changed({"market.instruments": self.markets})
            feed = Feed(settings, "rehearsal", self.steps)
            yield feed.terms, feed.ticks()
            return
        rng = random_stream(self._settings.seed, "windows", self.steps)
        while True:
            if self.planner:
                terms, tape = self.planner.pupil.windows(self.markets, rng)
            elif self._runner.agent.rehearsal_markets:
                terms, tape = draw_windows(self.seen.tape, self._terms, self.markets, rng)
            else:
                terms, tape = self._terms, from_a_parent_order(self.seen.tape, self._terms)
            yield terms, tape.ticks(0)


def _at_quoted_costs(tick: Tick) -> Tick:
    """Only a real fill may reveal that a quote is not what a trade costs."""
    cost_scale = tick.fill_quotes["cost_scale"]
    np.sign(cost_scale, out=cost_scale)
    return tick
