"""The agent host: one agent's process. It drives the agent just as a backtest does."""

import asyncio
import gc
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal

import structlog

from ..agents.contract import AgentError
from ..agents.registry import AgentSpec
from ..agents.runner import Runner
from ..simulator.core.advice import REMEDIES, explain_refusal
from ..simulator.core.terms import Terms
from ..simulator.settings import Settings, validate
from ..simulator.support.errors import InputError
from .bus.client import Bus, race
from .bus.messages import IN_USE, PROTOCOL, Hello, Round, Welcome, decode
from .bus.orders import encode_order
from .bus.rounds import load_kernels, observe_round, own_round

HELLO_SECONDS = 0.25
QUIET_SECONDS = 2.0
# Longer than execution takes to pass on the account of an agent that has died.
IN_USE_SECONDS = 6.0
# On the live clock, learning starts this far into a tick, once the others have sent their orders.
LEARNING_DELAY_SHARE, LONGEST_LEARNING_DELAY = 0.2, 0.02

log = structlog.get_logger()


class RehearsalPauseError(Exception):
    """Interrupts a rehearsal, so that heartbeats and messages are not held up."""


class AgentHost:
    """`place(run)` says where the checkpoint of that run is kept."""

    def __init__(
        self,
        bus: Bus,
        spec: AgentSpec,
        token: str,
        session: str,
        place: Callable[[str], Path],
    ) -> None:
        self._bus, self._spec, self._place = bus, spec, place
        self._token, self._session = token, session
        self._runner: Runner | None = None
        self._run_id = ""
        self._state: Literal["starting", "ready", "leaving"] = "starting"
        self._admitted = self.answered = False
        # Only the newest of each is kept, so an agent that falls behind skips to the present.
        self._welcome: Welcome | None = None
        self._round: bytes | None = None
        self._news = asyncio.Event()
        self._heard_at = self._saved_at = time.monotonic()
        self._sent = (-1, -math.inf)  # the tick of the last order, and when it was sent
        self._live = self._learns = False
        self._traded_at = -math.inf
        self._in_use_since: float | None = None
        self._failures = 0
        self._advised: set[str] = set()
        bus.before_heartbeat = self._note_learning

    async def run(self) -> None:
        """Return when the run has reached its end. The agent is saved however it ends."""
        bus = self._bus
        # Done first, so that slow imports overlap the start of the other services.
        self._spec.preload()
        reads = [bus.topics.round, bus.topics.welcome + self._spec.name]
        try:
            listening = bus.run(reads, self._receive, self._connected)
            await race(listening, self._repeat_hello(), self._work())
        finally:
            if self._runner:
                self._runner.learn()
                self._save(self._runner, midway=False)

    def leave(self) -> None:
        """Tell the desk not to wait for this agent."""
        self._state = "leaving"
        self._say_hello()

    def _connected(self) -> None:
        self._admitted = False
        self._say_hello()

    def _receive(self, topic: str, payload: bytes) -> None:
        if topic == self._bus.topics.round:
            self._round = payload
        elif (welcome := decode(Welcome, payload)) and welcome.session == self._session:
            self._welcome, self.answered = welcome, True
        self._news.set()

    async def _repeat_hello(self) -> None:
        while True:
            await asyncio.sleep(HELLO_SECONDS)
            rehearsing = self._runner and self._state == "starting"
            quiet = time.monotonic() - self._heard_at > QUIET_SECONDS
            if quiet or not (self._admitted or rehearsing):
                self._say_hello()

    def _say_hello(self) -> None:
        hello = Hello(
            protocol=PROTOCOL,
            token=self._token,
            session=self._session,
            state=self._state,
            since=self._runner and self._runner.next_tick,
        )
        self._heard_at = time.monotonic()
        self._bus.send(self._bus.topics.hello + self._spec.name, hello)

    async def _work(self) -> None:
        runner, kind = await self._start_runner(), own_round(self._spec.name)
        while True:
            await self._wait_for_news()
            welcome, self._welcome = self._welcome, None
            if welcome and self._is_welcome(welcome) and welcome.rounds:
                await self._catch_up(runner, welcome)
            payload, self._round = self._round, None
            if payload is None:
                continue
            if (message := decode(kind, payload)) is None:
                self._bus.metrics.errors += 1
            elif message.run == self._run_id and message.final:
                self._bus.state = "finished"
                return
            elif message.run != self._run_id or message.tick + 1 < runner.next_tick:
                self._admitted = False
            elif self._admitted:
                await self._trade(runner, message)

    async def _wait_for_news(self) -> None:
        await self._news.wait()
        while self._news.is_set():
            self._news.clear()
            if self._live:
                # The socket is read one message a turn, and a newer tick may be waiting.
                await asyncio.sleep(0)
                await asyncio.sleep(0)

    def _is_welcome(self, welcome: Welcome) -> bool:
        if welcome.refused == IN_USE:
            if self._in_use_since is None:
                self._in_use_since = time.monotonic()
                log.info("The account is in use. Waiting for it to come free.", milestone=True)
            if time.monotonic() - self._in_use_since < IN_USE_SECONDS:
                return False
        if welcome.refused:
            raise InputError(f"The desk refused {self._spec.name}. {welcome.refused}")
        if self._run_id not in ("", welcome.run):
            raise InputError("The desk has started another run. Join it anew.")
        return True

    async def _start_runner(self) -> Runner:
        while not (self._welcome and self._is_welcome(self._welcome)):
            await self._wait_for_news()
        welcome, self._run_id = self._welcome, self._welcome.run
        terms, settings = validate(Terms, welcome.terms), validate(Settings, welcome.settings)
        runner = self._runner = Runner(
            self._spec, terms, settings, self._place(welcome.run), self._failed, trading=True
        )
        self._learns = runner.agent.learns()
        runner.rehearsal.live = settings.desk.clock == "live"
        if not runner.prepared:
            self._bus.state = "rehearsing"
            if runner.rehearsal_steps:
                log.info(f"{runner.name} rehearses.", milestone=True)
            await self._rehearse(runner)
            self._save(runner, midway=True)
        load_kernels(terms)
        # What is loaded by now stays, and the collector's walks over it would delay orders.
        gc.freeze()
        self._state, self._bus.state, self._saved_at = "ready", "trading", time.monotonic()
        self._say_hello()
        return runner

    async def _rehearse(self, runner: Runner) -> None:
        def pause_when_due(_done: int, _due: int) -> None:
            if time.monotonic() > until:
                raise RehearsalPauseError

        while True:
            until = time.monotonic() + HELLO_SECONDS
            with suppress(RehearsalPauseError):
                return runner.prepare(pause_when_due)
            await asyncio.sleep(0.002)

    async def _catch_up(self, runner: Runner, welcome: Welcome) -> None:
        self._live = validate(Settings, welcome.settings).desk.clock == "live"
        runner.rehearsal.live = self._live
        if not self._admitted:
            runner.rewind(welcome.tick)
        last = welcome.rounds[-1]
        missed = [past for past in welcome.rounds if runner.next_tick <= past.tick < welcome.tick]
        self._bus.metrics.gaps += bool(missed)
        runner.catch_up(observe_round(runner.terms, past, runner.name) for past in missed)
        if last.tick < welcome.tick:
            return self._say_hello() if missed else None
        if not self._admitted:
            log.info(f"{runner.name} trades from tick {last.tick:,}.", milestone=True)
        self._admitted = True
        if last.tick + 1 >= runner.next_tick:
            await self._trade(runner, last)

    async def _trade(self, runner: Runner, message: Round) -> None:
        bus, tick, count = self._bus, message.tick, len(runner.terms.instruments)
        try:
            obs, outcome = observe_round(runner.terms, message, runner.name, self._learns)
        except (KeyError, ValueError):
            bus.metrics.errors += 1
            return
        refused = message.accounts[runner.name].refused
        if refused in REMEDIES and refused not in self._advised:
            self._advised.add(refused)
            log.warning(f"An order of {runner.name} was {explain_refusal(refused)}")
        fresh = tick != runner.decided
        bus.metrics.ticks += fresh
        bus.metrics.gaps += runner.decided is not None and tick > runner.next_tick
        order = runner.decide(obs, outcome)
        now = self._heard_at = time.monotonic()
        # A repeated round may have crossed with the order just sent, which is then not sent
        # again. If that order was lost after all, the round will be repeated once more.
        crossed = self._sent[0] == tick and now - self._sent[1] < 2 * HELLO_SECONDS
        if runner.name not in message.answered and not crossed:
            self._sent = (tick, now)
            bus.send(bus.topics.order + runner.name, encode_order(self._token, tick, order, count))
        if fresh:
            await self._after_order(runner, now)
            # Repeats that came while it was learning have crossed with the order too.
            self._sent = (self._sent[0], time.monotonic())

    async def _after_order(self, runner: Runner, now: float) -> None:
        tick_seconds, self._traded_at = now - self._traded_at, now
        due = now - self._saved_at > runner.settings.desk.checkpoint_seconds
        if not (runner.learning or due):
            return
        if self._live:
            await asyncio.sleep(min(LEARNING_DELAY_SHARE * tick_seconds, LONGEST_LEARNING_DELAY))
        runner.learn()
        if due:
            self._save(runner, midway=True)

    def _save(self, runner: Runner, *, midway: bool) -> None:
        # Asked anew, since the run's folder may have been moved.
        runner.keep_at = self._place(self._run_id)
        runner.keep(midway)
        self._saved_at = time.monotonic()

    def _failed(self, error: AgentError) -> None:
        self._failures += 1
        self._bus.metrics.errors += 1
        if self._failures == 1:
            log.warning(f"{error} It goes on, and an order that fails counts as refused.")
        elif self._failures.bit_count() == 1:
            log.info(str(error), failures=self._failures)

    def _note_learning(self) -> None:
        if self._runner:
            try:
                self._bus.metrics.note_learning(self._runner.metrics())
            except Exception:
                self._bus.metrics.errors += 1
