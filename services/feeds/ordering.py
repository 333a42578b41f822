"""Puts each trade before the quote that reflects it, and gives events times that never go back.

Quotes and trades come on separate streams. Left as they arrive, a level would first shrink by a
trade's size and then be traded again, and a resting order would move up its queue twice.
"""

import math
import time
from bisect import bisect_left
from collections import deque
from dataclasses import dataclass, field

from .events import Event, Gap, Quote, Trade

# In the Binance recordings no trade is more than 124 ms behind its quote.
HOLD_NS = 250_000_000
# A clock that cannot be set, and that runs on while a laptop sleeps. macOS has no CLOCK_BOOTTIME,
# and its CLOCK_MONOTONIC does that.
STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    """Nanoseconds since 1970. The wall clock is read once, so changes to it move nothing."""

    def __init__(self, not_before_ns: int) -> None:
        self._offset = max(time.time_ns(), not_before_ns) - time.clock_gettime_ns(STEADY)

    def now(self) -> int:
        return self._offset + time.clock_gettime_ns(STEADY)


@dataclass(slots=True)
class _Held:
    time_ns: int
    event: Event
    late_trades: list[Trade] = field(default_factory=list)


@dataclass(slots=True)
class _Loss:
    """A quote showed that one side had lost this size, at the prices from `worst` to `best`.

    An ask's prices are negated, so that higher is better on both sides.
    """

    quote: _Held
    best: float
    worst: float
    size: float


class CausalOrder:
    """Holds events for HOLD_NS. A late trade takes the place and the time of its quote."""

    def __init__(self) -> None:
        self._held: deque[_Held] = deque()
        self._quotes: dict[str, Quote] = {}
        self._losses: dict[tuple[str, str], list[_Loss]] = {}

    def add(self, time_ns: int, event: Event) -> None:
        if isinstance(event, Trade) and (quote := self._reflecting(event)):
            return quote.late_trades.append(event)
        held = _Held(time_ns, event)
        self._held.append(held)
        if isinstance(event, Quote):
            if old := self._quotes.get(event.symbol):
                self._note(held, "sell", old.bid, old.bid_size, event.bid, event.bid_size)
                self._note(held, "buy", -old.ask, old.ask_size, -event.ask, event.ask_size)
            self._quotes[event.symbol] = event
        elif isinstance(event, Gap):
            self._quotes.pop(event.symbol, None)
            for aggressor in ("buy", "sell"):
                self._losses.pop((event.symbol, aggressor), None)

    def release(self, before_ns: float) -> list[tuple[int, Event]]:
        released: list[tuple[int, Event]] = []
        while self._held and self._held[0].time_ns < before_ns:
            held = self._held.popleft()
            released += [(held.time_ns, event) for event in (*held.late_trades, held.event)]
        for losses in self._losses.values():
            del losses[: bisect_left(losses, before_ns, key=lambda loss: loss.quote.time_ns)]
        return released

    def _note(
        self, quote: _Held, aggressor: str, old: float, old_size: float, new: float, size: float
    ) -> None:
        if new < old or (new == old and size < old_size):
            # What stood behind the best was not shown, so a sweep may explain any size.
            loss = _Loss(quote, old, new, old_size - size if new == old else math.inf)
            self._losses.setdefault((quote.event.symbol, aggressor), []).append(loss)

    def _reflecting(self, trade: Trade) -> _Held | None:
        """Find the earliest quote that the trade can explain. An error then only delays a fill."""
        losses = self._losses.get((trade.symbol, trade.aggressor), [])
        price = trade.price if trade.aggressor == "sell" else -trade.price
        for place, loss in enumerate(losses):
            if loss.worst <= price <= loss.best and trade.size <= loss.size * (1 + 1e-6):
                loss.size -= trade.size
                # Trades come in order, so no later one belongs before this.
                del losses[:place]
                return loss.quote
        return None
