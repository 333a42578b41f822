"""Turns an agent's results into `edge`, `no edge` or `inconclusive`, with the reason."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...simulator.support.kernels import Floats
from ...simulator.support.text import money
from .folds import FEWEST_TICKS
from .statistics import chance_of_luck, total_interval
from .trading import SeedResult

# Shares of what perfect foresight would make: too small to matter, and mere rounding.
NEGLIGIBLE = 1e-3
ROUNDING = 1e-9


@dataclass(frozen=True)
class Verdict:
    """p_value is the chance of luck, already multiplied by the number of agents compared."""

    verdict: str
    reason: str
    p_value: float


def verdict_on(
    results: Sequence[SeedResult], twap: Sequence[SeedResult], level: float, compared: int
) -> Verdict:
    """An edge is a gain over doing nothing, or over twap in a liquidation, that is also a gain
    over holding the agent's own average position.

    Seeds are averaged period by period, so that sharing a file's ticks adds no evidence.
    """
    by_seed, market = _gains(results, twap)
    gains = by_seed.mean(axis=0)
    timing = gains - market
    total, performance = float(gains.sum()), results[0].performance
    foresight = float(np.mean([one.performance.foresight for one in results]))
    luck = max(chance_of_luck(gains), chance_of_luck(timing))
    p_value = min(1.0, compared * luck) if timing.sum() > ROUNDING * foresight else 1.0
    low, high = total_interval(gains, level)
    orders = performance.figures.get("parent_orders") or 1
    result = f"{'made' if total > 0 else 'lost'} {money(abs(total))} after costs"
    if twap:
        result = f"did {money(abs(total) / orders)} an order {'better' if total > 0 else 'worse'}"
        result += " than twap in costs and risk"
    among = f", allowing for {compared:,} compared" if compared > 1 else ""
    interval = f"{(1 - level) * 100:g}% interval is {money(low / orders)} to {money(high / orders)}"
    idle, winners = not by_seed.any(), int((by_seed.sum(axis=1) > 0).sum())

    def verdict(word: str, reason: str) -> Verdict:
        return Verdict(word, reason, p_value)

    if performance.ticks < FEWEST_TICKS and (results[0].learned or not idle):
        return verdict(
            "inconclusive",
            f"Only {performance.ticks} ticks could be scored, and a verdict needs {FEWEST_TICKS}.",
        )
    if idle:
        traded = any(one.performance.figures["fills"] for one in results)
        flat = "It neither made nor lost anything." if traded else "It never traded."
        return verdict("no edge", "It did just what twap does." if twap else flat)
    if p_value <= level and low > 0:
        if 2 * winners <= len(by_seed):
            seeds = f"only {winners} of {len(by_seed)} seeds came out ahead"
            return verdict("inconclusive", f"It {result} on average, but {seeds}.")
        return verdict(
            "edge",
            f"It {result}, more than luck or the market's drift explains "
            f"({_probability(p_value)}{among}).",
        )
    if high <= 0:
        return verdict("no edge", f"It {result}, and the {interval}.")
    if total_interval(timing, level)[1] <= NEGLIGIBLE * foresight:
        if high <= NEGLIGIBLE * foresight:
            return verdict("no edge", f"It {result}, and at best makes next to nothing.")
        return verdict(
            "no edge", f"It {result}, and did no better than holding its average position."
        )
    if total <= 0:
        return verdict("inconclusive", f"It {result}, but that may be bad luck: the {interval}.")
    cause = "the market's drift" if compared * chance_of_luck(gains) <= level else "luck"
    return verdict(
        "inconclusive",
        f"It {result}, which {cause} could explain ({_probability(p_value)}{among}).",
    )


def _gains(results: Sequence[SeedResult], twap: Sequence[SeedResult]) -> tuple[Floats, Floats]:
    """Return gains [seeds, periods], and their part [periods] that is the market's own move."""
    gains = np.array([one.performance.gains for one in results])
    market = np.mean([one.performance.market for one in results], axis=0)
    if twap:
        gains -= np.array([one.performance.gains for one in twap])
        market -= np.mean([one.performance.market for one in twap], axis=0)
    return gains, market


def _probability(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
