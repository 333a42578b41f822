"""What a learner is asked to do: trade a position, or work parent orders."""

import numpy as np

from ...simulator.core.observation import Observation
from ...simulator.core.terms import Terms
from ...simulator.support.kernels import Floats, Records


class Trading:
    """Positions are the learner's own: see `scale`. floor is the lowest that the task can have,
    lowest the lowest that the limits allow, and `ends` the range of a continuous learner.
    """

    quoting = "two-sided"
    floor = -1.0
    discounted = True
    queues = ("ask_queue", "bid_queue")
    # The `scale`, where it is the same on every tick.
    steady_scale: float | None = None

    def __init__(self, terms: Terms) -> None:
        self.terms, self.menu, self.lowest = terms, terms.menu, terms.lowest_target
        self.ends = max(self.menu[0], self.lowest), self.menu[-1]
        if terms.max_leverage is None or terms.follows_equity:
            self.steady_scale = min(terms.max_leverage or 1.0, 1.0)

    def taking_features(self, plans_impact: bool) -> list[str]:
        """Name what a learner that only takes prices must derive for itself."""
        return []

    def scale(self, obs: Observation) -> Floats:
        """Return the learner's full position, as a fraction of the account's largest one.

        Under a limit on leverage, each instrument has an equal share.
        """
        terms = self.terms
        if self.steady_scale is not None:
            return np.full(len(obs.rows), self.steady_scale)
        assert terms.max_leverage is not None
        equity = terms.capital if obs.rehearsal else max(obs.equity, 1e-9 * terms.capital)
        allowed = terms.max_leverage * equity / len(terms.instruments)
        return allowed / np.maximum(obs.rules["max_position"] * np.abs(obs.mid), allowed)

    def infer_quotes(self, rows: Floats, quotes: Records) -> None:
        """Fill in what bare rows tell of their quotes."""


class ParentOrders(Trading):
    """A learner works every parent order as a sale. A purchase is its mirror image."""

    quoting = "urgency"
    floor = 0.0
    discounted = False
    queues = ("ask_queue",)

    def __init__(self, terms: Terms) -> None:
        self.terms, self.menu, self.lowest = terms, sorted(set(map(abs, terms.menu))), 0.0
        self.ends = 0.0, self.menu[-1]

    def taking_features(self, plans_impact: bool) -> list[str]:
        sees_impact = plans_impact and self.terms.decay * min(self.terms.transient) > 0
        return ["buying"] * (self.terms.side == "both") + ["average_position"] * sees_impact

    def scale(self, obs: Observation) -> Floats:
        return side(obs)

    def infer_quotes(self, rows: Floats, quotes: Records) -> None:
        quotes["closing"] = rows[:, self.terms.columns["time_left"]] * self.terms.order_ticks < 1.5
        quotes["buying"] = quotes["position"] < 0


def task_of(terms: Terms) -> Trading:
    return (ParentOrders if terms.order_ticks else Trading)(terms)


def side(obs: Observation) -> Floats:
    """Return -1 in a purchase, and otherwise 1."""
    return 1 - 2 * obs.quotes["buying"]
