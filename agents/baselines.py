"""Fixed rules to compare against. None of them learns or explores."""

import math
from typing import Any

import numpy as np

from ..simulator.core.ladders import usual_size
from ..simulator.core.order import ASK, BID
from ..simulator.markets.feed import Feed
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats, kernel
from .contract import Agent, Decision, Limit, Observation

AVERAGE_TICKS = 20


class Flat(Agent):
    def act(self, obs: Observation) -> Decision:
        return Decision(0.0)


class EqualWeight(Agent):
    """Holds the largest position in everything, and so rebalances where size follows equity."""

    def act(self, obs: Observation) -> Decision:
        return Decision(1.0)


class BuyAndHold(Agent):
    """Lets its holdings drift. It trades only to buy a new listing, or to reinvest cash."""

    def act(self, obs: Observation) -> Decision:
        terms = obs.terms
        if not terms.follows_equity:
            return Decision(1.0)
        weights = obs.position * obs.rules["max_position"] * np.abs(obs.mid) / max(obs.equity, 1e-9)
        new, invested = obs.tradable & (obs.position == 0), min(terms.max_leverage or 1.0, 1.0)
        if not new.any() and weights.sum() >= invested * (1 - terms.drift):
            return Decision(obs.position)
        each = 1 / max(np.count_nonzero(new | (weights != 0)), 1)
        kept = weights * (1 - each * new.sum()) / (weights.sum() or 1.0)
        return Decision(weights=invested * np.where(new, each, kept))


class Random(Agent):
    def act(self, obs: Observation) -> Decision:
        menu = np.array(self.terms.menu)
        return Decision(menu[self.rng.integers(len(menu), size=len(obs.rows))])


class Momentum(Agent):
    """Long above the price's running average, short below it."""

    direction = 1.0

    def __init__(self) -> None:
        self.average: Floats | None = None

    def act(self, obs: Observation) -> Decision:
        if self.average is None or len(self.average) != len(obs.rows):
            self.average = obs.mid.copy()
        return Decision(_side_of_average(obs.mid, self.average, self.direction))

    def save_state(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state(self, state: dict[str, Any]) -> None:
        self.average = state["average"]


class MeanReversion(Momentum):
    direction = -1.0


class CrossMomentum(Agent):
    """Long the third of the instruments that have risen most, short the third that rose least."""

    def act(self, obs: Observation) -> Decision:
        (tradable,) = obs.tradable.nonzero()
        trend = obs["return_100"][tradable]
        ranked, third = tradable[np.argsort(trend, kind="stable")], (len(tradable) + 1) // 3
        target = np.zeros(len(obs.rows))
        if third and np.ptp(trend):
            target[ranked[:third]], target[ranked[-third:]] = -1.0, 1.0
        return Decision(target)


class Column(Agent):
    """Its targets are a column of the data. `column:NAME` makes one."""

    column: str

    def act(self, obs: Observation) -> Decision:
        return Decision(obs[self.column])


class ParentOrderRule(Agent):
    def __init__(self) -> None:
        if not self.terms.order_ticks:
            raise InputError("it works a parent order, so it needs --market liquidation")
        self.trades = self.terms.order_ticks


class Twap(ParentOrderRule):
    """Trades a parent order in equal slices."""

    def act(self, obs: Observation) -> Decision:
        left = 1 - (obs.tick % self.trades + 1) / self.trades
        return Decision(np.sign(obs.position) * left)


class AtOnce(ParentOrderRule):
    def act(self, obs: Observation) -> Decision:
        return Decision(0.0)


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


@kernel
def _side_of_average(mid: Floats, average: Floats, direction: float) -> Floats:
    sides = np.empty(len(mid))
    for i in range(len(mid)):
        # An instrument has no price until it is listed.
        average[i] = average[i] + (mid[i] - average[i]) / AVERAGE_TICKS if average[i] else mid[i]
        sides[i] = direction * np.sign(mid[i] - average[i])
    return sides
