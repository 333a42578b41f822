"""The part of a gain that is the market's own drift: what the usual position would have made."""

import numpy as np

from ...simulator.support.kernels import Floats, Records
from .timeline import Stretch, Timeline


class Drift:
    """foresight is what knowing each next move would have made, [periods]."""

    def __init__(self, timeline: Timeline) -> None:
        shape = timeline.periods, len(timeline.terms.instruments)
        self._moves, self._held = np.zeros((2, *shape))
        self._ticks = np.zeros(shape, np.int32)
        self.foresight = np.zeros(timeline.periods)

    def add(self, stretch: Stretch, outcomes: Records) -> None:
        periods, starts, largest = stretch.periods, stretch.starts, outcomes["largest"]
        moves = stretch.moves * largest
        self._moves[periods] += np.add.reduceat(moves, starts)
        self.foresight[periods] += np.add.reduceat(np.abs(moves).sum(axis=1), starts)
        # An account that has not been opened yet has no largest position.
        holdable = stretch.holdable & (largest > 0)
        self._held[periods] += np.add.reduceat(outcomes["target"] * holdable, starts)
        self._ticks[periods] += np.add.reduceat(holdable, starts, dtype=np.int32)

    def gains(self) -> Floats:
        """Return what the average position so far would have made in each period, at no cost.

        An instrument's average over the whole run would know its whole path: a contrarian is long
        in whatever fell, and over many instruments would seem to beat that. So only one number is
        taken from hindsight, which makes the two positions equal on average.
        """
        so_far = self._held.cumsum(axis=0) / np.maximum(self._ticks.cumsum(axis=0), 1)
        rest = (self._held.sum() - (so_far * self._ticks).sum()) / max(self._ticks.sum(), 1)
        return ((so_far + rest) * self._moves).sum(axis=1)
