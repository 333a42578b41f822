"""The latest prices and fills, for the live page."""

import math
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ...simulator.core.tape import Tick
    from ...simulator.support.kernels import Records

# What one heartbeat carries of the ticks since the last. A faster desk is sampled evenly.
PULSE_TICKS = 10
PULSE_INSTRUMENTS = 8


class Ticker:
    def __init__(self) -> None:
        self._settled: deque[tuple[Tick, Mapping[str, Records]]] = deque(maxlen=PULSE_TICKS)
        self._stride, self._ticks, self._ticks_taken = 1, 0, 0

    def note(self, tick: "Tick", outcomes: Mapping[str, "Records"]) -> None:
        self._ticks += 1
        if self._ticks % self._stride == 0:
            self._settled.append((tick, outcomes))

    def take(self) -> dict[str, Any]:
        """Return what has been noted since the last call."""
        settled = list(self._settled)
        self._settled.clear()
        self._stride = max(1, math.ceil((self._ticks - self._ticks_taken) / PULSE_TICKS))
        self._ticks_taken = self._ticks
        prices = [
            [tick.number, tick.quotes["mid"][:PULSE_INSTRUMENTS].tolist()] for tick, _ in settled
        ]
        fills = [
            [tick.number - 1, name, instrument, quantity, price]
            for tick, outcomes in settled
            for name, outcome in outcomes.items()
            for instrument, (quantity, price) in enumerate(
                outcome[["quantity", "price"]][:PULSE_INSTRUMENTS].tolist()
            )
            if quantity
        ]
        return {"prices": prices, "fills": fills}
