"""Fixed rules to compare against. None of them learns or explores."""

from typing import Any

import numpy as np

from ..simulator.core.observation import Observation
from ..simulator.markets.feed import Feed
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats, kernel
from .contract import Agent, Decision

AVERAGE_TICKS = 20


class Flat(Agent):
    def act(self, obs: Observation) -> Decision:
        return Decision(0.0)


class BuyAndHold(Agent):
    def act(self, obs: Observation) -> Decision:
        return Decision(1.0)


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


class Twap(Agent):
    """Sells a parent order in equal slices."""

    def __init__(self) -> None:
        if not self.terms.order_ticks:
            raise InputError("twap slices a parent order, so it needs --market liquidation")
        self.trades = self.terms.order_ticks

    def act(self, obs: Observation) -> Decision:
        return Decision(1 - (obs.tick % self.trades + 1) / self.trades)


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
        return Decision(self.policy(obs))


@kernel
def _side_of_average(mid: Floats, average: Floats, direction: float) -> Floats:
    sides = np.empty(len(mid))
    for i in range(len(mid)):
        average[i] += (mid[i] - average[i]) / AVERAGE_TICKS
        sides[i] = direction * np.sign(mid[i] - average[i])
    return sides
