"""Tabular Q-learning: Q(s, a) += α · (r + γ · max Q(s′, ·) − Q(s, a))."""

from typing import Any

import numpy as np

from ...simulator.core.terms import COST_FEATURES
from ...simulator.support.kernels import Floats, kernel
from ..contract import Step
from ..parts.action_values import METHODS, ValuePolicy
from ..parts.binning import MOST_CELLS, Binning, telling_columns
from ..parts.experience import ReplayBuffer, Transitions
from ..parts.frozen import Greedy, by_table
from ..parts.learner import Learner
from ..parts.spaces import nearest
from ..parts.states import FEATURES, HELD

FIRST_REVIEW, LAST_REVIEW = 256, 65_536
SWEEP = 1_024
SMALLEST_STEP = 1e-4
# No policy can do without these, whether or not they foretell a price move.
ESSENTIAL = ("time_left", "buying")
# For each source of targets: the visits that halve α, and the most bins of one feature.
RECIPES = {
    "counterfactual": (10.0, MOST_CELLS[-1]),
    "sampled": (30.0, 16),
    "fills": (10.0, 16),
    "queues": (10.0, 8),
}


@kernel
def step_towards(
    table: Floats, visits: Floats, entries: Floats, targets: Floats, halving: float
) -> float:
    """Move entries of a flat table by α = halving / (halving + visits), one after another.

    Return the mean squared TD error.
    """
    squares = 0.0
    for i, entry in enumerate(entries):
        visits[entry] += 1
        error = targets[i] - table[entry]
        table[entry] += max(halving / (halving + visits[entry]), SMALLEST_STEP) * error
        squares += error * error
    return squares / len(entries)


class QLearning(Learner):
    """Until it has seen enough to fix its bins, it draws them anew each time its data doubles."""

    rehearsal_steps = 4_000_000
    training_steps = 10_000_000
    methods = METHODS

    def __init__(self) -> None:
        super().__init__()
        halving, self._most_bins = RECIPES[self.source.recipe]
        self.halving = halving * self.settings.learning.rate
        self.policy = ValuePolicy(self, self._visits)
        self._given = list(map(self.encoder.names.index, self.settings.learning.features or ()))
        self._sample = ReplayBuffer(LAST_REVIEW)
        self._next_review: float = FIRST_REVIEW
        self._lay_table(Binning())

    def values(self, states: Floats) -> Floats:
        return self.table.take(self._cells(states), axis=1).astype(np.float32)

    def greedy(self, states: Floats) -> Floats:
        return self.policy.greedy(states, self.values(states))

    def compiled_greedy(self) -> Greedy:
        binning = self.binning
        return Greedy(
            by_table, (self.table, self.source.positions, binning.columns, *binning.edges)
        )

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, None]:
        return self.policy.sample(states, self.values(states), uniform), None

    def next_values(self, batch: Transitions, actions: Floats) -> Floats:
        return self.source.greedy_values(batch, actions, self.values)

    def update(self, batch: Transitions) -> None:
        actions, rewards = self.source.rewards(batch)
        next_values = self.next_values(batch, actions)
        targets = rewards + batch.discount * next_values
        entries = self.space.index(actions) * self.table.shape[1] + self._cells(batch.states)
        loss = step_towards(
            self.table.ravel(), self.visits.ravel(), entries.ravel(), targets.ravel(), self.halving
        )
        self.updates += 1
        self.note_loss(loss, value=next_values[:, 0].max())

    def absorb(self, step: Step, batch: Transitions) -> None:
        if self.updates:
            self.update(batch)
        if self._next_review < np.inf:
            self._sample.add(batch)
            if self._sample.added >= self._next_review:
                self._review()

    def start_over(self) -> None:
        self.visits[:] = 0

    def save_state(self) -> dict[str, Any]:
        table = {"table": self.table, "visits": self.visits, "next_review": self._next_review}
        return super().save_state() | table | {"binning": self.binning.save_state()}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._lay_table(Binning(**state["binning"]))
        self.table[:], self.visits[:] = state["table"], state["visits"]
        self._next_review = state["next_review"]

    def _visits(self, states: Floats) -> Floats:
        return self.visits.take(self._cells(states), axis=1)

    def _cells(self, states: Floats) -> Floats:
        cells, positions = self.binning.cells(states[FEATURES:]), self.source.positions
        if len(positions) > 1:
            cells = cells * len(positions) + nearest(positions, states[HELD])
        return cells

    def _lay_table(self, binning: Binning) -> None:
        self.binning = binning
        cells = binning.size * len(self.source.positions)
        self.table, self.visits = np.zeros((2, len(self.space.actions), cells))

    def _review(self) -> None:
        kept = len(self._sample)
        sample = self._sample.in_order(0, kept)
        features = sample.states[FEATURES:]
        columns = self._given or self._telling_columns(features, sample.move)
        self._next_review = self._sample.added + kept
        if kept == LAST_REVIEW and columns:
            self._next_review = np.inf
        elif not columns and not self.binning.columns and self.updates:
            return
        self._lay_table(Binning.by_quantile(features, columns, self._most_bins ** len(columns)))
        sweep = min(SWEEP, kept // 16)
        for start in range(0, len(sample.move), sweep):
            self.update(self._sample.in_order(start, start + sweep))

    def _telling_columns(self, features: Floats, moves: Floats) -> list[int]:
        names = self.encoder.names[: self.encoder.market_width]
        essential = [column for column, name in enumerate(names) if name in ESSENTIAL]
        candidates = [c for c, name in enumerate(names) if name not in ESSENTIAL + COST_FEATURES]
        if not self.terms.synthetic:
            # Rehearsal repeats a file's ticks, and a repeat is no new evidence.
            _, first = np.unique(features[candidates].sum(axis=0, dtype=float), return_index=True)
            features, moves = features.take(first, axis=1), moves[first]
        return (essential + telling_columns(features, moves, candidates))[: len(MOST_CELLS) - 1]
