"""Binance spot: best quotes and trades as they happen, and a book from numbered changes."""

import asyncio
import heapq
import json
import math
from collections import deque
from collections.abc import Sequence
from typing import Any, ClassVar

from ..adapter import LEVELS, Adapter, FeedLostError, Get, RefusedError
from ..events import Depth, Event, Gap, Quote, Trade

STREAMS = ("bookTicker", "trade", "depth@100ms")
SNAPSHOT_LEVELS = 1_000
# Such a snapshot weighs 50, of the 6,000 that an address may ask for in a minute.
SNAPSHOT_SECONDS = (1.0, 60.0)
RECENT_CHANGES = 100
UNKNOWN_SYMBOL = -1121


class Book:
    """`last_id` is None while the book is unknown."""

    def __init__(self) -> None:
        self.bids: dict[float, float] = {}
        self.asks: dict[float, float] = {}
        self.last_id: int | None = None
        # A snapshot is a little old when it comes, and is brought up to date from these.
        self._recent: deque[dict[str, Any]] = deque(maxlen=RECENT_CHANGES)
        self._low, self._high = -math.inf, math.inf

    def needs_snapshot(self) -> bool:
        """A snapshot says nothing of prices beyond it, so another is due half-way there."""
        if self.last_id is None:
            return bool(self._recent)
        return not self._low <= max(self.bids, default=0.0) <= self._high

    def start(self, snapshot: dict[str, Any]) -> bool:
        """Return whether the snapshot was new enough to join on to the recent changes."""
        if self._recent and self._recent[0]["U"] > snapshot["lastUpdateId"] + 1:
            return False
        bids, asks = (
            {float(price): float(size) for price, size in snapshot[side]}
            for side in ("bids", "asks")
        )
        self._low = (min(bids) + max(bids)) / 2 if len(bids) >= SNAPSHOT_LEVELS else -math.inf
        self._high = (min(asks) + max(asks)) / 2 if len(asks) >= SNAPSHOT_LEVELS else math.inf
        self.bids, self.asks, self.last_id = bids, asks, snapshot["lastUpdateId"]
        for _ in range(len(self._recent)):
            self.apply(self._recent.popleft())
        return self.last_id is not None

    def apply(self, change: dict[str, Any]) -> None:
        self._recent.append(change)
        if self.last_id is None or change["U"] > self.last_id + 1:
            self.last_id = None
        elif change["u"] > self.last_id:
            self.last_id = change["u"]
            for side, levels in ((self.bids, change["b"]), (self.asks, change["a"])):
                for price, size in levels:
                    if float(size):
                        side[float(price)] = float(size)
                    else:
                        side.pop(float(price), None)


class Binance(Adapter):
    # These two hosts serve market data alone.
    stream_url = "wss://data-stream.binance.vision"
    rest_url = "https://data-api.binance.vision"
    symbol_pattern, example = r"[A-Z0-9]{2,30}", "BTCUSDT,ETHUSDT"
    probe: ClassVar = {"method": "LIST_SUBSCRIPTIONS", "id": 1}

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__(symbols)
        self.books = {symbol: Book() for symbol in symbols}
        self._change_ids: dict[str, int] = {}
        self._quoted: set[str] = set()

    def stream_path(self) -> str:
        streams = (f"{symbol.lower()}@{stream}" for symbol in self.symbols for stream in STREAMS)
        return f"/stream?streams={'/'.join(streams)}"

    async def prepare(self, get: Get) -> None:
        """The socket takes any symbol, and is then silent. So ask first."""
        listed = json.dumps(self.symbols, separators=(",", ":"))
        reply = await get(f"/api/v3/exchangeInfo?symbols={listed}")
        for entry in () if reply.get("code") == UNKNOWN_SYMBOL else reply["symbols"]:
            if entry["symbol"] in self.symbols:
                steps = {one["filterType"]: one.get("tickSize") for one in entry["filters"]}
                self.tick_sizes[entry["symbol"]] = float(steps["PRICE_FILTER"])
        if unknown := [symbol for symbol in self.symbols if symbol not in self.tick_sizes]:
            which = unknown[0] if len(unknown) == 1 else f"one of {', '.join(unknown)}"
            raise RefusedError(
                "unknown symbol",
                f"Binance does not know the symbol {which}. Check it: bitcoin is BTCUSDT.",
            )

    async def maintain(self, get: Get) -> None:
        shortest, longest = SNAPSHOT_SECONDS
        pause = shortest
        while True:
            for symbol, book in self.books.items():
                if book.needs_snapshot():
                    snapshot = await get(f"/api/v3/depth?symbol={symbol}&limit={SNAPSHOT_LEVELS}")
                    pause = shortest if book.start(snapshot) else min(2 * pause, longest)
                    await asyncio.sleep(pause)
            await asyncio.sleep(0.1)

    def parse(self, frame: str) -> Sequence[Event]:
        message = json.loads(frame)
        data = message.get("data", message)
        kind, symbol = data.get("e"), data.get("s")
        if kind == "serverShutdown":
            raise FeedLostError("server shutdown")
        if symbol not in self.books:
            return ()
        if kind is None:
            return self._quote(symbol, data["b"], data["B"], data["a"], data["A"])
        self.stamp_seconds = data["E"] / 1e3
        if kind == "trade":
            side = "sell" if data["m"] else "buy"
            trade = Trade(symbol, float(data["p"]), float(data["q"]), side)
            events = self.numbered(trade, data["t"])
            if len(events) > 1:  # a gap comes before the trade
                self._quoted.discard(symbol)
            return events
        return self._change(symbol, data) if kind == "depthUpdate" else ()

    def depth(self, symbol: str) -> Depth | None:
        book = self.books[symbol]
        if book.last_id is None:
            return None
        bids, asks = book.bids.items(), book.asks.items()
        return Depth(symbol, heapq.nlargest(LEVELS, bids), heapq.nsmallest(LEVELS, asks))

    def _quote(self, symbol: str, *numbers: str | float) -> Sequence[Event]:
        quote = Quote(symbol, *map(float, numbers))
        if quote.bid and quote.ask:
            self._quoted.add(symbol)
            return (quote,)
        self._quoted.discard(symbol)
        return (Gap(symbol, "empty book"),)

    def _change(self, symbol: str, change: dict[str, Any]) -> Sequence[Event]:
        last = self._change_ids.get(symbol, int(change["U"]) - 1)
        self._change_ids[symbol] = max(change["u"], last)
        self.books[symbol].apply(change)
        if change["U"] > last + 1:
            self._quoted.discard(symbol)
            return (Gap(symbol, "missed book changes"),)
        # A quote is sent only when it changes, which on a quiet pair can take minutes.
        depth = None if symbol in self._quoted else self.depth(symbol)
        if depth and depth.bids and depth.asks:
            return self._quote(symbol, *depth.bids[0], *depth.asks[0])
        return ()
