"""Fixed rules to compare against. None of them learns or explores."""

import math
from typing import Any

import numpy as np

from ..simulator.core.ladders import usual_size
from ..simulator.core.order import ASK, BID
from ..simulator.core.tape import CLOSED, OPEN
from ..simulator.markets.feed import Feed
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats, Records, direct, in_place, kernel
from .contract import Agent, Decision, Limit, Observation
from .scripted import QUOTES, TARGETS, WEIGHTS, Maker, Scripted, as_planned

AVERAGE_TICKS = 20
HORIZON_TICKS, AVERSION_PER_REACH, LARGEST_LEAN = 200, 0.1 / 1.5, 0.6


class Flat(Scripted):
    pass


class EqualWeight(Scripted):
    """Holds the largest position in everything, and so rebalances where size follows equity."""

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return np.ones(quotes.shape)


class BuyAndHold(EqualWeight):
    """Lets its holdings drift. It trades only to buy a new listing, or to reinvest cash."""

    def __init__(self) -> None:
        if self.terms.follows_equity:
            self.rule = _buy_and_hold
            self.constants = np.array([min(self.terms.max_leverage or 1.0, 1.0), self.terms.drift])


class Random(Scripted):
    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        menu = np.array(self.terms.menu)
        return menu[self.rng.integers(len(menu), size=quotes.shape)]


