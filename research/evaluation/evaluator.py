"""Runs an evaluation: each seed's agents, their baselines, and the variants of resting orders."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from ...agents.registry import AgentSpec, parse_agents
from ...agents.unseen import ticks_before
from ...simulator.markets import find_market
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.isolation import taking_turns
from .findings import Findings, conclude
from .folds import Folds, choose_folds
from .objective import objective_of
from .policies import Policies, policies_for
from .timeline import Timeline
from .trading import SeedResult, seeds_of, trade

CAUTIOUS = {"matching.queue": "cautious"}


def evaluate(
    specs: Sequence[AgentSpec],
    settings: Settings,
    show: Callable[[float, str], None] = lambda share_done, note: None,
    warn: Callable[[str], None] = lambda line: None,
    curves: bool = True,
) -> Findings:
    """Train and score each agent, and give its verdict.

    show gets the share done, and warn each notice. curves draws learning curves for a report.
    """
    if settings.matching.queue != "cautious":
        warn("A verdict rests on the cautious queue. The probabilistic one is shown beside it.")
    settings = settings.changed(CAUTIOUS)
    folds, seeds = choose_folds(settings, specs), seeds_of(settings)
    for line in folds.notices:
        warn(line)
    by_seed: list[dict[AgentSpec, SeedResult]] = []
    settled: set[AgentSpec] = set()

    def show_seed(share_done: float) -> None:
        show((len(by_seed) + share_done) / len(seeds), f"seed {len(by_seed) + 1}")

    with policies_for(settings, folds, curves, specs, seeds) as policies, taking_turns():
        for seed in seeds:
            by_seed.append(score_seed(specs, settings, folds, seed, policies, settled, show_seed))
            settled |= {spec for spec, result in by_seed[-1].items() if not result.by_chance}
            if settled.issuperset(specs):
                break
    findings = conclude(settings, folds, specs, by_seed, len(specs))
    for name, figures in findings["agents"].items():
        for warning in figures["warnings"]:
            warn(f"{name}: {warning}")
    return findings


def score_seed(
    specs: Sequence[AgentSpec],
    settings: Settings,
    folds: Folds,
    seed: int,
    policies: Policies,
    settled: Collection[AgentSpec] = (),
    show: Callable[[float], None] = lambda share_done: None,
) -> dict[AgentSpec, SeedResult]:
    """Trade the agents and their baselines, except the `settled`, which no seed can change."""
    accounts = dict.fromkeys([*specs, *baselines_for(settings)])
    mapped = [*specs, AgentSpec("optimal", "optimal")] if seed == settings.seed else []
    due = [spec for spec in accounts if spec not in settled]
    results = trade(due, settings, folds, seed, policies, mapped, show)
    makers = [spec for spec in specs if spec in results and results[spec].performance.rested]
    if makers:
        rivals = baselines_for(settings, resting=True)
        if others := [spec for spec in rivals if spec not in [*settled, *results]]:
            results |= trade(others, settings, folds, seed, policies)
        variants = _variants(settings, folds, results[makers[0]].timeline)
        for name, (changed, moved) in variants.items():
            for spec, result in trade(makers, changed, moved, seed, policies, scored=False).items():
                results[spec].variants[name] = result.performance.figures
    return results


def baselines_for(settings: Settings, resting: bool = False) -> list[AgentSpec]:
    """The benchmarks that a verdict rests on are there whatever the settings say."""
    feed, names = Feed(settings), settings.evaluation.baselines
    objective = objective_of(feed.terms, resting)
    if names is None:
        names = [*objective.baselines, *(["optimal"] if feed.optimum() else [])]
    return parse_agents(dict.fromkeys([*objective.benchmarks, *names]))


def _variants(
    settings: Settings, folds: Folds, timeline: Timeline
) -> dict[str, tuple[Settings, Folds]]:
    """Return the other assumptions under which the same policies rest their orders."""
    variants = {
        "probabilistic_queue": (settings.changed({"matching.queue": "probabilistic"}), folds)
    }
    parameters = settings.market.parameters
    source = find_market(str(parameters.get("file") or settings.market.name))
    if latency := source.Parameters.model_fields.get("latency_ms"):
        doubled = 2 * float(parameters.get("latency_ms", latency.default))
        slower = settings.changed({"market.latency_ms": doubled})
        # Ticks are skipped while an order is in flight, so the folds are found again by time.
        times_ns = [*timeline.fold_times_ns.values(), int(timeline.times_ns[-1])]
        *starts, stop = ticks_before(Feed(slower), times_ns)
        episode = timeline.objective.episode_ticks
        stop = min(stop, Feed(slower).decisions or stop) // episode * episode
        bounds = (*(min(-(-start // episode) * episode, stop) for start in starts), stop)
        if bounds[0] < stop:
            variants["twice_the_latency"] = slower, replace(folds, bounds=bounds)
    return variants
