"""An account's figures, as `--json` gives them."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ..support.durations import DAY, YEAR

if TYPE_CHECKING:
    from .account import Account

SUMMED = (
    "gross_pnl",
    "spread",
    "fees",
    "impact",
    "carry",
    "turnover",
    "maker_turnover",
    "maker_pnl",
)


def annualised(total_return: float, elapsed_ns: float) -> float | None:
    """Compound a return to a year. Less than a day, or the loss of everything, gives none."""
    if elapsed_ns < DAY or total_return <= -1:
        return None
    growth = math.log1p(total_return) * YEAR / elapsed_ns
    return math.expm1(growth) if growth < 700 else None


def summarise(account: "Account") -> dict[str, Any]:
    books, standing, capital = account.books, account.standing, account.terms.capital
    sums = books.view(np.float64).reshape(len(books), -1).sum(axis=0).tolist()
    total = dict(zip(books.dtype.names or (), sums, strict=True))
    pnl = total["gross_pnl"] - total["spread"] - total["fees"] - total["impact"]
    exposure = float(np.abs(books["position"] * books["mark"]).sum())
    resting = account.resting
    figures = {
        "pnl": pnl,
        "return": pnl / capital,
        "annual_return": annualised(
            pnl / capital, standing.record["time_ns"] - float(account.opened_ns)
        ),
        **{key: total[key] for key in SUMMED},
        "fills": int(total["fills"]),
        "maker_fills": int(total["maker_fills"]),
        "resting_orders": 0 if resting is None else int(np.count_nonzero(resting["size"])),
        "resting_value": 0.0
        if resting is None
        else float(np.abs(resting["size"] * resting["price"]).sum()),
        "risk_penalty": total["penalty"],
        "cash": capital + total["cash"],
        "equity": capital + pnl,
        "realised": total["realised"],
        "unrealised": float(books["position"] @ (books["mark"] - books["average_price"])),
        "exposure": exposure,
        "leverage": exposure / (capital + pnl) if capital + pnl > 0 else None,
        "drawdown": standing.peak_pnl - standing.pnl,
        "max_drawdown": standing.max_drawdown,
        "exploration_spent": standing.spent_in_all,
        "exploration_budget": _finite(account.limits.budget),
        "budget_left": _finite(account.budget_left),
        "halted": standing.halt_reason is not None,
        "halt_reason": standing.halt_reason,
        "halt_time_ns": int(standing.record["halted_at_ns"]) or None,
        "halt_limit": standing.halt_limit,
    }
    if scaled := int(standing.record["scaled_orders"]):
        figures["scaled_orders"] = scaled
    if orders := int(standing.parent_orders):
        # The block arrives at the mid, so all that is lost from there is shortfall.
        figures |= {"parent_orders": orders, "implementation_shortfall": -pnl / orders}
    return figures


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None
