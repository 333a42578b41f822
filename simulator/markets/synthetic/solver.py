"""The best policy on a menu of targets, by relative value iteration on the desk's own costs."""

from collections.abc import Callable

import numpy as np

from ...core.costs import quoted_cost, risk_penalty
from ...core.risk import reachable
from ...core.terms import Terms
from ...support.kernels import Floats, Records, kernel

TOLERANCE = 1e-7
MOST_SWEEPS = 20_000


def is_solvable(terms: Terms) -> bool:
    """Impact that outlasts a tick would be one more state variable, and so would equity."""
    return not ((terms.decay and terms.transient[0]) or terms.max_leverage or terms.borrow_bps)


def solve_menu(
    terms: Terms, quotes: Records, expected_move: Floats, transitions: Floats, cost_scale: Floats
) -> tuple[Floats, Floats, float]:
    """Solve a market with finitely many states, each with its quote and its expected move.

    Return the positions, the best target for each [state, position held], and its mean reward.
    """
    positions = _positions(terms, quotes[0])
    rewards = _rewards(terms.rules[0], quotes, expected_move, cost_scale, positions)
    size = np.abs(rewards[np.isfinite(rewards)]).mean()
    choice = np.zeros(rewards.shape[:2], np.intp)
    gain = iterate_values(
        lambda future: _improve(rewards, future, choice), transitions, positions, size
    )
    return positions, positions[choice], gain


def iterate_values(
    improve: Callable[[Floats], Floats], transitions: Floats, positions: Floats, size: float
) -> float:
    """Return the best mean reward. `improve` turns the next tick's values into this one's.

    Both are [state, position], and size is that of a usual reward.
    """
    values, tolerance = np.zeros((len(transitions), len(positions))), TOLERANCE * size + 1e-300
    flat, gain = int(np.abs(positions).argmin()), 0.0
    for _ in range(MOST_SWEEPS):
        change = improve(transitions @ values) - values
        gain = float(change[len(values) // 2, flat])
        values += change - gain
        if np.ptp(change) < tolerance:
            break
    return gain if abs(gain) > tolerance else 0.0


def _positions(terms: Terms, quote: Records) -> Floats:
    """Return the menu in whole lots, with stops between where one order cannot cross a gap."""
    rule = terms.rules[:1].copy()
    size = terms.max_position[0]
    menu = np.union1d(terms.menu, [0.0])
    step = (terms.max_order or np.inf) / size
    if step < np.diff(menu).max():
        stops = min(int(1 / step + 1e-9), 50)
        menu = np.arange(-stops, stops + 1) * step
    rule["max_order"] = np.inf
    return np.unique([reachable(rule[0], quote, 0.0, target) / size for target in menu])


@kernel
def _rewards(
    rule: Records, quotes: Records, expected_move: Floats, cost_scale: Floats, positions: Floats
) -> Floats:
    units = positions * rule["max_position"]
    rewards = np.full((len(quotes), len(units), len(units)), -np.inf)
    for state in range(len(quotes)):
        quote = quotes[state]
        for held in range(len(units)):
            for target in range(len(units)):
                quantity = units[target] - units[held]
                if abs(quantity) <= rule["max_order"] * (1 + 1e-9):
                    rewards[state, held, target] = (
                        units[target] * expected_move[state]
                        - quoted_cost(rule, quote, quantity) * cost_scale[state]
                        - risk_penalty(rule, quote, units[target])
                    )
    return rewards


@kernel
def _improve(rewards: Floats, future: Floats, choice: Floats) -> Floats:
    best = np.full(future.shape, -np.inf)
    for state in range(future.shape[0]):
        for held in range(future.shape[1]):
            for target in range(future.shape[1]):
                value = rewards[state, held, target] + future[state, target]
                if value > best[state, held]:
                    best[state, held], choice[state, held] = value, target
    return best


def nearest_position(positions: Floats, held: Floats) -> Floats:
    return np.abs(held[:, None] - positions).argmin(axis=1)
