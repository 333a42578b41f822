"""A market opened under the user's settings: its terms, and its ticks in order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from ..core.tape import Tape, Tick
from ..settings import Settings, validate
from ..support.errors import InputError
from ..support.plugins import describe_failure, is_class_reference
from ..support.randomness import random_stream
from . import find_market
from .base import Market, Optimum
from .defaults import agree_terms

Stream = Literal["desk", "rehearsal", "training", "evaluation", "confirmation"]

# Instrument-ticks made at once: enough to hide Python's overhead, few enough to stay in cache.
TAPE_SIZE = 8_192


class Feed:
    """Read it once, through `tapes` or `ticks`. Each stream of a synthetic market is a new path."""

    def __init__(self, settings: Settings, stream: Stream = "desk", part: int = 0) -> None:
        kind = find_market(settings.market.name)
        parameters = validate(kind.Parameters, settings.market.parameters, "market.")
        self.settings = settings
        self._users_own = is_class_reference(settings.market.name)
        with self._explained():
            self.market = kind(settings, parameters, random_stream(settings.seed, stream, part))
        self._tape_ticks = max(2, TAPE_SIZE // len(self.market.instruments))
        first = self._advance()
        if first is None:
            raise InputError(f"{settings.market.name} has no ticks to trade on.")
        self._first = first
        self.terms = agree_terms(self.market, settings, first)

    @property
    def decisions(self) -> int | None:
        """How many decisions a run has: `ticks`, or fewer where the market ends."""
        length = self.market.length
        bounds = [self.settings.ticks, None if length is None else length - 1]
        return min((bound for bound in bounds if bound is not None), default=None)

    def tapes(self, start: int = 0, stop: int | None = None) -> Iterator[Tape]:
        """Yield the ticks numbered from start up to, but without, stop."""
        made, tape = 0, self._first
        while tape is not None:
            part = tape[max(start - made, 0) : None if stop is None else max(stop - made, 0)]
            made += len(tape)
            if len(part):
                yield part
            if stop is not None and made >= stop:
                return
            tape = self._advance()

    def ticks(self, start: int = 0, stop: int | None = None) -> Iterator[Tick]:
        for tape in self.tapes(start, stop):
            yield from tape.ticks(start)
            start += len(tape)

    def optimum(self) -> Optimum | None:
        return self.market.solve(self.terms, self._first.quotes[0, :1])

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self._users_own:
                raise
            name = self.settings.market.name
            raise InputError(f"{name} failed: {describe_failure(error)}.") from None

    def _advance(self) -> Tape | None:
        with self._explained():
            tape, costs = self.market.advance(self._tape_ticks), self.settings.costs
            if tape is None or not len(tape):
                return None
            if self._users_own:
                _check(tape, self.market)
        if costs.half_spread is None and costs.impact == 1:
            return tape
        tape = replace(tape, quotes=tape.quotes.copy(), fill_quotes=tape.fill_quotes.copy())
        tape.quotes["eta"] *= costs.impact
        if costs.half_spread is not None:
            tape.quotes["half_spread"] = tape.fill_quotes["half_spread"] = costs.half_spread
        return tape


def _check(tape: Tape, market: Market) -> None:
    """The kernels check nothing: they would read past a short array, and spread a NaN."""
    shape = (len(tape), len(market.instruments))
    shapes = (tape.quotes.shape, tape.fill_quotes.shape, tape.features.shape)
    if shapes != (shape, shape, (*shape, len(market.features))):
        raise InputError(
            f"for {shape[1]} instrument(s) and {len(market.features)} feature(s), its tape has "
            f"quotes of shape {shapes[0]} and features of shape {shapes[2]}"
        )
    quotes = np.ascontiguousarray(tape.quotes)
    if not (np.isfinite(quotes.view(np.float64)).all() and np.isfinite(tape.features).all()):
        raise InputError("its tape has a quote or a feature that is not finite")
    lowest = min(quotes[field].min() for field in ("half_spread", "variance", "eta"))
    if lowest < 0 or quotes["volume"].min() <= 0:
        raise InputError("its tape has a negative spread, variance or eta, or no volume")
