"""A picture of a policy: its target, by the position held and the feature that matters most."""

import math
from typing import Any

import numpy as np

from ...agents.contract import Agent, AgentError
from ...simulator.core.observation import fill_rows
from ...simulator.core.terms import Terms
from ...simulator.support.kernels import Floats
from ...simulator.support.plugins import describe_failure
from ...simulator.support.randomness import random_stream
from .objective import objective_of
from .performance import Decisions

COLUMNS = 21
POSITIONS = 5


def map_policy(terms: Terms, seen: Decisions, agent: Agent | None = None) -> dict[str, Any] | None:
    """An agent with `predict` is asked about every position. Others show what they did."""
    if not terms.market_features:
        return None
    levels = np.linspace(objective_of(terms).lowest_position, 1, POSITIONS)
    held, target, asked = seen.held, seen.target, False
    positions = random_stream(0, "policy map").choice(levels, len(held))
    if agent and (answers := _ask(agent, _rows(terms, seen, positions))) is not None:
        held, target, asked = positions, answers, True
    row = np.abs(held[:, None] - levels).argmin(axis=1)
    grids = [_grid(values, row, target) for values in seen.features.T]
    best = max(range(len(grids)), key=lambda feature: grids[feature][0])
    _, values, means = grids[best]
    return {
        "feature": terms.market_features[best],
        "values": values.tolist(),
        "held": levels.tolist(),
        "target": [[m if math.isfinite(m) else None for m in row] for row in means.tolist()],
        "asked": asked,
    }


def _ask(agent: Agent, rows: Floats) -> Floats | None:
    try:
        return np.broadcast_to(np.asarray(agent.predict(rows), float).ravel(), len(rows))
    except NotImplementedError:
        return None
    except Exception as error:
        name = type(agent).__name__
        raise AgentError(f"{name} failed to predict: {describe_failure(error)}.") from error


def _rows(terms: Terms, seen: Decisions, held: Floats) -> Floats:
    rules = terms.rules[seen.instrument]
    rows = np.empty((len(held), len(terms.features)), np.float32)
    units = held * rules["max_position"]
    fill_rows(rules, seen.quotes, seen.features, units, np.zeros(len(held)), rows)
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
