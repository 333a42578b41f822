"""The findings of a run that has been traded: its figures, and if asked for, verdicts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.built_in import BASELINES, BUILT_IN
from ...agents.checkpoint import read_kept
from ...agents.loop import play_tape
from ...agents.registry import AgentSpec, parse_agents
from ...agents.runner import Runner
from ...agents.unseen import recurring_periods
from ...simulator.core.account import Account
from ...simulator.core.ledger import OUTCOME
from ...simulator.core.standing import Limits
from ...simulator.core.tape import Tape, stack
from ...simulator.core.terms import Terms
from ...simulator.core.venue import Venue
from ...simulator.journal.database import Journal
from ...simulator.journal.folder import checkpoint_path
from ...simulator.journal.playback import Playback, recover
from ...simulator.markets import is_growing
from ...simulator.markets.feed import TAPE_SIZE
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Records
from ...simulator.support.randomness import for_agents
from .findings import Findings, describe, verdict_for
from .objective import objective_of
from .performance import PerformanceMeter
from .policy_map import DecisionSample, map_policy
from .timeline import Timeline
from .trading import SeedResult

OPEN_TO_CHOICE = ("evaluation.level", "evaluation.baselines")


class RunRecord:
    """Takes a run's outcomes as they come, in bounded memory. Baselines trade the same ticks.

    equity is what accounts were worth at first_tick, where that is not their capital.
    """

    def __init__(
        self,
        settings: Settings,
        terms: Terms,
        ticks: int,
        first_tick: int = 0,
        equity: Mapping[str, float] | None = None,
        baselines: Sequence[AgentSpec] = (),
    ) -> None:
        self._settings, self._equity = settings, equity or {}
        self._timeline = Timeline(terms, ticks, first_tick)
        self._meters: dict[str, PerformanceMeter] = {}
        self._samples: dict[str, DecisionSample] = {}
        self._runners = [Runner(spec, terms, for_agents(settings)) for spec in baselines]
        self._baseline_meters = {spec: PerformanceMeter(self._timeline) for spec in baselines}
        self._venue: Venue | None = None

    def add(self, tape: Tape, outcomes: Mapping[str, Records]) -> None:
        """Take each account's outcomes [ticks, instruments], with those ticks and the next."""
        timeline = self._timeline
        stretch = timeline.add(tape)
        for name, rows in outcomes.items():
            if name not in self._meters:
                self._meters[name] = PerformanceMeter(timeline, self._equity.get(name))
                self._samples[name] = DecisionSample(timeline)
            self._meters[name].add(stretch, np.ascontiguousarray(rows))
            self._samples[name].add(stretch, rows)
        if self._runners:
            limits = Limits.of(self._settings, timeline.terms)
            first = next(tape.ticks(timeline.first_tick))
            self._venue = self._venue or Venue(timeline.terms, limits, first)
            traded = play_tape(self._venue, self._runners, tape[1:])
            for spec, meter in self._baseline_meters.items():
                meter.add(stretch, traded[spec.name])

    def results(
        self, accounts: Mapping[str, Account]
    ) -> tuple[dict[str, list[SeedResult]], dict[AgentSpec, list[SeedResult]]]:
        for name, account in accounts.items():
            self._meters[name].end_halted(account.standing.halt_reason)

        def result(meter: PerformanceMeter, sample: DecisionSample | None) -> list[SeedResult]:
            seed, policy = self._settings.seed, sample and map_policy(sample)
            return [SeedResult(meter.performance(), self._timeline, seed, policy=policy)]

        return (
            {name: result(meter, self._samples[name]) for name, meter in self._meters.items()},
            {spec: result(meter, None) for spec, meter in self._baseline_meters.items()},
        )

    def findings(self, accounts: Mapping[str, Account]) -> Findings:
        """Give the accounts as they ended, to count a halt that came after the last decision."""
        return self.describe(*self.results(accounts))

    def describe(
        self,
        agents: Mapping[str, Sequence[SeedResult]],
        baselines: Mapping[AgentSpec, Sequence[SeedResult]],
    ) -> Findings:
        terms, first = self._timeline.terms, self._timeline.first_tick
        others = {spec.name: one for spec, one in baselines.items() if spec.name not in agents}
        notices = [terms.describe()]
        if first:
            notices.append(f"The journal keeps only ticks from {first:,} on; figures count those.")
        findings = describe(agents, others, Limits.of(self._settings, terms), self._settings)
        return findings | {"kind": "run", "notices": notices}


