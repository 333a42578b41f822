"""Action spaces of target positions. An action is one number for each state.

A discrete learner scores each of `actions`. A continuous one gives a `lean`, which is
[dimensions, batch] between -1 and 1.
"""

from typing import Any

import numpy as np

from ...simulator.core.observation import Observation
from ...simulator.core.risk import quote_charges
from ...simulator.support.kernels import Floats, kernel
from ..contract import Decision
from ..models.pricing import trade_cost
from .exploration import draw_indices
from .states import CLOSING, HELD, MAX_PURCHASE, MAX_SALE, UNLIMITED, Encoder

# The cost of an action that is not open. Finite, so that 0 × cost stays 0.
BARRED = 1e6
SLACK = 1e-4

_trade_cost = kernel(trade_cost)


class Menu:
    """A few target positions. With `one_step`, an order moves to a neighbouring one at most."""

    def __init__(self, encoder: Encoder, one_step: bool) -> None:
        self.encoder = encoder
        self.actions = self.positions = np.array(encoder.terms.menu, np.float32)
        self.flat = int(np.abs(self.actions).argmin())
        self._gap = float(np.diff(self.actions).max(initial=0.0))
        self._stride = self._gap if one_step else UNLIMITED
        self._shape = (self.actions, self.flat, self._gap, self._stride)

    def index(self, actions: Floats) -> Floats:
        return nearest(self.actions, actions.ravel()).reshape(actions.shape)

    def costs(self, states: Floats, curve: Floats) -> Floats:
        """Return each action's cost on this curve, or BARRED: [actions, batch]."""
        return _menu_costs(states, curve, states[HELD], *self._shape)

    def values_if_held(
        self, states: Floats, curve: Floats, values: Floats, epsilon: float
    ) -> Floats:
        """Return each state's ε-greedy value had each target been held: [actions, batch]."""
        return _values_if_held(states, curve, values, epsilon, *self._shape)

    def alternatives(self, count: int, rng: np.random.Generator) -> Floats:
        """Return the actions that one tick should teach, [alternatives, batch or 1]."""
        return self.actions[:, None]

    def bounds(self, states: Floats) -> tuple[Floats, Floats]:
        """Return the lowest and the highest target within reach."""
        low = np.maximum(
            states[HELD] - states[MAX_SALE].clip(max=self._stride), self.encoder.lowest
        )
        high = np.minimum(states[HELD] + states[MAX_PURCHASE].clip(max=self._stride), 1.0)
        goes_on = 1 - states[CLOSING]
        return low * goes_on, high * goes_on

    def idle(self, states: Floats) -> Floats:
        return states[HELD].copy()

    def random(self, states: Floats, uniform: Floats) -> Floats:
        allowed = self.costs(states, np.zeros_like(states[:HELD])) < BARRED
        return self.actions[draw_indices(allowed.astype(np.float32), uniform)]

    def near(self, states: Floats, actions: Floats, uniform: Floats) -> Floats:
        """Return a random neighbour of each action."""
        nearby = actions + np.where(uniform < 0.5, -self._gap, self._gap)
        return nearby.clip(self.actions[0], self.actions[-1]).clip(*self.bounds(states))

    def charges(self, obs: Observation, actions: Floats, greedy: Floats) -> Floats:
        """Return what the budget would be charged for taking these in place of the greedy ones."""
        targets = (self._targets(obs, chosen) for chosen in (actions, greedy))
        return quote_charges(obs.rules, obs.quotes, obs.position, *targets)

    def as_asked(self, states: Floats, asked: Floats, executed: Floats) -> Floats:
        """A late or refused order is not the action asked for. A cut or rounded one is."""
        lot = self.encoder.terms.lot_size / min(self.encoder.terms.max_position)
        return np.abs(executed - asked.clip(*self.bounds(states))) <= lot + SLACK

    def decision(self, obs: Observation, actions: Floats, greedy: Floats | None = None) -> Decision:
        fallback = None if greedy is None else self._targets(obs, greedy)
        return Decision(self._targets(obs, actions), fallback)

    def _targets(self, obs: Observation, actions: Floats) -> Floats:
        return actions.astype(np.float64)


class Interval(Menu):
    """Any target within reach. The menu serves only for random actions."""

    dimensions = 1

    def alternatives(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.uniform(self.encoder.lowest, 1, (1, count)).astype(np.float32)

    def action_of(self, states: Floats, lean: Floats) -> Floats:
        return between(*self.bounds(states), lean[0])


def between(low: Any, high: Any, lean: Any) -> Any:
    return low + (high - low) * (0.5 * lean + 0.5)


@kernel
def _menu_costs(
    states: Floats, curve: Floats, held: Floats, menu: Floats, flat: int, gap: float, stride: float
) -> Floats:
    costs = np.empty((len(menu), len(held)), np.float32)
    linear, root, quadratic, risk = curve[0], curve[1], curve[2], curve[3]
    down, up = _steps(states[MAX_SALE], gap, stride), _steps(states[MAX_PURCHASE], gap, stride)
    closing = states[CLOSING]
    for action, target in enumerate(menu):
        out = costs[action]
        for i in range(len(held)):
            cost = _trade_cost((linear[i], root[i], quadratic[i], risk[i]), held[i], target)
            within = (target - held[i] <= up[i]) & (held[i] - target <= down[i])
            allowed = action == flat if closing[i] else within
            out[i] = cost if allowed else BARRED
    return costs


@kernel
def _steps(largest: Floats, gap: float, stride: float) -> Floats:
    """Where one order cannot reach the next target, it may still set out for it."""
    steps = np.empty_like(largest)
    for i in range(len(steps)):
        steps[i] = min(max(largest[i], gap), stride) * (largest[i] > 0) + SLACK
    return steps


@kernel
def _values_if_held(
    states: Floats,
    curve: Floats,
    values: Floats,
    epsilon: float,
    menu: Floats,
    flat: int,
    gap: float,
    stride: float,
) -> Floats:
    best = np.empty_like(values)
    for action, position in enumerate(menu):
        held = np.full(values.shape[1], position)
        costs = _menu_costs(states, curve, held, menu, flat, gap, stride)
        best[action] = greedy_value(values, costs, epsilon)
    return best


@kernel
def greedy_value(values: Floats, costs: Floats, epsilon: float) -> Floats:
    """Return the worth of an ε-greedy choice among the open actions, [batch]."""
    best = np.full(values.shape[1], -np.inf, np.float32)
    for action in range(len(values)):
        value, cost = values[action], costs[action]
        for i in range(len(best)):
            best[i] = max(best[i], value[i] - cost[i])
    if epsilon:
        allowed = costs < BARRED
        mean = ((values - costs) * allowed).sum(axis=0) / np.maximum(allowed.sum(axis=0), 1)
        best += epsilon * (mean - best)
    return best


@kernel
def argmax(scores: Floats) -> Floats:
    """Return argmax over the actions, the first where equal. NumPy's is slow along this axis."""
    indices = np.zeros(scores.shape[1], np.intp)
    best = scores[0].copy()
    for action in range(1, len(scores)):
        score = scores[action]
        for i in range(len(best)):
            better = score[i] > best[i]
            indices[i] = action if better else indices[i]
            best[i] = score[i] if better else best[i]
    return indices


@kernel
def nearest(menu: Floats, targets: Floats) -> Floats:
    indices = np.zeros(len(targets), np.intp)
    for action in range(1, len(menu)):
        border = (menu[action - 1] + menu[action]) / 2
        for i in range(len(targets)):
            indices[i] += targets[i] > border
    return indices
