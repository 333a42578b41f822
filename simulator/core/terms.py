"""The terms of trade: what is fixed for a run and known to every agent."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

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
)
COST_FEATURES = ("linear_cost", "root_cost", "quadratic_cost", "risk_cost")
PER_INSTRUMENT = ("instruments", "max_position", "permanent", "transient")


class Terms(Section):
    """Positions, lots and orders are in units. permanent and transient are g and k.

    With order_ticks set, an account is handed max_position units at a time, may only sell,
    and must be flat after that many decisions.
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
        return rules

    def take(self, indices: Sequence[int]) -> "Terms":
        """Return the terms of the chosen instruments, which may repeat."""
        values = self.model_dump()
        chosen = {field: [values[field][index] for index in indices] for field in PER_INSTRUMENT}
        return Terms.model_validate(values | chosen)

    def __eq__(self, other: object) -> bool:
        # pydantic would compare the cached arrays too.
        return isinstance(other, Terms) and self.model_dump() == other.model_dump()

    def describe(self) -> str:
        """Say in two lines which costs and limits are in force."""
        size = f"{float(f'{self.max_position[0]:.6g}'):,.15g}"
        return (
            f"{self.market}: {counted(len(self.instruments), 'instrument')}, capital "
            f"{money(self.capital)}, fee {self.fee_bps:g} bp, spread and root impact as quoted.\n"
            f"{self.instruments[0]}: max position {size}, impact g {self.permanent[0]:.3g} and "
            f"k {self.transient[0]:.3g}, decay {self.decay:g}, risk aversion {self.aversion:.3g}."
        )
