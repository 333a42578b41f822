"""The market service. It keeps nothing of its own: execution says which tick of which path."""

import asyncio
import base64
import time
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..simulator.core.tape import Tick
from ..simulator.journal.packing import pack_tick
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings, validate
from .bus.client import Bus
from .bus.messages import MarketTick, Opening, Request, decode

# At a multiple of real time, a night or a weekend lasts no longer than this, or than two ticks.
LONGEST_BREAK_SECONDS = 5.0


class MarketService:
    """`check` may refuse the settings that execution sends."""

    def __init__(
        self,
        bus: Bus,
        check: Callable[[Settings], object] = lambda _: None,
        run: Path | None = None,
    ) -> None:
        self._bus, self._check, self._run = bus, check, run
        self._asked_settings: dict[str, Any] | None = None
        self._feed: Feed | None = None
        self._ticks: Iterator[Tick] = iter(())
        self._recent: deque[Tick] = deque(maxlen=3)
        self._paced = -1
        self._due, self._pause = 0.0, float("inf")

    async def run(self) -> None:
        await self._bus.run([self._bus.topics.request], self._receive)

    def _receive(self, _: str, payload: bytes) -> None:
        request = decode(Request, payload)
        if request is None:
            self._bus.metrics.errors += 1
        elif request.settings is not None:
            self._open(request.settings, request.tick)
        elif self._feed and self._recent and request.tick <= self._recent[-1].number + 1:
            self._answer(self._feed.settings, request.tick)

    def _open(self, settings: dict[str, Any], number: int) -> None:
        if settings != self._asked_settings or not self._feed or not self._find(number):
            self._bus.metrics.gaps += self._feed is not None
            checked = validate(Settings, settings)
            self._check(checked)
            self._feed, self._asked_settings = Feed(checked), settings
            self._ticks, self._paced = self._feed.ticks(number), number
            self._recent.clear()
            self._advance()
            self._bus.state = "running"
        feed = self._feed
        terms = feed.terms.model_dump(mode="json")
        self._send(
            number, Opening(terms=terms, notices=feed.market.notices, decisions=feed.decisions)
        )

    def _answer(self, settings: Settings, number: int) -> None:
        if number > self._recent[-1].number:
            self._advance()
        if settings.desk.clock == "lockstep":
            self._send(number)
        elif number > self._paced:
            self._paced, now = number, time.monotonic()
            self._pause = self._pause_before(settings, number)
            # After a hold-up the clock goes on from now: a burst would make every order late.
            self._due = max(self._due + self._pause, now + self._pause / 2)
            asyncio.get_running_loop().call_later(self._due - now, self._send, number)
        elif time.monotonic() > self._due:
            self._send(number)

    def _pause_before(self, settings: Settings, number: int) -> float:
        before, tick = self._find(number - 1), self._find(number)
        if settings.desk.speed is None or before is None or tick is None:
            return 1 / settings.desk.ticks_per_second
        pause = (tick.time_ns - before.time_ns) / 1e9 / settings.desk.speed
        return min(pause, max(LONGEST_BREAK_SECONDS, 2 * self._pause))

    def _advance(self) -> None:
        if (tick := next(self._ticks, None)) is not None:
            self._recent.append(tick)
            self._bus.metrics.ticks += 1

    def _find(self, number: int) -> Tick | None:
        return next((tick for tick in reversed(self._recent) if tick.number == number), None)

    def _send(self, number: int, opening: Opening | None = None) -> None:
        tick = self._find(number)
        # A request that is older than the ticks kept was answered long ago.
        if tick is None and self._recent and number < self._recent[0].number:
            return
        data = None if tick is None else base64.b64encode(pack_tick(tick)).decode()
        self._bus.send(self._bus.topics.market, MarketTick(tick=number, data=data, opening=opening))
