"""The desk in one process, with no bus. Given a run's folder, it journals and resumes."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any

from ..agents.contract import AgentError
from ..agents.loop import play
from ..agents.registry import parse_agents
from ..agents.runner import Runner
from ..simulator.core.account import Limits
from ..simulator.core.venue import Venue
from ..simulator.journal.database import Journal
from ..simulator.journal.experience import observations
from ..simulator.journal.folder import WRITER_LOCK, checkpoint_path, has_journal, hold
from ..simulator.journal.recorder import Recorder, start_journal
from ..simulator.journal.same_market import check_market
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from ..simulator.support.randomness import for_agents

# A market without an end is traded for this many ticks, unless `ticks` is set.
DEFAULT_TICKS = 2_000
# Progress, commands and the journal are seen to between stretches of about this length.
STRETCH_SECONDS = 0.1


class Backtest:
    """Call `trade` once. Setting `stopping` ends it early, with everything saved."""

    def __init__(self, settings: Settings, run: Path | None, warn: Callable[[str], None]) -> None:
        self.settings, self.run, self._warn = settings, run, warn
        self.stopping = False
        self._specs = parse_agents(settings.agents)
        self._warned: set[str] = set()
        self.feed = Feed(settings)
        self._last = DEFAULT_TICKS if self.feed.decisions is None else self.feed.decisions
        if not self._last:
            raise InputError(f"{settings.market.name} has a single tick, so nothing can be traded.")
        agents_settings = for_agents(settings)
        self._runners = [
            Runner(
                spec,
                self.feed.terms,
                agents_settings,
                run and checkpoint_path(run, spec.name),
                lambda error, name=spec.name: self._failed(name, error),
            )
            for spec in self._specs
        ]

    def trade(self, show: Callable[[float, str], None]) -> dict[str, Any]:
        for runner in self._runners:
            note = f"{runner.name} rehearses"
            runner.prepare(lambda done, due, note=note: show(done / due, note))
        if self.run:
            return self._trade_journaled(self.run, show)
        ticks = self.feed.ticks(0, self._last + 1)
        venue = Venue(self.feed.terms, Limits.of(self.settings, self.feed.terms), next(ticks))
        for _ in self._stretches(play(venue, self._runners, ticks)):
            show(venue.tick.number / self._last, "")
        return venue.summary()

    def _trade_journaled(self, run: Path, show: Callable[[float, str], None]) -> dict[str, Any]:
        with ExitStack() as stack:
            stack.enter_context(hold(run, WRITER_LOCK, wait_seconds=10))
            if not has_journal(run):
                start_journal(run, self.settings, self.feed.terms, next(self.feed.ticks(0, 1)))
            journal = stack.enter_context(Journal(run))
            venue = Recorder(journal, self.settings)
            first = venue.tick.number
            if first >= self._last:
                return venue.summary()
            ticks = self.feed.ticks(first, self._last + 1)
            check_market(journal, self.feed)
            next(ticks)
            for runner in self._runners:
                runner.catch_up(observations(journal, runner.name, runner.next_tick))
            venue.obey()
            kept = time.monotonic()
            for _ in self._stretches(play(venue, self._runners, ticks)):
                venue.obey()
                venue.commit()
                show(venue.tick.number / self._last, "")
                if time.monotonic() - kept > self.settings.desk.checkpoint_seconds:
                    self._keep_agents()
                    kept = time.monotonic()
            self._keep_agents()
            return venue.summary()

    def _stretches(self, rounds: Iterator[Any]) -> Iterator[None]:
        """Yield now and then, and leave the ticks between to run with no bookkeeping at all."""
        length = 1
        while not self.stopping:
            began = time.monotonic()
            if not deque(islice(rounds, length), maxlen=1):
                return
            yield
            length = (
                max(1, length // 2) if time.monotonic() - began > STRETCH_SECONDS else length * 2
            )

    def _keep_agents(self) -> None:
        for runner in self._runners:
            runner.keep()

    def _failed(self, name: str, error: AgentError) -> None:
        if len(self._specs) == 1:
            raise error
        if name not in self._warned:
            self._warned.add(name)
            self._warn(f"{error} The backtest goes on, and an order that fails counts as refused.")
