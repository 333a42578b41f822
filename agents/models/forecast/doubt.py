"""Watches a forecast in use, so that an edge that has ended is let go before the next fit."""

from dataclasses import dataclass

import numpy as np

from ....simulator.support.kernels import Floats, in_place

# The log of the odds, for no edge against the forecast, at which it is set aside.
MOST_DOUBT = 6.0
# No single move, in volatilities, should settle the question.
LARGEST_MOVE = 4.0


@dataclass
class Doubt:
    """Page's cumulative sum. A forecast once set aside is trusted again when it is back at 0."""

    level: float = 0.0
    trusts: bool = True

    def weigh(self, expected: Floats, moves: Floats, dispersion: float) -> None:
        """Take one tick's forecasts and moves, [instruments]. A move that is NaN tells nothing."""
        against = _log_odds_against(expected, moves) / dispersion
        self.level = min(max(self.level + against, 0.0), MOST_DOUBT)
        self.trusts = self.level < MOST_DOUBT if self.trusts else self.level == 0


@in_place
def _log_odds_against(expected: Floats, moves: Floats) -> float:
    total = 0.0
    for i, move in enumerate(moves):
        if not np.isnan(move):
            total += expected[i] * (expected[i] / 2 - min(max(move, -LARGEST_MOVE), LARGEST_MOVE))
    return total
