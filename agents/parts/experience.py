"""Turns steps into transitions in reward units, and keeps them for replay."""

from typing import Any, NamedTuple

import numpy as np

from ...simulator.core.costs import reward_unit
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step

# One gap in a price that had stood still must not swamp all else that was learned.
LARGEST_MOVE = 20.0
LARGEST_REWARD = 200.0
LARGEST_UNIT_CHANGE = 1.5


class Transitions(NamedTuple):
    """rows, next_rows: [batch, features]. The rest: [batch].

    action is the position reached. move is what a full position earned from this fill to the
    next one. discount is zero at a real ending, and gamma otherwise (time limits included),
    times the change of reward unit, so that the sum discounted is one of money.
    """

    rows: Floats
    next_rows: Floats
    action: Floats
    next_action: Floats
    move: Floats
    reward: Floats
    discount: Floats


class Stream:
    """Holds each step back for a tick, until the next fill's price and action are known."""

    def __init__(self, gamma: float) -> None:
        self._gamma = gamma
        self._last: Step | None = None

    def push(self, step: Step) -> tuple[Step, Transitions] | None:
        """Return the step before and its transitions, or None if this one does not follow it."""
        last, self._last = self._last, step
        if last is None or last.next_obs is not step.obs:
            return None
        obs = last.obs
        quotes, outcomes = (obs.quotes, step.obs.quotes), (last.outcome, step.outcome)
        figures = _digest(obs.rules, *quotes, *outcomes, self._gamma)
        return last, Transitions(obs.rows, step.obs.rows, *figures)


class ReplayBuffer:
    """Keeps the latest transitions, each packed into one row so that a sample is one gather."""

    def __init__(self, capacity: int, features: int) -> None:
        self._rows = np.empty((capacity, 2 * features + len(Transitions._fields) - 2), np.float32)
        self._features = features
        self.added = 0

    def __len__(self) -> int:
        return min(self.added, len(self._rows))

    def add(self, batch: Transitions) -> None:
        _pack(self._rows, self.added, batch.rows, batch.next_rows, batch[2:])
        self.added += len(batch.rows)

    def sample(self, size: int, rng: np.random.Generator) -> Transitions:
        return self.take((rng.random(size) * len(self)).astype(np.intp))

    def take(self, places: Floats) -> Transitions:
        rows, next_rows, figures = _unpack(self._rows, places, self._features)
        return Transitions(rows, next_rows, *figures)


@kernel
def _digest(
    rules: Records,
    quotes: Records,
    next_quotes: Records,
    outcomes: Records,
    next_outcomes: Records,
    gamma: float,
) -> Floats:
    figures = np.empty((5, len(rules)), np.float32)
    for i in range(len(rules)):
        out, after, goes_on = outcomes[i], next_outcomes[i], 1 - quotes[i]["closing"]
        per_unit = 1 / reward_unit(rules[i], quotes[i])
        move = (after["mid"] - out["mid"]) * rules[i]["max_position"] * per_unit * goes_on
        reward = (out["pnl"] - out["penalty"]) * per_unit
        figures[0, i], figures[1, i] = out["target"], after["target"]
        figures[2, i] = min(max(move, -LARGEST_MOVE), LARGEST_MOVE)
        figures[3, i] = min(max(reward, -LARGEST_REWARD), LARGEST_REWARD)
        unit_change = reward_unit(rules[i], next_quotes[i]) * per_unit
        figures[4, i] = gamma * goes_on * min(unit_change, LARGEST_UNIT_CHANGE)
    return figures


@kernel
def _pack(store: Floats, added: int, rows: Floats, next_rows: Floats, figures: Any) -> None:
    width = rows.shape[1]
    for i in range(len(rows)):
        packed = store[(added + i) % len(store)]
        for column in range(width):
            packed[column], packed[width + column] = rows[i, column], next_rows[i, column]
        for figure in range(len(figures)):
            packed[2 * width + figure] = figures[figure][i]


@kernel
def _unpack(store: Floats, places: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    rows = np.empty((len(places), width), np.float32)
    next_rows = np.empty_like(rows)
    figures = np.empty((store.shape[1] - 2 * width, len(places)), np.float32)
    for i, place in enumerate(places):
        for column in range(width):
            rows[i, column] = store[place, column]
            next_rows[i, column] = store[place, width + column]
        for figure in range(len(figures)):
            figures[figure, i] = store[place, 2 * width + figure]
    return rows, next_rows, figures
