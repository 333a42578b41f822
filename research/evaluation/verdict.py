"""Turns an agent's results into `edge`, `no edge` or `inconclusive`, with the reason."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ...simulator.support.kernels import Floats
from ...simulator.support.text import money
from .folds import FEWEST_TICKS
from .performance import Evidence, Performance
from .statistics import chance_of_luck, growth, total_interval

# Shares of what perfect foresight would make: too small to matter, and mere rounding.
NEGLIGIBLE = 1e-3
ROUNDING = 1e-9
# A holding drifts a little between rebalances. A share of the gain as small as this is no timing.
DRIFT = 0.05
# The chance, on both sides together, that a steady edge's last quarter looks unlike the rest.
UNSTEADY = 0.1


@dataclass(frozen=True)
class Verdict:
    """p_value is the chance of luck, already multiplied by the number of agents compared."""

    verdict: str
    reason: str
    p_value: float


def verdict_on(
    seeds: Sequence[Performance],
    benchmarks: Mapping[str, Sequence[Performance]],
    level: float,
    compared: int,
    learned: bool = False,
) -> Verdict:
    """An edge is a gain over the best benchmark, or over doing nothing where there is none, that
    is also a gain over holding the agent's own average position.

    Seeds are averaged period by period, so that sharing a file's ticks adds no evidence.
    """
    rival = max(benchmarks, key=lambda name: _mean_total(benchmarks[name]), default=None)
    ours, theirs = (
        [one.evidence for one in side] for side in (seeds, benchmarks.get(rival or "", ()))
    )
    by_seed, timing = _over(ours, theirs)
    gains, ticks = by_seed.mean(axis=0), seeds[0].ticks
    total = _mean_total(seeds) - (_mean_total(benchmarks[rival]) if rival else 0.0)
    foresight = float(np.mean([one.foresight for one in ours]))
    only_holds = 0.0 if rival else DRIFT * float(gains.sum())
    luck = max(chance_of_luck(gains), chance_of_luck(timing))
    times = timing.sum() > max(ROUNDING * foresight, only_holds)
    p_value = min(1.0, compared * luck) if times else 1.0
    low, high = money_interval(gains, ours[0].capital, level)
    idle, winners = not by_seed.any(), int((by_seed.sum(axis=1) > 0).sum())

    orders = seeds[0].figures.get("parent_orders") or 1
    result = f"{'made' if total > 0 else 'lost'} {money(abs(total))} after costs"
    if rival:
        result = f"did {money(abs(total) / orders)} an order {'better' if total > 0 else 'worse'}"
        result += f" than {rival}{', the best baseline,' * (len(benchmarks) > 1)} in costs and risk"
    chance = _probability(p_value) + (f", allowing for {compared:,} compared" * (compared > 1))
    interval = f"{(1 - level) * 100:g}% interval is {money(low / orders)} to {money(high / orders)}"

    def verdict(word: str, reason: str) -> Verdict:
        return Verdict(word, reason, p_value)

    if ticks < FEWEST_TICKS and (learned or not idle):
        return verdict(
            "inconclusive",
            f"Only {ticks} ticks could be scored, and a verdict needs {FEWEST_TICKS}.",
        )
    if idle:
        traded = any(one.figures["fills"] for one in seeds)
        flat = "It neither made nor lost anything." if traded else "It never traded."
        return verdict("no edge", f"It did just what {rival} does." if rival else flat)
    if p_value <= level and low > 0:
        if 2 * winners <= len(by_seed):
            ahead = f"only {winners} of {len(by_seed)} seeds came out ahead"
            return verdict("inconclusive", f"It {result} on average, but {ahead}.")
        if not (_lasts(gains, level) and _lasts(timing, level)):
            return verdict(
                "inconclusive",
                f"It {result}, but that did not hold up in the last quarter of the ticks, as when "
                "an edge has ended or an agent was fitted to the earlier ones.",
            )
        explained = f"more than luck or the market's drift explains ({chance})"
        return verdict("edge", f"It {result}, {explained}.{_ending_fee(seeds)}")
    if high <= 0:
        return verdict("no edge", f"It {result}, and the {interval}.")
    if total_interval(timing, level)[1] <= max(NEGLIGIBLE * foresight, only_holds):
        if total_interval(gains, level)[1] <= NEGLIGIBLE * foresight:
            return verdict("no edge", f"It {result}, and at best makes next to nothing.")
        return verdict(
            "no edge", f"It {result}, and did no better than holding its average position."
        )
    if total <= 0:
        return verdict("inconclusive", f"It {result}, but that may be bad luck: the {interval}.")
    cause = "the market's drift" if compared * chance_of_luck(gains) <= level else "luck"
    return verdict("inconclusive", f"It {result}, which {cause} could explain ({chance}).")


def money_interval(gains: Floats, capital: float | None, level: float) -> tuple[float, float]:
    """Return an interval for the total. Given a capital, the gains are returns that compound."""
    if capital is None:
        return total_interval(gains, level)
    ends = total_interval(growth(gains), level)
    low, high = (capital * np.expm1(np.minimum(ends, 600))).tolist()
    return low, high


def _mean_total(seeds: Sequence[Performance]) -> float:
    return float(np.mean([one.series["equity"][-1] for one in seeds]))


def _over(ours: Sequence[Evidence], theirs: Sequence[Evidence]) -> tuple[Floats, Floats]:
    """Return gains [seeds, periods], and their mean [periods] less the market's own move."""
    gains = np.array([one.gains for one in ours])
    market = np.mean([one.market for one in ours], axis=0)
    if theirs:
        rivals = np.array([one.gains for one in theirs])
        # On a synthetic market each seed is a path, which the two share.
        gains = gains - (rivals if len(rivals) == len(gains) else rivals.mean(axis=0))
        market = market - np.mean([one.market for one in theirs], axis=0)
    return gains, gains.mean(axis=0) - market


def _lasts(gains: Floats, level: float) -> bool:
    """The last quarter must be beyond luck by itself, or a gain in keeping with those before.

    Each part is measured by its own risk, or a wild last quarter would be in keeping with anything.
    """
    parts = np.split(gains, [len(gains) * 3 // 4])
    earlier, last = (part / (np.sqrt(np.mean(part**2)) or 1.0) for part in parts)
    in_keeping = total_interval(last, UNSTEADY)[1] >= earlier.mean() * len(last)
    return chance_of_luck(last) <= level or (last.sum() > 0 and in_keeping)


def _ending_fee(seeds: Sequence[Performance]) -> str:
    ending = [fee for one in seeds if (fee := one.figures.get("break_even_fee_bps")) is not None]
    if not ending:
        return ""
    paid = np.mean([fee for one in seeds if (fee := one.figures["fee_bps"]) is not None])
    return f" The profit ends at a fee of {_bps(np.mean(ending))}; it paid {_bps(paid)}."


def _bps(value: float | np.floating) -> str:
    return f"{value:,.0f} bp" if abs(value) >= 100 else f"{value:z.3g} bp"


def _probability(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
