"""The desk in one process, with no bus. Given a run's folder, it journals and resumes."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from ..agents.contract import AgentError
from ..agents.loop import play, play_tape
from ..agents.registry import parse_agents
from ..agents.runner import Runner
from ..agents.unseen import check_trading
from ..simulator.core.account import Limits
from ..simulator.core.tape import Tape
from ..simulator.core.venue import Venue
from ..simulator.journal.database import Journal
from ..simulator.journal.experience import observations
from ..simulator.journal.folder import WRITER_LOCK, RunFolder, checkpoint_path, has_journal, hold
from ..simulator.journal.recorder import Recorder, start_journal
from ..simulator.journal.same_market import check_market
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from ..simulator.support.isolation import taking_turns
from ..simulator.support.randomness import for_agents

# A market without an end is traded for this many ticks, unless `ticks` is set.
DEFAULT_TICKS = 2_000
# Progress, commands and the journal are seen to between stretches of about this length.
STRETCH_SECONDS = 0.1
LONGEST_STRETCH = 16_384

Show = Callable[[float, str], None]
PlayTape = Callable[[Venue, list[Runner], Tape], object]


class _Pace:
    """Finds how many ticks fill a stretch, so that those can run with no bookkeeping between."""

    length = 1

    @contextmanager
    def stretch(self) -> Iterator[int]:
        began = time.monotonic()
        yield self.length
        speed = STRETCH_SECONDS / max(time.monotonic() - began, 1e-6)
        self.length = int(min(max(self.length * min(speed, 8), 1), LONGEST_STRETCH))


class Backtest:
    """Call `trade` once. Setting `stopping` ends it early, with everything saved."""

    def __init__(self, settings: Settings, run: Path | None, warn: Callable[[str], None]) -> None:
        self.settings, self.run, self._warn = settings, run, warn
        self.stopping = False
        self._warned: set[str] = set()
        self.feed = feed = Feed(settings)
        self.decisions = DEFAULT_TICKS if feed.decisions is None else feed.decisions
        if not self.decisions:
            raise InputError(f"{settings.market.name} has a single tick, so nothing can be traded.")
        self.notices = [feed.terms.describe(), *feed.market.notices]
        self._runners = [
            Runner(
                spec,
                feed.terms,
                for_agents(settings),
                run and checkpoint_path(run, spec.name),
                partial(self._failed, spec.name),
                trading=True,
            )
            for spec in parse_agents(settings.agents)
        ]
        if not (run and has_journal(run)):
            for runner in self._runners:
                self.notices += check_trading(runner.spec, runner.avoided, settings, self.decisions)

    def trade(self, show: Show, play_part: PlayTape = play_tape) -> dict[str, Any]:
        """Without a run's journal, only the accounts are kept, unless play_part keeps more."""
        with taking_turns():
            run = self.run
            summary = self._trade_journaled(run, show) if run else self._trade(show, play_part)
            for runner in self._runners:
                if runner.name in summary["agents"] and (findings := runner.findings()):
                    summary["agents"][runner.name]["findings"] = findings
        return summary

    @contextmanager
    def stopped_by(self, *numbers: signal.Signals) -> Iterator[None]:
        """Let these signals end the trading in good order. A second ends even an agent that hangs.

        One that is ignored, as under nohup, stays so.
        """

        def stop(number: int, _: object) -> None:
            self.stopping = True
            # A terminal that closes may hang up twice.
            if number != signal.SIGHUP:
                signal.signal(number, before[number])

        in_main_thread = threading.current_thread() is threading.main_thread()
        heard = [n for n in numbers if in_main_thread and signal.getsignal(n) != signal.SIG_IGN]
        before = {int(number): signal.signal(number, stop) for number in heard}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    def _trade(self, show: Show, play_part: PlayTape) -> dict[str, Any]:
        self._prepare(show)
        terms, pace = self.feed.terms, _Pace()
        venue = Venue(terms, Limits.of(self.settings, terms), next(self.feed.ticks(0, 1)))
        for tape in self.feed.tapes(1, self.decisions + 1):
            while len(tape) and not self.stopping:
                with pace.stretch() as length:
                    play_part(venue, self._runners, tape[:length])
                tape = tape[length:]
                show(venue.tick.number / self.decisions, "")
            if self.stopping:
                break
        return venue.summary()

    def _trade_journaled(self, run: Path, show: Show) -> dict[str, Any]:
        with hold(run, WRITER_LOCK, wait_seconds=10):
            folder, resumed = RunFolder(run), has_journal(run)
            self._prepare(show)
            if not resumed:
                first = next(self.feed.ticks(0, 1))
                start_journal(folder.path, self.settings, self.feed.terms, first)
            with Journal(folder.path) as journal:
                if resumed:
                    check_market(journal, self.feed)
                for runner in self._runners:
                    runner.rewind(journal.last_tick)
                venue = Recorder(journal, self.settings)
                if venue.tick.number < self.decisions:
                    self._go_on(venue, folder, show)
                return venue.summary()

    def _go_on(self, venue: Recorder, folder: RunFolder, show: Show) -> None:
        for runner in self._runners:
            runner.catch_up(observations(venue.journal, runner.name, runner.next_tick))
        venue.obey()
        ticks = self.feed.ticks(venue.tick.number + 1, self.decisions + 1)
        rounds, pace, kept = play(venue, self._runners, ticks), _Pace(), time.monotonic()
        while not self.stopping:
            with pace.stretch() as length:
                if not deque(islice(rounds, length), maxlen=1):
                    break
            venue.obey()
            venue.commit()
            show(venue.tick.number / self.decisions, "")
            if time.monotonic() - kept > self.settings.desk.checkpoint_seconds:
                self._keep_agents(folder, midway=True)
                kept = time.monotonic()
        if venue.tick.number == self.decisions:
            venue.journal.set_fact("finished", self.decisions)
        self._keep_agents(folder, midway=False)

    def _prepare(self, show: Show) -> None:
        for runner in self._runners:
            note = f"{runner.name} rehearses"
            runner.prepare(lambda done, due, note=note: show(done / due, note))

    def _keep_agents(self, folder: RunFolder, midway: bool) -> None:
        for runner in self._runners:
            runner.keep_at = checkpoint_path(folder.path, runner.name)
            runner.keep(midway)

    def _failed(self, name: str, error: AgentError) -> None:
        if len(self._runners) == 1:
            raise error
        if name not in self._warned:
            self._warned.add(name)
            self._warn(f"{error} The backtest goes on, and an order that fails counts as refused.")