class Momentum(Scripted):
    """Long above the price's running average, short below it."""

    direction = 1.0

    def __init__(self) -> None:
        self.average: Floats | None = None

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        average = self.average
        if average is None or len(average) != quotes.shape[1]:
            average = self.average = np.zeros(quotes.shape[1])
        return _side_of_average(quotes["mid"], average, self.direction)

    def save_state(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state(self, state: dict[str, Any]) -> None:
        self.average = state["average"]


class MeanReversion(Momentum):
    direction = -1.0


class FeatureRule(Scripted):
    column: str

    def __init__(self) -> None:
        features = self.terms.market_features
        # A file's column that has a built-in feature's name is shown under another.
        if isinstance(self, Column) and f"file_{self.column}" in features:
            self.column = f"file_{self.column}"
        if self.column not in features:
            raise InputError(
                f"{self.terms.market} has no feature {self.column!r}. It has: {', '.join(features)}"
            )
        self.place = features.index(self.column)


class Column(FeatureRule):
    """Its targets are a column of the data. `column:NAME` makes one."""

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return features[..., self.place]


class WeightsColumn(Column):
    """Its weights are a column of the data. `weights:NAME` makes one."""

    def __init__(self) -> None:
        super().__init__()
        self.rule = _as_weights


class CrossMomentum(FeatureRule):
    """Long the third of the instruments that have risen most, short the third that rose least."""

    column = "return_100"

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        listed = quotes["status"] <= CLOSED
        trend = np.where(listed, features[..., self.place], np.inf)
        ordered, count = np.sort(trend, axis=1), listed.sum(axis=1, keepdims=True)
        third = (count + 1) // 3
        # Only beyond the next in rank, so that ties are held neither way.
        low, high = (np.take_along_axis(ordered, rank, 1) for rank in (third, count - third - 1))
        return listed * (1.0 * (trend > high) - (trend < low))


class ParentOrderRule(Agent):
    def __init__(self) -> None:
        if not self.terms.order_ticks:
            raise InputError("it works a parent order, so it needs --market liquidation")
        self.trades = self.terms.order_ticks


class Twap(ParentOrderRule, Scripted):
    """Trades a parent order in equal slices."""

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        done = (first_tick + np.arange(len(quotes))[:, None]) % self.trades + 1
        return (1 - 2 * quotes["buying"]) * (1 - done / self.trades)


class AtOnce(ParentOrderRule, Flat):
    pass


class PostAndWait(ParentOrderRule, Maker):
    """Rests at the best price, and stays there. What is left crosses at the deadline."""

    def __init__(self) -> None:
        super().__init__()
        self.rule, self.constants = _join_best, np.ones(1)


class JoinBest(Maker):
    """Quotes one lot at the best bid and one at the best ask."""

    def __init__(self) -> None:
        self.rule, self.constants = _join_best, np.zeros(1)


class AvellanedaStoikov(Maker):
    """Quotes one lot on each side of a price that leans away from its inventory.

    The horizon and the risk aversion are those of the paper's experiment, in the market's own
    scale: 1 / reach, the usual distance of a trade from the mid. On real prices that is taken to be
    the half spread. A more volatile market does not make it lean further than the paper's does.
    """

    def __init__(self) -> None:
        known = self.terms.synthetic and self.terms.quote_menu
        reach = Feed(self.settings).market.parameters.reach if known else 0.0
        self.rule, self.constants = _lean_from_inventory, np.full(1, reach)

    def plan(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        """Return the share of the horizon that is left."""
        ticks = first_tick + np.arange(len(quotes))[:, None]
        return np.broadcast_to(1 - ticks % HORIZON_TICKS / HORIZON_TICKS, quotes.shape)


class Optimal(Agent):
    """Follows the market's own solver. It is the yardstick, and no learner is shown it."""

    def __init__(self) -> None:
        optimum = Feed(self.settings).optimum()
        if optimum is None:
            raise InputError(
                f"no optimum is known for {self.terms.market} under these settings. "
                "Use a reference market, such as --market signal"
            )
        self.policy = optimum.policy

    def act(self, obs: Observation) -> Decision:
        order = self.policy(obs)
        if order.ladders is None:
            return Decision(order.target)
        bid, ask = (Limit(side[..., 0], side[..., 1]) for side in order.ladders.swapaxes(0, 1))
        return Decision(order.target, bid=bid, ask=ask)


@direct
@kernel
def _side_of_average(mid: Floats, average: Floats, direction: float) -> Floats:
    sides = np.empty(mid.shape)
    for t in range(len(mid)):
        for i, price in enumerate(mid[t]):
            # An instrument has no price until it is listed.
            average[i] = average[i] + (price - average[i]) / AVERAGE_TICKS if average[i] else price
            sides[t, i] = direction * np.sign(price - average[i])
    return sides


@in_place
def _as_weights(
    plan: Floats,
    constants: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    weights: Floats,
    orders: Floats,
) -> int:
    as_planned(plan, constants, rules, seen, equity, weights, orders)
    return WEIGHTS


@in_place
def _buy_and_hold(
    plan: Floats,
    constants: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    held: Floats,
    orders: Floats,
) -> int:
    """Turn the positions held into weights, if there is a listing to buy or cash to reinvest."""
    invested, band, total, newcomers, holdings = constants[0], constants[1], 0.0, 0, 0
    for i in range(len(held)):
        weight = _weight(rules[i], seen[i], equity)
        total, holdings = total + weight, holdings + (weight != 0)
        newcomers += seen[i]["status"] == OPEN and held[i] == 0
    if not newcomers and total >= invested * (1 - band):
        return TARGETS
    each = 1 / max(newcomers + holdings, 1)
    for i in range(len(held)):
        kept = _weight(rules[i], seen[i], equity) * (1 - each * newcomers) / (total or 1.0)
        held[i] = invested * (each if seen[i]["status"] == OPEN and held[i] == 0 else kept)
    return WEIGHTS


@kernel
def _weight(rule: Any, seen: Any, equity: float) -> float:
    return seen["position"] * rule["max_position"] * abs(seen["mid"]) / max(equity, 1e-9)


@in_place
def _join_best(
    plan: Floats,
    constants: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    held: Floats,
    orders: Floats,
) -> int:
    """The one constant says whether an order that rests keeps its price."""
    for i in range(len(held)):
        for side, sign in ((BID, -1), (ASK, 1)):
            if not (constants[0] and orders[i, side, 1]):
                orders[i, side, 0] = seen[i]["mid"] + sign * seen[i]["half_spread"]
            orders[i, side, 1] = usual_size(rules[i], held[i])
    return QUOTES


@in_place
def _lean_from_inventory(
    time_left: Floats,
    constants: Floats,
    rules: Records,
    seen: Records,
    equity: float,
    held: Floats,
    orders: Floats,
) -> int:
    for i in range(len(held)):
        reach = constants[0] or 1 / max(seen[i]["half_spread"], 1e-12)
        aversion, size = AVERSION_PER_REACH * reach, usual_size(rules[i], held[i])
        whole_lean = aversion * seen[i]["variance"] * HORIZON_TICKS
        lean = min(whole_lean, LARGEST_LEAN / reach) * time_left[i, 0]
        centre = seen[i]["mid"] - held[i] / size * lean
        half = lean / 2 + math.log1p(AVERSION_PER_REACH) / aversion
        orders[i, BID, 0], orders[i, ASK, 0] = centre - half, centre + half
        orders[i, BID, 1] = orders[i, ASK, 1] = size
    return QUOTES
