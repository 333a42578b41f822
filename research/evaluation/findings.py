"""Runs an evaluation, and states its findings as plain data for the terminal and the report."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from ...agents.registry import AgentSpec, parse_agents
from ...simulator.core.terms import Terms
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from .attempt import Attempt, attempt, seeds_of
from .plan import Plan, make_plan
from .statistics import total_interval
from .verdict import judge

Findings = dict[str, Any]
Attempts = Mapping[str, Sequence[Attempt]]

USUAL_BASELINES = ("flat", "buy-and-hold", "momentum", "mean-reversion", "random")
SEED_FIGURES = ("pnl", "reward_per_tick", "share_of_optimum")


def evaluate(
    specs: Sequence[AgentSpec],
    settings: Settings,
    plan: Plan | None = None,
    report: Callable[[float, str], None] = lambda share_done, name: None,
) -> Findings:
    """Train, score and judge each agent. report gets the share done and who is playing."""
    plan = plan or make_plan(settings, specs)
    groups = (specs, baselines_for(specs, settings))
    seeds = seeds_of(settings)
    agents, baselines = results = ({}, {})
    for group, result in zip(groups, results, strict=True):
        for spec in group:
            attempts = result[spec.name] = []
            for seed in seeds:
                done = len(agents) + len(baselines) - 1 + len(attempts) / len(seeds)
                report(done / sum(map(len, groups)), spec.name)
                attempts.append(attempt(spec, settings, plan, seed))
                if not attempts[0].by_chance:
                    break
    return conclude(settings, plan, agents, baselines, len(specs))


def baselines_for(specs: Sequence[AgentSpec], settings: Settings) -> list[AgentSpec]:
    """A liquidation is judged against twap, so that one is always there."""
    feed, names = Feed(settings), settings.evaluation.baselines
    required = ["twap"] if feed.terms.order_ticks else []
    if names is None:
        names = [] if required else list(USUAL_BASELINES)
        names += ["optimal"] if feed.optimum() else []
        names = [name for name in names if AgentSpec(name, name) not in specs]
    return parse_agents(dict.fromkeys([*required, *names]))


def conclude(
    settings: Settings, plan: Plan, agents: Attempts, baselines: Attempts, compared: int
) -> Findings:
    terms, level = Feed(settings, plan.stream).terms, settings.evaluation.level
    twap = baselines["twap"] if terms.order_ticks else ()
    others = {name: attempts for name, attempts in baselines.items() if name not in agents}
    findings = describe(terms, level, agents, others)
    for name, attempts in agents.items():
        findings["agents"][name] |= asdict(judge(attempts, twap, level, compared))
    return findings | {
        "first_tick": plan.bounds[0],
        "folds": len(plan.bounds) - 1,
        "compared": compared,
        "notices": list(plan.notices),
    }


def describe(terms: Terms, level: float, agents: Attempts, baselines: Attempts) -> Findings:
    track = next(iter(agents.values()))[0].track
    times = np.datetime_as_string(track.times_ns.astype("datetime64[ns]"), "ms").tolist()
    return {
        "market": terms.market,
        "synthetic": terms.synthetic,
        "instruments": len(terms.instruments),
        "ticks": track.ticks,
        "first_time": times[0] + "Z",
        "last_time": times[-1] + "Z",
        "level": level,
        "agents": {name: _account(attempts, level) for name, attempts in agents.items()},
        "baselines": {name: _account(attempts, level) for name, attempts in baselines.items()},
        "charts": {
            "times": times,
            "tick_numbers": track.tick_numbers.tolist(),
            "instrument": terms.instruments[0],
            "price": track.price.tolist(),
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


def _account(attempts: Sequence[Attempt], level: float) -> dict[str, Any]:
    """Figures are means over the seeds."""
    tracks = [one.track for one in attempts]
    figures: dict[str, Any] = {}
    for key in tracks[0].figures:
        known = [value for track in tracks if (value := track.figures[key]) is not None]
        figures[key] = sum(known) / len(known) if known else None
    costs = figures["spread"] + figures["fees"] + figures["impact"]
    pnl = np.array([track.pnl for track in tracks])
    schedules = [track.schedule for track in tracks if track.schedule is not None]
    # Selling faster costs more and risks less, so P&L alone would rank liquidations wrongly.
    gains = pnl - [track.penalty for track in tracks] if schedules else pnl
    equity = np.pad(gains.cumsum(axis=1), ((0, 0), (1, 0)))
    breaks_even = costs > 0 and figures["gross_pnl"] > 0 and not schedules
    halts = [f"The account was halted ({one.halt_reason})." for one in attempts if one.halt_reason]
    warnings = [text for one in attempts for text in one.warnings]
    return figures | {
        "pnl_interval": list(total_interval(pnl.mean(axis=0), level)),
        "break_even_cost_multiple": figures["gross_pnl"] / costs if breaks_even else None,
        "halted": bool(halts),
        "trained": attempts[0].learned,
        "seeds": [
            {"seed": one.seed, **{key: one.track.figures[key] for key in SEED_FIGURES}}
            for one in attempts
        ],
        "warnings": list(dict.fromkeys(warnings + halts)),
        "charts": {
            "equity": _spread(equity),
            "drawdown": np.mean([track.drawdown for track in tracks], axis=0).tolist(),
            "position": tracks[0].position.tolist(),
            "schedule": [1.0, *np.mean(schedules, axis=0).tolist()] if schedules else None,
            "learning": _learning([one.curve for one in attempts if one.curve]),
            "policy": attempts[0].policy,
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
