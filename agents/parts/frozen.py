"""A frozen learner's greedy policy as a compiled rule.

A rule strings together the kernels that the learner's own `greedy` calls. It gets the learner's
arrays packed into one, because every rule has the same signature.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...simulator.core.observation import fill_rows
from ...simulator.support.kernels import Floats, Records, kernel
from ..models.pricing import believed_curve
from ..scripted import TARGETS, Rule, Scripted
from .binning import refine
from .forward import forward
from .scaling import standardise
from .sources import Sampled
from .spaces import (
    BARRED,
    argmax,
    better_of,
    bounds,
    menu_costs,
    nearest,
    parabola,
    tanh,
    trade_or_hold,
)
from .states import FEATURES, HELD, first_curve, gather, restate

# The places of the packed arrays. A policy's own come last.
COLUMNS, FACTORS, TASK, MEAN, VARIANCE, COST_WEIGHTS, REBATE, MENU, LIMITS, ENDS, OWN = range(11)

# Takes what `Scripted.plan` does.
Features = Callable[[int, Records, Floats], Floats]

_parabola = kernel(parabola)


class Greedy(NamedTuple):
    """A rule of this file, and the arrays that it takes from the place OWN on."""

    rule: Rule
    arrays: Sequence[ArrayLike]


class Frozen(Scripted):
    """`features` gives what the learner sees of the market, and `factors` scale its whole rows."""

    def __init__(
        self, greedy: Greedy, source: Sampled, factors: Floats, features: Features
    ) -> None:
        encoder, space, layout = source.encoder, source.space, source.encoder.layout
        task = (encoder.task.steady_scale, encoder.task.lowest, layout.counterfactuals, space.flat)
        shared = (
            *(encoder.columns, factors, task, *source.pricing.beliefs()),
            *(space.actions, space.limits, (space.stride, layout.lowest, layout.highest)),
        )
        arrays = [np.ravel(array) for array in (*shared, *greedy.arrays)]
        starts = np.cumsum([len(arrays) + 1, *map(len, arrays)])
        self.rule, self.constants = greedy.rule, np.concatenate([starts, *arrays], dtype=float)
        self._features = features

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return self._features(first_tick, quotes, features)


@kernel
def by_network(
    plan: Floats,
    packed: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    target: Floats,
    orders: Floats,
) -> int:
    """Its arrays are a network's sizes and weights, and whether each action is barred."""
    states = _states(plan, packed, rules, seen)
    values = _outputs(packed, OWN, 1, states)
    for action, barred in enumerate(_part(packed, OWN + 2)):
        if barred:
            values[action] = -BARRED
    return _aim(packed, _best_of_menu(packed, states, values), target)


@kernel
def by_table(
    plan: Floats,
    packed: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    target: Floats,
    orders: Floats,
) -> int:
    """Its arrays are the table, its positions, the binned columns, and then each one's edges."""
    states, cells = _states(plan, packed, rules, seen), np.zeros(len(target), np.intp)
    for place, column in enumerate(_part(packed, OWN + 2)):
        refine(cells, states[FEATURES + int(column)], _part(packed, OWN + 3 + place))
    table, positions = _part(packed, OWN), _singles(packed, OWN + 1)
    held = nearest(positions, states[HELD])
    values = np.empty((len(_part(packed, MENU)), len(cells)), np.float32)
    for action in range(len(values)):
        row = table[action * (len(table) // len(values)) :]
        for i, cell in enumerate(cells):
            values[action, i] = row[cell * len(positions) + held[i]]
    return _aim(packed, _best_of_menu(packed, states, values), target)


@kernel
def by_actor(
    plan: Floats,
    packed: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    target: Floats,
    orders: Floats,
) -> int:
    """Its arrays are the actor's sizes and weights, a quadratic critic's, and its twins."""
    states, ends = _states(plan, packed, rules, seen), _part(packed, ENDS)
    lean = tanh(_outputs(packed, OWN, 1, states)[0])
    low, high = bounds(states, ends[0], ends[1], ends[2])
    options = trade_or_hold(states, low, high, lean)
    factors = _outputs(packed, OWN + 2, int(_part(packed, OWN + 4)[0]), states)
    worth = np.empty_like(options)
    for i in range(len(lean)):
        for option in range(2):
            worth[option, i] = _parabola((factors[0, i], factors[1, i]), options[option, i])
    return _aim(packed, better_of(states, _curve(packed, states), options, worth), target)


@kernel
def _part(packed: Floats, place: int) -> Floats:
    return packed[int(packed[place]) : int(packed[place + 1])]


@kernel
def _singles(packed: Floats, place: int) -> Floats:
    return _part(packed, place).astype(np.float32)


@kernel
def _states(plan: Floats, packed: Floats, rules: Records, seen: Records) -> Floats:
    factors, task, count = _singles(packed, FACTORS), _part(packed, TASK), len(rules)
    units, rows = np.empty(count), np.empty((count, len(factors)), np.float32)
    for i in range(count):
        units[i] = seen[i]["position"] * rules[i]["max_position"]
    fill_rows(rules, seen, plan, units, seen["shift"], rows)
    for i in range(count):
        for column, factor in enumerate(factors):
            rows[i, column] *= factor
    usual_costs = np.empty(HELD, np.float32)
    first_curve(rules, seen, usual_costs)
    states = gather(rows, _part(packed, COLUMNS).astype(np.intp), usual_costs)
    position = FEATURES + len(_part(packed, MEAN))
    restate(rules, seen, np.full(count, task[0]), task[1], position, states)
    return states


@kernel
def _outputs(packed: Floats, place: int, twins: int, states: Floats) -> Floats:
    sizes = _part(packed, place).astype(np.intp)
    inputs = np.empty((sizes[0], states.shape[1]), np.float32)
    standardise(states[FEATURES:], _part(packed, MEAN), _part(packed, VARIANCE), inputs)
    return forward(_singles(packed, place + 1), sizes, twins, inputs)


@kernel
def _curve(packed: Floats, states: Floats) -> Floats:
    if not _part(packed, TASK)[2]:
        return np.zeros((HELD, states.shape[1]), np.float32)
    mean, variance = _part(packed, MEAN), _part(packed, VARIANCE)
    weights, rebate = _singles(packed, COST_WEIGHTS), _part(packed, REBATE)[0]
    return believed_curve(states, mean, variance, weights, rebate)


@kernel
def _best_of_menu(packed: Floats, states: Floats, values: Floats) -> Floats:
    menu, flat = _singles(packed, MENU), int(_part(packed, TASK)[3])
    values -= menu_costs(states, _curve(packed, states), menu, flat, _singles(packed, LIMITS))
    return menu[argmax(values)]


@kernel
def _aim(packed: Floats, actions: Floats, target: Floats) -> int:
    for i, action in enumerate(actions):
        target[i] = action * _part(packed, TASK)[0]
    return TARGETS
