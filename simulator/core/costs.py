"""What a trade costs. Each function takes one instrument's RULE and QUOTE records."""

import math
from typing import Any

from ..support.kernels import kernel


@kernel
def own_impact(rule: Any, quote: Any, quantity: float) -> float:
    """Return how far a trade moves its own average price, signed like the trade."""
    root = math.copysign(quote["eta"] * math.sqrt(abs(quantity) / quote["volume"]), quantity)
    return (rule["permanent"] + rule["transient"]) * quantity / 2 + root


@kernel
def fee(rule: Any, quantity: float, price: float) -> float:
    return rule["fee_rate"] * abs(quantity * price)


@kernel
def quoted_cost(rule: Any, quote: Any, quantity: float) -> float:
    """Return the cost that the quote promises, apart from impact left by earlier trades."""
    slip = math.copysign(quote["half_spread"], quantity) + own_impact(rule, quote, quantity)
    return slip * quantity + fee(rule, quantity, quote["mid"] + slip)


@kernel
def risk_penalty(rule: Any, quote: Any, position: float) -> float:
    return rule["aversion"] / 2 * quote["variance"] * position * position


@kernel
def exploration_charge(rule: Any, quote: Any, held: float, asked: float, greedy: float) -> float:
    """Price the detour out to `asked` and back to `greedy`, and its extra risk."""
    detour = (
        quoted_cost(rule, quote, asked - held)
        + quoted_cost(rule, quote, greedy - asked)
        - quoted_cost(rule, quote, greedy - held)
    )
    return max(0.0, detour) + risk_penalty(rule, quote, asked - greedy)


@kernel
def reward_unit(rule: Any, quote: Any) -> float:
    """Return one tick's volatility of the largest position, in money.

    The floors keep it positive on a price that never moves.
    """
    per_unit = quote["half_spread"] + rule["fee_rate"] * abs(quote["mid"])
    floor = max(0.05 * per_unit, 1e-7 * abs(quote["mid"]), 1e-30)
    return max(math.sqrt(quote["variance"]), floor) * rule["max_position"]


@kernel
def cost_curve(rule: Any, quote: Any) -> tuple[float, float, float, float]:
    """Return the factors of |q|, |q|^1.5, q² and position², in the order of COST_FEATURES.

    Sizes are fractions of the largest position, and money is in reward units. Permanent impact
    is left out: its total depends only on the final position, not on the way there.
    """
    size = rule["max_position"]
    scale = size / reward_unit(rule, quote)
    return (
        scale * (quote["half_spread"] + rule["fee_rate"] * abs(quote["mid"])),
        scale * quote["eta"] * math.sqrt(size / quote["volume"]),
        scale * rule["transient"] * size / 2,
        scale * risk_penalty(rule, quote, 1.0) * size,
    )
