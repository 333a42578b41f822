"""Turns observations into states: all that a learner needs to know to choose an action.

`states` is [rows, batch]. The first rows are the costs and limits of a trade, and the rest are
features. Positions are fractions of the largest one that the learner may hold, and money is in
reward units, so one set of defaults suits any market.
"""

import numpy as np

from ...simulator.core.costs import cost_curve
from ...simulator.core.observation import SEEN, Observation
from ...simulator.core.risk import reach
from ...simulator.core.terms import COST_FEATURES, Terms
from ...simulator.support.kernels import Floats, Records, kernel
from .derived import DERIVED
from .layout import Layout
from .scaling import Scaler
from .tasks import task_of

LINEAR, ROOT, QUADRATIC, RISK, HELD, MAX_SALE, MAX_PURCHASE, CLOSING, FEATURES = range(9)
UNLIMITED = 4.0


class Encoder:
    """The first `market_width` features do not depend on the position. Only those are scaled."""

    def __init__(self, terms: Terms, layout: Layout) -> None:
        self.terms, self.layout, self.task = terms, layout, task_of(terms)
        account = terms.features[terms.columns["position"] :]
        self.names = (*layout.shown, *layout.derived, *account)
        self.market_width = len(self.names) - len(account)
        self.scaler = Scaler(self.market_width)
        self.usual_costs = np.zeros(len(COST_FEATURES), np.float32)
        costs = COST_FEATURES if terms.varying_costs else ()
        sources = (
            dict(enumerate(costs)) | {HELD: "position"} | dict(enumerate(self.names, FEATURES))
        )
        self.columns = np.full(FEATURES + len(self.names), -1)
        for row, name in sources.items():
            self.columns[row] = terms.columns.get(name, -1)

    def row(self, name: str) -> int:
        return FEATURES + self.names.index(name)

    def encode(self, obs: Observation) -> Floats:
        if not self.terms.varying_costs:
            first_curve(obs.rules, obs.quotes, self.usual_costs)
        return self._states(obs)

    def encode_rows(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the states of bare rows, as if of the first instrument, and their scale."""
        terms, quotes = self.terms, np.zeros(len(rows), SEEN)
        quotes["position"] = rows[:, terms.columns["position"]]
        self.task.infer_quotes(rows, quotes)
        rules = terms.rules[:1].repeat(len(rows))
        quotes["mid"], quotes["shift"] = rules["reference_price"], np.nan
        obs = Observation(0, 0, rows, quotes, terms, 0.0, terms.capital, rules)
        return self._states(obs), self.task.scale(obs)

    def holding(self, states: Floats, held: Floats) -> Floats:
        """Return the states had each of [alternatives, batch] been held, side by side."""
        states = np.tile(states, len(held))
        states[HELD] = states[FEATURES + self.market_width] = held.ravel()
        return states

    def _states(self, obs: Observation) -> Floats:
        rules, scale = obs.rules, self.task.scale(obs)
        if self.layout.format_1 and self.terms.max_order:
            rules = rules.copy()
            rules["max_position"] = min(self.terms.max_position)
        states = gather(obs.rows, self.columns, self.usual_costs)
        restate(rules, obs.quotes, scale, self.task.lowest, FEATURES + self.market_width, states)
        for row, name in enumerate(self.layout.derived, FEATURES + len(self.layout.shown)):
            states[row] = DERIVED[name](obs)
        return states


@kernel
def first_curve(rules: Records, quotes: Records, curve: Floats) -> None:
    curve[0], curve[1], curve[2], curve[3] = cost_curve(rules[0], quotes[0])


@kernel
def gather(rows: Floats, columns: Floats, usual_costs: Floats) -> Floats:
    states = np.empty((len(columns), len(rows)), np.float32)
    for row, column in enumerate(columns):
        if column >= 0:
            for i in range(len(rows)):
                states[row, i] = rows[i, column]
        elif row < HELD:
            states[row] = usual_costs[row]
    return states


@kernel
def restate(
    rules: Records, quotes: Records, scale: Floats, lowest: float, position: int, states: Floats
) -> None:
    """Put states in the learner's own scale, and ask the risk step how far one order reaches."""
    for i in range(len(rules)):
        rule, quote, full = rules[i], quotes[i], scale[i] * rules[i]["max_position"]
        if scale[i] != 1:
            states[HELD, i] = states[position, i] = states[HELD, i] / scale[i]
            states[ROOT, i] *= abs(scale[i]) ** 0.5
            states[QUADRATIC, i] *= abs(scale[i])
            states[RISK, i] *= abs(scale[i])
        from_top, from_bottom = reach(rule, quote, full), reach(rule, quote, lowest * full)
        sale = (full - from_top[0] if full > 0 else full - from_top[1]) / full
        purchase = from_bottom[1] / full - lowest
        states[MAX_SALE, i] = sale if sale < 1 - lowest else UNLIMITED
        states[MAX_PURCHASE, i] = purchase if purchase < 1 - lowest else UNLIMITED
        states[CLOSING, i] = quote["closing"]
