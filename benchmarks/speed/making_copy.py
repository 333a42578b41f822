"""The `market-making` market in plain numpy, for the peers. A test holds it to the real one."""

from collections.abc import Callable
from typing import Any

import numpy as np

KEEP = 0.5 ** (1 / 20)
ARRIVAL, REACH, EDGE, ADVERSE, VOLATILITY, RISK = 0.7, 1.5, 0.05, 0.1, 0.5, 0.01
LOTS = 10
# The last choice of a side is not to quote.
DISTANCES = np.array([0.2, 0.4, 0.6, 0.8, 1.0, 1.4, 2.0, 1e9])
FEATURES = 1


def trade(held: Any, choices: Any, traders: Any, move: Any) -> tuple[Any, Any]:
    """Return the lots held and the reward. choices and traders' distances are [markets, side]."""
    distances = DISTANCES[choices]
    bought = (traders[:, 0] > distances[:, 0]) & (held < LOTS)
    sold = (traders[:, 1] > distances[:, 1]) & (held > -LOTS)
    held = held + bought - sold
    earned = bought * distances[:, 0] + sold * distances[:, 1]
    return held, earned + held * move - RISK * held * held


def rows_of(x: Any, held: Any) -> Any:
    # Positions are mostly within three lots, so this gives a network numbers near 1.
    return np.column_stack([x, held / 3]).astype(np.float32)


class MakingCopy:
    """Many markets at once. A row is x and the position."""

    def __init__(self, count: int, seed: int) -> None:
        self._rng = np.random.default_rng(seed)
        self.x, self.held = self._rng.standard_normal(count), np.zeros(count)
        self.rows = rows_of(self.x, self.held)

    def step(self, choices: Any) -> Any:
        draws, noise = self._rng.random(choices.shape), self._rng.standard_normal((2, len(choices)))
        # A trader who does not come is at a distance below 0, and so reaches no quote.
        traders = -np.log((draws + 1e-9) / ARRIVAL) / REACH
        comes = np.sign(traders).clip(0)
        move = EDGE * self.x + ADVERSE * (comes[:, 1] - comes[:, 0]) + VOLATILITY * noise[0]
        self.held, rewards = trade(self.held, choices, traders, move)
        self.x = KEEP * self.x + (1 - KEEP**2) ** 0.5 * noise[1]
        self.rows = rows_of(self.x, self.held)
        return rewards


def share_of_optimum(policy: Callable[[Any], Any], exam: Any) -> float:
    """Score a policy from rows to choices as Scorer does, on the paths that it wrote down."""
    held, rewards = np.zeros(exam["moves"].shape[1]), []
    for x, traders, move in zip(exam["features"], exam["traders"], exam["moves"], strict=True):
        held, reward = trade(held, policy(rows_of(x, held)), traders, move)
        rewards.append(reward.mean())
    return float(np.mean(rewards[exam["settling_ticks"] :]) / exam["best"])
