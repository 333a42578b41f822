"""The terms of trade: what is fixed for a run and known to every agent."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import Field

from ..settings import Section
from ..support.kernels import Records, record
from ..support.text import counted, money

RULE = record(
    "max_position",
    "lot_size",
    "max_order",
    "opening",
    "aversion",
    "fee_rate",
    "permanent",
    "transient",
    "decay",
    "lowest",
    "maker_fee_rate",
    "borrow_rate",
    "reference_price",
)
COST_FEATURES = ("linear_cost", "root_cost", "quadratic_cost", "risk_cost")
PER_INSTRUMENT = ("instruments", "max_position", "permanent", "transient", "reference_price")


class Terms(Section):
    """Positions, lots and orders are in units. permanent and transient are g and k.

    With order_ticks set, an account is handed max_position units at a time, long or short as
    `side` has it, may only trade towards flat, and must be there after that many decisions.

    Where an instrument has a reference_price, its size, impact and risk aversion are stated at that
    price, and move with the price and with the account. Observation.rules has those in force.
    """

    market: str
    instruments: list[str]
    market_features: list[str]
    varying_costs: bool
    synthetic: bool
    max_position: list[float]
    lot_size: float
    max_order: float | None
    order_ticks: int | None
    menu: list[float]
    capital: float
    default_max_loss: float | None
    aversion: float
    fee_bps: float
    permanent: list[float]
    transient: list[float]
    decay: float
    maker_fee_bps: float | None = None
    borrow_bps: float = 0.0
    long_only: bool = False
    max_leverage: float | None = None
    follows_equity: bool = False
    drift: float = 0.0
    reference_price: list[float] = Field(default=[])
    # Whether the instruments share one equity. Otherwise each is an account of its own.
    pooled: bool = True
    side: str = "sell"
    queue: str = "cautious"
    has_trades: bool = False
    # Distances from the mid at which a market that has no price step is quoted, a lot at a time.
    quote_menu: list[float] = Field(default=[])
    # That of the data's own clock.
    zone: str = "UTC"

    @property
    def lowest_target(self) -> float:
        return 0.0 if self.long_only or (self.order_ticks and self.side == "sell") else -1.0

    @property
    def highest_target(self) -> float:
        return 0.0 if self.order_ticks and self.side == "buy" else 1.0

    @cached_property
    def features(self) -> tuple[str, ...]:
        """Name the columns of an observation.

        Where costs vary they are columns too, so that a policy is a function of its row alone.
        """
        account = (*COST_FEATURES, "position", "impact") if self.varying_costs else ("position",)
        return (*self.market_features, *account)

    @cached_property
    def columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.features)}

    @cached_property
    def rules(self) -> Records:
        """The same terms as the kernels take them: [instruments]."""
        rules = np.empty(len(self.instruments), RULE)
        for field in ("max_position", "lot_size", "aversion", "permanent", "transient", "decay"):
            rules[field] = getattr(self, field)
        rules["max_order"] = self.max_order or np.inf
        rules["opening"] = self.max_position if self.order_ticks else 0.0
        rules["fee_rate"] = self.fee_bps / 10_000
        maker_fee_bps = self.fee_bps if self.maker_fee_bps is None else self.maker_fee_bps
        rules["maker_fee_rate"], rules["borrow_rate"] = (
            maker_fee_bps / 10_000,
            self.borrow_bps / 10_000,
        )
        rules["lowest"], rules["reference_price"] = self.lowest_target, self.reference_price or 0.0
        return rules

    def own_copy(self) -> "Terms":
        """Return terms that share nothing with these, for code that might change them."""
        values = {field: getattr(self, field) for field in Terms.model_fields}
        lists = {field: list(value) for field, value in values.items() if isinstance(value, list)}
        return Terms.model_construct(None, **values | lists)

    def take(self, indices: Sequence[int]) -> "Terms":
        """Return the terms of the chosen instruments, which may repeat, each its own account."""
        values = self.model_dump()
        chosen = {key: [values[key][i] for i in indices] for key in PER_INSTRUMENT if values[key]}
        capital = self.capital / len(self.instruments) * len(indices)
        if self.follows_equity:
            capital = self.max_position[0] * self.reference_price[0] * len(indices)
        return Terms.model_validate(values | chosen | {"capital": capital, "pooled": False})

    def __eq__(self, other: object) -> bool:
        # pydantic would compare the cached arrays too.
        return isinstance(other, Terms) and self.model_dump() == other.model_dump()

    def describe(self) -> str:
        """Say in two lines which costs and limits are in force."""
        size = f"{float(f'{self.max_position[0]:.6g}'):,.15g}"
        follows = (
            " at first, and then follows the account's equity, at a leverage of up to "
            f"{self.max_leverage:g}"
            if self.follows_equity
            else ""
        )
        return (
            f"{self.market}: {counted(len(self.instruments), 'instrument')}, a capital of "
            f"{money(self.capital)} and a fee of {self.fee_bps:g} bp. Trades also pay the spread "
            f"and their impact.\nThe largest position in {self.instruments[0]} is {size} units"
            f"{follows}. Its impact factors are g = {self.permanent[0]:.3g} and k = "
            f"{self.transient[0]:.3g} with a decay of {self.decay:g}, and the risk aversion is "
            f"{self.aversion:.3g}."
        )
