"""One agent with one seed: trained where it learns, then played on the folds' ticks."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...agents.built_in import BUILT_IN
from ...agents.loop import play
from ...agents.registry import AgentSpec
from ...agents.runner import Runner
from ...simulator.core.account import Limits
from ...simulator.core.advice import explain_refusal
from ...simulator.core.ledger import OUTCOME
from ...simulator.core.tape import Tape, join
from ...simulator.core.terms import Terms
from ...simulator.core.venue import Venue
from ...simulator.markets.feed import Feed, Stream
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.plugins import forget
from ...simulator.support.randomness import random_stream
from ..scoring import MARKETS, TICKS, Scorer
from ..training import Training, train
from .folds import FEWEST_TICKS, Folds
from .objective import objective_of
from .performance import Performance, PerformanceMeter
from .policy_map import map_policy

# A user's agent keeps the number of instruments that it was built for, and plays longer instead.
OWN_SCORING_STEPS = 160_000


@dataclass
class SeedResult:
    """curve is the last fold's learning curve. by_chance is whether another seed could differ."""

    performance: Performance
    seed: int
    learned: bool = False
    by_chance: bool = False
    halt_reason: str | None = None
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    policy: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)


def seeds_of(settings: Settings) -> list[int]:
    """Later seeds are drawn, not counted, so that --seed 1 and --seed 2 share none."""
    drawn = random_stream(settings.seed, "seeds").integers(2**31, size=settings.evaluation.seeds)
    return [settings.seed, *drawn[1:].tolist()]


def trade(spec: AgentSpec, settings: Settings, folds: Folds, seed: int) -> SeedResult:
    seeded = settings.changed({"seed": seed})
    feed = Feed(seeded, folds.stream)
    terms = feed.terms
    meter = PerformanceMeter(terms, folds.ticks)
    runner = _fresh_runner(spec, terms, seeded)
    learns, random_state = runner.learning, str(runner.rng.bit_generator.state)
    trainings: list[Training] = []
    venue, fold_ends, number = None, iter(folds.bounds[1:]), folds.bounds[0]
    fold_end = number
    for tape in _overlapping(feed.tapes(number, folds.bounds[-1] + 1), number, folds.bounds):
        # Agents count decisions from 0, wherever in the file the scoring starts.
        ticks = tape.ticks(number - folds.bounds[0])
        first = next(ticks)
        if number == fold_end:
            fold_end = next(fold_ends)
            if learns:
                runner = _fresh_runner(spec, terms, seeded) if venue else runner
                trainings += _train(runner, None if terms.synthetic else number)
        venue = venue or Venue(terms, Limits.of(seeded, terms, desk=False), first)
        outcomes = np.empty((len(tape) - 1, len(terms.instruments)), OUTCOME)
        for row, settled in enumerate(play(venue, [runner], ticks)):
            outcomes[row] = settled[spec.name]
        meter.add(tape, outcomes)
        number += len(outcomes)
    if venue is None or number < folds.bounds[-1]:
        raise InputError(f"{terms.market} ended after {number:,} ticks. Give no more --ticks.")

    account = venue.accounts[spec.name]
    halt_reason = account.standing.halt_reason
    if not objective_of(terms).opening_position:
        meter.add_closing(account.close(venue.tick))
    performance = meter.performance()
    paid = sum(training.exploration_spent for training in trainings)
    performance.figures["exploration_spent"] = paid + (
        performance.figures["exploration_spent"] or 0.0
    )
    drew = random_state != str(runner.rng.bit_generator.state)
    policy = map_policy(terms, meter.decisions(), runner.agent)
    if terms.synthetic and (scorer := scorer_for(spec, settings, folds.stream)):
        score = scorer.score(runner)
        performance.figures["reward_per_tick"] = score.reward_per_tick
        performance.figures["share_of_optimum"] = score.share_of_optimum
    refused = [reason for reason in venue.refusals[spec.name] if reason != "halted"]
    if refused and venue.refusals[spec.name].total() == folds.ticks and not halt_reason:
        raise InputError(f"Every order of {spec.name} was {explain_refusal(refused[0])}")
    warnings = [f"Orders were {explain_refusal(reason)}" for reason in refused]
    last = trainings[-1] if trainings else Training()
    return SeedResult(
        performance=performance,
        seed=seed,
        learned=learns,
        by_chance=learns or drew or terms.synthetic,
        halt_reason=halt_reason,
        curve=last.curve,
        policy=policy,
        warnings=last.warnings + warnings,
    )


def scorer_for(spec: AgentSpec, settings: Settings, stream: Stream) -> Scorer | None:
    """Return a scorer where the market's optimum is known."""
    # Only the market's own settings, so that a sweep over learners shares one solution.
    market = settings.model_dump_json(include={"seed", "market", "costs", "risk"})
    return _scorer(market, tuple(settings.learning.menu or ()), spec.kind in BUILT_IN, stream)


@functools.lru_cache(maxsize=8)
def _scorer(market: str, menu: tuple[float, ...], any_size: bool, stream: Stream) -> Scorer | None:
    settings = Settings.model_validate_json(market).changed({"learning.menu": menu or None})
    count = MARKETS if any_size else len(Feed(settings).terms.instruments)
    scorer = Scorer(settings, count, max(TICKS, OWN_SCORING_STEPS // max(count, 8)), stream)
    return None if scorer.best is None else scorer


def _fresh_runner(spec: AgentSpec, terms: Terms, settings: Settings) -> Runner:
    """Load a user's file anew: its class or module could remember what an earlier seed saw."""
    forget(spec.agent_class())
    return Runner(spec, terms, settings)


def _train(runner: Runner, past_ticks: int | None) -> list[Training]:
    chosen, trainings = runner.settings.evaluation, []
    if past_ticks is None or past_ticks >= FEWEST_TICKS:
        span = (0, past_ticks)
        trainings.append(train(runner, steps=chosen.steps, seconds=chosen.seconds, span=span))
    runner.freeze()
    return trainings


def _overlapping(tapes: Iterator[Tape], number: int, bounds: tuple[int, ...]) -> Iterator[Tape]:
    """Cut tapes at the bounds too, and begin each with the tick on which the one before ended."""
    last: list[Tape] = []
    for tape in tapes:
        tape = join([*last, tape])
        end = len(tape) - 1
        cuts = {0, end, *(bound - number for bound in bounds if 0 < bound - number < end)}
        for start, stop in itertools.pairwise(sorted(cuts)):
            yield tape[start : stop + 1]
        last, number = [tape[end:]], number + end
