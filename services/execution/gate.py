"""Vets all that agents send to execution. Whatever it is, it can touch only their own account."""

from collections import Counter
from itertools import islice
from typing import Any

from ...simulator.journal.playback import Playback
from ...simulator.journal.recorder import Recorder
from ...simulator.settings import Settings
from ...simulator.support.randomness import for_agents
from ..bus.client import Bus
from ..bus.messages import PROTOCOL, Hello, OrderMessage, Round, Welcome, decode
from ..bus.orders import read_order
from ..bus.rounds import describe_round
from .roster import Roster

LARGEST_HELLO_BYTES = 1_024
# Full ladders on both sides, and as many again for the greedy order.
ORDER_BYTES_AN_INSTRUMENT = 2_048
MOST_WELCOMES_AT_ONCE = 64
# Instrument-ticks in one Welcome, which keeps it near a megabyte.
CATCH_UP_PAGE = 4_096
TIMED_TICKS = 64


class Gate:
    """`answers` holds, for the open tick, each account's refusal, or None for an order taken."""

    def __init__(self, bus: Bus, venue: Recorder, settings: Settings) -> None:
        self._bus, self._venue, self._settings = bus, venue, settings
        self._agents_settings = for_agents(settings).model_dump(mode="json")
        self.roster = Roster(venue, settings.desk)
        self.run_id: str = venue.journal.fact("run")
        self.answers: dict[str, str | None] = {}
        self.closed = False
        self.opened_at = bus.uptime
        self._largest_order = 1_024 + ORDER_BYTES_AN_INSTRUMENT * len(venue.terms.instruments)
        self._messages: Counter[str] = Counter()
        self._welcomed: set[tuple[str, str | None]] = set()
        # Accounts that joined during the open tick, so that their order's latency means nothing.
        self._untimed: set[str] = set()
        self._sent_at: dict[int, float] = {}
        # After a restart, the outcomes that led to the open tick come from the journal.
        number = venue.tick.number
        *_, (_, self._outcomes) = Playback(venue.journal, number - 1).rounds(number)
        self._refused: dict[str, str | None] = {}

    def open_tick(self, outcomes: dict[str, Any]) -> None:
        """The venue has just settled, with these outcomes."""
        self._outcomes, self._refused, self.answers = outcomes, self.answers, {}
        self.closed = False
        self.roster.open_tick(self._bus.uptime)
        self._messages.clear()
        self._untimed.clear()
        number = self._venue.tick.number
        self.opened_at = self._sent_at[number] = self._bus.uptime
        self._sent_at.pop(number - TIMED_TICKS, None)

    def open_round(self) -> dict[str, Any]:
        venue = self._venue
        fields = describe_round(self.run_id, venue, self._outcomes, self._refused, venue.accounts)
        return fields | {"answered": list(self.answers)} if self.answers else fields

    def allow_welcomes(self) -> None:
        """Let each agent have one more Welcome. A flood of Hellos gets no more than that."""
        self._welcomed.clear()

    def take_order(self, name: str, payload: bytes) -> None:
        venue = self._venue
        if name not in venue.accounts:
            self._bus.metrics.errors += 1
        elif self._messages[name] >= self._settings.desk.max_messages:
            venue.refuse(name, "rate_limit")
        elif len(payload) > self._largest_order:
            venue.refuse(name, "oversized")
        elif (order := decode(OrderMessage, payload)) is None:
            venue.refuse(name, "malformed")
        elif (sender := self.roster.sender(name, order.token)) != name:
            venue.refuse(sender or name, "wrong_account" if sender else "wrong_token")
        else:
            # Only its own messages count against an account, or another could use them up.
            self._take_own_order(name, order)

    def _take_own_order(self, name: str, order: OrderMessage) -> None:
        venue, now = self._venue, self._bus.uptime
        number = venue.tick.number
        self.roster.answered(name)
        if order.tick == number and name in self.answers:
            self._messages[name] += 1
            return venue.refuse(name, "repeated")
        if order.tick in self._sent_at and name not in self._untimed:
            self._bus.metrics.note_order(name, now - self._sent_at[order.tick])
        if order.tick != number or self.closed:
            self._messages[name] += 1
            return venue.refuse(name, "early" if order.tick > number else "late")
        self.answers[name] = venue.accept(name, read_order(order, len(venue.terms.instruments)))
        self.roster.heard(name, now)
        self.roster.missing.discard(name)

    def take_hello(self, name: str, payload: bytes) -> None:
        hello = decode(Hello, payload) if len(payload) <= LARGEST_HELLO_BYTES else None
        if hello is None or len(name) > LARGEST_HELLO_BYTES:
            self._bus.metrics.errors += 1
            return
        roster, now = self.roster, self._bus.uptime
        objection = roster.objection(name, hello, now)
        if hello.state == "leaving":
            return None if objection else roster.greet(name, hello, now)
        key = (name, objection or hello.state)
        if key in self._welcomed or len(self._welcomed) >= MOST_WELCOMES_AT_ONCE:
            return
        self._welcomed.add(key)
        welcome = Welcome(protocol=PROTOCOL, session=hello.session, refused=objection)
        if not objection:
            held_for = name in roster.awaited and self._settings.desk.clock == "lockstep"
            roster.greet(name, hello, now)
            if name in self.answers:
                roster.missing.discard(name)
            self._venue.commit()
            welcome.run, welcome.tick = self.run_id, self._venue.tick.number
            welcome.terms = self._venue.terms.model_dump(mode="json")
            welcome.settings = self._agents_settings
            if hello.state == "ready":
                self._untimed.add(name)
                welcome.rounds = self._rounds(name, hello.since if held_for else None)
        self._bus.send(self._bus.topics.welcome + name, welcome)

    def _rounds(self, name: str, since: int | None) -> list[Round]:
        """Only an agent that the desk has been holding for is given the ticks it has missed."""
        venue = self._venue
        if since is None or since >= venue.tick.number:
            return [Round.model_validate(self.open_round())]
        missed = (
            describe_round(self.run_id, past, outcomes, {}, [name])
            for past, outcomes in Playback(venue.journal, since - 1).rounds(since)
            if name in past.accounts
        )
        page = islice(missed, max(1, CATCH_UP_PAGE // len(venue.terms.instruments)))
        return [
            Round.model_validate(self.open_round() if past["tick"] == venue.tick.number else past)
            for past in page
        ]
