"""What an adapter makes of an exchange's frames, and how each is written in the log."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

Levels = list[tuple[float, float]]  # price and size, best first


class Quote(NamedTuple):
    symbol: str
    bid: float
    bid_size: float
    ask: float
    ask_size: float


class Trade(NamedTuple):
    symbol: str
    price: float
    size: float
    aggressor: Literal["buy", "sell"]


class Depth(NamedTuple):
    symbol: str
    bids: Levels
    asks: Levels


class Gap(NamedTuple):
    """Nothing is known of the symbol from here to its next quote. `reason` has no comma."""

    symbol: str
    reason: str


Event = Quote | Trade | Depth | Gap


def log_rows(time_ns: int, exchange: str, event: Event, tick_sizes: Mapping[str, float]) -> str:
    """Return the event's lines, under the log's HEADER."""
    start = f"{time_ns},{exchange},{event.symbol}"
    match event:
        case Quote(symbol, bid, bid_size, ask, ask_size):
            return f"{start},quote,{bid},{bid_size},{ask},{ask_size},{tick_sizes[symbol]},,,,\n"
        case Trade(_, price, size, aggressor):
            return f"{start},trade,,,,,,{price},{size},{aggressor},\n"
        case Depth(_, bids, asks):
            return "".join(
                f"{start},{kind},,,,,,{price},{size},,\n"
                for kind, levels in (("bid_level", bids), ("ask_level", asks))
                for price, size in levels
            )
        case Gap(_, reason):
            return f"{start},gap,,,,,,,,,{reason}\n"
