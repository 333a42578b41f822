"""Tabular Q-learning: Q(s, a) += α · (r + γ · next value − Q(s, a))."""

from typing import Any

import numpy as np

from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats, kernel
from ..contract import Step
from ..parts.binning import MOST_CELLS, Binning, telling_columns
from ..parts.experience import ReplayBuffer, Transitions
from ..parts.values import ValueLearner

FIRST_REVIEW, LAST_REVIEW = 256, 65_536
SWEEP = 1_024
SMALLEST_STEP = 1e-4
TEXTBOOK_CELLS = 16


@kernel
def step_towards(
    table: Floats, visits: Floats, entries: Floats, targets: Floats, patience: float
) -> float:
    """Move entries of a flat table by α = patience / (patience + visits), one after another.

    Return the mean squared TD error.
    """
    squares = 0.0
    for i, entry in enumerate(entries):
        visits[entry] += 1
        error = targets[i] - table[entry]
        table[entry] += max(patience / (patience + visits[entry]), SMALLEST_STEP) * error
        squares += error * error
    return squares / len(entries)


class QLearning(ValueLearner):
    """Until it has seen enough to fix its bins, it draws them anew each time its data doubles."""

    rehearsal_steps = 4_000_000
    training_steps = 10_000_000

    def __init__(self) -> None:
        super().__init__()
        self.patience = (10.0 if self.counterfactual else 30.0) * self.settings.learning.rate
        self._given = [self._column(name) for name in self.settings.learning.features or ()]
        self._sample = ReplayBuffer(LAST_REVIEW, len(self.terms.features))
        self._next_review: float = FIRST_REVIEW
        self._lay_table(Binning())

    def values(self, rows: Floats) -> Floats:
        return self.table.take(self._states(rows), axis=1).astype(np.float32)

    def times_tried(self, rows: Floats, held: Floats) -> Floats:
        return self.visits.take(self._states(rows), axis=1)

    def absorb(self, step: Step, batch: Transitions) -> None:
        if self.updates:
            self.update(batch)
        if self._next_review < np.inf:
            self._sample.add(batch)
            if self._sample.added >= self._next_review:
                self._review()

    def update(self, batch: Transitions) -> None:
        states, next_values = self._states(batch.rows), self.values(batch.next_rows)
        if self.counterfactual:
            actions = np.arange(len(self.menu))[:, None]
        else:
            actions = self.pricing.places(batch.action)
        entries = (actions * self.table.shape[1] + states).ravel()
        targets = self.targets(batch, next_values).ravel()
        loss = step_towards(
            self.table.ravel(), self.visits.ravel(), entries, targets, self.patience
        )
        self.updates += 1
        self.note(loss=loss, td_error=loss**0.5, value=next_values[:, 0].max())

    def targets(self, batch: Transitions, next_values: Floats) -> Floats:
        if self.counterfactual:
            return self.every_target(batch, next_values)
        return self.best_next(batch, next_values)

    def save_state(self) -> dict[str, Any]:
        table = {"table": self.table, "visits": self.visits, "next_review": self._next_review}
        return super().save_state() | table | {"binning": self.binning.save_state()}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._lay_table(Binning(**state["binning"]))
        self.table[:], self.visits[:] = state["table"], state["visits"]
        self._next_review = state["next_review"]

    def _states(self, rows: Floats) -> Floats:
        cells = self.binning.cells(rows)
        if self.counterfactual:
            return cells
        return cells * len(self.menu) + self.pricing.places(rows[:, self.terms.columns["position"]])

    def _lay_table(self, binning: Binning) -> None:
        self.binning = binning
        states = binning.size * (1 if self.counterfactual else len(self.menu))
        self.table, self.visits = np.zeros((2, len(self.menu), states))

    def _review(self) -> None:
        sample = self._sample.take(np.arange(len(self._sample)))
        columns = self._given or self._telling_columns(sample)
        mature = len(self._sample) == LAST_REVIEW
        self._next_review = self._sample.added + len(self._sample)
        if mature and columns:
            self._next_review = np.inf
        elif not columns and not self.binning.columns and self.updates:
            return
        most_cells = MOST_CELLS[-1] if self.counterfactual else TEXTBOOK_CELLS ** len(columns)
        self._lay_table(Binning.by_quantile(sample.rows, columns, most_cells))
        sweep = min(SWEEP, len(self._sample) // 16)
        for start in range(0, len(self._sample), sweep):
            self.update(Transitions(*(field[start : start + sweep] for field in sample)))

    def _telling_columns(self, sample: Transitions) -> list[int]:
        rows, moves = sample.rows, sample.move
        candidates = range(len(self.terms.market_features))
        if not self.terms.synthetic:
            # Rehearsal repeats a file's ticks, and a repeat is no new evidence.
            _, first = np.unique(rows[:, candidates].sum(axis=1, dtype=float), return_index=True)
            rows, moves = rows[first], moves[first]
        clock = [self.terms.columns["time_left"]] if self.terms.order_ticks else []
        return clock + telling_columns(rows, moves, [c for c in candidates if c not in clock])

    def _column(self, name: str) -> int:
        names = self.terms.features[: self.terms.columns["position"]]
        if name not in names:
            raise InputError(f"learning.features has {name!r}. Choose among: {', '.join(names)}")
        return names.index(name)
