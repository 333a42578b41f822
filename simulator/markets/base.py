"""The contract of a market: a source of tapes that no agent's trades can change."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..core.observation import Observation
from ..core.order import Order
from ..core.tape import FILL_QUOTE, Tape
from ..core.terms import Terms
from ..settings import Section, Settings
from ..support.kernels import Floats, Records, kernel

DEFAULT_INSTRUMENTS = 8
POSITION_VALUE = 10_000.0
SYNTHETIC_START_NS = 1_704_067_200 * 10**9
SYNTHETIC_TICK_NS = 60 * 10**9


@dataclass(frozen=True, kw_only=True)
class Conventions:
    """A market's defaults. None scales the figure to the first price, as suits a real market.

    A list has a figure for each instrument.
    """

    max_position: float | list[float] | None = None
    lot_size: float = 0.0
    max_order: float | None = None
    order_ticks: int | None = None
    menu: Sequence[float] = (-1.0, -0.5, 0.0, 0.5, 1.0)
    aversion: float | None = None
    fee_bps: float = 0.5
    permanent: float | list[float] | None = None
    transient: float | list[float] | None = None
    decay: float = 0.5
    varying_costs: bool = True
    loss_limit: bool = True
    maker_fee_bps: float | None = None
    borrow_bps: float = 0.0
    long_only: bool = False
    max_leverage: float | None = None
    # Whether the largest position follows the account, unless the user fixes it.
    follows_equity: bool = False
    capital: float | None = None
    side: str = "sell"
    has_trades: bool = False
    quote_menu: Sequence[float] = ()
    zone: str = "UTC"


@dataclass(frozen=True)
class Optimum:
    """The best policy, and its long-run mean reward per tick and instrument."""

    policy: Callable[[Observation], Order]
    reward_per_tick: float


class Market(ABC):
    """Subclasses name their features, set up in `start`, and make ticks in `advance`."""

    Parameters: ClassVar[type[Section]] = Section
    features: Sequence[str] = ()
    conventions = Conventions()
    # A recorded market has one path, so agents may rehearse only on the ticks they have seen.
    synthetic = True
    # How many ticks there are, if they end. A run on them has one decision fewer.
    length: int | None = None

    def __init__(self, settings: Settings, parameters: Any, rng: np.random.Generator) -> None:
        self.settings = settings
        self.parameters = parameters
        self.rng = rng
        self.count = settings.market.instruments or DEFAULT_INSTRUMENTS
        self.instruments = [f"SIM{number + 1}" for number in range(self.count)]
        self.notices: list[str] = []
        self._ticks_made = 0
        self._last_quotes: Records | None = None
        self.start()

    def start(self) -> None:  # noqa: B027
        """Set up the first state from self.parameters and self.rng."""

    @abstractmethod
    def advance(self, ticks: int) -> Tape | None:
        """Return up to that many further ticks, or None at the end.

        The path must not depend on how it is cut into tapes.
        """

    def solve(self, terms: Terms, quote: Records) -> Optimum | None:
        """Return the optimum under these terms and the costs in this quote, if it is known."""
        return None

    def tape(
        self,
        quotes: Records,
        features: Floats,
        expected_move: Floats | None = None,
        cost_scale: ArrayLike = 1.0,
    ) -> Tape:
        """Finish a synthetic tape: a tick a minute, and each order filled at its own quote.

        cost_scale[t] is what an order of tick t - 1 really pays, as a multiple of its quote.
        """
        before = quotes[0] if self._last_quotes is None else self._last_quotes
        fill_quotes = _at_the_last_quote(before, quotes)
        if np.ndim(cost_scale) or cost_scale != 1:
            fill_quotes["cost_scale"] = cost_scale
        numbers = self._ticks_made + np.arange(len(quotes))
        self._ticks_made += len(quotes)
        self._last_quotes = quotes[-1]
        times_ns = SYNTHETIC_START_NS + numbers * SYNTHETIC_TICK_NS
        features = np.ascontiguousarray(features, np.float32)
        return Tape(times_ns, quotes, fill_quotes, features, expected_move)


@kernel
def _at_the_last_quote(before: Records, quotes: Records) -> Records:
    fill_quotes = np.empty(quotes.shape, FILL_QUOTE)
    for t in range(len(quotes)):
        for i in range(len(before)):
            last, met = quotes[t - 1, i] if t else before[i], fill_quotes[t, i]
            met["mid"], met["half_spread"] = last["mid"], last["half_spread"]
            met["cost_scale"], met["dividend"], met["funding"] = 1.0, 0.0, 0.0
    return fill_quotes
