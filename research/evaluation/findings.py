"""States results as plain data, for the terminal, the API and the report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...agents.registry import AgentSpec, parse_agent
from ...simulator.core.standing import Limits
from ...simulator.display import describe_halt, time_labels
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from .folds import Folds
from .learning_curve import LearningCurve
from .objective import objective_of
from .timeline import Timeline
from .trading import SeedResult
from .verdict import money_interval, verdict_on

Findings = dict[str, Any]
# Each account's result for each seed.
Results = Mapping[str, Sequence[SeedResult]]

SEED_FIGURES = ("pnl", "reward_per_tick", "share_of_optimum")
VARIANT_FIGURES = ("pnl", "maker_fills", "cost_an_order")


def conclude(
    settings: Settings,
    folds: Folds,
    specs: Sequence[AgentSpec],
    by_seed: Sequence[Mapping[AgentSpec, SeedResult]],
    compared: int,
) -> Findings:
    """Give specs their verdicts. The other accounts are baselines."""
    accounts: dict[AgentSpec, list[SeedResult]] = {}
    for results in by_seed:
        for spec, result in results.items():
            # A result that no seed can change counts once.
            if not accounts.setdefault(spec, []) or accounts[spec][0].by_chance:
                accounts[spec].append(result)
    agents = {spec.name: accounts[spec] for spec in specs}
    baselines = {spec.name: seeds for spec, seeds in accounts.items() if spec.name not in agents}
    timeline = accounts[specs[0]][0].timeline
    findings = describe(
        agents, baselines, Limits.of(settings, timeline.terms, desk=False), settings
    )
    for spec in specs:
        users_own = not timeline.terms.synthetic and (spec.column or not spec.is_built_in)
        verdict = verdict_for(accounts[spec], accounts, settings, compared, bool(users_own))
        findings["agents"][spec.name] |= verdict
    trains = any(results[0].trainings for results in agents.values())
    return findings | {
        "kind": "evaluation",
        "folds": len(folds.bounds) - 1,
        "fold_spans": _fold_spans(settings, folds, timeline, trains),
        "compared": compared,
        "notices": list(folds.notices),
    }


def verdict_for(
    results: Sequence[SeedResult],
    baselines: Mapping[AgentSpec, Sequence[SeedResult]],
    settings: Settings,
    compared: int,
    may_be_fitted: bool,
) -> dict[str, Any]:
    first, seeds = results[0], [one.performance for one in results]
    objective = objective_of(first.timeline.terms, any(one.rested for one in seeds))
    benchmarks = {
        name: [one.performance for one in baselines[parse_agent(name)]]
        for name in objective.benchmarks
    }
    level, learned = settings.evaluation.level, bool(first.trainings)
    verdict = asdict(verdict_on(seeds, benchmarks, level, compared, learned))
    if may_be_fitted and verdict["verdict"] != "no edge":
        if first.trained_until_ns is None:
            fitted = "none of these ticks elsewhere; if it was, say until when with trained_until"
        else:
            fitted = f"nothing after {_label(first.timeline, first.trained_until_ns)}"
        verdict["reason"] += f" This assumes that it was fitted to {fitted}."
    return verdict


def describe(agents: Results, baselines: Results, limits: Limits, settings: Settings) -> Findings:
    timeline, level = next(iter(agents.values()))[0].timeline, settings.evaluation.level
    terms, times_ns = timeline.terms, timeline.times_ns
    times = np.datetime_as_string(times_ns.astype("datetime64[ns]"), "ms").tolist()
    labels = time_labels(times_ns.tolist(), timeline.daily)
    return {
        "market": settings.market.name,
        "objective": timeline.objective.name,
        "synthetic": terms.synthetic,
        "instruments": len(terms.instruments),
        "capital": terms.capital,
        "ticks": timeline.ticks,
        "first_tick": timeline.first_tick,
        "first_time": times[0] + "Z",
        "last_time": times[-1] + "Z",
        "span": _span(timeline, times_ns[0], times_ns[-1]),
        "level": level,
        "agents": {name: _account(one, limits, level) for name, one in agents.items()},
        "baselines": {name: _account(one, limits, level) for name, one in baselines.items()},
        "charts": {
            "times": times,
            "labels": labels,
            "tick_numbers": timeline.tick_numbers.tolist(),
            "instruments": terms.instruments,
            "price": [price if math.isfinite(price) else None for price in timeline.price.tolist()],
        },
    }


def without_charts(findings: Any) -> Any:
    if isinstance(findings, list):
        return [without_charts(item) for item in findings]
    if not isinstance(findings, dict):
        return findings
    # An agent may be named "charts", and then holds figures and no series.
    return {
        key: without_charts(value)
        for key, value in findings.items()
        if key != "charts" or "pnl" in value
    }


def _account(results: Sequence[SeedResult], limits: Limits, level: float) -> dict[str, Any]:
    """Figures are means over the seeds."""
    first, seeds = results[0], [one.performance for one in results]
    timeline = first.timeline
    figures = _means([one.figures for one in seeds])
    costs = figures["spread"] + figures["fees"] + figures["impact"]
    breaks_even = costs > 0 and figures["gross_pnl"] > 0 and not timeline.objective.benchmarks
    capital = seeds[0].evidence.capital
    pnl = np.mean([one.evidence.gains if capital else one.series["pnl"] for one in seeds], axis=0)
    halts = _halts(results, limits)
    variants = {
        name: _means(
            [one.variants[name] for one in results if name in one.variants], VARIANT_FIGURES
        )
        for name in dict.fromkeys(name for one in results for name in one.variants)
    }
    trained_on: list[dict[str, str | None]] = [
        {"market": span.market, "span": _span(timeline, span.first_time_ns, span.last_time_ns)}
        for span in first.trained_on
        if not span.synthetic
    ]
    if first.trained_until_ns is not None:
        until = _label(timeline, first.trained_until_ns)
        trained_on.append({"market": None, "span": f"up to {until}"})
    return figures | {
        "pnl_interval": list(money_interval(pnl, capital, level)),
        "break_even_cost_multiple": figures["gross_pnl"] / costs if breaks_even else None,
        "halted": any(halt["lifted"] is None for halt in halts),
        "halts": halts,
        "trained": bool(first.trainings),
        "trained_on": trained_on,
        "findings": _forecast_findings(results),
        "variants": variants,
        "seeds": [
            {"seed": one.seed, **{key: one.performance.figures[key] for key in SEED_FIGURES}}
            for one in results
        ],
        "warnings": list(dict.fromkeys(text for one in results for text in one.warnings)),
        "charts": _charts(results),
    }


def _means(tables: Sequence[Mapping[str, Any]], keys: Sequence[str] = ()) -> dict[str, Any]:
    means = {}
    for key in keys or dict.fromkeys(key for table in tables for key in table):
        known = [value for table in tables if (value := table.get(key)) is not None]
        means[key] = sum(known) / len(known) if known else None
    return means


def _halts(results: Sequence[SeedResult], limits: Limits) -> list[dict[str, Any]]:
    def when(moment: tuple[int, int]) -> str:
        timeline, (tick, time_ns) = results[0].timeline, moment
        return f"tick {tick:,}" if timeline.terms.synthetic else _label(timeline, time_ns)

    return [
        {
            "seed": result.seed,
            "reason": halt.reason,
            "cause": describe_halt(halt.reason, getattr(limits, halt.reason, None)),
            "tick": halt.start[0],
            "when": when(halt.start),
            "lifted_tick": halt.end and halt.end[0],
            "lifted": halt.end and when(halt.end),
        }
        for result in results
        for halt in result.performance.halts
    ]


def _forecast_findings(results: Sequence[SeedResult]) -> dict[str, Any] | None:
    """Return what the first seed found in its last fold, and how often anything was found."""
    if not results[0].findings:
        return None
    every = [training.findings or {} for one in results for training in one.trainings]
    found = sum(bool(one.get("found")) for one in every)
    return results[0].findings | {"trainings": len(every), "trainings_that_found": found}


def _charts(results: Sequence[SeedResult]) -> dict[str, Any]:
    seeds = [one.performance for one in results]
    means = {
        key: np.mean([one.series[key] for one in seeds if key in one.series], axis=0).tolist()
        for key in seeds[0].series.keys() - {"pnl", "equity", "position"}
    }
    curves = [curve for one in results if one.trainings and (curve := one.trainings[-1].curve)]
    return (
        {"schedule": None}
        | dict(sorted(means.items()))
        | {
            "equity": _spread(np.array([one.series["equity"] for one in seeds])),
            "position": seeds[0].series["position"].tolist(),
            "by_month": _means([one.by_month for one in seeds]),
            "opening_equity": seeds[0].opening_equity,
            "learning": _learning(curves) if curves else None,
            "policy": results[0].policy,
        }
    )


def _spread(by_seed: Any) -> dict[str, list[float]]:
    return {
        "mean": by_seed.mean(axis=0).tolist(),
        "low": by_seed.min(axis=0).tolist(),
        "high": by_seed.max(axis=0).tolist(),
    }


def _learning(curves: list[LearningCurve]) -> dict[str, Any]:
    shortest = min(curves, key=lambda curve: curve.steps[-1])
    rewards = [np.interp(shortest.steps, curve.steps, curve.rewards) for curve in curves]
    facts = {"steps": shortest.steps, "greedy": shortest.greedy, "optimum": shortest.optimum}
    return facts | _spread(np.array(rewards))


def _fold_spans(
    settings: Settings, folds: Folds, timeline: Timeline, trains: bool
) -> list[dict[str, Any]]:
    if timeline.terms.synthetic:
        return []
    opening_ns = next(Feed(settings).ticks()).time_ns
    times_ns = [*timeline.fold_times_ns.values(), int(timeline.times_ns[-1])]
    return [
        {
            "trained_on": _span(timeline, opening_ns, times_ns[fold]) if trains else None,
            "scored_on": _span(timeline, times_ns[fold], times_ns[fold + 1]),
            "first_tick": folds.bounds[fold],
            "last_tick": folds.bounds[fold + 1],
        }
        for fold in range(len(folds.bounds) - 1)
    ]


def _label(timeline: Timeline, time_ns: int) -> str:
    return time_labels([time_ns], timeline.daily)[0][:19]


def _span(timeline: Timeline, first_ns: int, last_ns: int) -> str:
    span = f"{_label(timeline, first_ns)} to {_label(timeline, last_ns)}"
    return span if timeline.daily else f"{span} UTC"
