"""Turns observations into states: all that a learner needs to know to choose an action.

`states` is [rows, batch]. The first rows are the costs and limits of a trade, and the rest are
features. Positions are fractions of the largest one and money is in reward units, so one set of
defaults suits any market.
"""

import numpy as np

from ...simulator.core.costs import cost_curve
from ...simulator.core.observation import SEEN, Observation
from ...simulator.core.risk import reach
from ...simulator.core.terms import COST_FEATURES, Terms
from ...simulator.support.kernels import Floats, Records, kernel
from .scaling import Scaler

LINEAR, ROOT, QUADRATIC, RISK, HELD, MAX_SALE, MAX_PURCHASE, CLOSING, FEATURES = range(9)
UNLIMITED = 4.0


class Encoder:
    """The first `market_width` features do not depend on the position. Only those are scaled."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.names = terms.features
        self.market_width = terms.columns["position"]
        self.scaler = Scaler(self.market_width)
        # The one place where learners tell a parent order from trading without an end.
        self.episodic = terms.order_ticks is not None
        self.lowest = 0.0 if self.episodic else -1.0
        # Features that any policy needs, and those that may foretell a price move.
        self.essential = [terms.columns["time_left"]] if self.episodic else []
        self.signals = [n for n in range(len(terms.market_features)) if n not in self.essential]
        self.usual_costs = np.zeros(len(COST_FEATURES), np.float32)

    def encode(self, obs: Observation) -> Floats:
        if not self.terms.varying_costs:
            _first_curve(obs.rules, obs.quotes, self.usual_costs)
        return self._states(obs.rows, obs.rules, obs.quotes)

    def encode_rows(self, rows: Floats) -> Floats:
        """Encode bare rows, as if each were of the first instrument."""
        quotes = np.zeros(len(rows), SEEN)
        if ticks := self.terms.order_ticks:
            quotes["closing"] = rows[:, self.terms.columns["time_left"]] < 1.5 / ticks
        return self._states(rows, self.terms.rules[:1].repeat(len(rows)), quotes)

    def holding(self, states: Floats, held: Floats) -> Floats:
        """Return the states had each of [alternatives, batch] been held, side by side."""
        states = np.tile(states, len(held))
        states[HELD] = states[FEATURES + self.market_width] = held.ravel()
        return states

    def _states(self, rows: Floats, rules: Records, quotes: Records) -> Floats:
        states = np.empty((FEATURES + len(self.names), len(rows)), np.float32)
        features = states[FEATURES:]
        features[:] = rows.T
        costs = self.terms.columns.get(COST_FEATURES[0]) if self.terms.varying_costs else None
        states[:HELD] = self.usual_costs[:, None] if costs is None else features[costs:][:HELD]
        states[HELD] = features[self.market_width]
        _write_limits(rules, quotes, self.lowest, states)
        return states


@kernel
def _first_curve(rules: Records, quotes: Records, curve: Floats) -> None:
    curve[0], curve[1], curve[2], curve[3] = cost_curve(rules[0], quotes[0])


@kernel
def _write_limits(rules: Records, quotes: Records, lowest: float, states: Floats) -> None:
    """Ask the risk step how far one order reaches from each end of the range of positions."""
    for i in range(len(rules)):
        rule, quote, size = rules[i], quotes[i], rules[i]["max_position"]
        sale = 1 - reach(rule, quote, size)[0] / size
        purchase = reach(rule, quote, lowest * size)[1] / size - lowest
        states[MAX_SALE, i] = sale if sale < 1 - lowest else UNLIMITED
        states[MAX_PURCHASE, i] = purchase if purchase < 1 - lowest else UNLIMITED
        states[CLOSING, i] = quote["closing"]
