"""The execution service: it takes orders, settles them when the next tick comes, and journals.

A tick is journaled before it is reported. So after a crash the journal's last tick is simply
opened again, and the agents give the orders that they gave before.
"""

import asyncio
from collections.abc import Mapping
from contextlib import ExitStack

import structlog

from ...simulator.core.tape import Tick
from ...simulator.core.terms import Terms
from ...simulator.journal.database import Journal
from ...simulator.journal.folder import WRITER_LOCK, RunFolder, has_journal, hold
from ...simulator.journal.packing import inflate, unpack_tick
from ...simulator.journal.recorder import Recorder, start_journal
from ...simulator.journal.same_market import check_terms, check_tick
from ...simulator.settings import Settings, validate
from ..bus.client import Bus, race
from ..bus.messages import Heartbeat, MarketTick, Opening, Request, decode
from ..bus.naming import LISTEN_SECONDS, SILENCE_SECONDS, name_taken
from ..bus.rounds import encode_round
from .gate import Gate

CHORE_SECONDS = 0.1
ASK_AGAIN_SECONDS = 0.5
REPEAT_SECONDS = 1.0

log = structlog.get_logger()


class Execution:
    """`expected` gives the accounts to wait for, each with its token if that is known.

    `launch` names one start of the desk. A restart of this process within it does not wait anew.
    """

    venue: Recorder

    def __init__(
        self,
        bus: Bus,
        folder: RunFolder,
        settings: Settings,
        expected: Mapping[str, str | None],
        launch: str,
    ) -> None:
        self._bus, self._folder, self._settings = bus, folder, settings
        self._expected, self._launch = expected, launch
        self._lockstep = settings.desk.clock == "lockstep"
        self._files = ExitStack()
        # None until the market has been heard, and found to be the run's.
        self._gate: Gate | None = None
        self._number = 0
        self._last: int | None = None
        self._asked_at: float | None = None
        self._published_at = self._connected_at = self._echoed_at = 0.0
        # On a shared broker it first only listens, in case another desk has the same name.
        self._listening = False
        self._shared = self._has_warned = False
        self._halted: set[str] = set()
        self._finished = asyncio.Event()

    async def run(self, shared: bool) -> None:
        """Return when the run has reached its end. A `shared` broker may carry other desks."""
        bus = self._bus
        self._shared = self._listening = shared
        with self._files, hold(self._folder.path, WRITER_LOCK, wait_seconds=15):
            if has_journal(self._folder.path):
                self._open_journal()
            reads, _ = bus.topics.allowed("execution")
            await race(bus.run(reads, self._receive, self._connected), self._work())

    async def _work(self) -> None:
        while not self._finished.is_set():
            self._do_chores()
            await asyncio.sleep(CHORE_SECONDS)
        self.venue.journal.set_fact("finished", self._number)
        self._bus.state = "finished"
        self._bus.beat()
        await self._bus.flush()

    def _open_journal(self) -> None:
        self.venue = Recorder(self._files.enter_context(Journal(self._folder.path)), self._settings)
        self._bus.metrics.venue, self._number = self.venue, self.venue.tick.number

    def _connected(self) -> None:
        self._connected_at = self._bus.uptime
        if self._gate and not self._finished.is_set():
            self._publish(self._gate)
        if not self._listening and (not self._gate or self._asked_at is not None):
            self._ask_again()

    def _receive(self, topic: str, payload: bytes) -> None:
        topics, gate = self._bus.topics, self._gate
        if self._finished.is_set():
            return
        if topic == topics.market and not self._listening:
            self._take_market(payload)
        elif topic.startswith(topics.heartbeat):
            self._take_heartbeat(decode(Heartbeat, payload) or Heartbeat())
        elif gate:
            take = gate.take_order if topic.startswith(topics.order) else gate.take_hello
            take(topic.rpartition("/")[2], payload)
            self._ask_if_ready(gate)

    def _take_heartbeat(self, heartbeat: Heartbeat) -> None:
        bus = self._bus
        if bus.is_own(heartbeat):
            self._echoed_at = heartbeat.uptime
            if self._listening and self._echoed_at - self._connected_at > LISTEN_SECONDS / 2:
                self._listening = False
                self._ask_again()
        # Of two desks that share a name, the later one gives way.
        elif heartbeat.pid and (self._listening or heartbeat.uptime > bus.uptime):
            raise name_taken(bus.address)

    def _take_market(self, payload: bytes) -> None:
        message, gate = decode(MarketTick, payload), self._gate
        if message is None:
            self._bus.metrics.errors += 1
        elif message.opening and message.tick == self._number:
            self._take_opening(message, message.opening)
        elif gate and self._asked_at is not None and message.tick == self._number + 1:
            if message.data is None:
                self._last = self._number
                self._publish(gate)
            elif tick := self._unpack(self.venue.terms, message):
                self._settle(gate, tick, message.data)

    def _take_opening(self, message: MarketTick, opening: Opening) -> None:
        terms = validate(Terms, opening.terms)
        tick = self._unpack(terms, message)
        if not has_journal(self._folder.path):
            if tick is None:
                return
            start_journal(self._folder.path, self._settings, terms, tick)
            self._open_journal()
        venue = self.venue
        check_terms(venue.journal, terms)
        check_tick(venue.journal, venue.tick, tick)
        if self._gate:
            return
        gate = self._gate = Gate(self._bus, venue, self._settings)
        self._last, self._asked_at = opening.decisions, None
        if venue.journal.fact("launch") != self._launch:
            gate.roster.expect(self._expected)
            venue.commit()
            venue.journal.set_fact("launch", self._launch)
            for line in (terms.describe(), *opening.notices):
                log.info(line, notice=True)
        self._take_commands(gate)
        self._bus.state = "waiting"
        self._publish(gate)

    def _unpack(self, terms: Terms, message: MarketTick) -> Tick | None:
        try:
            return unpack_tick(terms, message.tick, inflate(message.data or b""))
        except ValueError:
            self._bus.metrics.errors += 1
            return None

    def _settle(self, gate: Gate, tick: Tick, deflated: bytes) -> None:
        outcomes = self.venue.settle(tick, deflated)
        if not self._lockstep:
            # The live clock waits for agents to start, and never again.
            for name in list(gate.roster.awaited):
                gate.roster.stop_awaiting(name)
        self.venue.commit()
        self._number, self._asked_at = tick.number, None
        gate.open_tick(outcomes)
        self._bus.metrics.ticks += 1
        self._bus.state = "trading"
        self._publish(gate)

    def _publish(self, gate: Gate) -> None:
        fields = gate.open_round()
        if self._last is not None and self._number >= self._last:
            fields["final"] = True
            self._finished.set()
        self._bus.send(self._bus.topics.round, encode_round(fields))
        self._published_at = self._bus.uptime
        self._ask_if_ready(gate)

    def _ask_if_ready(self, gate: Gate) -> None:
        """Ask for the next tick once no order is missing. In lockstep that closes this one."""
        if self._asked_at is not None or gate.roster.missing or self._finished.is_set():
            return
        # With no agents of its own, a lockstep desk would race on while none has joined.
        if self._lockstep and not gate.roster.awaited and not self._expected:
            self._bus.state = "waiting"
            return
        gate.closed = self._lockstep
        self._asked_at = self._bus.uptime
        self._bus.send(self._bus.topics.request, Request(tick=self._number + 1))

    def _ask_again(self) -> None:
        """The market may be a new process, which must first be told the settings and the place."""
        settings = self._settings.model_dump(mode="json")
        self._bus.send(self._bus.topics.request, Request(tick=self._number, settings=settings))
        if self._gate:
            self._bus.send(self._bus.topics.request, Request(tick=self._number + 1))
        self._asked_at = self._bus.uptime

    def _take_commands(self, gate: Gate) -> None:
        for kind, name in self.venue.obey():
            if kind == "leave" and name in self.venue.accounts:
                gate.roster.dismiss(name)
        self.venue.commit()
        halted = {name for name, a in self.venue.accounts.items() if a.standing.halt_reason}
        for name in sorted(halted - self._halted):
            reason = self.venue.accounts[name].standing.halt_reason
            log.warning(
                f"{name} is halted ({reason}). `tickdesk resume {self._folder.path}` lifts that."
            )
        self._halted = halted

    def _do_chores(self) -> None:
        gate, now = self._gate, self._bus.uptime
        if self._asked_at is not None and now - self._asked_at > ASK_AGAIN_SECONDS:
            self._ask_again()
        if gate is None:
            return self._warn_if_unanswered(now) if self._shared else None
        gate.allow_welcomes()
        self._bus.progress = self._number / self._last if self._last else None
        # Time counts only as far as our own heartbeat has come back through the broker,
        # so that neither an outage nor another's flood gets an agent dropped.
        gate.roster.cancel_abandoned(self._connected_at, self._echoed_at)
        if self._asked_at is None:
            gate.roster.drop_overdue(max(gate.opened_at, self._connected_at), self._echoed_at)
            if now - self._published_at > REPEAT_SECONDS:
                self._publish(gate)
        self._take_commands(gate)
        self._ask_if_ready(gate)

    def _warn_if_unanswered(self, now: float) -> None:
        """A broker does not report what its access list denies."""
        bus = self._bus
        if self._has_warned or not bus.connected or now - self._connected_at < SILENCE_SECONDS:
            return
        self._has_warned = True
        denied = f"the broker's access list denies the topics of the desk {bus.address.desk}"
        if self._echoed_at:
            log.warning(
                f"The market has not answered for {SILENCE_SECONDS:g} s. Unless it is still "
                f"reading its data, it is not running, or {denied}."
            )
        else:
            log.warning(f"Execution does not even hear its own messages, so {denied}.")
