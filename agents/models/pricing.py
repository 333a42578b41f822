"""What a learner knows without learning: which moves are open to it, and their quoted cost.

Positions are fractions and money is in reward units, so one set of defaults suits any market.
A `known` array is [KNOWN_ROWS, batch], and is made from observation rows alone.
"""

from typing import Any

import numpy as np

from ...simulator.core.costs import cost_curve
from ...simulator.core.observation import Observation
from ...simulator.core.terms import COST_FEATURES, Terms
from ...simulator.support.kernels import Floats, Records, kernel
from ..parts.scaling import Scaler
from .real_costs import RealCosts

LINEAR, ROOT, QUADRATIC, RISK, HELD, CLOSING = range(6)
KNOWN_ROWS = 6
# The cost of a target that cannot be reached. Finite, so that 0 × cost stays 0.
BARRED = 1e6
SLACK = 1e-4


def move_cost(curve: Any, held: Any, target: Any) -> Any:
    """Return the cost of a trade plus the risk of its target, for numbers, arrays or tensors."""
    linear, root, quadratic, risk = curve
    size = abs(target - held)
    # The tiny term keeps the root's gradient finite at no trade.
    return (
        size * (linear + root * (size + 1e-12) ** 0.5 + quadratic * size) + risk * target * target
    )


_move_cost = kernel(move_cost)


class Pricing:
    def __init__(self, terms: Terms, scaler: Scaler, one_step: bool) -> None:
        self.real_costs = RealCosts(scaler)
        self._terms = terms
        self._usual_costs = np.zeros(len(COST_FEATURES), np.float32)
        self._position_column = terms.columns["position"]
        self._cost_column = terms.columns[COST_FEATURES[0]] if terms.varying_costs else -1
        self._time_column = terms.columns["time_left"] if terms.order_ticks else -1

        self.menu = np.array(terms.menu, np.float32)
        self.flat = int(np.abs(self.menu).argmin())
        self.gap = float(np.diff(self.menu).max(initial=0.0))
        largest_order = (terms.max_order or np.inf) / min(terms.max_position)
        self.largest_sale = min(largest_order, self.gap if one_step else 2.0)
        self.largest_purchase = 0.0 if terms.order_ticks else self.largest_sale
        # Where one order cannot reach the next target, it may still set out for it.
        down = max(self.largest_sale, self.gap) + SLACK
        self._reach = (down, SLACK if terms.order_ticks else down, self.flat)

    def read_quotes(self, obs: Observation) -> None:
        """Note the costs of a market that does not show them as features."""
        if self._cost_column < 0:
            _first_curve(obs.rules, obs.quotes, self._usual_costs)

    def known(self, rows: Floats) -> Floats:
        columns = (self._position_column, self._cost_column, self._time_column)
        last_time_left = 1.5 / (self._terms.order_ticks or 1)
        known = _gather(rows, *columns, self._usual_costs, last_time_left)
        multiples = self.real_costs.multiples(rows)
        if multiples is not None:
            known[:RISK] *= multiples
        return known

    def menu_costs(self, known: Floats, priced: bool = True) -> Floats:
        """Return each target's cost, [menu, batch]. Unpriced, it is 0 unless it is BARRED."""
        return _menu_costs(known, known[HELD], self.menu, *self._reach, priced)

    def best_afterwards(self, values: Floats, known: Floats, epsilon: float = 0.0) -> Floats:
        """Return the ε-greedy value net of costs had each target been held, [menu, batch]."""
        return _best_afterwards(values, known, self.menu, *self._reach, epsilon)

    def bounds(self, held: Any, closing: Any) -> tuple[Any, Any]:
        """Return the lowest and highest target within reach, for arrays or tensors."""
        low = (held - self.largest_sale).clip(min=0.0 if self._terms.order_ticks else -1.0)
        high = (held + self.largest_purchase).clip(max=1.0)
        return (
            (low * (1 - closing), high * (1 - closing)) if self._terms.order_ticks else (low, high)
        )

    def places(self, targets: Floats) -> Floats:
        """Return the index of the menu's nearest target."""
        return _nearest(self.menu, targets)

    def save_state(self) -> dict[str, Any]:
        return {"usual_costs": self._usual_costs, "real_costs": self.real_costs.save_state()}

    def load_state(self, state: dict[str, Any]) -> None:
        self._usual_costs[:] = state["usual_costs"]
        self.real_costs.load_state(state["real_costs"])


@kernel
def _first_curve(rules: Records, quotes: Records, curve: Floats) -> None:
    curve[0], curve[1], curve[2], curve[3] = cost_curve(rules[0], quotes[0])


@kernel
def _gather(
    rows: Floats, position: int, costs: int, time: int, usual: Floats, last_time_left: float
) -> Floats:
    known = np.empty((KNOWN_ROWS, len(rows)), np.float32)
    for i in range(len(rows)):
        for factor in range(len(usual)):
            known[factor, i] = usual[factor] if costs < 0 else rows[i, costs + factor]
        known[HELD, i] = rows[i, position]
        known[CLOSING, i] = time >= 0 and rows[i, time] < last_time_left
    return known


@kernel
def _menu_costs(
    known: Floats, held: Floats, menu: Floats, down: float, up: float, flat: int, priced: bool
) -> Floats:
    costs = np.empty((len(menu), len(held)), np.float32)
    linear, root, quadratic, risk = known[LINEAR], known[ROOT], known[QUADRATIC], known[RISK]
    closing = known[CLOSING]
    for place, target in enumerate(menu):
        out = costs[place]
        for i in range(len(held)):
            cost = _move_cost((linear[i], root[i], quadratic[i], risk[i]), held[i], target)
            within = (target - held[i] <= up) & (held[i] - target <= down)
            allowed = place == flat if closing[i] else within
            out[i] = cost * priced if allowed else BARRED
    return costs


@kernel
def _best_afterwards(
    values: Floats, known: Floats, menu: Floats, down: float, up: float, flat: int, epsilon: float
) -> Floats:
    best = np.empty_like(values)
    for place, position in enumerate(menu):
        held = np.full(values.shape[1], position)
        costs = _menu_costs(known, held, menu, down, up, flat, True)
        best[place] = policy_value(values, costs, epsilon)
    return best


@kernel
def policy_value(values: Floats, costs: Floats, epsilon: float) -> Floats:
    """Return what an ε-greedy choice among the open targets is worth: [menu, batch] → [batch]."""
    best = np.full(values.shape[1], -np.inf, np.float32)
    for place in range(len(values)):
        value, cost = values[place], costs[place]
        for i in range(len(best)):
            best[i] = max(best[i], value[i] - cost[i])
    if epsilon:
        allowed = costs < BARRED
        mean = ((values - costs) * allowed).sum(axis=0) / np.maximum(allowed.sum(axis=0), 1)
        best += epsilon * (mean - best)
    return best


@kernel
def best_places(scores: Floats) -> Floats:
    """Return argmax over the menu, the first where equal. NumPy's is slow along this axis."""
    places = np.zeros(scores.shape[1], np.intp)
    best = scores[0].copy()
    for place in range(1, len(scores)):
        score = scores[place]
        for i in range(len(best)):
            better = score[i] > best[i]
            places[i] = place if better else places[i]
            best[i] = score[i] if better else best[i]
    return places


@kernel
def _nearest(menu: Floats, targets: Floats) -> Floats:
    places = np.zeros(len(targets), np.intp)
    for place in range(1, len(menu)):
        border = (menu[place - 1] + menu[place]) / 2
        for i in range(len(targets)):
            places[i] += targets[i] > border
    return places
