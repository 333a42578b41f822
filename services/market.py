"""The market service. Execution names the market and the tick, so a restart loses nothing."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..simulator.core.tape import Tick
from ..simulator.core.terms import Terms
from ..simulator.journal.packing import deflate, pack_tick
from ..simulator.journal.resuming import check_choices
from ..simulator.markets import is_exchange, is_growing
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings, validate
from ..simulator.support.errors import InputError
from .bus.client import Bus, race
from .bus.messages import MarketTick, Opening, Request, decode

# At a multiple of real time, a night or a weekend lasts no longer than this, or than two ticks.
LONGEST_BREAK_SECONDS = 5.0
# Execution asks again for its open tick and the next, and one more may have been made ahead.
KEPT_TICKS = 4


class MarketService:
    """A live market's log goes in `run`. Settings that contradict `choices` are refused."""

    def __init__(self, bus: Bus, run: Path | None, choices: Mapping[str, Any]) -> None:
        self._bus, self._run = bus, run
        self._choices = {key: value for key, value in choices.items() if key != "agents"}
        self._asked_settings: dict[str, Any] | None = None
        self._settings: Settings
        self._opening: Opening | None = None
        self._ticks: Iterator[Tick] = iter(())
        self._recent: deque[Tick] = deque(maxlen=KEPT_TICKS)
        self._deflated: deque[bytes] = deque(maxlen=KEPT_TICKS)
        self._scheduled_tick = -1
        self._due, self._pause = 0.0, float("inf")
        self._reopened, self._out_of_ticks = asyncio.Event(), asyncio.Event()

    async def run(self) -> None:
        listening = self._bus.run([self._bus.topics.request], self._receive)
        await race(listening, self._follow_when_live())

    def _receive(self, _: str, payload: bytes) -> None:
        request = decode(Request, payload)
        if request is None:
            self._bus.metrics.errors += 1
        elif request.settings is not None:
            self._open(request.settings, request.tick)
        elif self._recent and request.tick <= self._recent[-1].number + 1:
            self._answer(request.tick)

    def _open(self, settings: dict[str, Any], number: int) -> None:
        if settings == self._asked_settings and self._find(number):
            return self._send(number, self._opening)
        if settings == self._asked_settings and self._opening is None:
            return None  # a live market's first tick is still to come
        self._bus.metrics.gaps += self._opening is not None
        self._settings = validate(Settings, settings)
        if self._choices:
            check_choices(self._settings, self._choices, "The execution service")
        self._asked_settings, self._opening, self._scheduled_tick = settings, None, number
        self._recent.clear()
        self._deflated.clear()
        self._reopened.set()
        if not is_growing(self._settings):
            feed = Feed(self._settings)
            self._begin(feed.terms, feed.market.notices, feed.decisions, feed.ticks(number))

    def _begin(
        self, terms: Terms, notices: list[str], decisions: int | None, ticks: Iterator[Tick]
    ) -> None:
        self._ticks, self._bus.state = ticks, "running"
        self._opening = Opening(
            terms=terms.model_dump(mode="json"), notices=notices, decisions=decisions
        )
        self._advance()
        self._send(self._scheduled_tick, self._opening)

    async def _follow_when_live(self) -> None:
        await self._reopened.wait()
        while True:
            self._reopened.clear()
            following = [self._follow()] if is_growing(self._settings) else []
            await race(self._reopened.wait(), *following)

    async def _follow(self) -> None:
        from .feeds.present import Present

        settings, bus = self._settings, self._bus
        if self._run is None:
            raise InputError("A live market needs the run's folder. Give `serve market` its --run.")
        present = Present(settings, self._run, self._scheduled_tick)
        bus.before_heartbeat = lambda: bus.metrics.feed.update(present.figures())

        async def play() -> None:
            terms, notices, tick = await present.open()
            self._begin(terms, notices, settings.ticks, iter([tick]))
            while True:
                self._out_of_ticks.clear()
                await self._out_of_ticks.wait()
                self._ticks = await present.next_ticks(self._recent[-1])
                self._answer(self._recent[-1].number + 1)

        await race(present.run(), play())

    def _answer(self, number: int) -> None:
        settings = self._settings
        if number > self._recent[-1].number:
            self._advance()
        if number > self._recent[-1].number and is_growing(settings):
            self._out_of_ticks.set()
        elif settings.desk.clock == "lockstep":
            self._send(number)
            # Make the next tick now, while the agents decide on this one.
            if self._opening and number == self._recent[-1].number != self._opening.decisions:
                self._advance()
        elif number > self._scheduled_tick:
            self._scheduled_tick, now = number, time.monotonic()
            self._pause = self._pause_before(number)
            # After a hold-up the clock goes on from now: a burst would make every order late.
            self._due = max(self._due + self._pause, now + self._pause / 2)
            asyncio.get_running_loop().call_later(self._due - now, self._send, number)
        elif time.monotonic() > self._due:
            self._send(number)

    def _pause_before(self, number: int) -> float:
        desk, before, tick = self._settings.desk, self._find(number - 1), self._find(number)
        usual = 1 / desk.ticks_per_second
        if before is None or tick is None:
            return usual
        seconds = (tick.time_ns - before.time_ns) / 1e9
        if is_exchange(self._settings.market.name):
            # Ticks that have piled up are played at least twice as fast as they came.
            return min(usual, seconds / 2)
        if desk.speed is None:
            return usual
        return min(seconds / desk.speed, max(LONGEST_BREAK_SECONDS, 2 * self._pause))

    def _advance(self) -> None:
        if (tick := next(self._ticks, None)) is not None:
            self._recent.append(tick)
            self._deflated.append(deflate(pack_tick(tick)))
            self._bus.metrics.ticks += 1

    def _find(self, number: int) -> Tick | None:
        return next((tick for tick in reversed(self._recent) if tick.number == number), None)

    def _send(self, number: int, opening: Opening | None = None) -> None:
        tick = self._find(number)
        # A request that is older than the ticks kept was answered long ago.
        if tick is None and self._recent and number < self._recent[0].number:
            return
        data = None if tick is None else self._deflated[number - self._recent[0].number]
        self._bus.send(self._bus.topics.market, MarketTick(tick=number, data=data, opening=opening))
