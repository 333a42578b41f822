"""What an agent sees at a decision."""

from dataclasses import dataclass

import numpy as np

from ..support.errors import InputError
from ..support.kernels import Floats, Records, blank, direct, in_place, record
from .costs import cost_curve, reward_unit
from .portfolio import rules_at
from .tape import OPEN, QUOTE, UNLISTED, Tick
from .terms import Terms

# The account comes first: numba would take a record that begins like QUOTE for one.
SEEN = record("position", "shift", *(QUOTE.names or ()))


# One of the account's own limit orders: the size left as a fraction of the largest position, and
# the units ahead of it, which are infinite while unknown. An empty place has size 0.
OWN_ORDER = record("price", "size", "ahead")


@dataclass(slots=True)
class Observation:
    """rows is [instruments, features], as terms.features names them. obs["name"] is a column.

    quotes holds each instrument's QUOTE, the account's position as a fraction, and the price shift
    left by its own trades. rules are the terms as the kernels take them, as they stand now.
    """

    tick: int
    time_ns: int
    rows: Floats
    quotes: Records
    terms: Terms
    budget_left: float
    equity: float
    rules: Records
    own_orders: Records | None = None
    rehearsal: bool = False

    @property
    def position(self) -> Floats:
        return self.quotes["position"]

    @property
    def mid(self) -> Floats:
        return self.quotes["mid"]

    @property
    def bid(self) -> Floats:
        return self.quotes["mid"] - self.quotes["half_spread"]

    @property
    def ask(self) -> Floats:
        return self.quotes["mid"] + self.quotes["half_spread"]

    @property
    def bid_size(self) -> Floats:
        return self.quotes["bid_size"]

    @property
    def ask_size(self) -> Floats:
        return self.quotes["ask_size"]

    @property
    def tradable(self) -> Floats:
        return self.quotes["status"] == OPEN

    @property
    def resting(self) -> Records:
        """OWN_ORDER records, [instruments, (bids, asks), orders], best price first."""
        if self.own_orders is None:
            return np.zeros((len(self.rows), 2, 1), OWN_ORDER)
        return self.own_orders

    def __getitem__(self, name: str) -> Floats:
        column = self.terms.columns.get(name)
        if column is None:
            known = ", ".join(self.terms.features)
            raise InputError(
                f"{self.terms.market} has no feature {name!r}. It has: {known}. "
                "Prices are obs.mid, obs.bid and obs.ask."
            )
        return self.rows[:, column]


def observe(
    terms: Terms,
    tick: Tick,
    position: Floats,
    shift: Floats,
    budget_left: float,
    equity: float | None = None,
    own_orders: Records | None = None,
    rules: Records | None = None,
) -> Observation:
    """Join a tick to an account's holdings, in units and in price.

    The arrays are copies, so that none leads to later ticks or to the ledger.
    """
    count, equity = len(position), terms.capital if equity is None else equity
    rules = rules_at(terms, tick.quotes, equity) if rules is None else rules
    rows = np.empty((count, len(terms.features)), np.float32)
    seen = blank(count, SEEN)
    _observe(rules, tick.quotes, tick.features, position, shift, rows, seen)
    number, time_ns = tick.number, tick.time_ns
    return Observation(number, time_ns, rows, seen, terms, budget_left, equity, rules, own_orders)


@in_place
def fill_rows(
    rules: Records, quotes: Records, features: Floats, position: Floats, shift: Floats, rows: Floats
) -> None:
    width = features.shape[1]
    varying_costs = rows.shape[1] > width + 1
    for i in range(len(rules)):
        rule, quote = rules[i], quotes[i]
        for column in range(width):
            rows[i, column] = features[i, column]
        held = position[i] / rule["max_position"]
        if not varying_costs:
            rows[i, width] = held
            continue
        # All is read before anything is written, so that the compiler can share the roots.
        impact = shift[i] * (rule["max_position"] / reward_unit(rule, quote))
        account, listed = (*cost_curve(rule, quote), held, impact), quote["status"] != UNLISTED
        for column in range(len(account)):
            # With no price there is no unit to state costs in.
            rows[i, width + column] = account[column] if listed else 0.0


@direct
@in_place
def _observe(
    rules: Records,
    quotes: Records,
    features: Floats,
    position: Floats,
    shift: Floats,
    rows: Floats,
    seen: Records,
) -> None:
    fill_rows(rules, quotes, features, position, shift, rows)
    fill_seen(rules, quotes, position, shift, seen)


@in_place
def fill_seen(
    rules: Records, quotes: Records, position: Floats, shift: Floats, seen: Records
) -> None:
    for i in range(len(rules)):
        quote, copy = quotes[i], seen[i]
        copy["mid"], copy["half_spread"] = quote["mid"], quote["half_spread"]
        copy["variance"], copy["closing"] = quote["variance"], quote["closing"]
        copy["eta"], copy["volume"] = quote["eta"], quote["volume"]
        copy["bid_size"], copy["ask_size"] = quote["bid_size"], quote["ask_size"]
        copy["tick_size"], copy["status"] = quote["tick_size"], quote["status"]
        copy["buying"] = quote["buying"]
        copy["position"], copy["shift"] = position[i] / rules[i]["max_position"], shift[i]
