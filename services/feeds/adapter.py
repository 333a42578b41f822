"""The contract of an exchange. To add one, put a file named after it in `exchanges/`."""

import pkgutil
import re
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, ClassVar

from ...simulator.support.errors import InputError
from ...simulator.support.lazy import import_named
from . import exchanges
from .events import Depth, Event, Gap, Trade

MOST_SYMBOLS = 100
LEVELS = 10  # on each side of a Depth

# Fetches a path of the exchange's REST address, and returns its JSON.
Get = Callable[[str], Awaitable[Any]]


class FeedLostError(Exception):
    """The connection is of no more use. The next must wait at least `wait_seconds`.

    `reason` is a few words for the gap's row in the log.
    """

    def __init__(self, reason: str, wait_seconds: float = 0.0) -> None:
        super().__init__(reason)
        self.reason, self.wait_seconds = reason, wait_seconds


class RefusedError(FeedLostError):
    """Trying again is unlikely to help, so a feed that has never worked ends with `message`."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason)
        self.args = (message,)


class Adapter(ABC):
    """Turns one connection's frames into events. It only ever reads public data."""

    stream_url: ClassVar[str]
    rest_url: ClassVar[str] = ""
    symbol_pattern: ClassVar[str]
    example: ClassVar[str]
    # Where there is no heartbeat: a request whose answer shows that a quiet stream is alive.
    probe: ClassVar[dict[str, Any] | None] = None

    def __init__(self, symbols: Sequence[str]) -> None:
        self.symbols = list(symbols)
        # A symbol's price step must be here by its first quote.
        self.tick_sizes: dict[str, float] = {}
        # The exchange's own time, in the latest frame that had one.
        self.stamp_seconds: float | None = None
        self._trade_ids: dict[str, int] = {}

    @abstractmethod
    def stream_path(self) -> str: ...

    @abstractmethod
    def parse(self, frame: str) -> Sequence[Event]:
        """Raise FeedLostError where only a new connection can mend what the frame shows."""

    @abstractmethod
    def depth(self, symbol: str) -> Depth | None:
        """Return the best LEVELS of the book, if it is known."""

    def subscriptions(self) -> list[dict[str, Any]]:
        return []

    async def prepare(self, get: Get) -> None:  # noqa: B027
        """Called before the socket is opened."""

    async def maintain(self, get: Get) -> None:  # noqa: B027
        """Runs beside the socket, for as long as it is open."""

    def numbered(self, trade: Trade, number: int) -> list[Event]:
        """Drop a trade that came before, and put a gap in the place of those that were missed."""
        last = self._trade_ids.get(trade.symbol, number - 1)
        if number <= last:
            return []
        self._trade_ids[trade.symbol] = number
        return [trade] if number == last + 1 else [Gap(trade.symbol, "missed trades"), trade]


def find_adapter(market: str) -> tuple[type[Adapter], list[str]]:
    """Return the exchange and the symbols of a name such as `kraken:BTC/USD,ETH/USD`."""
    name, _, listed = market.partition(":")
    name = name.lower()
    known = [module.name for module in pkgutil.iter_modules(exchanges.__path__)]
    if name not in known:
        raise InputError(
            f"{market} names no exchange that tickdesk reads. Write EXCHANGE:SYMBOLS with one "
            f"of {', '.join(known)}, or save its data to a file and use `replay FILE --follow`."
        )
    adapter = import_named(f".{name}:{name.capitalize()}", exchanges.__name__)
    symbols = sorted({symbol.strip().upper() for symbol in listed.split(",")} - {""})
    if len(symbols) > MOST_SYMBOLS:
        raise InputError(f"A feed takes up to {MOST_SYMBOLS} symbols, not {len(symbols):,}.")
    for symbol in symbols or [""]:
        if not re.fullmatch(adapter.symbol_pattern, symbol):
            raise InputError(
                f"{symbol[:40]!r} is not a symbol of {adapter.__name__}. Write them as in "
                f"{name}:{adapter.example}."
            )
    return adapter, symbols
