"""Fixed rules to compare against. None of them learns or explores."""

import math
from typing import Any

import numpy as np

from ..simulator.core.ladders import usual_size
from ..simulator.core.order import ASK, BID
from ..simulator.core.tape import CLOSED
from ..simulator.markets.feed import Feed
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats, Records, direct, kernel
from .contract import Agent, Decision, Limit, Observation
from .scripted import Scripted

AVERAGE_TICKS = 20


class Flat(Scripted):
    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return np.zeros(quotes.shape)


class EqualWeight(Scripted):
    """Holds the largest position in everything, and so rebalances where size follows equity."""

    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return np.ones(quotes.shape)


class BuyAndHold(EqualWeight):
    """Lets its holdings drift. It trades only to buy a new listing, or to reinvest cash."""

    def __init__(self) -> None:
        self.drifts = self.terms.follows_equity


class Random(Scripted):
    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        menu = np.array(self.terms.menu)
        return menu[self.rng.integers(len(menu), size=quotes.shape)]


class Momentum(Scripted):
    """Long above the price's running average, short below it."""

    direction = 1.0

    def __init__(self) -> None:
        self.average: Floats | None = None

    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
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

    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        return features[..., self.place]


class CrossMomentum(FeatureRule):
    """Long the third of the instruments that have risen most, short the third that rose least."""

    column = "return_100"

    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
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

    def targets(self, first_tick: int, quotes: Records, features: Floats) -> Floats:
        done = (first_tick + np.arange(len(quotes))[:, None]) % self.trades + 1
        return (1 - 2 * quotes["buying"]) * (1 - done / self.trades)


class AtOnce(ParentOrderRule, Flat):
    pass


class PostAndWait(ParentOrderRule):
    """Rests at the best price, and stays there. What is left crosses at the deadline."""

    def act(self, obs: Observation) -> Decision:
        resting = obs.resting[:, :, 0]
        price = np.where(resting["size"], resting["price"], np.stack([obs.bid, obs.ask], axis=1))
        size = np.abs(obs.position)
        return Decision(bid=Limit(price[:, BID], size), ask=Limit(price[:, ASK], size))


class JoinBest(Agent):
    """Quotes one lot at the best bid and one at the best ask."""

    def act(self, obs: Observation) -> Decision:
        size = usual_size(obs.rules, obs.position)
        return Decision(bid=Limit(obs.bid, size), ask=Limit(obs.ask, size))


class AvellanedaStoikov(Agent):
    """Quotes one lot on each side of a price that leans away from its inventory.

    The horizon and the risk aversion are those of the paper's experiment, in the market's own
    scale: 1 / reach, the usual distance of a trade from the mid. On real prices that is taken to be
    the half spread. A more volatile market does not make it lean further than the paper's does.
    """

    horizon_ticks = 200
    aversion_per_reach = 0.1 / 1.5
    largest_lean = 0.6

    def __init__(self) -> None:
        known = self.terms.synthetic and self.terms.quote_menu
        self.reach = Feed(self.settings).market.parameters.reach if known else None

    def act(self, obs: Observation) -> Decision:
        reach = self.reach or 1 / np.maximum(obs.quotes["half_spread"], 1e-12)
        aversion, size = self.aversion_per_reach * reach, usual_size(obs.rules, obs.position)
        whole_lean = aversion * obs.quotes["variance"] * self.horizon_ticks
        time_left = 1 - obs.tick % self.horizon_ticks / self.horizon_ticks
        lean = np.minimum(whole_lean, self.largest_lean / reach) * time_left
        centre = obs.mid - obs.position / size * lean
        half = lean / 2 + math.log1p(self.aversion_per_reach) / aversion
        return Decision(bid=Limit(centre - half, size), ask=Limit(centre + half, size))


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
