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
from .checkpoint import Checkpoint
from .contract import Agent, AgentError, Step
from .loop import play
from .seen import SeenTicks

if TYPE_CHECKING:
    from .runner import Runner

WINDOW_TICKS = 48
FEWEST_SEEN_TICKS = 16


def create_agent(
    kind: type[Agent],
    terms: Terms,
    settings: Settings,
    rng: np.random.Generator,
    saved: Checkpoint | None,
) -> Agent:
    """Return a new agent, ready to take the saved state if there is one."""
    return kind.create(terms, settings, rng)


class Rehearsal:
    """A synthetic market gives fresh paths. A recorded one gives windows of the ticks seen."""

    def __init__(self, runner: "Runner") -> None:
        agent, terms, settings = runner.agent, runner.terms, runner.settings
        self.steps = 0
        chosen = settings.rehearsal.steps
        self.due = agent.rehearsal_steps if chosen is None else chosen
        # On the live clock, long work must leave the way clear for the next order.
        self.live = False
        self._owed = 0
        self.markets = agent.rehearsal_markets or len(terms.instruments)
        self.seen = None if terms.synthetic else SeenTicks(terms)
        self._runner, self._agent, self._terms, self._settings = runner, agent, terms, settings
        self._steps_on_seen = 0
        self._rounds = self._play()

    @property
    def ready(self) -> bool:
        fewest = FEWEST_SEEN_TICKS + 2 * (self._terms.order_ticks or 0)
        return self.seen is None or len(self.seen) >= fewest

    def room(self) -> int:
        """Return the steps left. After many passes, the same ticks are only learned by heart."""
        if self.seen is None:
            return sys.maxsize
        if not self.ready:
            return 0
        return max(self.seen.total * self._settings.rehearsal.passes - self._steps_on_seen, 0)

    def study(self, tape: Tape) -> None:
        """Take in a stretch of a recorded market's past."""
        assert self.seen is not None
        self.seen.add_tape(tape)

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        """Rehearse before the first tick, reporting steps done and steps due."""
        while self.steps < self.due and self.room():
            self.round()
            if report:
                report(self.steps, self.due)

    def follow(self, step: Step) -> None:
        """Note a step that the account has taken, and rehearse a little."""
        if not self.due:
            return
        if self.seen is not None:
            self.seen.add_observation(step.next_obs, step.obs, step.outcome)
        self._owed += self._settings.rehearsal.steps_per_tick
        while self._owed >= self.markets:
            self._owed -= self.markets
            if self.room():
                self.round()

    def round(self) -> Step | None:
        """Play one tick on every market, and return the step that was learned from."""
        self.steps += self.markets
        self._steps_on_seen += self.markets
        try:
            return next(self._rounds)
        except AgentError:
            # A rehearsal cannot go on past an error.
            self.due = 0
            raise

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
        instruments = np.arange(self.markets) % len(self._terms.instruments)
        terms = self._terms.take(instruments.tolist())
        ticks = WINDOW_TICKS + (terms.order_ticks or 0)
        while True:
            length = ticks if self._agent.rehearsal_markets else len(self.seen)
            yield terms, self.seen.windows(instruments, length, rng).ticks(0)


def _at_quoted_costs(tick: Tick) -> Tick:
    """Only a real fill may reveal that a quote is not what a trade costs."""
    cost_scale = tick.fill_quotes["cost_scale"]
    np.sign(cost_scale, out=cost_scale)
    return tick
