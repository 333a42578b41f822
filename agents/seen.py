"""A bounded memory of a recorded market's past, and the windows of it that are rehearsed on."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..simulator.core.flow import Flow
from ..simulator.core.tape import FILL_QUOTE, OPEN, QUOTE, Tape
from ..simulator.core.terms import Terms
from ..simulator.support.kernels import Floats
from .contract import Step

MOST_INSTRUMENT_TICKS = 1 << 20
MOST_FEATURE_VALUES = 1 << 26
# However many the instruments, so many ticks are kept.
FEWEST_KEPT_TICKS = 1_024
WINDOW_TICKS = 48
# No parent order is rehearsed on a window that lasts this much longer than most, as overnight.
LONGEST_WINDOW = 3.0
FIELDS = ("times_ns", "quotes", "fill_quotes", "features")


class SeenTicks:
    """Keeps the latest ticks. A tape that it has given out is never written to."""

    def __init__(self, terms: Terms) -> None:
        count, width = len(terms.instruments), len(terms.market_features)
        most = min(MOST_INSTRUMENT_TICKS, MOST_FEATURE_VALUES // max(width, 1))
        self.capacity = max(most // count, FEWEST_KEPT_TICKS)
        self.added = 0
        self._arrays = [
            np.empty(0, np.int64),
            np.empty((0, count), QUOTE),
            np.empty((0, count), FILL_QUOTE),
            np.empty((0, count, width), np.float32),
        ]
        self._stop = 0
        # The flows of the latest tapes, with their lengths. A desk tells its agents of none.
        self._flows: list[tuple[Flow | None, int]] = []
        self._tape: Tape | None = None

    def __len__(self) -> int:
        return min(self._stop, self.capacity)

    @property
    def tape(self) -> Tape:
        if self._tape is None:
            flows = [flow for flow, _ in self._flows]
            whole = sum(ticks for _, ticks in self._flows) >= len(self) > 0
            flow = Flow.join(flows) if whole else None
            arrays: Any = (array[self._stop - len(self) : self._stop] for array in self._arrays)
            self._tape = Tape(*arrays, flow=flow and flow[-len(self) :])
        return self._tape

    def add_tape(self, tape: Tape) -> None:
        """A tape from before the last tick starts the memory afresh."""
        if self._stop and tape.times_ns[0] < self._arrays[0][self._stop - 1]:
            self._arrays, self._stop, self._flows = [array[:0] for array in self._arrays], 0, []
        tape = tape[-self.capacity :]
        places = self._extend(len(tape))
        for array, field in zip(self._arrays, FIELDS, strict=True):
            array[places] = getattr(tape, field)
        self._flows.append((tape.flow, len(tape)))
        while sum(ticks for _, ticks in self._flows[1:]) >= self.capacity:
            del self._flows[0]

    def add_step(self, step: Step) -> None:
        """Add the tick that a step ended on, unless it is past, and so no new evidence."""
        obs, outcome = step.next_obs, step.outcome
        if self._stop and obs.time_ns < self._arrays[0][self._stop - 1]:
            return
        place, self._flows = self._extend(1).start, []
        times_ns, quotes, fill_quotes, features = self._arrays
        times_ns[place], features[place] = obs.time_ns, obs.rows[:, : features.shape[2]]
        quotes[place], met = obs.quotes[list(QUOTE.names or ())], fill_quotes[place]
        for field in ("mid", "dividend", "funding"):
            met[field] = outcome[field]
        met["half_spread"], met["cost_scale"] = (
            step.obs.quotes["half_spread"],
            1 - outcome["lapsed"],
        )

    def save_state(self, most_bytes: int) -> dict[str, Any]:
        """Return the latest ticks that fit. Those of a file that was studied are left out."""
        tick_bytes = sum(array[:1].nbytes for array in self._arrays)
        ticks = 0 if self._flows else min(len(self), most_bytes // max(tick_bytes, 1))
        tape = self.tape[len(self) - ticks :]
        return {field: getattr(tape, field) for field in FIELDS}

    def load_state(self, state: dict[str, Any]) -> None:
        places = self._extend(len(state["times_ns"]))
        for array, field in zip(self._arrays, FIELDS, strict=True):
            saved = state[field]
            # By name, so that a record may gain fields.
            (array[list(saved.dtype.names)] if saved.dtype.names else array)[places] = saved

    def _extend(self, ticks: int) -> slice:
        """Make room for more ticks, and return their places."""
        if self._stop + ticks > len(self._arrays[0]):
            kept = min(self._stop, self.capacity - ticks)
            size = min(2 * (kept + ticks), self.capacity * 5 // 4)
            for number, old in enumerate(self._arrays):
                self._arrays[number] = np.zeros((size, *old.shape[1:]), old.dtype)
                self._arrays[number][:kept] = old[self._stop - kept : self._stop]
            self._stop = kept
        self._stop, self.added, self._tape = self._stop + ticks, self.added + ticks, None
        return slice(self._stop - ticks, self._stop)


def fewest_ticks(terms: Terms) -> int:
    """Return the length of the shortest history that can be rehearsed on."""
    return 16 + 2 * (terms.order_ticks or 0)


def draw_windows(
    tape: Tape, terms: Terms, markets: int, rng: np.random.Generator
) -> tuple[Terms, Tape]:
    """Return so many short stretches, side by side, each of one instrument while it was open."""
    order = terms.order_ticks or 1
    # A decision is learned from once the fill after its own is known, two ticks on.
    ticks = min(-(-WINDOW_TICKS // order), (len(tape) - 2) // order) * order + 2
    starts = rng.integers(len(tape) - ticks + 1, size=8 * markets)
    instruments = rng.integers(len(terms.instruments), size=len(starts))
    ends = np.stack([starts, starts + ticks - 1])
    suits = (tape.quotes["status"][ends, instruments] == OPEN).all(axis=0)
    if terms.order_ticks:
        lasts = np.diff(tape.times_ns[ends], axis=0)[0]
        suits &= lasts <= LONGEST_WINDOW * np.median(lasts)
    chosen = np.resize(np.flatnonzero(suits | ~suits.any()), markets)
    windows = tape.windows(starts[chosen], instruments[chosen], ticks)
    if terms.order_ticks:
        _start_parent_orders(windows, terms, order, rng)
    return terms.take(instruments[chosen].tolist()), windows


def from_a_parent_order(tape: Tape, terms: Terms) -> Tape:
    """An account opens with a full block, so a liquidation's tape starts where an order does."""
    if not terms.order_ticks:
        return tape
    return tape[int(tape.quotes["closing"][:, 0].argmax()) + 1 :]


def at_believed_prices(windows: Tape) -> Tape:
    """Let each price make its expected move and no other. That move includes any carry."""
    assert windows.expected_move is not None
    mid, met = windows.quotes["mid"], windows.fill_quotes
    mid[1:] = mid[0] + windows.expected_move[:-1].cumsum(axis=0, dtype=np.float64)
    met["mid"][1:] = mid[:-1]
    met["dividend"] = met["funding"] = 0.0
    return replace(windows, flow=None)


def _start_parent_orders(windows: Tape, terms: Terms, order: int, rng: np.random.Generator) -> None:
    """An order could have begun on any tick, which gives many more of them than the file had."""
    numbers: Floats = np.arange(len(windows))
    left = (order - numbers % order)[:, None]
    windows.quotes["closing"] = left == 1
    if "time_left" in terms.columns:
        windows.features[:, :, terms.columns["time_left"]] = left / order
    if terms.side == "both":
        sides = rng.integers(2, size=(len(windows) // order + 1, windows.quotes.shape[1]))
        windows.quotes["buying"] = sides[numbers // order]