def findings_of_run(run: Path) -> Findings:
    """Return the figures of a run, and no verdict."""
    with Journal(run) as journal:
        journal.hold_still()
        record, venue = _play_back(journal, journal.settings, ())
    return record.findings(venue.accounts)


def evaluate_run(run: Path, choices: Mapping[str, Any] | None = None) -> Findings:
    """Give a verdict on what each frozen agent did. choices are settings, by dotted key."""
    if fixed := [key for key in choices or () if key not in OPEN_TO_CHOICE]:
        raise InputError(
            f"{run} has been traded, so {fixed[0]} cannot be chosen now. To try agents on its "
            f"ticks, name them, and give --market {run}."
        )
    with Journal(run) as journal:
        journal.hold_still()
        terms, settings = journal.terms, journal.settings.changed(choices or {})
        rested = any(one.summary()["maker_fills"] for one in recover(journal).accounts.values())
        names = settings.evaluation.baselines
        names = objective_of(terms, rested).baselines if names is None else names
        specs = parse_agents(dict.fromkeys([*objective_of(terms, True).benchmarks, *names]))
        record, venue = _play_back(journal, settings, specs)
    agents, baselines = record.results(venue.accounts)
    findings = record.describe(agents, baselines)
    for name, results in agents.items():
        obstacle, may_be_fitted = _doubts_about(run, name, results[0], settings)
        verdict = verdict_for(results, baselines, settings, len(agents), may_be_fitted)
        if obstacle:
            verdict = {"verdict": "inconclusive", "reason": obstacle, "p_value": 1.0}
        findings["agents"][name] |= verdict
    return findings | {"compared": len(agents)}


def _doubts_about(
    run: Path, name: str, result: SeedResult, settings: Settings
) -> tuple[str | None, bool]:
    """Return why an account can have no verdict, and whether its agent may know these ticks."""
    terms, (first_ns, *_, last_ns) = result.timeline.terms, result.timeline.times_ns.tolist()
    figures, path = result.performance.figures, checkpoint_path(run, name)
    learned, kind = bool(figures["exploration_spent"]), None
    if path.exists():
        saved, place = read_kept(path)
        periods = set(recurring_periods(saved.trained_on, terms, for_agents(settings)))
        periods -= {tuple(period) for period in place.avoided}
        learned |= any(start <= last_ns and end >= first_ns for start, end in periods)
        kind = saved.agent
    obstacle = None
    if settings.evaluation.in_sample and kind not in BASELINES:
        obstacle = "The run set evaluation.in_sample, so it may have traded ticks that it knew."
    elif learned:
        obstacle = (
            "It was learning as it traded, so this is the record of no one policy. "
            "Run its checkpoint, which is frozen, and evaluate that run."
        )
    elif figures["maker_fills"] and terms.queue != "cautious":
        obstacle = (
            f"A verdict rests on the cautious queue, and this run used the {terms.queue} one."
        )
    return obstacle, not (kind in BUILT_IN or terms.synthetic or is_growing(settings))


def _play_back(
    journal: Journal, settings: Settings, baselines: Sequence[AgentSpec]
) -> tuple[RunRecord, Venue]:
    playback, names = Playback(journal), journal.accounts
    venue = playback.venue
    first = venue.tick.number
    if journal.last_tick == first or not names:
        raise InputError(
            f"Nothing has been traded in {journal.run} yet, so there is nothing to show."
        )
    equity = {name: account.equity for name, account in venue.accounts.items()}
    ticks = journal.last_tick - first
    record = RunRecord(settings, journal.terms, ticks, first, equity, baselines)
    for tape, outcomes in _stretches(playback, names):
        record.add(tape, outcomes)
    return record, venue


def _stretches(playback: Playback, names: list[str]) -> Iterator[tuple[Tape, dict[str, Records]]]:
    """An account that joined late has outcomes of zero until then."""
    rounds, count = iter(playback), len(playback.venue.terms.instruments)
    size = max(1, TAPE_SIZE // count)
    while True:
        ticks = [playback.venue.tick]
        outcomes = {name: np.zeros((size, count), OUTCOME) for name in names}
        for row, settled in zip(range(size), rounds, strict=False):
            ticks.append(playback.venue.tick)
            for name, outcome in settled.items():
                outcomes[name][row] = outcome
        if len(ticks) == 1:
            return
        yield stack(ticks), {name: rows[: len(ticks) - 1] for name, rows in outcomes.items()}
