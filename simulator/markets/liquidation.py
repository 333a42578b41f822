"""`liquidation`: sell or buy a block in a few trades, again and again.

The synthetic defaults are the example of Almgren and Chriss, "Optimal execution of portfolio
transactions" (2000). With `market.file`, prices and costs are a file's.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
from pydantic import ConfigDict, Field

from ..core.observation import Observation
from ..core.order import Order
from ..core.tape import Tape, make_quotes
from ..core.terms import Terms
from ..settings import Section, validate
from ..settings.trading import LARGEST
from ..support.errors import InputError
from ..support.kernels import Floats, Records, copy_of
from . import find_market
from .base import Conventions, Market, Optimum

MENU = (np.arange(41) / 40).tolist()
BLOCK_SHARES = 1_000_000.0


class LiquidationParameters(Section):
    """Other keys are those of the file, or of the synthetic price."""

    model_config = ConfigDict(extra="allow")

    shares: float | None = Field(None, gt=0, le=LARGEST, description="A million, or 10,000's worth")
    trades: int = Field(5, ge=1, le=1_000, description="Decisions in which to sell them")
    side: Literal["sell", "buy", "both"] = Field("sell", description="`both` takes them in turn")
    file: str | None = Field(None, description="A data file to sell into")


class BlockPriceParameters(Section):
    price: float = Field(50.0, gt=0, le=1e9, description="At the start of each order")
    volatility: float = Field(0.95, ge=0, le=1e9, description="Of one tick's price move")
    half_spread: float = Field(0.0625, ge=0, le=1e9, description="Cost per share")
    permanent: float = Field(2.5e-7, ge=0, le=1e3, description="g, per share")
    transient: float = Field(4.75e-6, ge=0, le=1e3, description="k, per share")
    decay: float = Field(0.0, ge=0, lt=1, description="Share of transient impact left a tick on")
    aversion: float = Field(2e-6, ge=0, le=1e3, description="κ")


class Liquidation(Market):
    Parameters = LiquidationParameters
    features = ("time_left",)

    def start(self) -> None:
        p = self.parameters
        self._tick = 0
        self._source: Market | None = None
        signs = {"sell": [1], "buy": [-1], "both": [1, -1]}[p.side]
        menu = [sign * share + 0.0 for sign in signs for share in MENU]
        order = {"order_ticks": p.trades, "side": p.side, "menu": menu, "loss_limit": False}
        if self.settings.risk.max_position and p.shares:
            raise InputError("market.shares and risk.max_position both size the block. Set one.")
        if p.file:
            kind, block = find_market(p.file), p.shares or self.settings.risk.max_position
            choices = {"market.name": p.file, "risk.max_position": block, "risk.sizing": "fixed"}
            # An order is not carried through the night.
            choices |= {"risk.flat_at_close": True} if "session" in p.model_extra else {}
            self._source = source = kind(
                self.settings.changed(choices),
                validate(kind.Parameters, p.model_extra, "market."),
                self.rng,
            )
            self.conventions = replace(
                source.conventions, **order, max_position=block or source.conventions.max_position
            )
            self.instruments, self.notices = source.instruments, source.notices
            self.features = (*source.features, "time_left")
            self.synthetic, self.length = source.synthetic, source.length
            return
        self._price = price = validate(BlockPriceParameters, p.model_extra, "market.")
        self._mid = np.full(self.count, price.price)
        self.conventions = Conventions(
            **order,
            **price.model_dump(include={"aversion", "permanent", "transient", "decay"}),
            fee_bps=0.0,
            varying_costs=False,
            max_position=p.shares or BLOCK_SHARES,
        )

    def advance(self, ticks: int) -> Tape | None:
        tape = self._source.advance(ticks) if self._source else self._random_walk(ticks)
        if tape is None:
            return None
        trades = self.parameters.trades
        orders, done = np.divmod(self._tick + np.arange(len(tape)), trades)
        left, side = trades - done, self.parameters.side
        self._tick += len(tape)
        quotes = copy_of(tape.quotes)
        quotes["closing"] = np.maximum(quotes["closing"], (left == 1)[:, None])
        quotes["buying"] = orders[:, None] % 2 if side == "both" else side == "buy"
        time_left = np.broadcast_to((left / trades)[:, None, None], (*quotes.shape, 1))
        features = np.concatenate([tape.features, time_left], axis=2, dtype=np.float32)
        return replace(tape, quotes=quotes, features=features)

    def _random_walk(self, ticks: int) -> Tape:
        price = self._price
        mid = np.empty((ticks, self.count))
        for t, shock in enumerate(self.rng.normal(0, price.volatility, mid.shape)):
            if (self._tick + t) % self.parameters.trades == 0:
                self._mid = np.full(self.count, price.price)
            mid[t], self._mid = self._mid, self._mid + shock
        quotes = make_quotes(mid, variance=price.volatility**2, half_spread=price.half_spread)
        return self.tape(quotes, np.empty((*mid.shape, 0)), np.zeros_like(mid))

    def solve(self, terms: Terms, quote: Records) -> Optimum | None:
        if self._source or terms.max_order or terms.lot_size:
            return None
        sales, objective = best_schedule(terms, quote[0])
        held = 1 - np.cumsum(sales) / terms.max_position[0]

        def policy(obs: Observation) -> Order:
            return Order((1 - 2 * obs.quotes["buying"]) * max(held[obs.tick % len(held)], 0.0))

        return Optimum(policy, -objective / len(sales))


def best_schedule(terms: Terms, quote: Records) -> tuple[Floats, float]:
    """Return the sales that minimise expected cost plus risk penalty, and that minimum.

    Both are quadratic in the sales, so this is a least-squares problem with sales of at least 0.
    """
    from scipy.optimize import nnls

    trades, block = terms.order_ticks or 1, terms.max_position[0]
    steps = np.arange(trades)
    impact = terms.permanent[0] + terms.transient[0] * terms.decay ** np.abs(steps[:, None] - steps)
    still_held = np.triu(np.ones((trades, trades)), 1)
    curvature = impact + terms.aversion * quote["variance"] * still_held.T @ still_held
    # The ridge picks one schedule where several cost the same.
    ridge = (1e-10 * curvature.max() or 1.0) * np.eye(trades)
    root = np.linalg.cholesky(curvature + ridge).T
    weights, _ = nnls(root, np.linalg.solve(root.T, np.ones(trades)), maxiter=100 * trades)
    sales = block * weights / weights.sum()
    slippage = block * quote["half_spread"] + sales @ impact @ sales / 2
    fees = terms.fee_bps / 10_000 * (block * quote["mid"] - slippage)
    return sales, float(block * quote["half_spread"] + sales @ curvature @ sales / 2 + fees)
