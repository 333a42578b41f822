"""A bounded memory of a recorded market's past, from which rehearsals are drawn."""

import numpy as np

from ..simulator.core.observation import Observation
from ..simulator.core.tape import FILL_QUOTE, QUOTE, Tape
from ..simulator.core.terms import Terms
from ..simulator.support.kernels import Floats, Records

MOST_INSTRUMENT_TICKS = 1 << 20


class SeenTicks:
    """Keeps the latest ticks. total counts the instrument-ticks ever added."""

    def __init__(self, terms: Terms) -> None:
        count = len(terms.instruments)
        shape = (max(MOST_INSTRUMENT_TICKS // count, 4_096), count)
        self._quotes = np.empty(shape, QUOTE)
        self._fill_quotes = np.zeros(shape, FILL_QUOTE)
        self._features = np.empty((*shape, len(terms.market_features)), np.float32)
        self._order_ticks = terms.order_ticks
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, len(self._quotes))

    @property
    def total(self) -> int:
        return self._added * self._quotes.shape[1]

    def add_tape(self, tape: Tape) -> None:
        tape = tape[-len(self._quotes) :]
        places = (self._added + np.arange(len(tape))) % len(self._quotes)
        self._quotes[places], self._features[places] = tape.quotes, tape.features
        self._fill_quotes[places] = tape.fill_quotes
        self._added += len(tape)

    def add_observation(self, obs: Observation, before: Observation, outcome: Records) -> None:
        """Add a tick as an agent met it, with the outcome of the decision before it."""
        place = self._added % len(self._quotes)
        self._quotes[place] = obs.quotes[list(QUOTE.names or ())]
        self._features[place] = obs.rows[:, : self._features.shape[2]]
        fill_quotes = self._fill_quotes[place]
        fill_quotes["mid"], fill_quotes["half_spread"] = (
            outcome["mid"],
            before.quotes["half_spread"],
        )
        fill_quotes["cost_scale"] = 1.0
        self._added += 1

    def windows(self, instruments: Floats, ticks: int, rng: np.random.Generator) -> Tape:
        """Return a tape whose columns are random stretches of the given instruments."""
        capacity, oldest = len(self._quotes), self._added - len(self)
        ticks = min(ticks, len(self) - (self._order_ticks or 0))
        starts = np.arange(oldest, self._added - ticks + 1)
        if self._order_ticks:
            # A window opens with a full block, so it starts where a parent order does.
            after_closing = self._quotes["closing"][starts[:-1] % capacity, 0] > 0
            starts = starts[1:][after_closing] if after_closing.any() else starts
        places = (rng.choice(starts, len(instruments)) + np.arange(ticks)[:, None]) % capacity
        arrays = (self._quotes, self._fill_quotes, self._features)
        return Tape(np.zeros(ticks, np.int64), *(array[places, instruments] for array in arrays))
