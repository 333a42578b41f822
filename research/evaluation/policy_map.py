"""A picture of a policy: its target, by the position held and the feature that matters most."""

import math
from typing import Any

import numpy as np

from ...agents.contract import AgentError
from ...agents.runner import Runner
from ...simulator.core.observation import fill_rows
from ...simulator.core.portfolio import rules_at
from ...simulator.core.tape import OPEN
from ...simulator.core.terms import Terms
from ...simulator.support.kernels import Floats, Records
from ...simulator.support.randomness import random_stream
from .timeline import Stretch, Timeline

COLUMNS = 21
POSITIONS = 5
SAMPLED_DECISIONS = 20_000


class DecisionSample:
    """Some of what an account saw and did, where it was free to choose."""

    def __init__(self, timeline: Timeline) -> None:
        self.terms, self._opening = timeline.terms, timeline.objective.opening_position
        episode, count = timeline.objective.episode_ticks, len(self.terms.instruments)
        # One more than a whole number of episodes, so that the sample meets each of their ticks.
        self._stride = timeline.ticks * count // SAMPLED_DECISIONS // episode * episode + 1
        self._last: tuple[Floats, Floats] = np.zeros(count), np.ones(count)
        self.made_markets = False
        self._parts: list[tuple[Floats, ...]] = []

    def add(self, stretch: Stretch, outcomes: Records) -> None:
        self.made_markets = self.made_markets or bool(outcomes["maker_fills"].any())
        tape, target = stretch.tape, outcomes["target"]
        rows = np.arange(-stretch.first % self._stride, len(outcomes), self._stride)
        held, closed = target[rows - 1], tape.quotes["closing"][rows - 1]
        if len(rows) and not rows[0]:
            held[0], closed[0] = self._last
        self._last = target[-1].copy(), tape.quotes["closing"][-2].copy()
        quotes, chosen = tape.quotes[rows], outcomes[rows]
        held = np.where(closed, self._opening * (1 - 2 * quotes["buying"]), held)
        free = (quotes["status"] == OPEN) & (chosen["largest"] > 0)
        free &= (chosen["halted"] == 0) & (chosen["lapsed"] == 0)
        seen = (quotes, tape.features[rows], held, chosen["target"])
        self._parts.append((free.nonzero()[1], *(array[free] for array in seen)))

    def arrays(self) -> list[Floats]:
        """Return instruments, quotes, features, positions held and targets, a row a decision."""
        return [np.concatenate(parts) for parts in zip(*self._parts, strict=True)]


def map_policy(sample: DecisionSample, runner: Runner | None = None) -> dict[str, Any] | None:
    """An agent with `predict` is asked about every position. Others show what they did."""
    terms = sample.terms
    instruments, quotes, features, held, target = sample.arrays()
    # A maker's positions come from others' trades, and so are no picture of its choices.
    if not terms.market_features or not len(held) or sample.made_markets:
        return None
    levels = np.linspace(terms.lowest_target, terms.highest_target, POSITIONS)
    positions, asked = random_stream(0, "policy map").choice(levels, len(held)), False
    if runner:
        answers = _ask(runner, _rows(terms, instruments, quotes, features, positions))
        if answers is not None:
            held, target, asked = positions, answers, True
    row = np.abs(held[:, None] - levels).argmin(axis=1)
    grids = [_grid(values, row, target) for values in features.T]
    best = max(range(len(grids)), key=lambda feature: grids[feature][0])
    _, values, means = grids[best]
    return {
        "feature": terms.market_features[best],
        "values": values.tolist(),
        "held": levels.tolist(),
        "target": [[m if math.isfinite(m) else None for m in row] for row in means.tolist()],
        "asked": asked,
    }


def _ask(runner: Runner, rows: Floats) -> Floats | None:
    def predict() -> Floats:
        return np.broadcast_to(np.asarray(runner.agent.predict(rows), float).ravel(), len(rows))

    try:
        return runner.call("predict", predict)
    except AgentError as error:
        if isinstance(error.__cause__, NotImplementedError):
            return None
        raise


def _rows(
    terms: Terms, instruments: Floats, quotes: Records, features: Floats, held: Floats
) -> Floats:
    rules = terms.rules[instruments]
    if any(terms.reference_price):
        each = terms.take(instruments.tolist())
        rules = rules_at(each, quotes, each.capital)
    rows = np.empty((len(held), len(terms.features)), np.float32)
    fill_rows(rules, quotes, features, held * rules["max_position"], np.zeros(len(held)), rows)
    return rows


def _grid(feature: Floats, row: Floats, target: Floats) -> tuple[float, Floats, Floats]:
    """Return how much of the targets the cells explain, the columns' values and the cell means."""
    values = np.unique(feature).astype(float)
    if len(values) > COLUMNS:
        low, high = np.quantile(feature, [0.01, 0.99])
        values = np.unique(np.linspace(low, high, COLUMNS))
    column = np.searchsorted((values[1:] + values[:-1]) / 2, feature)
    cell, cells = row * len(values) + column, POSITIONS * len(values)
    counts, sums = np.bincount(cell, minlength=cells), np.bincount(cell, target, cells)
    means = np.divide(sums, counts, out=np.full(cells, np.nan), where=counts > 0)
    return float(np.nansum(means * sums)), values, means.reshape(POSITIONS, -1)
