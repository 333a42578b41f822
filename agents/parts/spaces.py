"""Action spaces of target positions. An action is one number for each state.

A discrete learner scores each of `actions`. A continuous one gives a `lean`, which is
[dimensions, batch] between -1 and 1.
"""

import sys
from typing import Any

import numpy as np

from ...simulator.core.observation import Observation
from ...simulator.core.risk import quote_charges
from ...simulator.support.kernels import Floats, kernel
from ..contract import Decision, Step
from ..models.pricing import trade_cost
from .experience import Transitions
from .exploration import draw_indices
from .states import CLOSING, HELD, MAX_PURCHASE, MAX_SALE, UNLIMITED, Encoder

# The cost of an action that is not open. Finite, so that 0 × cost stays 0.
BARRED = 1e6
SLACK = 1e-4

_trade_cost = kernel(trade_cost)


class Menu:
    """A few target positions. With `one_step`, an order moves to a neighbouring one at most."""

    critic = "joint"
    rehearsal_epsilon = 0.0
    logit_sums = None
    enough_steps = sys.maxsize

    def __init__(self, encoder: Encoder, one_step: bool) -> None:
        self.encoder = encoder
        self.actions = self.positions = np.array(encoder.task.menu, np.float32)
        self.flat = int(np.abs(self.actions).argmin())
        self._gap = float(np.diff(self.actions).max(initial=0.0))
        self.stride = self._gap if one_step else UNLIMITED
        self.limits = np.array([self._gap, self.stride, encoder.task.lowest], np.float32)

    def index(self, actions: Floats) -> Floats:
        return nearest(self.actions, actions.ravel()).reshape(actions.shape)

    def costs(self, states: Floats, curve: Floats) -> Floats:
        """Return each action's cost on this curve, or BARRED: [actions, batch]."""
        return menu_costs(states, curve, self.actions, self.flat, self.limits)

    def values_if_held(
        self, states: Floats, curve: Floats, values: Floats, epsilon: float
    ) -> Floats:
        """Return each state's ε-greedy value had each target been held: [actions, batch]."""
        return _values_if_held(states, curve, self.actions, self.flat, self.limits, values, epsilon)

    def alternatives(self, taken: Floats, rng: np.random.Generator, within: float) -> Floats:
        """Return the actions that one tick should teach, [alternatives, batch or 1]."""
        return self.actions[:, None]

    def bounds(self, states: Floats) -> tuple[Floats, Floats]:
        """Return the lowest and the highest target within reach."""
        layout = self.encoder.layout
        return bounds(states, self.stride, layout.lowest, layout.highest)

    def dearest(self, states: Floats) -> tuple[Floats, ...]:
        return self.bounds(states)

    def summary(self, probs: Floats) -> Floats:
        """Return what a source needs to know of a policy: here, its mean target."""
        return np.einsum("a,ab->b", self.actions, probs)

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        return batch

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
        return actions * self.encoder.task.scale(obs)


class Interval(Menu):
    """Any target within reach. The menu serves only for random actions."""

    dimensions = 1

    def alternatives(self, taken: Floats, rng: np.random.Generator, within: float) -> Floats:
        """Return one random target for each state, at most `within` from the one taken."""
        layout = self.encoder.layout
        low, high = (
            np.maximum(taken - within, layout.lowest),
            np.minimum(taken + within, layout.highest),
        )
        return low + (high - low) * rng.random((1, len(taken)), np.float32)

    def action_of(self, states: Floats, lean: Floats) -> Floats:
        return between(*self.bounds(states), lean[0])


@kernel
def tanh(values: Floats) -> Floats:
    """NumPy's rounds otherwise than a compiled rule's would."""
    return np.tanh(values)


@kernel
def between(low: Floats, high: Floats, lean: Floats) -> Floats:
    half = np.float32(0.5)
    return low + (high - low) * (half * lean + half)


@kernel
def trade_or_hold(states: Floats, low: Floats, high: Floats, lean: Floats) -> Floats:
    """Return the lean's target, and the nearest that there is to making no trade: [2, batch]."""
    options = np.empty((2, len(lean)), np.float32)
    for i, target in enumerate(between(low, high, lean)):
        held = states[HELD, i]
        allowed = min(max(held, low[i]), high[i])
        # A position that has drifted past the largest one may stay.
        options[0, i], options[1, i] = target, held if abs(held) > abs(allowed) == 1 else allowed
    return options


@kernel
def better_of(states: Floats, curve: Floats, options: Floats, worth: Floats) -> Floats:
    """Return for each state the one of two targets that is worth more after its cost."""
    chosen = options[1].copy()
    for i, held in enumerate(states[HELD]):
        factors = curve[0, i], curve[1, i], curve[2, i], curve[3, i]
        first = worth[0, i] - _trade_cost(factors, held, options[0, i])
        if first > worth[1, i] - _trade_cost(factors, held, options[1, i]):
            chosen[i] = options[0, i]
    return chosen


