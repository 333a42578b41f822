"""The part of a gain that is the market's own drift: what the usual position would have made."""

import numpy as np

from ...simulator.support.kernels import Floats, Records, kernel
from .timeline import Stretch, Timeline


class Drift:
    """foresight is what knowing each next move would have made, [periods]."""

    def __init__(self, timeline: Timeline) -> None:
        shape = timeline.periods, len(timeline.terms.instruments)
        self._moves, self._held = np.zeros((2, *shape))
        self._ticks = np.zeros(shape, np.int32)
        self.foresight = np.zeros(timeline.periods)

    def add(self, stretch: Stretch, outcomes: Records) -> None:
        totals = (self._moves, self._held, self._ticks, self.foresight)
        parts = (total[stretch.periods] for total in totals)
        _add(outcomes, stretch.moves, stretch.holdable, stretch.starts, *parts)

    def gains(self) -> Floats:
        """Return what the average position so far would have made in each period, at no cost.

        An instrument's average over the whole run would know its whole path: a contrarian is long
        in whatever fell, and over many instruments would seem to beat that. So only one number is
        taken from hindsight, which makes the two positions equal on average.
        """
        so_far = self._held.cumsum(axis=0) / np.maximum(self._ticks.cumsum(axis=0), 1)
        rest = (self._held.sum() - (so_far * self._ticks).sum()) / max(self._ticks.sum(), 1)
        return ((so_far + rest) * self._moves).sum(axis=1)


@kernel
def _add(
    outcomes: Records,
    unit_moves: Floats,
    holdable: Floats,
    starts: Floats,
    moves: Floats,
    held: Floats,
    ticks: Floats,
    foresight: Floats,
) -> None:
    period = 0
    for t in range(len(outcomes)):
        if period + 1 < len(starts) and t == starts[period + 1]:
            period += 1
        for i in range(outcomes.shape[1]):
            out = outcomes[t, i]
            # An account that has not been opened yet has no largest position.
            if holdable[t, i] and out["largest"]:
                moves[period, i] += unit_moves[t, i] * out["largest"]
                foresight[period] += abs(unit_moves[t, i]) * out["largest"]
                held[period, i] += out["target"]
                ticks[period, i] += 1
