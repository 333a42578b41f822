"""A connection to an exchange that mends itself, and says what it knows and until when."""

import asyncio
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import aiohttp
import structlog
from yarl import URL

from ...simulator.support.errors import InputError
from ..bus.client import race
from .adapter import Adapter, FeedLostError, Get, RefusedError
from .events import Event, Gap, Quote
from .ordering import Clock

SILENCE_SECONDS = 5.0
PROBE_SECONDS = 1.0
CONNECT_SECONDS = 15.0
RETRY_SECONDS = (0.5, 60.0)
# Only a connection that lasts this long shortens the pause again. That keeps any ten minutes
# under Kraken's 150 connections, and any five under Binance's 300.
STEADY_SECONDS = 15.0
RATE_LIMIT_SECONDS = 60.0
RATE_LIMITED = (418, 429)
LARGEST_FRAME_BYTES = 16 << 20
# Depth is taken once a second, this long before the second at which a tick falls.
DEPTH_LEAD_NS = 100_000_000
UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)

log = structlog.get_logger()


class BackOff:
    def __init__(self) -> None:
        self._pause = 0.0

    def pause_after(self, lasted_seconds: float) -> float:
        shortest, longest = RETRY_SECONDS
        doubled = min(max(2 * self._pause, shortest), longest)
        self._pause = shortest if lasted_seconds >= STEADY_SECONDS else doubled
        return self._pause


