"""What resting orders' fills were worth some ticks later. A fall shows adverse selection."""

import numpy as np

from ...simulator.support.kernels import Floats, Records

HORIZONS = (1, 5, 20, 100)
MARKOUT_KEYS = tuple(f"markout_{ticks}_bps" for ticks in HORIZONS)


class Markouts:
    """A fill near the end is marked at the last mid."""

    def __init__(self) -> None:
        self._totals = np.zeros(len(HORIZONS))
        self._recent: Floats | None = None

    def add(self, moves: Floats, outcomes: Records) -> None:
        """moves and outcomes are [ticks, instruments]."""
        longest, bought = HORIZONS[-1], outcomes["bought"] - outcomes["sold"]
        earlier = np.zeros((longest, bought.shape[1])) if self._recent is None else self._recent
        bought = np.vstack([earlier, bought])
        self._recent = bought[-longest:]
        so_far, rows = bought.cumsum(axis=0), longest + np.arange(len(moves))
        for place, horizon in enumerate(HORIZONS):
            # maker_pnl marks a fill at the next mid. Each later move falls on the recent fills.
            recent = so_far[rows - 1] - so_far[rows - horizon]
            self._totals[place] += outcomes["maker_pnl"].sum() + (recent * moves).sum()

    def figures(self, maker_turnover: float) -> dict[str, float]:
        """Return each markout before fees, in basis points of the value filled."""
        return dict(zip(MARKOUT_KEYS, (1e4 * self._totals / maker_turnover).tolist(), strict=True))
