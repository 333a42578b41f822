"""Turns steps into transitions in reward units, and keeps them for replay."""

import math
from typing import NamedTuple

import numpy as np

from ...simulator.core.costs import reward_unit
from ...simulator.core.tape import UNLISTED
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step

# One gap in a price that had stood still must not swamp all else that was learned.
LARGEST_MOVE = 20.0
LARGEST_REWARD = 200.0
LARGEST_UNIT_CHANGE = 1.5
# Replay draws neighbours together, which reads memory many times faster. They are other
# instruments or other ticks, so their price moves are as independent as any.
RUN = 8


class Transitions(NamedTuple):
    """states, next_states: [rows, batch]. The rest: [batch].

    action is the one executed. move is what a full position earned from this fill to the next
    one, with its carry. discount is zero at a real ending, and gamma otherwise (time limits
    included), times the change of reward unit, so that the sum discounted is one of money.
    fills is [rows, batch]: what a maker's other quotes would have done.
    """

    states: Floats
    next_states: Floats
    action: Floats
    next_action: Floats
    move: Floats
    reward: Floats
    discount: Floats
    fills: Floats


def follows(step: Step, before: Step) -> bool:
    return before.next_obs.tick == step.obs.tick and len(before.outcome) == len(step.outcome)


def transitions(
    step: Step,
    after: Step,
    states: tuple[Floats, Floats],
    reward: Floats,
    scale: Floats,
    gamma: float,
) -> Transitions:
    """A transition needs the step after it too, for the next fill's price and action."""
    quotes, outcomes = (step.obs.quotes, after.obs.quotes), (step.outcome, after.outcome)
    figures = _digest(step.obs.rules, *quotes, *outcomes, reward, scale, gamma)
    return Transitions._make((*states, *figures, figures[:0]))


class ReplayBuffer:
    """Keeps the latest transitions, as [runs, rows, RUN]."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.added = capacity, 0

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, batch: Transitions) -> None:
        blocks = (batch.states, batch.next_states, np.array(batch[2:-1]), batch.fills)
        if not self.added:
            self._ends = np.cumsum([len(block) for block in blocks]).tolist()
            self._store = np.zeros((self.capacity // RUN, self._ends[-1], RUN), np.float32)
        _pack(self._store, self.added, blocks)
        self.added += len(batch.action)

    def sample(self, size: int, rng: np.random.Generator) -> Transitions:
        return self.take(rng.integers(max(len(self) // RUN, 1), size=-(-size // RUN)))

    def in_order(self, start: int, stop: int) -> Transitions:
        return self.take(np.arange(start // RUN, min(stop, len(self)) // RUN))

    def take(self, runs: Floats) -> Transitions:
        rows = _unpack(self._store, runs)
        first, second, third, _ = self._ends
        return Transitions._make(
            (rows[:first], rows[first:second], *rows[second:third], rows[third:])
        )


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
    rewards: Floats,
    scale: Floats,
    gamma: float,
) -> Floats:
    figures = np.empty((5, len(rules)), np.float32)
    for i in range(len(rules)):
        out, after = outcomes[i], next_outcomes[i]
        goes_on = (1 - quotes[i]["closing"]) * (quotes[i]["status"] < UNLISTED)
        per_unit = 1 / reward_unit(rules[i], quotes[i])
        # A dividend goes to the position held before the next fill.
        earned = after["mid"] - out["mid"] + out["funding"] + after["dividend"]
        move = earned * rules[i]["max_position"] * per_unit * goes_on * np.sign(scale[i])
        reward = rewards[i] * per_unit / abs(scale[i])
        next_scale = math.copysign(scale[i], 0.5 - next_quotes[i]["buying"])
        figures[0, i], figures[1, i] = out["target"] / scale[i], after["target"] / next_scale
        figures[2, i] = min(max(move, -LARGEST_MOVE), LARGEST_MOVE)
        figures[3, i] = min(max(reward, -LARGEST_REWARD), LARGEST_REWARD)
        unit_change = reward_unit(rules[i], next_quotes[i]) * per_unit
        figures[4, i] = gamma * goes_on * min(unit_change, LARGEST_UNIT_CHANGE)
    return figures


@kernel
def _pack(store: Floats, added: int, blocks: tuple[Floats, ...]) -> None:
    count, start = blocks[0].shape[1], 0
    while start < count:
        run, offset = divmod(added + start, RUN)
        packed, size, column = store[run % len(store)], min(RUN - offset, count - start), 0
        for rows in blocks:
            for row in range(len(rows)):
                for i in range(size):
                    packed[column, np.uintp(offset + i)] = rows[row, np.uintp(start + i)]
                column += 1
        start += size


@kernel
def _unpack(store: Floats, runs: Floats) -> Floats:
    rows = np.empty((store.shape[1], len(runs), RUN), np.float32)
    for number in range(len(runs)):
        packed = store[runs[number]]
        for row in range(len(rows)):
            for i in range(RUN):
                rows[row, number, i] = packed[row, i]
    return rows.reshape(len(rows), -1)
