"""One agent's account: its books, its exploration budget and its limits."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..settings import Settings
from ..settings.learning import DEFAULT_BUDGET
from ..support.kernels import Floats, Records, kernel
from . import ledger
from .observation import Observation, observe
from .order import Order
from .tape import DAY_NS, Tick
from .terms import Terms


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


@dataclass(slots=True)
class Standing:
    """An account's totals over all instruments. The limits count from the *_at_resume figures."""

    pnl: float = 0.0
    costs: float = 0.0
    penalty: float = 0.0
    peak_pnl: float = 0.0
    max_drawdown: float = 0.0
    spent: float = 0.0
    spent_on_earlier_days: float = 0.0
    pnl_at_resume: float = 0.0
    costs_at_resume: float = 0.0
    parent_orders: int = 0
    halt_reason: str | None = None

    @property
    def spent_in_all(self) -> float:
        return self.spent + self.spent_on_earlier_days


class Account:
    def __init__(self, terms: Terms, tick: Tick, limits: Limits | None = None) -> None:
        self.terms = terms
        self.limits = limits or Limits()
        self.standing = Standing()
        self.books = np.zeros(len(terms.instruments), ledger.BOOK)
        self.position: Floats = self.books["position"]
        self.shift: Floats = self.books["shift"]
        ledger.open_books(terms.rules, tick.quotes, self.books)

    @property
    def budget_left(self) -> float:
        return self.limits.budget - self.standing.spent

    def observe(self, tick: Tick) -> Observation:
        return observe(self.terms, tick, self.position, self.shift, self.budget_left)

    def refusal(self, order: Order) -> str | None:
        """Name the reason why an order may not be filled."""
        target, greedy = self._targets(order)
        if self.standing.halt_reason:
            return "halted"
        if not len(target) == len(greedy) == len(self.books):
            return "wrong_shape"
        return (None, "not_finite", "position_limit")[_fault(target, greedy)]

    def settle(self, tick: Tick, next_tick: Tick, order: Order | None) -> Records:
        """Fill an order decided on `tick`, or hold for None. Return an OUTCOME per instrument."""
        rules, limits, standing = self.terms.rules, self.limits, self.standing
        target, greedy = self._targets(order or Order())
        outcomes = np.empty(len(rules), ledger.OUTCOME)
        standing.spent, pnl, costs, penalty = ledger.settle(
            rules,
            tick.quotes,
            next_tick.quotes,
            next_tick.fill_quotes,
            self.books,
            target,
            greedy,
            standing.spent,
            limits.budget,
            standing.halt_reason is not None,
            outcomes,
        )
        standing.pnl += pnl
        standing.costs += costs
        standing.penalty += penalty
        if standing.pnl > standing.peak_pnl:
            standing.peak_pnl = standing.pnl
        elif standing.peak_pnl - standing.pnl > standing.max_drawdown:
            standing.max_drawdown = standing.peak_pnl - standing.pnl
        if self.terms.order_ticks and not standing.halt_reason:
            standing.parent_orders += int(tick.quotes["closing"].sum())
        if limits.renew_daily and tick.time_ns // DAY_NS != next_tick.time_ns // DAY_NS:
            standing.spent_on_earlier_days += standing.spent
            standing.spent = 0.0
        if standing.pnl_at_resume - standing.pnl > limits.max_loss:
            self.halt("max_loss")
        elif standing.costs - standing.costs_at_resume > limits.max_costs:
            self.halt("max_costs")
        return outcomes

    def _targets(self, order: Order) -> tuple[Floats, Floats]:
        target = order.target
        if target is None:
            target = self.position / self.terms.rules["max_position"]
        return target, self._targets(order.greedy)[0] if order.greedy else target

    def halt(self, reason: str) -> None:
        """Close all positions at the next fill, at the usual costs, and take no more orders."""
        self.standing.halt_reason = self.standing.halt_reason or reason

    def resume(self) -> None:
        """Take orders again. A limit that was breached counts anew from here."""
        standing = self.standing
        if standing.pnl_at_resume - standing.pnl > self.limits.max_loss:
            standing.pnl_at_resume = standing.pnl
        if standing.costs - standing.costs_at_resume > self.limits.max_costs:
            standing.costs_at_resume = standing.costs
        standing.halt_reason = None

    def summary(self) -> dict[str, Any]:
        books, standing = self.books, self.standing
        sums = books.view(np.float64).reshape(len(books), -1).sum(axis=0).tolist()
        total = dict(zip(ledger.BOOK.names or (), sums, strict=True))
        pnl = total["gross_pnl"] - total["spread"] - total["fees"] - total["impact"]
        figures = {
            "pnl": pnl,
            **{key: total[key] for key in ("gross_pnl", "spread", "fees", "impact", "turnover")},
            "fills": int(total["fills"]),
            "risk_penalty": total["penalty"],
            "cash": self.terms.capital + total["cash"],
            "realised": total["realised"],
            "unrealised": float(self.position @ (books["mark"] - books["average_price"])),
            "exposure": float(np.abs(self.position * books["mark"]).sum()),
            "drawdown": standing.peak_pnl - standing.pnl,
            "max_drawdown": standing.max_drawdown,
            "exploration_spent": standing.spent_in_all,
            "exploration_budget": _finite(self.limits.budget),
            "budget_left": _finite(self.budget_left),
            "halted": standing.halt_reason is not None,
            "halt_reason": standing.halt_reason,
        }
        if standing.parent_orders:
            figures["parent_orders"] = standing.parent_orders
            # The block arrives at the mid, so all that is lost from there is shortfall.
            figures["implementation_shortfall"] = -pnl / standing.parent_orders
        return figures

    def state(self) -> dict[str, Any]:
        """Return all that `restore` needs, as plain numbers and lists."""
        books = {field: self.books[field].tolist() for field in ledger.BOOK.names or ()}
        return {"books": books, "standing": asdict(self.standing)}

    def restore(self, state: dict[str, Any]) -> None:
        for field, values in state["books"].items():
            self.books[field] = values
        self.standing = Standing(**state["standing"])


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


@kernel
def _fault(target: Floats, greedy: Floats) -> int:
    worst = 0
    for i in range(len(target)):
        if not (math.isfinite(target[i]) and math.isfinite(greedy[i])):
            return 1
        if max(abs(target[i]), abs(greedy[i])) > 1 + ledger.DUST:
            worst = 2
    return worst
