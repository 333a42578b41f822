"""Chooses the few features that a table can afford, and cuts them at their quantiles."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats, kernel

TEST_BINS = 8
# With 7 degrees of freedom, a useless feature passes this about once in 100,000 tries.
CHI_SQUARED = 35.0
MOST_FEATURES = 2
SAMPLES_PER_CELL = 256
MOST_CELLS = (1, 64, 400, 512)


class Binning:
    def __init__(self, columns: Sequence[int] = (), edges: Sequence[Floats] = ()) -> None:
        self.columns, self.edges = list(columns), list(edges)

    @classmethod
    def by_quantile(cls, features: Floats, columns: Sequence[int], most_cells: int) -> "Binning":
        cells = min(MOST_CELLS[len(columns)], most_cells, features.shape[1] / SAMPLES_PER_CELL)
        bins = max(round(cells ** (1 / max(len(columns), 1))), 4)
        return cls(columns, [_edges(features[column], bins, 1.5) for column in columns])

    @property
    def size(self) -> int:
        return int(np.prod([len(edges) + 1 for edges in self.edges]))

    def cells(self, features: Floats) -> Floats:
        cells = np.zeros(features.shape[1], np.intp)
        for column, edges in zip(self.columns, self.edges, strict=True):
            refine(cells, features[column], edges)
        return cells

    def save_state(self) -> dict[str, Any]:
        return {"columns": self.columns, "edges": self.edges}


def telling_columns(features: Floats, moves: Floats, candidates: Sequence[int]) -> list[int]:
    """Pick, one by one, the features across whose bins the unexplained price move differs."""
    cells = {
        column: Binning([column], [_edges(features[column], TEST_BINS)]).cells(features)
        for column in candidates
    }
    unexplained = moves - moves.mean(dtype=np.float64)
    chosen: list[int] = []
    while cells and len(chosen) < MOST_FEATURES:
        evidence = {column: _chi_squared(bins, unexplained) for column, bins in cells.items()}
        best = max(evidence, key=lambda column: evidence[column])
        if evidence[best] <= CHI_SQUARED:
            break
        chosen.append(best)
        del cells[best]
        # Fine bins, or a twin of the chosen feature would be picked for what they miss.
        fine = Binning.by_quantile(features, [best], MOST_CELLS[1]).cells(features)
        means = np.bincount(fine, unexplained) / np.maximum(np.bincount(fine), 1)
        unexplained = unexplained - means[fine]
    return chosen


def _chi_squared(bins: Floats, moves: Floats) -> float:
    # Each bin is judged by its own spread: some are far wilder than others.
    return float((np.bincount(bins, moves) ** 2 / (np.bincount(bins, moves**2) + 1e-6)).sum())


def _edges(values: Floats, bins: int, tail_power: float = 1.0) -> Floats:
    ordered = np.sort(values)
    distinct = ordered[np.flatnonzero(np.diff(ordered)) + 1]
    if len(distinct) < bins:
        return distinct
    # Quantiles that are even in normal scores, and so finer in the tails, where trades pay.
    normal = NormalDist()
    reach = normal.inv_cdf(1 - 1 / bins**tail_power)
    shares = np.array([normal.cdf(score) for score in np.linspace(-reach, reach, bins - 1)])
    return np.unique(ordered[(shares * len(ordered)).astype(np.intp)])


@kernel
def refine(cells: Floats, values: Floats, edges: Floats) -> None:
    below = np.zeros(len(values), np.int32)
    for edge in edges:
        for i in range(len(values)):
            below[i] += edge <= values[i]
    for i in range(len(values)):
        cells[i] = cells[i] * (len(edges) + 1) + below[i]
