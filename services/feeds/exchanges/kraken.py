"""Kraken spot, WebSocket v2: a book that is checked by a CRC32 on every frame, and trades."""

import json
import zlib
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from ..adapter import LEVELS, Adapter, FeedLostError, RefusedError
from ..events import Depth, Event, Gap, Quote, Trade

MAINTENANCE_SECONDS = 5.0
RATE_LIMIT_SECONDS = 5.0
# In these states of the exchange, or of a pair, nothing can be taken.
HALTS = ("cancel_only", "post_only", "maintenance", "delisted", "work_in_progress")

# Numbers stay text, since the checksum counts their trailing zeros.
_decode = json.JSONDecoder(parse_float=str).decode
Side = dict[float, tuple[float, str]]  # by price, best first: the size, and the level's digits


class Kraken(Adapter):
    stream_url = "wss://ws.kraken.com"
    symbol_pattern, example = r"[A-Z0-9.]{1,20}/[A-Z0-9.]{1,20}", "BTC/USD,ETH/USD"

    def __init__(self, symbols: Sequence[str]) -> None:
        super().__init__(symbols)
        self._books: dict[str, tuple[Side, Side]] = {}
        self._quotes: dict[str, Quote] = {}
        self._states: dict[str, str] = {}  # by symbol, and the exchange's own under ""

    def stream_path(self) -> str:
        return "/v2"

    def subscriptions(self) -> list[dict[str, Any]]:
        channels = [
            {"channel": "instrument"},
            {"channel": "book", "symbol": self.symbols, "depth": LEVELS},
            {"channel": "trade", "symbol": self.symbols, "snapshot": False},
        ]
        return [{"method": "subscribe", "params": params} for params in channels]

    def parse(self, frame: str) -> list[Event]:
        message = _decode(frame)
        if "error" in message or message.get("success") is False:
            raise _refusal(str(message.get("error"))[:200])
        kind, data = message.get("type"), message.get("data")
        match message.get("channel"):
            case "book":
                for change in data:
                    self._apply(change, kind == "snapshot")
            case "trade" if kind == "update":
                events = [event for trade in data for event in self._trade(trade)]
                return events + self._changes()
            case "instrument":
                for pair in data.get("pairs", ()):
                    if pair["symbol"] in self.symbols:
                        self.tick_sizes[pair["symbol"]] = float(pair["price_increment"])
                        self._states[pair["symbol"]] = pair.get("status")
            case "status":
                self._states[""] = data[0]["system"]
                if self._states[""] == "maintenance":
                    raise FeedLostError("maintenance", MAINTENANCE_SECONDS)
        return self._changes()

    def depth(self, symbol: str) -> Depth | None:
        if symbol not in self._quotes:
            return None
        sides = ([(price, level[0]) for price, level in s.items()] for s in self._books[symbol])
        return Depth(symbol, *sides)

    def _apply(self, change: dict[str, Any], is_snapshot: bool) -> None:
        symbol = change["symbol"]
        if symbol not in self.symbols:
            return
        bids, asks = ({}, {}) if is_snapshot else self._books.get(symbol, ({}, {}))
        bids, asks = _updated(bids, change["bids"], True), _updated(asks, change["asks"], False)
        digits = "".join(level[1] for side in (asks, bids) for level in side.values())
        if zlib.crc32(digits.encode()) != change["checksum"]:
            raise FeedLostError("bad checksum")
        self._books[symbol] = bids, asks
        if symbol not in self.tick_sizes and change["bids"]:
            # Every price is sent with the pair's own number of decimals.
            decimals = str(change["bids"][0]["price"]).partition(".")[2]
            self.tick_sizes[symbol] = float(f"1e-{len(decimals)}")
        self._note_time(change)

    def _trade(self, trade: dict[str, Any]) -> list[Event]:
        symbol, side = trade["symbol"], "buy" if trade["side"] == "buy" else "sell"
        if symbol not in self.symbols:
            return []
        self._note_time(trade)
        event = Trade(symbol, float(trade["price"]), float(trade["qty"]), side)
        events = self.numbered(event, trade["trade_id"])
        if len(events) > 1:  # a gap comes before the trade
            # The checksum vouches for the book, so its quote may follow the gap at once.
            self._quotes.pop(symbol, None)
        return events

    def _changes(self) -> list[Event]:
        """Return the best quotes that are new, and a gap for a pair that has stopped trading."""
        events: list[Event] = []
        for symbol, (bids, asks) in self._books.items():
            halted = self._states.get("") in HALTS or self._states.get(symbol) in HALTS
            if halted or not (bids and asks):
                if self._quotes.pop(symbol, None):
                    events.append(Gap(symbol, "trading halted"))
                continue
            bid, ask = next(iter(bids)), next(iter(asks))
            quote = Quote(symbol, bid, bids[bid][0], ask, asks[ask][0])
            if quote != self._quotes.get(symbol):
                self._quotes[symbol] = quote
                events.append(quote)
        return events

    def _note_time(self, item: dict[str, Any]) -> None:
        if "timestamp" in item:
            self.stamp_seconds = datetime.fromisoformat(item["timestamp"]).timestamp()


def _updated(side: Side, levels: list[dict[str, Any]], is_bid: bool) -> Side:
    if not levels:
        return side
    for level in levels:
        price, size = str(level["price"]), str(level["qty"])
        if float(size):
            digits = (number.replace(".", "").lstrip("0") for number in (price, size))
            side[float(price)] = float(size), "".join(digits)
        else:
            side.pop(float(price), None)
    # Kraken does not delete a level that is pushed past the subscribed depth.
    return dict(sorted(side.items(), reverse=is_bid)[:LEVELS])


def _refusal(error: str) -> FeedLostError:
    if "rate" in error.lower().split() or "too many" in error.lower():
        return FeedLostError("rate limit", RATE_LIMIT_SECONDS)
    return RefusedError(
        "refused subscription",
        f"Kraken refused the subscription: {error!r}. Check the symbols: bitcoin is BTC/USD.",
    )
