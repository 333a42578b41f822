"""Turns steps into transitions in reward units, and keeps them for replay."""

from typing import NamedTuple

import numpy as np

from ...simulator.core.costs import reward_unit
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step

# One gap in a price that had stood still must not swamp all else that was learned.
LARGEST_MOVE = 20.0
LARGEST_REWARD = 200.0
LARGEST_UNIT_CHANGE = 1.5
# Samples are transposed this many at a time, which is one cache line of each row.
BLOCK = 16


class Transitions(NamedTuple):
    """states, next_states: [rows, batch]. The rest: [batch].

    action is the one executed. move is what a full position earned from this fill to the
    next one. discount is zero at a real ending, and gamma otherwise (time limits included),
    times the change of reward unit, so that the sum discounted is one of money.
    """

    states: Floats
    next_states: Floats
    action: Floats
    next_action: Floats
    move: Floats
    reward: Floats
    discount: Floats


def follows(step: Step, before: Step) -> bool:
    return before.next_obs.tick == step.obs.tick and len(before.outcome) == len(step.outcome)


def transitions(
    step: Step, states: Floats, after: Step, next_states: Floats, gamma: float
) -> Transitions:
    """A transition needs the step after it too, for the next fill's price and action."""
    quotes, outcomes = (step.obs.quotes, after.obs.quotes), (step.outcome, after.outcome)
    return Transitions(states, next_states, *_digest(step.obs.rules, *quotes, *outcomes, gamma))


class ReplayBuffer:
    """Keeps the latest transitions, each packed into one row so that a sample is one gather."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, batch: Transitions) -> None:
        if not self.added:
            self._fields: list[int | slice] = []
            width = 0
            for field in batch:
                rows = len(field) if field.ndim == 2 else 1
                self._fields.append(slice(width, width + rows) if field.ndim == 2 else width)
                width += rows
            self._store = np.empty((self.capacity, width), np.float32)
        _pack(self._store, self.added, np.vstack(batch))
        self.added += len(batch.action)

    def sample(self, size: int, rng: np.random.Generator) -> Transitions:
        return self.take((rng.random(size) * len(self)).astype(np.intp))

    def take(self, indices: Floats) -> Transitions:
        rows = _unpack(self._store, indices)
        return Transitions(*(rows[field] for field in self._fields))


@kernel
def discounted_sums(terms: Floats, decay: Floats) -> Floats:
    """Return sums[t] = terms[t] + decay[t] · sums[t + 1]. Arrays are [ticks, markets]."""
    sums = terms.copy()
    for t in range(len(terms) - 2, -1, -1):
        for i in range(terms.shape[1]):
            sums[t, i] += decay[t, i] * sums[t + 1, i]
    return sums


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
def _pack(store: Floats, added: int, rows: Floats) -> None:
    for i in range(rows.shape[1]):
        packed = store[(added + i) % len(store)]
        for row in range(len(rows)):
            packed[row] = rows[row, i]


@kernel
def _unpack(store: Floats, indices: Floats) -> Floats:
    rows = np.empty((store.shape[1], len(indices)), np.float32)
    for start in range(0, len(indices), BLOCK):
        block = indices[start : start + BLOCK]
        for row in range(len(rows)):
            out = rows[row, start : start + BLOCK]
            for i in range(len(block)):
                out[i] = store[block[i], row]
    return rows
