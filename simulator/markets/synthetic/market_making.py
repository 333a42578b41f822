"""`market-making`, after Avellaneda and Stoikov, "High-frequency trading in a limit order book".

In each tick a seller and a buyer of one lot may come, each trading at a random distance from the
mid. The mid then moves by edge·x + adverse·(buyers − sellers) + noise.
"""

import math
from dataclasses import replace

import numpy as np
from pydantic import Field

from ...core.flow import ARRIVAL, BUY, SELL, Flow, regular_events
from ...core.observation import Observation
from ...core.order import ASK, BID, Order
from ...core.tape import Tape, make_quotes
from ...core.terms import Terms
from ...settings import Section
from ...support.kernels import Floats, Records, kernel
from ..base import Conventions, Market, Optimum
from .processes import autoregress, autoregressive_grid, nearest, persistence
from .signal import FIRST_PRICE
from .solver import iterate_values, nearest_position

HALF_SPREAD = 3.0
QUOTE_MENU = (0.2, 0.4, 0.6, 0.8, 1.0, 1.4, 2.0)
MOST_SOLVED_LOTS = 200


class MarketMakingParameters(Section):
    arrival: float = Field(0.7, gt=0, le=1, description="Chance of a seller, and of a buyer")
    reach: float = Field(1.5, ge=0.01, le=100, description="Rate of their distance from the mid")
    edge: float = Field(0.05, ge=-100, le=100, description="Expected move per unit of x")
    adverse: float = Field(0.1, ge=0, le=100, description="Move that follows a buyer")
    volatility: float = Field(0.5, ge=1e-3, le=100, description="Of the mid's own noise")
    half_life: float = Field(20.0, ge=0.1, le=500, description="Of x, in ticks")
    risk: float = Field(0.01, ge=0, le=1e6, description="Penalty per squared lot held")


class MarketMaking(Market):
    Parameters = MarketMakingParameters
    features = ("x",)

    def start(self) -> None:
        p = self.parameters
        self.conventions = Conventions(
            max_position=10.0,
            lot_size=1.0,
            aversion=2 * p.risk / p.volatility**2,
            fee_bps=0.0,
            permanent=0.0,
            transient=0.0,
            decay=0.0,
            varying_costs=False,
            loss_limit=False,
            has_trades=True,
            quote_menu=QUOTE_MENU,
        )
        self._keep = persistence(p.half_life)
        self._shock_size = math.sqrt(1 - self._keep**2)
        self._x, self._mid = self.rng.standard_normal(self.count), np.full(self.count, FIRST_PRICE)
        (self._traders_rng,) = self.rng.spawn(1)
        # Nobody has come before the first tick.
        self._last_draws = np.ones((1, self.count, 2), np.float32)

    def advance(self, ticks: int) -> Tape:
        p = self.parameters
        noise = self.rng.standard_normal((ticks, self.count, 2), np.float32)
        draws = self._traders_rng.random((ticks, self.count, 2), np.float32)
        x = autoregress(self._x, self._keep, self._shock_size, noise[..., 0])
        comes = (draws < p.arrival).astype(np.float32)
        # Who comes does not depend on any order, so scoring may count on it.
        expected_move = p.edge * x + p.adverse * (comes[..., ASK] - comes[..., BID])
        mid = autoregress(self._mid, 1.0, 1.0, expected_move + p.volatility * noise[..., 1])
        quotes = make_quotes(mid, variance=p.volatility**2, half_spread=HALF_SPREAD)
        tape = self.tape(quotes, x[..., None], expected_move)
        before, self._last_draws = np.concatenate([self._last_draws, draws[:-1]]), draws[-1:]
        return replace(tape, flow=Flow(lambda: self._trades(tape, before)))

    def _trades(self, tape: Tape, draws: Floats) -> tuple[Records, Floats]:
        """A draw below `arrival` is still uniform, so it gives the distance too."""
        p, mid = self.parameters, tape.fill_quotes["mid"]
        distance, size = -np.log((draws + 1e-9) / p.arrival) / p.reach, draws < p.arrival
        return regular_events(
            tape.times_ns,
            (ARRIVAL, 0.0, 0.0),
            (SELL, mid - distance[..., BID], size[..., BID]),
            (BUY, mid + distance[..., ASK], size[..., ASK]),
        )

    def solve(self, terms: Terms, quote: Records) -> Optimum | None:
        p, size = self.parameters, terms.max_position[0]
        plain = not (terms.rules["maker_fee_rate"][0] or terms.max_leverage or terms.borrow_bps)
        if not plain or terms.lot_size != 1 or size > MOST_SOLVED_LOTS or quote["tick_size"][0]:
            return None
        positions = np.arange(int(terms.lowest_target * size), int(size) + 1.0)
        grid, drift = autoregressive_grid(self._keep, self._shock_size)
        # The last choice is not to quote.
        distances = np.append(QUOTE_MENU, 0.0)
        chances = np.append(p.arrival * np.exp(-p.reach * distances[:-1]), 0.0)
        # A fill means that a trader came on its side, and the price follows that one.
        earnings = chances * (distances - p.adverse * (1 - p.arrival))
        penalty = terms.aversion / 2 * quote["variance"][0] * positions**2
        holding = p.edge * grid[:, None] * positions - penalty
        choice = np.zeros((*holding.shape, 2), np.intp)
        gain = iterate_values(
            lambda future: _improve(holding + future, chances, earnings, choice),
            drift,
            positions,
            1.0,
        )

        def policy(obs: Observation) -> Order:
            chosen = choice[
                nearest(grid, obs["x"]), nearest_position(positions / size, obs.position)
            ]
            prices = obs.mid[:, None] + distances[chosen] * (-1, 1)
            return Order(
                ladders=np.stack([prices, (chances[chosen] > 0) / size], -1)[:, :, None].copy()
            )

        return Optimum(policy, gain)


@kernel
def _improve(after: Floats, chances: Floats, earnings: Floats, choice: Floats) -> Floats:
    """`after` is the worth of each [state, position] once the tick's fills are in."""
    best, last = np.full(after.shape, -np.inf), len(chances) - 1
    for state in range(after.shape[0]):
        for held in range(after.shape[1]):
            worth, full, empty = after[state], held == after.shape[1] - 1, held == 0
            up = 0.0 if full else worth[held + 1] - worth[held]
            down = 0.0 if empty else worth[held - 1] - worth[held]
            for bid in range(last * full, last + 1):
                for ask in range(last * empty, last + 1):
                    buys, sells = chances[bid], chances[ask]
                    value = worth[held] + earnings[bid] + earnings[ask]
                    value += buys * (1 - sells) * up + sells * (1 - buys) * down
                    if value > best[state, held]:
                        best[state, held] = value
                        choice[state, held, BID], choice[state, held, ASK] = bid, ask
    return best
