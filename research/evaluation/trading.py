"""Plays accounts through the folds' ticks with one seed, all on one reading of the market."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...agents.checkpoint import Span
from ...agents.loop import play_tape
from ...agents.registry import AgentSpec
from ...simulator.core.advice import explain_refusal
from ...simulator.core.standing import Limits
from ...simulator.core.tape import Tape, join
from ...simulator.core.venue import Venue
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.randomness import random_stream
from .folds import Folds
from .optimum import scorer_for
from .performance import Performance, PerformanceMeter
from .policies import FoldTraining, Policies
from .policy_map import DecisionSample, map_policy
from .timeline import Stretch, Timeline


@dataclass
class SeedResult:
    """One account with one seed. by_chance is whether another seed could differ.

    trained_on and trained_until_ns tell what it had learned before it came here. variants are its
    figures under other assumptions about resting orders.
    """

    performance: Performance
    timeline: Timeline
    seed: int
    by_chance: bool = False
    trainings: list[FoldTraining] = field(default_factory=list)
    trained_on: list[Span] = field(default_factory=list)
    trained_until_ns: int | None = None
    findings: dict[str, Any] | None = None
    policy: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    variants: dict[str, dict[str, float | None]] = field(default_factory=dict)


def seeds_of(settings: Settings) -> list[int]:
    """Later seeds are drawn, not counted, so that --seed 1 and --seed 2 share none."""
    drawn = random_stream(settings.seed, "seeds").integers(2**31, size=settings.evaluation.seeds)
    return [settings.seed, *drawn[1:].tolist()]


def trade(
    specs: Sequence[AgentSpec],
    settings: Settings,
    folds: Folds,
    seed: int,
    policies: Policies,
    mapped: Sequence[AgentSpec] = (),
    show: Callable[[float], None] = lambda share_done: None,
    scored: bool = True,
) -> dict[AgentSpec, SeedResult]:
    """mapped are the accounts that get a map of their policy. scored adds the share of optimum."""
    feed, bounds = Feed(settings.changed({"seed": seed}), folds.stream), folds.bounds
    timeline = Timeline(feed.terms, folds.ticks, bounds[0])
    limits = Limits.of(settings, feed.terms, desk=False)
    traders = [_Trader(spec, seed, policies, timeline, limits, spec in mapped) for spec in specs]
    for tape, later in _overlapping(feed.tapes(bounds[0], bounds[-1] + 1), bounds):
        fold = bisect.bisect(bounds, bounds[0] + timeline.done) - 1
        timeline.fold_times_ns.setdefault(fold, int(tape.times_ns[0]))
        stretch = timeline.add(tape)
        for trader in traders:
            trader.trade(stretch, later, fold)
        show(timeline.done / folds.ticks)
    if timeline.done < folds.ticks:
        ended = bounds[0] + timeline.done
        raise InputError(f"{feed.terms.market} ended after {ended:,} ticks. Give no more --ticks.")
    results = {trader.spec: trader.result() for trader in traders}
    for trader in traders if scored and feed.terms.synthetic else ():
        scorer = scorer_for(trader.spec, settings, folds.stream)
        if scorer.best is not None:
            score, figures = scorer.score(trader.runner), results[trader.spec].performance.figures
            figures["reward_per_tick"] = score.reward_per_tick
            figures["share_of_optimum"] = score.share_of_optimum
    return results


class _Trader:
    """An account goes on from fold to fold, while a learner is trained anew for each."""

    venue: Venue

    def __init__(
        self,
        spec: AgentSpec,
        seed: int,
        policies: Policies,
        timeline: Timeline,
        limits: Limits,
        mapped: bool,
    ) -> None:
        self.spec, self._seed, self._policies = spec, seed, policies
        self._timeline, self._limits = timeline, limits
        self.runner = policies.untrained(spec, seed)
        self._learns, self._trained_on = self.runner.learning, list(self.runner.trained_on)
        self._random_state = self.runner.random_state()
        self._meter = PerformanceMeter(timeline)
        self._sample = DecisionSample(timeline) if mapped else None
        self._trainings: dict[int, FoldTraining] = {}

    def trade(self, stretch: Stretch, later: Tape, fold: int) -> None:
        if not stretch.first:
            # Agents count decisions from 0, wherever in the file the scoring starts.
            self.venue = Venue(self._timeline.terms, self._limits, next(stretch.tape.ticks(0)))
        if self._learns and fold not in self._trainings:
            self.runner, self._trainings[fold] = self._policies.trained(self.spec, self._seed, fold)
        (outcomes,) = play_tape(self.venue, [self.runner], later).values()
        self._meter.add(stretch, outcomes)
        if self._sample:
            self._sample.add(stretch, outcomes)

    def result(self) -> SeedResult:
        name, timeline, meter, runner = self.spec.name, self._timeline, self._meter, self.runner
        account, refusals = self.venue.accounts[name], self.venue.refusals[name]
        refused = [reason for reason in refusals if reason != "halted"]
        if refused and refusals.total() == timeline.ticks and not account.standing.halted:
            raise InputError(f"Every order of {name} was {explain_refusal(refused[0])}")
        meter.end_halted(account.standing.halt_reason)
        if not timeline.objective.opening_position:
            meter.add_closing(account.close(self.venue.tick), self.venue.tick.quotes)
        performance, trainings = meter.performance(), list(self._trainings.values())
        paid = sum(training.exploration_spent for training in trainings)
        performance.figures["exploration_spent"] = paid + account.standing.spent_in_all
        states = zip(self._random_state, runner.random_state(), strict=True)
        drew = any(before is not None and before != after for before, after in states)
        warnings = [f"Orders were {explain_refusal(reason)}" for reason in refused]
        return SeedResult(
            performance,
            timeline,
            self._seed,
            by_chance=self._learns or drew or timeline.terms.synthetic,
            trainings=trainings,
            trained_on=self._trained_on,
            trained_until_ns=runner.trained_until_ns,
            findings=trainings[-1].findings if trainings else runner.findings(),
            policy=self._sample and map_policy(self._sample, runner),
            warnings=(trainings[-1].warnings if trainings else []) + warnings,
        )


def _overlapping(tapes: Iterator[Tape], bounds: tuple[int, ...]) -> Iterator[tuple[Tape, Tape]]:
    """Cut tapes at the bounds too. Yield each with the tick before it, and then as it is.

    The first has no flow, which is made lazily and would keep every earlier tape alive.
    """
    last, number = [], bounds[0]
    for tape in tapes:
        longer, added = join([*last, replace(tape, flow=None)]), len(last)
        end = len(longer) - 1
        cuts = {0, end, *(bound - number for bound in bounds if 0 < bound - number < end)}
        for start, stop in itertools.pairwise(sorted(cuts)):
            yield longer[start : stop + 1], tape[start + 1 - added : stop + 1 - added]
        last, number = [longer[end:]], number + end
