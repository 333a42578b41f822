"""Cuts a market into an environment's episodes."""

import sys
from collections.abc import Iterator
from itertools import chain

import numpy as np

from ..core.tape import OPEN, Tick, join
from ..settings import Settings
from ..support.errors import InputError
from ..support.randomness import random_stream
from .feed import Feed

EPISODE_TICKS = 1_000
# The slowest feature needs about this many ticks to mean anything.
WARM_UP_TICKS = 100
WINDOW_TICKS = 32


class Episodes:
    """`count` markets side by side, on one clock. Call `begin`, then `advance` until it ends.

    A synthetic market goes on along its path. A recorded one is played whole, as on the desk,
    unless the episodes are shorter or the markets more or fewer than its own. Then each market is
    a stretch of one instrument from a random row, with an account of its own.
    """

    tick: Tick

    def __init__(self, settings: Settings, count: int) -> None:
        self._settings = settings.changed({"market.instruments": count, "ticks": None})
        feed = Feed(self._settings)
        self._count, self._paths, self._source_terms = count, 1, feed.terms
        self._period, whole = feed.terms.order_ticks or 1, feed.decisions
        self._length = min(settings.ticks or whole or EPISODE_TICKS, whole or sys.maxsize)
        self._parent_orders, self._tape = bool(feed.terms.order_ticks), None
        if feed.terms.synthetic or whole is None:
            if len(feed.terms.instruments) != count:
                raise InputError(
                    f"{feed.terms.market} has {len(feed.terms.instruments)} instrument(s), "
                    f"not {count}. Give that many as count."
                )
        elif self._length < whole or count != len(feed.terms.instruments):
            if not settings.ticks and count > 1:
                self._length = min(EPISODE_TICKS, max(whole // 2, 1))
            self._tape = join(list(feed.tapes()))
            self._rng = random_stream(settings.seed, "episodes")
            self._starts = self._possible_starts(whole - self._length)
            return self._draw()
        self._follow(feed)

    def begin(self, seed: int | None) -> None:
        """Start where the path stands, or at its start for a seed or at its end."""
        if seed is not None:
            self._settings, self._paths = self._settings.changed({"seed": seed}), 0
            self._rng = random_stream(seed, "episodes")
        if self._tape is not None:
            self._draw()
        elif seed is not None or self._next is None or self.tick.number % self._period:
            self._follow(Feed(self._settings, part=self._paths))
            self._paths += 1
        self._stop = self.tick.number + self._length

    def peek(self) -> Tick:
        if self._next is None:
            raise InputError("The file has ended. Call reset() before the next step.")
        return self._next

    def advance(self) -> tuple[bool, bool]:
        """Go on a tick. Return whether that ends the episode for good, or merely cuts it."""
        self.tick, self._next = self.peek(), next(self._ticks, None)
        number = self.tick.number
        if self._parent_orders and number % self._period == 0:
            return True, False
        return False, number >= self._stop or self._next is None

    def _follow(self, feed: Feed) -> None:
        self.terms = feed.terms
        self._play(feed.ticks())

    def _possible_starts(self, last: int) -> np.ndarray:
        """Return (row, instrument) pairs: open for trading, warm, and where an order begins."""
        assert self._tape is not None
        first = min(WARM_UP_TICKS, last // 2) // self._period * self._period
        rows = np.arange(first, last + 1, self._period)
        open_for_trade = self._tape.quotes["status"][rows] == OPEN
        places, instruments = np.nonzero(open_for_trade | ~open_for_trade.any())
        return np.stack([rows[places], instruments], axis=1)

    def _draw(self) -> None:
        assert self._tape is not None
        rows, instruments = self._rng.choice(self._starts, self._count).T
        self.terms = self._source_terms.take(instruments.tolist())
        ticks = min(self._length, self._source_terms.order_ticks or self._length) + 1
        tape = self._tape
        stretches = (
            tape.windows(rows + done, instruments, min(WINDOW_TICKS, ticks - done)).ticks(done)
            for done in range(0, ticks, WINDOW_TICKS)
        )
        self._play(chain.from_iterable(stretches))

    def _play(self, ticks: Iterator[Tick]) -> None:
        self._ticks = ticks
        self.tick, self._next = next(ticks), next(ticks, None)
