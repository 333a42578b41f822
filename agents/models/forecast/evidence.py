"""A history as evidence: the moves to forecast, cut into blocks of time, and fairly weighted."""

import itertools

import numpy as np

from ....simulator.support.kernels import Floats
from .inputs import Panel

BLOCKS = 5


class Evidence:
    """moves is [ticks, instruments], in volatilities, and NaN where there is nothing to learn.

    Instruments that move together are no independent witnesses. So every series is whitened, as
    in generalised least squares with one shock in common: `whiten` shrinks each tick's mean.
    """

    def __init__(self, panel: Panel, moves: Floats) -> None:
        self.panel, self.moves = panel, moves
        self.usable = np.isfinite(moves)
        counts = self.usable.sum(axis=1, keepdims=True)
        self.samples = int(counts.sum())
        known = np.nan_to_num(moves)
        squares = np.square(known, dtype=np.float64).sum()
        pairs = int((counts * (counts - 1)).sum())
        products = np.square(known.sum(axis=1, dtype=np.float64)).sum() - squares
        shared = products / pairs * self.samples / squares if pairs and squares else 0.0
        shared = min(max(shared, 0.0), 0.999)
        kept = np.sqrt((1 - shared) / (1 - shared + shared * np.maximum(counts, 1)))
        self._shrinkage = ((1 - kept) / np.maximum(counts, 1)).astype(np.float32)
        self.target = self.whiten(known)
        # A raw series times these is its whitened self times the target.
        self.weights = self.whiten(self.target)
        self.variance = float(np.square(self.target, dtype=np.float64).sum()) / max(self.samples, 1)
        # Blocks hold equal numbers of samples, however many instruments were listed at the time.
        shares = np.arange(1, BLOCKS) * self.samples / BLOCKS
        bounds = [0, *counts.cumsum().searchsorted(shares).tolist(), len(moves)]
        self.blocks = [slice(*pair) for pair in itertools.pairwise(bounds)]

    def whiten(self, values: Floats) -> Floats:
        values = values * self.usable
        if values.shape[1] == 1:
            return values
        return (values - self._shrinkage * values.sum(axis=1, keepdims=True)) * self.usable

    def by_block(self, per_tick: Floats) -> Floats:
        """Sum [ticks, ...] to [blocks, ...]."""
        return np.array([per_tick[block].sum(axis=0, dtype=np.float64) for block in self.blocks])


def t_statistic(sums: Floats, squares: Floats) -> Floats:
    """Take sums of each tick's gain, and of its square. This holds under any tails."""
    return sums / np.sqrt(np.maximum(squares, 1e-30))
