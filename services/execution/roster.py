"""Who owns each account, and whose order the desk waits for. It reads no clock of its own."""

import hashlib
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import structlog

from ...simulator.journal.recorder import Recorder
from ...simulator.settings.desk import DeskSettings
from ...simulator.support.errors import InputError
from ...simulator.support.names import check_name
from ..bus.messages import IN_USE, PROTOCOL, Hello

# An account passes to another copy of its agent once the first has been silent for this long.
SILENT_SECONDS = 3.0
MOST_DROPS = 3
# The live clock waits for its first orders alone, and for no longer than this.
LIVE_WAIT_SECONDS = 5.0

log = structlog.get_logger()


@dataclass
class Presence:
    session: str | None = None
    heard_at: float = -math.inf
    # When it last finished starting or catching up. None while it is starting.
    ready_at: float | None = None


class Roster:
    """The desk waits for the `awaited` accounts. Those with no order in yet are `missing`."""

    def __init__(self, venue: Recorder, settings: DeskSettings) -> None:
        self._venue, self._settings = venue, settings
        rows = venue.journal.query("SELECT name, token_hash, seated FROM accounts")
        self._hashes: dict[str, str | None] = {name: digest for name, digest, _ in rows}
        self._presence = {name: Presence() for name in self._hashes}
        self._drops: Counter[str] = Counter()
        # For accounts with resting orders: when the first tick that they have not answered opened.
        self._unanswered_since: dict[str, float] = {}
        self.awaited = {name for name, _, awaited in rows if awaited}
        self.missing = set(self.awaited)

    def expect(self, tokens: Mapping[str, str | None]) -> None:
        """Open these accounts, and wait for them alone. A token keeps one for its own agent."""
        for name in list(self._hashes):
            (self.stop_awaiting if name in tokens else self.dismiss)(name)
        for name, token in tokens.items():
            self._open(name, token)
            self._set_awaited(name, True)

    def sender(self, name: str, token: str) -> str | None:
        """Name the account that owns this token, which should be the one given."""
        digest = _digest(token)
        if self._hashes.get(name) == digest:
            return name
        return next((other for other, known in self._hashes.items() if known == digest), None)

    def objection(self, name: str, hello: Hello, now: float) -> str | None:
        """Say why this agent cannot have the account, if so."""
        if hello.protocol != PROTOCOL:
            return f"The desk speaks protocol {PROTOCOL}, not {hello.protocol}. Upgrade the older."
        if name in self._hashes:
            present = self._presence[name]
            if self._hashes[name] not in (None, _digest(hello.token)):
                return f"The account {name} has another token. Give that one, or another name."
            if present.session in (None, hello.session) or now - present.heard_at > SILENT_SECONDS:
                return None
            return IN_USE
        try:
            check_name(name)
        except InputError as error:
            return str(error)
        # Checkpoints are files, and some disks tell no cases apart.
        if name.lower() in map(str.lower, self._hashes):
            return f"An account's name differs from {name} only in case. Choose another name."
        if len(self._hashes) >= self._settings.max_accounts:
            return f"The desk has {len(self._hashes)} accounts, which is desk.max_accounts."
        return None

    def greet(self, name: str, hello: Hello, now: float) -> None:
        """Take a Hello to which there is no objection."""
        if hello.state == "ready":
            self._open(name, hello.token)
        if (present := self._presence.get(name)) is None:
            return
        present.session, present.heard_at = hello.session, now
        if hello.state == "leaving":
            present.session = None
            self.dismiss(name)
        elif hello.state == "starting":
            present.ready_at = None
        else:
            if hello.since is not None and hello.since < self._venue.tick.number:
                present.ready_at = now
            self.heard(name, now)

    def heard(self, name: str, now: float) -> None:
        """The agent is up to date and at work, so lockstep waits for it from here on."""
        present = self._presence[name]
        present.heard_at = now
        if present.ready_at is None:
            present.ready_at = now
        lockstep = self._settings.clock == "lockstep"
        if lockstep and name not in self.awaited and self._drops[name] < MOST_DROPS:
            self._set_awaited(name, True)

    def stop_awaiting(self, name: str) -> None:
        if name in self.awaited:
            self._set_awaited(name, False)

    def dismiss(self, name: str) -> None:
        """The agent has gone: wait for it no more, and leave no order of its in the market."""
        self.stop_awaiting(name)
        self._unanswered_since.pop(name, None)
        if order := self._venue.orders.get(name):
            order.ladders = (order.greedy or order).ladders = None
        self._venue.cancel(name)
        self._venue.commit()

    def open_tick(self, now: float) -> None:
        self.missing = set(self.awaited)
        self._unanswered_since = {
            name: self._unanswered_since.get(name, now)
            for name, account in self._venue.accounts.items()
            if account.resting is not None
        }

    def answered(self, name: str) -> None:
        """Even an order that comes too late shows that its agent is there."""
        self._unanswered_since.pop(name, None)

    def drop_overdue(self, opened_at: float, now: float) -> None:
        settings, wait = self._settings, self._settings.wait_seconds
        if settings.clock == "live":
            wait = min(wait, LIVE_WAIT_SECONDS)
        for name in sorted(self.missing):
            ready_at = self._presence[name].ready_at
            due = opened_at + max(settings.start_seconds, wait)
            if ready_at is not None:
                due = min(due, max(opened_at, ready_at) + wait)
            if now > due:
                self._drops[name] += 1
                self._venue.refuse(name, "timeout")
                self.dismiss(name)
                log.warning(
                    f"Agent {name} gave no order for tick {self._venue.tick.number} in "
                    f"{due - opened_at:.0f} s, and is dropped: the desk goes on without waiting "
                    "for it. Its positions stay, and its resting orders are cancelled."
                )

    def cancel_abandoned(self, connected_at: float, now: float) -> None:
        """Nobody waits for an agent on the live clock, so it is never dropped there."""
        settings = self._settings
        for name, since in list(self._unanswered_since.items()):
            if name not in self.awaited and now > max(since, connected_at) + settings.wait_seconds:
                self.dismiss(name)
                log.warning(
                    f"Agent {name} has given no order for {settings.wait_seconds:g} s, so its "
                    "resting orders are cancelled."
                )

    def _open(self, name: str, token: str | None) -> None:
        self._venue.open(name)
        self._presence.setdefault(name, Presence())
        self._hashes.setdefault(name, None)
        if token and self._hashes[name] != (digest := _digest(token)):
            self._hashes[name] = digest
            self._venue.write("UPDATE accounts SET token_hash = ? WHERE name = ?", digest, name)
        # Later statements must find the account's row.
        self._venue.commit()

    def _set_awaited(self, name: str, awaited: bool) -> None:
        for names in (self.awaited, self.missing):
            (names.add if awaited else names.discard)(name)
        self._venue.write("UPDATE accounts SET seated = ? WHERE name = ?", awaited, name)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
