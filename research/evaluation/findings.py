"""Runs an evaluation, and states its findings as plain data for the terminal and the report."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...agents.registry import AgentSpec, parse_agents
from ...simulator.core.terms import Terms
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from .folds import Folds, choose_folds
from .objective import Objective, objective_of
from .statistics import total_interval
from .trading import SeedResult, seeds_of, trade
from .verdict import verdict_on

Findings = dict[str, Any]
Results = Mapping[str, Sequence[SeedResult]]

SEED_FIGURES = ("pnl", "reward_per_tick", "share_of_optimum")


def evaluate(
    specs: Sequence[AgentSpec],
    settings: Settings,
    folds: Folds | None = None,
    report: Callable[[float, str], None] = lambda share_done, name: None,
) -> Findings:
    """Train, score and judge each agent. report gets the share done and who is playing."""
    folds = folds or choose_folds(settings, specs)
    accounts = list(dict.fromkeys([*specs, *baselines_for(specs, settings)]))
    seeds, results = seeds_of(settings), {spec: [] for spec in accounts}
    for done, (seed, spec) in enumerate(itertools.product(seeds, accounts)):
        report(done / len(seeds) / len(accounts), spec.name)
        if not results[spec] or results[spec][0].by_chance:
            results[spec].append(trade(spec, settings, folds, seed))
    return conclude(settings, folds, specs, results, len(specs))


def baselines_for(specs: Sequence[AgentSpec], settings: Settings) -> list[AgentSpec]:
    """The benchmarks that a verdict rests on are there whatever the settings say."""
    feed, names = Feed(settings), settings.evaluation.baselines
    objective = objective_of(feed.terms)
    if names is None:
        names = [*objective.baselines, *(["optimal"] if feed.optimum() else [])]
    return parse_agents(dict.fromkeys([*objective.benchmarks, *names]))


def conclude(
    settings: Settings,
    folds: Folds,
    specs: Sequence[AgentSpec],
    by_account: Mapping[AgentSpec, Sequence[SeedResult]],
    compared: int,
) -> Findings:
    """Give specs their verdicts. The other accounts are baselines."""
    terms, level = Feed(settings, folds.stream).terms, settings.evaluation.level
    distinct = {spec: ones if ones[0].by_chance else ones[:1] for spec, ones in by_account.items()}
    agents = {spec.name: distinct[spec] for spec in specs}
    baselines = {spec.name: ones for spec, ones in distinct.items() if spec.name not in agents}
    findings = describe(terms, level, agents, baselines)
    benchmarks = [distinct[spec] for spec in parse_agents(objective_of(terms).benchmarks)]
    for name, results in agents.items():
        verdict = verdict_on(results, benchmarks[0] if benchmarks else (), level, compared)
        findings["agents"][name] |= asdict(verdict)
    return findings | {
        "first_tick": folds.bounds[0],
        "folds": len(folds.bounds) - 1,
        "compared": compared,
        "notices": list(folds.notices),
    }


def describe(terms: Terms, level: float, agents: Results, baselines: Results) -> Findings:
    objective = objective_of(terms)
    performance = next(iter(agents.values()))[0].performance
    times = np.datetime_as_string(performance.times_ns.astype("datetime64[ns]"), "ms").tolist()
    return {
        "market": terms.market,
        "objective": objective.name,
        "synthetic": terms.synthetic,
        "instruments": len(terms.instruments),
        "ticks": performance.ticks,
        "first_time": times[0] + "Z",
        "last_time": times[-1] + "Z",
        "level": level,
        "agents": {name: _account(results, objective, level) for name, results in agents.items()},
        "baselines": {
            name: _account(results, objective, level) for name, results in baselines.items()
        },
        "charts": {
            "times": times,
            "tick_numbers": performance.tick_numbers.tolist(),
            "instrument": terms.instruments[0],
            "price": performance.price.tolist(),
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


def _account(results: Sequence[SeedResult], objective: Objective, level: float) -> dict[str, Any]:
    """Figures are means over the seeds."""
    performances = [one.performance for one in results]
    figures: dict[str, Any] = {}
    for key in performances[0].figures:
        known = [
            value for performance in performances if (value := performance.figures[key]) is not None
        ]
        figures[key] = sum(known) / len(known) if known else None
    costs = figures["spread"] + figures["fees"] + figures["impact"]
    pnl = np.array([performance.pnl for performance in performances])
    schedules = [
        performance.schedule for performance in performances if performance.schedule is not None
    ]
    gains = [performance.gains for performance in performances]
    equity = np.pad(np.cumsum(gains, axis=1), ((0, 0), (1, 0)))
    breaks_even = costs > 0 and figures["gross_pnl"] > 0 and not objective.benchmarks
    halts = [f"The account was halted ({one.halt_reason})." for one in results if one.halt_reason]
    warnings = [text for one in results for text in one.warnings]
    return figures | {
        "pnl_interval": list(total_interval(pnl.mean(axis=0), level)),
        "break_even_cost_multiple": figures["gross_pnl"] / costs if breaks_even else None,
        "halted": bool(halts),
        "trained": results[0].learned,
        "seeds": [
            {"seed": one.seed, **{key: one.performance.figures[key] for key in SEED_FIGURES}}
            for one in results
        ],
        "warnings": list(dict.fromkeys(warnings + halts)),
        "charts": {
            "equity": _spread(equity),
            "drawdown": np.mean(
                [performance.drawdown for performance in performances], axis=0
            ).tolist(),
            "position": performances[0].position.tolist(),
            "schedule": [1.0, *np.mean(schedules, axis=0).tolist()] if schedules else None,
            "learning": _learning([one.curve for one in results if one.curve]),
            "policy": results[0].policy,
        },
    }


def _spread(by_seed: Any) -> dict[str, list[float]]:
    return {
        "mean": by_seed.mean(axis=0).tolist(),
        "low": by_seed.min(axis=0).tolist(),
        "high": by_seed.max(axis=0).tolist(),
    }


def _learning(curves: list[list[tuple[int, float, float]]]) -> dict[str, list[float]] | None:
    if not curves:
        return None
    steps = [point[0] for point in min(curves, key=lambda curve: curve[-1][0])]
    rewards = [np.interp(steps, *np.array(curve).T[::2]) for curve in curves]
    return {"steps": [float(step) for step in steps], **_spread(np.array(rewards))}
