"""`signal`, `no-edge` and `hidden-liquidity`: one feature foretells the next price move."""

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

DISTRACTORS = tuple(f"noise_{number}" for number in range(1, 7))
# So high that a random walk of unit steps stays positive.
FIRST_PRICE = 10_000.0


class SignalParameters(Section):
    half_life: float = Field(20.0, ge=0.1, le=500, description="Of x, in ticks")
    edge: float = Field(0.1, ge=-100, le=100, description="Expected move per unit of x")
    linear: float = Field(0.3, ge=0, le=1e6, description="Cost per unit traded")
    quadratic: float = Field(0.2, ge=0, le=1e6, description="Cost per squared unit traded")
    risk: float = Field(0.02, ge=0, le=1e6, description="Penalty per squared unit held")


class Signal(Market):
    Parameters = SignalParameters
    features = ("x", *DISTRACTORS)
    overquote = 1.0

    def start(self) -> None:
        p = self.parameters
        self.conventions = Conventions(
            max_position=1.0,
            aversion=2 * p.risk,
            fee_bps=0.0,
            permanent=0.0,
            transient=2 * p.quadratic * self.overquote,
            decay=0.0,
            varying_costs=False,
            loss_limit=False,
        )
        self._keep = persistence(p.half_life)
        self._shock_size = math.sqrt(1 - self._keep**2)
        self._x = self.rng.standard_normal(self.count)
        self._mid = np.full(self.count, FIRST_PRICE)

    def advance(self, ticks: int) -> Tape:
        return self.tape(*self._quotes(ticks))

    def _quotes(self, ticks: int) -> tuple[Records, Floats, Floats]:
        noise = self.rng.standard_normal((ticks, self.count, len(DISTRACTORS) + 2), np.float32)
        x = autoregress(self._x, self._keep, self._shock_size, noise[..., 0])
        expected_move = self.parameters.edge * x
        mid = autoregress(self._mid, 1.0, 1.0, expected_move + noise[..., -1])
        noise[..., 0] = x
        half_spread = self.parameters.linear * self.overquote
        quotes = make_quotes(mid, variance=1.0, half_spread=half_spread)
        return quotes, noise[..., :-1], expected_move

    def _liquidity(self) -> tuple[Floats, Floats]:
        """Return each liquidity state's real cost over its quote, and the chances of change."""
        return np.ones(1), np.ones((1, 1))

    def solve(self, terms: Terms, quote: Records) -> Optimum | None:
        if not is_solvable(terms):
            return None
        grid, drift = autoregressive_grid(self._keep, self._shock_size)
        cost_scales, changes = self._liquidity()
        positions, targets, gain = solve_menu(
            terms,
            np.repeat(quote, len(grid) * len(changes)),
            np.tile(self.parameters.edge * grid, len(changes)),
            np.kron(changes, drift),
            np.repeat(cost_scales, len(grid)),
        )

        def policy(obs: Observation) -> Order:
            state = nearest(grid, obs["x"])
            if len(changes) > 1:
                state += len(grid) * obs["deep"].astype(np.intp)
            return Order(targets[state, nearest_position(positions, obs.position)])

        return Optimum(policy, gain)


class NoEdgeParameters(SignalParameters):
    edge: float = Field(0.0, ge=0, le=0, description="Always 0")


class NoEdge(Signal):
    Parameters = NoEdgeParameters


class HiddenLiquidityParameters(SignalParameters):
    overquote: float = Field(20.0, ge=1, le=1e3, description="Quoted over real cost when deep")
    stay: float = Field(0.95, ge=0.01, le=0.999, description="Chance that the depth stays a tick")


class HiddenLiquidity(Signal):
    Parameters = HiddenLiquidityParameters
    features = (*Signal.features, "deep")

    def start(self) -> None:
        self.overquote = self.parameters.overquote
        super().start()
        (self._depth_rng,) = self.rng.spawn(1)
        self._deep = self._depth_rng.random(self.count) < 0.5

    def advance(self, ticks: int) -> Tape:
        quotes, features, expected_move = self._quotes(ticks)
        flips = self._depth_rng.random(quotes.shape) > self.parameters.stay
        deep = np.logical_xor.accumulate(np.vstack([self._deep, flips]))
        self._deep = deep[-1]
        features = np.concatenate([features, deep[1:, :, None]], axis=2)
        cost_scale = np.where(deep[:-1], 1 / self.overquote, 1.0)
        return self.tape(quotes, features, expected_move, cost_scale)

    def _liquidity(self) -> tuple[Floats, Floats]:
        stay = self.parameters.stay
        return np.array([1, 1 / self.overquote]), np.array([[stay, 1 - stay], [1 - stay, stay]])