def parabola(factors: Any, target: Any) -> Any:
    """Return slope · target + bend · target², on arrays or tensors."""
    return (factors[0] + factors[1] * target) * target


@kernel
def bounds(states: Floats, stride: float, lowest: float, highest: float) -> tuple[Floats, Floats]:
    low, high = np.empty_like(states[HELD]), np.empty_like(states[HELD])
    for i, held in enumerate(states[HELD]):
        goes_on = 1 - states[CLOSING, i]
        low[i] = max(held - min(states[MAX_SALE, i], np.float32(stride)), lowest) * goes_on
        high[i] = min(held + min(states[MAX_PURCHASE, i], np.float32(stride)), highest) * goes_on
    return low, high


@kernel
def _largest_steps(states: Floats, limits: Floats) -> Floats:
    """Return how far down and up the menu one order may go, [2, batch]."""
    gap, stride, _ = limits
    steps = np.empty((2, states.shape[1]), np.float32)
    for i, held in enumerate(states[HELD]):
        sale, purchase = states[MAX_SALE, i], states[MAX_PURCHASE, i]
        # What cannot be traded stays where it is, and the nearest target stands for that.
        stuck = max(gap / 2, abs(held) - 1) * (sale + purchase <= 0)
        # Where one order cannot reach the next target, it may still set out for it.
        steps[0, i] = (min(max(sale, gap), stride) if sale > 0 else stuck) + SLACK
        steps[1, i] = (min(max(purchase, gap), stride) if purchase > 0 else stuck) + SLACK
    return steps


@kernel
def _is_open(held: float, target: float, down: float, up: float, lowest: float) -> bool:
    return (target - held <= up) & (held - target <= down) & (target >= min(lowest, held))


@kernel
def menu_costs(states: Floats, curve: Floats, menu: Floats, flat: int, limits: Floats) -> Floats:
    held, closing, steps = states[HELD], states[CLOSING], _largest_steps(states, limits)
    costs = np.empty((len(menu), len(held)), np.float32)
    linear, root, quadratic, risk = curve[0], curve[1], curve[2], curve[3]
    down, up, lowest = steps[0], steps[1], limits[2]
    for action, target in enumerate(menu):
        out = costs[action]
        for i in range(len(held)):
            cost = _trade_cost((linear[i], root[i], quadratic[i], risk[i]), held[i], target)
            within = _is_open(held[i], target, down[i], up[i], lowest)
            allowed = action == flat if closing[i] else within
            out[i] = cost if allowed else BARRED
    return costs


@kernel
def _values_if_held(
    states: Floats,
    curve: Floats,
    menu: Floats,
    flat: int,
    limits: Floats,
    values: Floats,
    epsilon: float,
) -> Floats:
    closing, steps = states[CLOSING], _largest_steps(states, limits)
    linear, root, quadratic, risk = curve[0], curve[1], curve[2], curve[3]
    down, up, lowest = steps[0], steps[1], limits[2]
    farthest_down, farthest_up = max(down), max(up)
    result = np.full(values.shape, -BARRED, np.float32)
    net = np.empty(len(closing), np.float32)
    total, count = np.zeros_like(result), np.zeros_like(result)
    for before, held in enumerate(menu):
        best = result[before]
        for action, target in enumerate(menu):
            if action != flat and not _is_open(held, target, farthest_down, farthest_up, lowest):
                continue
            # A cost is linear in the curve, so each factor's multiple is worked out only once.
            a = np.float32(_trade_cost((1, 0, 0, 0), held, target))
            b = np.float32(_trade_cost((0, 1, 0, 0), held, target))
            c = np.float32(_trade_cost((0, 0, 1, 0), held, target))
            d = np.float32(_trade_cost((0, 0, 0, 1), held, target))
            value, ends_flat = values[action], action == flat
            for i in range(len(net)):
                net[i] = value[i] - (a * linear[i] + b * root[i] + c * quadratic[i] + d * risk[i])
            for i in range(len(net)):
                within = _is_open(held, target, down[i], up[i], lowest)
                allowed = (within & (closing[i] == 0)) | (ends_flat & (closing[i] != 0))
                net[i] = net[i] if allowed else np.float32(-BARRED)
            for i in range(len(net)):
                best[i] = max(best[i], net[i])
            for i in range(len(net) if epsilon else 0):
                total[before, i] += net[i] * (net[i] > -BARRED)
                count[before, i] += net[i] > -BARRED
    if epsilon:
        result += np.float32(epsilon) * (total / np.maximum(count, np.float32(1)) - result)
    return result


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
