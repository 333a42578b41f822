"""A market opened under the user's settings: its terms, and its ticks in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from typing import Literal

import numpy as np

from ..core.tape import FILL_QUOTE, QUOTE, Tape, Tick
from ..settings import Settings, validate
from ..support import isolation
from ..support.errors import InputError
from ..support.kernels import Floats, copy_of
from ..support.plugins import describe_failure
from ..support.randomness import random_stream
from . import find_market
from .base import Market, Optimum
from .defaults import agree_terms
from .lags import Lags, with_lags

Stream = Literal["desk", "rehearsal", "training", "evaluation", "confirmation"]

# Instrument-ticks made at once: enough to hide Python's overhead, few enough to stay in cache.
TAPE_SIZE = 8_192


class Feed:
    """Each stream of a synthetic market is a path of its own. Every reading starts it anew."""

    def __init__(
        self,
        settings: Settings,
        stream: Stream = "desk",
        part: int = 0,
        *,
        market: Market | None = None,
    ) -> None:
        """A market that is given, already open, can be read only once."""
        self._kind = type(market) if market else find_market(settings.market.name)
        self._parameters = validate(self._kind.Parameters, settings.market.parameters, "market.")
        self.settings, self._path = settings, (stream, part)
        self._users_own = not self._kind.__module__.startswith(f"{__package__}.")
        self.market = market or self._open()
        # The market that gave the first tape goes on for the first reading that needs a second.
        self._unread: Iterator[Tape] | None = self._read(self.market)
        first = next(self._unread, None)
        if first is None:
            raise InputError(f"{settings.market.name} has no ticks to trade on.")
        self._first = first
        features = with_lags(self.market.features, settings.market.lags)
        self.terms = agree_terms(self.market, settings, first, features)

    @property
    def decisions(self) -> int | None:
        """How many decisions a run has: `ticks`, or fewer where the market ends."""
        length = self.market.length
        bounds = [self.settings.ticks, None if length is None else length - 1]
        return min((bound for bound in bounds if bound is not None), default=None)

    def tapes(self, start: int = 0, stop: int | None = None) -> Iterator[Tape]:
        """Yield the ticks numbered from start up to, but without, stop."""
        made = 0
        for tape in self._every_tape():
            part = tape[max(start - made, 0) : None if stop is None else max(stop - made, 0)]
            made += len(tape)
            if len(part):
                yield part
            if stop is not None and made >= stop:
                return

    def ticks(self, start: int = 0, stop: int | None = None) -> Iterator[Tick]:
        for tape in self.tapes(start, stop):
            yield from tape.ticks(start)
            start += len(tape)

    def optimum(self) -> Optimum | None:
        return self.market.solve(self.terms, self._first.quotes[0, :1])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        if self._users_own:
            # Else it would meet the modules and generators of the agent that ran last.
            isolation.leave()
        try:
            yield
        except Exception as error:
            if not self._users_own:
                raise
            name = self.settings.market.name
            raise InputError(f"{name} failed: {describe_failure(error)}.") from None

    def _open(self) -> Market:
        with self._explained():
            rng = random_stream(self.settings.seed, *self._path)
            return self._kind(self.settings, self._parameters, rng)

    def _every_tape(self) -> Iterator[Tape]:
        yield self._first
        unread, self._unread = self._unread, None
        yield from unread or islice(self._read(self._open()), 1, None)

    def _read(self, market: Market) -> Iterator[Tape]:
        ticks = max(2, TAPE_SIZE // len(market.instruments))
        lags = Lags(self.settings.market.lags)
        closing = np.zeros(len(market.instruments))
        while True:
            with self._explained():
                tape = market.advance(ticks)
                if tape is None or not len(tape):
                    return
                if self._users_own:
                    _check(tape, market)
            tape = _at_chosen_costs(tape, self.settings, not (market.synthetic or self._users_own))
            # Orders never lapse on the markets of that folder.
            if not self._kind.__module__.startswith(f"{__package__}.synthetic."):
                tape = _never_lapsing_at_a_close(tape, closing)
                closing = tape.quotes["closing"][-1]
            yield lags.add(tape)


def _at_chosen_costs(tape: Tape, settings: Settings, in_place: bool) -> Tape:
    """A synthetic market reads its own tapes again, and a user's may keep them."""
    costs, tick_size = settings.costs, settings.market.tick_size
    if costs.half_spread is None and costs.impact == 1 and tick_size is None:
        return tape
    if not in_place:
        tape = replace(tape, quotes=copy_of(tape.quotes), fill_quotes=copy_of(tape.fill_quotes))
    tape.quotes["eta"] *= costs.impact
    if costs.half_spread is not None:
        tape.quotes["half_spread"] = tape.fill_quotes["half_spread"] = costs.half_spread
    if tick_size is not None:
        tape.quotes["tick_size"] = tick_size
    return tape


def _never_lapsing_at_a_close(tape: Tape, closing_before: Floats) -> Tape:
    """An account that must be flat cannot keep what met no price. It pays the next quote."""
    lapsed = tape.fill_quotes["cost_scale"] == 0
    if not lapsed.any():
        return tape
    lapsed &= np.vstack([closing_before, tape.quotes["closing"][:-1]]) > 0
    fill_quotes = copy_of(tape.fill_quotes)
    for field in ("mid", "half_spread"):
        fill_quotes[field][lapsed] = tape.quotes[field][lapsed]
    fill_quotes["cost_scale"][lapsed] = 1.0
    return replace(tape, fill_quotes=fill_quotes)


def _check(tape: Tape, market: Market) -> None:
    """The kernels check nothing: they would read past a short array, and spread a NaN."""
    shape = (len(tape), len(market.instruments))
    shapes = (tape.quotes.shape, tape.fill_quotes.shape, tape.features.shape)
    if shapes != (shape, shape, (*shape, len(market.features))):
        raise InputError(
            f"for {shape[1]} instrument(s) and {len(market.features)} feature(s), its tape has "
            f"quotes of shape {shapes[0]} and features of shape {shapes[2]}"
        )
    if (tape.quotes.dtype, tape.fill_quotes.dtype, tape.features.dtype) != (
        QUOTE,
        FILL_QUOTE,
        np.float32,
    ):
        raise InputError("its tape was not made by self.tape(make_quotes(...), features)")
    quotes = np.ascontiguousarray(tape.quotes)
    if not (np.isfinite(quotes.view(np.float64)).all() and np.isfinite(tape.features).all()):
        raise InputError("its tape has a quote or a feature that is not finite")
    lowest = min(quotes[field].min() for field in ("half_spread", "variance", "eta"))
    if lowest < 0 or quotes["volume"].min() <= 0:
        raise InputError("its tape has a negative spread, variance or eta, or no volume")
