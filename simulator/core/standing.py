"""An account's totals over all instruments, and the limits that they are held to."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..settings import Settings
from ..settings.learning import DEFAULT_BUDGET
from ..support.durations import DAY
from ..support.kernels import kernel, record
from .terms import Terms

# The limits count from the *_at_resume figures. reserved is held back for exploring quotes.
TOTALS = (
    *("pnl", "costs", "penalty", "peak_pnl", "max_drawdown", "parent_orders"),
    *("spent", "spent_on_earlier_days", "reserved", "pnl_at_resume", "costs_at_resume"),
    *("halted_at_ns", "scaled_orders"),
)
STANDING = record(
    *TOTALS,
    *("time_ns", "exposure", "halt", "budget", "renew_daily", "max_loss", "max_costs"),
    *("capital", "follows_equity", "pooled", "rescaled", "max_leverage", "drift"),
)
BUDGET, SPENT, RESERVED = map((STANDING.names or ()).index, ("budget", "spent", "reserved"))
HALT_REASONS = (None, "max_loss", "max_costs", "operator", "closing")
MAX_LOSS, MAX_COSTS = 1, 2


@dataclass(frozen=True, kw_only=True)
class Limits:
    budget: float = math.inf
    renew_daily: bool = False
    max_loss: float = math.inf
    max_costs: float = math.inf

    @classmethod
    def of(cls, settings: Settings, terms: Terms, *, desk: bool = True) -> "Limits":
        """Off the desk, in training and evaluation, a loss limit holds only if it is set."""
        budget = settings.exploration.budget
        default_max_loss = terms.default_max_loss if desk else None
        return cls(
            budget=DEFAULT_BUDGET if budget is None else budget,
            renew_daily=settings.exploration.renew == "daily",
            max_loss=settings.risk.max_loss or default_max_loss or math.inf,
            max_costs=settings.risk.max_costs or math.inf,
        )


def _total(field: str) -> property:
    place = (STANDING.names or ()).index(field)
    return property(lambda self: self.numbers[place])


class Standing:
    """Python's view of the one STANDING record, which the kernels take as `array`."""

    pnl, costs, penalty = map(_total, ("pnl", "costs", "penalty"))
    peak_pnl, max_drawdown = map(_total, ("peak_pnl", "max_drawdown"))
    spent, reserved, parent_orders = map(_total, ("spent", "reserved", "parent_orders"))
    halted, exposure = map(_total, ("halt", "exposure"))

    def __init__(self, terms: Terms, limits: Limits) -> None:
        self.array = np.zeros(1, STANDING)
        self.record = self.array[0]
        # Several times quicker to read than a record's field.
        self.numbers = memoryview(self.array.view(np.float64))  # pyright: ignore[reportArgumentType]
        sizing = {
            key: getattr(terms, key) for key in ("capital", "follows_equity", "pooled", "drift")
        }
        sizing["rescaled"] = any(terms.reference_price)
        sizing["max_leverage"] = terms.max_leverage or math.inf
        for field, value in (asdict(limits) | sizing).items():
            self.record[field] = value

    @property
    def budget_left(self) -> float:
        return self.numbers[BUDGET] - self.numbers[SPENT] - self.numbers[RESERVED]

    @property
    def spent_in_all(self) -> float:
        return self.spent + float(self.record["spent_on_earlier_days"])

    @property
    def halt_reason(self) -> str | None:
        return HALT_REASONS[int(self.halted)]

    @property
    def halt_limit(self) -> float | None:
        """The limit that has halted the account, if one has."""
        return (
            float(self.record[self.halt_reason]) if self.halted in (MAX_LOSS, MAX_COSTS) else None
        )

    def halt(self, reason: str) -> None:
        if not self.halted:
            self.record["halt"], self.record["halted_at_ns"] = (
                HALT_REASONS.index(reason),
                self.record["time_ns"],
            )

    def resume(self) -> None:
        """A limit that was breached counts anew from here."""
        totals = self.record
        if totals["pnl_at_resume"] - totals["pnl"] > totals["max_loss"]:
            totals["pnl_at_resume"] = totals["pnl"]
        if totals["costs"] - totals["costs_at_resume"] > totals["max_costs"]:
            totals["costs_at_resume"] = totals["costs"]
        totals["halt"] = totals["halted_at_ns"] = 0

    def state(self) -> dict[str, Any]:
        totals = {field: float(self.record[field]) for field in TOTALS}
        return totals | {"halt_reason": self.halt_reason}

    def restore(self, state: dict[str, Any]) -> None:
        for field in TOTALS:
            self.record[field] = state.get(field, 0.0)
        self.record["halt"] = HALT_REASONS.index(state["halt_reason"])


@kernel
def review(standing: Any, time_ns: int, next_time_ns: int) -> None:
    """Once a tick is in the totals: note the drawdown, renew the budget, halt at a limit."""
    standing["time_ns"] = next_time_ns
    standing["peak_pnl"] = max(standing["peak_pnl"], standing["pnl"])
    standing["max_drawdown"] = max(standing["max_drawdown"], standing["peak_pnl"] - standing["pnl"])
    if standing["renew_daily"] and time_ns // DAY != next_time_ns // DAY:
        standing["spent_on_earlier_days"] += standing["spent"]
        standing["spent"] = 0.0
    if standing["halt"]:
        return
    if standing["pnl_at_resume"] - standing["pnl"] > standing["max_loss"]:
        standing["halt"], standing["halted_at_ns"] = MAX_LOSS, next_time_ns
    elif standing["costs"] - standing["costs_at_resume"] > standing["max_costs"]:
        standing["halt"], standing["halted_at_ns"] = MAX_COSTS, next_time_ns
