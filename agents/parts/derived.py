"""Features that a learner works out for itself. In a purchase, the book is seen in a mirror."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...simulator.core.observation import Observation
from ...simulator.core.order import ASK, BID
from ...simulator.support.kernels import Floats
from .tasks import side

WIDEST_SPREAD = 8.0


def price_step(obs: Observation) -> Floats:
    """Where prices have no step, a quarter of the spread stands for one."""
    step = obs.quotes["tick_size"]
    return np.where(step > 0, step, obs.quotes["half_spread"] / 2)


def average_position(obs: Observation) -> Floats:
    """The running mean d of a parent order's position. Lingering impact is k · (position − d)."""
    rules, held = obs.rules, np.abs(obs.position)
    shift = side(obs) * obs.quotes["shift"] / rules["max_position"]
    transient = shift + rules["permanent"] * (1 - held)
    # Bare rows do not show the shift.
    return held - np.nan_to_num(transient / np.maximum(rules["transient"], 1e-300))


def book_imbalance(obs: Observation) -> Floats:
    return side(obs) * (obs.bid_size - obs.ask_size) / (obs.bid_size + obs.ask_size + 1e-30)


def spread_steps(obs: Observation) -> Floats:
    return np.minimum(2 * obs.quotes["half_spread"] / (price_step(obs) + 1e-30), WIDEST_SPREAD)


def queue_ahead(own_side: int, obs: Observation) -> Floats:
    """The share of the best level that is ahead of an order there. A new one joins at the back."""
    selling = (side(obs) > 0) == (own_side == ASK)
    orders = obs.resting[np.arange(len(selling)), np.where(selling, ASK, BID), 0]
    best = np.where(selling, obs.ask, obs.bid)
    shown = np.where(selling, obs.ask_size, obs.bid_size)
    behind_best = np.where(selling, 1, -1) * (orders["price"] - best) > price_step(obs) / 2
    share = np.minimum(orders["ahead"] / (shown + 1e-30), 1.0)
    return np.where((orders["size"] > 0) & ~behind_best, share, 1.0)


DERIVED: dict[str, Callable[[Observation], Floats]] = {
    "buying": lambda obs: obs.quotes["buying"],
    "average_position": average_position,
    "book_imbalance": book_imbalance,
    "spread_steps": spread_steps,
    "bid_queue": partial(queue_ahead, BID),
    "ask_queue": partial(queue_ahead, ASK),
}
