"""`mean-reverting`, after Ritter, "Machine learning for trading" (2017)."""

import math

import numpy as np
from pydantic import Field

from ...core.observation import Observation
from ...core.order import Order
from ...core.tape import Tape, make_quotes
from ...core.terms import Terms
from ...settings import Section
from ...support.kernels import Floats, Records
from ..base import Conventions, Market, Optimum
from .processes import autoregress, autoregressive_grid, nearest, persistence
from .solver import is_solvable, nearest_position, solve_menu


class MeanRevertingParameters(Section):
    price: float = Field(50.0, gt=0, le=1e9, description="The price that it returns to")
    half_life: float = Field(5.0, ge=0.1, le=500, description="Of the log price, in ticks")
    volatility: float = Field(0.1, gt=0, le=0.5, description="Of the log price's shocks")
    linear: float = Field(0.1, ge=0, le=1e6, description="Cost per share traded")
    quadratic: float = Field(0.001, ge=0, le=1e6, description="Cost per squared share traded")
    cost_multiplier: float = Field(1.0, ge=0, le=1e6, description="Multiplies both costs")


class MeanReverting(Market):
    Parameters = MeanRevertingParameters
    features = ("log_price",)

    def start(self) -> None:
        p = self.parameters
        self.conventions = Conventions(
            max_position=1_000.0,
            lot_size=100.0,
            max_order=500.0,
            menu=(np.arange(-10, 11) / 10).tolist(),
            aversion=1e-4,
            fee_bps=0.0,
            permanent=0.0,
            transient=2 * p.quadratic * p.cost_multiplier,
            decay=0.0,
            loss_limit=False,
        )
        self._keep = persistence(p.half_life)
        self._y = self.rng.normal(0, p.volatility / math.sqrt(1 - self._keep**2), self.count)

    def advance(self, ticks: int) -> Tape:
        p = self.parameters
        shocks = self.rng.standard_normal((ticks, self.count))
        y = autoregress(self._y, self._keep, p.volatility, shocks)
        quotes, expected_move = self._quotes(y, p.linear * p.cost_multiplier)
        return self.tape(quotes, np.log(quotes["mid"])[..., None], expected_move)

    def _quotes(self, y: Floats, half_spread: float) -> tuple[Records, Floats]:
        p = self.parameters
        mid = p.price * np.exp(y)
        expected_move = p.price * np.exp(self._keep * y + p.volatility**2 / 2) - mid
        variance = (p.volatility * mid) ** 2
        return make_quotes(mid, variance=variance, half_spread=half_spread), expected_move

    def solve(self, terms: Terms, quote: Records) -> Optimum | None:
        if not is_solvable(terms):
            return None
        grid, drift = autoregressive_grid(self._keep, self.parameters.volatility)
        quotes, expected_move = self._quotes(grid, quote["half_spread"][0])
        positions, targets, gain = solve_menu(
            terms, quotes, expected_move, drift, np.ones(len(grid))
        )

        def policy(obs: Observation) -> Order:
            state = nearest(grid, np.log(obs.mid / self.parameters.price))
            return Order(targets[state, nearest_position(positions, obs.position)])

        return Optimum(policy, gain)