class Connection:
    """Calls `receive(time_ns, event)`, with times that never go back.

    `url` stands in for all the exchange's addresses. With `has_worked`, no refusal is final.
    """

    def __init__(
        self,
        exchange: type[Adapter],
        symbols: Sequence[str],
        url: str | None,
        clock: Clock,
        receive: Callable[[int, Event], None],
        *,
        has_worked: bool,
    ) -> None:
        self._exchange, self._url, self._clock, self._receive = exchange, url, clock, receive
        self._name, self._has_worked = exchange.__name__, has_worked
        self.adapter = exchange(symbols)
        self.stale = set(symbols)
        self.tick_sizes: dict[str, float] = {}
        self.events = self.gaps = self.reconnects = 0
        self.lag_seconds = 0.0
        self._least_delay = math.inf
        self._heard_ns: int | None = None  # None while there is no socket
        self._depth_second = self._rest_allowed_ns = 0
        self._complaint = ""

    def known_until(self) -> int:
        """No event is still to come with an earlier time. A gap starts at the last frame."""
        return self._clock.now() if self._heard_ns is None else self._heard_ns + 1

    async def run(self) -> None:
        """Run until cancelled. Raise InputError for a refusal, unless the feed has ever worked."""
        back_off, timeout = BackOff(), aiohttp.ClientTimeout(total=CONNECT_SECONDS)
        # A proxy in the environment is for the exchange's own addresses.
        async with aiohttp.ClientSession(timeout=timeout, trust_env=not self._url) as session:
            while True:
                began = self._clock.now()
                loss = await self._attempt(session)
                if isinstance(loss, RefusedError) and not self._has_worked:
                    raise InputError(str(loss))
                lasted = ((self._heard_ns or began) - began) / 1e9
                pause = max(back_off.pause_after(lasted), loss.wait_seconds)
                self._close_all(loss, pause)
                await asyncio.sleep(pause)
                self.reconnects += 1
                self.adapter = self._exchange(self.adapter.symbols)

    async def _attempt(self, session: aiohttp.ClientSession) -> FeedLostError:
        adapter, get = self.adapter, partial(self._get, session)
        url = self._address(adapter.stream_url, adapter.stream_path())
        try:
            await adapter.prepare(get)
            socket = await session.ws_connect(url, max_msg_size=LARGEST_FRAME_BYTES)
            try:
                self._heard_ns, self._least_delay = self._clock.now(), math.inf
                for subscription in adapter.subscriptions():
                    await socket.send_json(subscription)
                await race(self._read(socket), self._watch(socket), self._maintain(get))
            finally:
                await _close(socket)
        except FeedLostError as loss:
            return loss
        except aiohttp.ClientResponseError as error:
            return self._explain(error)
        except (aiohttp.ClientError, OSError) as error:
            if self._heard_ns is None:
                return self._unreachable(error)
        except UNREADABLE:
            return RefusedError(
                "unreadable data",
                f"{url.host} sent what is not {self._name}'s market data. Check market.url.",
            )
        return FeedLostError("dropped connection")

    async def _read(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        """aiohttp answers the server's pings meanwhile."""
        adapter = self.adapter
        async for message in socket:
            if message.type != aiohttp.WSMsgType.TEXT:
                continue
            now = self._clock.now()
            # After a sleep or a stall, what has waited in the socket is not the present.
            self._check_silence(now)
            stamp = adapter.stamp_seconds
            for event in adapter.parse(message.data):
                self._pass_on(now, event)
            self._heard_ns = now
            if adapter.stamp_seconds is not None and adapter.stamp_seconds != stamp:
                # The two clocks differ by an unknown amount, so lag counts from the least delay.
                delay = now / 1e9 - adapter.stamp_seconds
                self._least_delay = min(self._least_delay, delay)
                self.lag_seconds = delay - self._least_delay
            if (second := (now + DEPTH_LEAD_NS) // 10**9) != self._depth_second:
                self._depth_second = second
                for symbol in adapter.symbols:
                    if symbol not in self.stale and (depth := adapter.depth(symbol)):
                        self._receive(now, depth)

    async def _watch(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        while True:
            await asyncio.sleep(PROBE_SECONDS / 2)
            if self._check_silence(self._clock.now()) > PROBE_SECONDS and self.adapter.probe:
                await socket.send_json(self.adapter.probe)

    async def _maintain(self, get: Get) -> None:
        """Quotes and trades go on while the REST address fails."""
        back_off = BackOff()
        while True:
            with suppress(aiohttp.ClientError, OSError, *UNREADABLE):
                await self.adapter.maintain(get)
            await asyncio.sleep(back_off.pause_after(0.0))

    def _check_silence(self, now: int) -> float:
        quiet = (now - (self._heard_ns or now)) / 1e9
        if quiet > SILENCE_SECONDS:
            raise FeedLostError("silence")
        return quiet

    def _pass_on(self, time_ns: int, event: Event) -> None:
        if isinstance(event, Gap):
            if event.symbol in self.stale:
                return
            self.stale.add(event.symbol)
            self.gaps += 1
        elif event.symbol in self.stale:
            # Until a quote ends the gap, trades belong to the time that was missed.
            if not isinstance(event, Quote):
                return
            self.stale.remove(event.symbol)
            self.tick_sizes[event.symbol] = self.adapter.tick_sizes[event.symbol]
            self._has_worked = True
            if self._complaint:
                self._complaint = ""
                log.warning(f"{self._name}'s feed is back.")
        self.events += 1
        self._receive(time_ns, event)

    def _close_all(self, loss: FeedLostError, pause: float) -> None:
        since = self.known_until()
        for symbol in self.adapter.symbols:
            self._pass_on(since, Gap(symbol, loss.reason))
        self._heard_ns = None
        if loss.reason != self._complaint:
            self._complaint = loss.reason
            lost = f"{self._name}'s feed is lost ({loss.reason})."
            cause = loss if isinstance(loss, RefusedError) else lost
            log.warning(f"{cause} Its instruments are closed. Trying again in {pause:g} s.")

    def _address(self, own: str, path: str) -> URL:
        url = URL((self._url or own).rstrip("/") + path)
        return url.with_scheme(url.scheme.replace("ws", "http"))

    async def _get(self, session: aiohttp.ClientSession, path: str) -> Any:
        url = self._address(self.adapter.rest_url, path)
        # A request within a rate limit's wait would earn a ban.
        await asyncio.sleep((self._rest_allowed_ns - self._clock.now()) / 1e9)
        async with session.get(url, allow_redirects=False) as reply:
            if reply.status in RATE_LIMITED:
                self._rest_allowed_ns = self._clock.now() + int(_wait_asked(reply.headers) * 1e9)
            # The body of a 400 says what was wrong with the request, which the adapter knows.
            if reply.status != 400:
                reply.raise_for_status()
            return await reply.json(content_type=None)

    def _explain(self, error: aiohttp.ClientResponseError) -> FeedLostError:
        status, host = error.status, error.request_info.url.host
        if status in RATE_LIMITED:
            return FeedLostError("rate limit", _wait_asked(error.headers or {}))
        if status >= 500:
            return FeedLostError("server error", SILENCE_SECONDS)
        if status in (403, 451):
            return RefusedError(
                "blocked",
                f"{self._name} does not serve your region or network address (HTTP {status} "
                f"from {host}). Use another exchange.",
            )
        return RefusedError(
            "refused connection",
            f"{host} answered HTTP {status}, and not with {self._name}'s feed. Check market.url.",
        )

    def _unreachable(self, error: Exception) -> FeedLostError:
        number = getattr(error, "errno", None) or 0
        is_plain = number > 0 and not isinstance(error, aiohttp.ClientSSLError)
        cause = os.strerror(number) if is_plain else str(error) or "no answer"
        return RefusedError(
            "no network",
            f"Cannot reach {self._name} at {self._address(self.adapter.stream_url, '').host}: "
            f"{cause}. Check the network{', and market.url' if self._url else ''}.",
        )


def _wait_asked(headers: Mapping[str, str]) -> float:
    asked = headers.get("Retry-After", "")
    return float(asked) if asked.isdecimal() else RATE_LIMIT_SECONDS


async def _close(socket: aiohttp.ClientWebSocketResponse) -> None:
    """A dead peer never answers the goodbye. Cancelled, aiohttp drops the socket."""
    with suppress(TimeoutError):
        await asyncio.wait_for(socket.close(), PROBE_SECONDS)
