"""Runs the trials that a folder still lacks, then confirms each market's winner."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...agents.registry import AgentSpec, parse_agents
from ...simulator.markets.feed import Stream
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.isolation import taking_turns
from ...simulator.support.text import counted
from ..evaluation.evaluator import CAUTIOUS, score_seed
from ..evaluation.findings import Findings, conclude, without_charts
from ..evaluation.folds import Folds, choose_folds, holdout_time
from ..evaluation.policies import policies_for
from ..evaluation.trading import SeedResult, seeds_of
from .cluster import cluster_workers
from .folder import SweepFolder
from .inputs import InputFiles
from .space import Trial
from .workers import Job, Workers, local_workers

Row = dict[str, Any]
Report = Callable[[float, str], None]
STREAMS: tuple[Stream, ...] = ("evaluation", "confirmation")


class Sweep:
    """Making one checks every trial, so that a mistake is refused before any work."""

    def __init__(self, trials: Sequence[Trial], path: Path | None = None) -> None:
        self.trials = trials
        self.inputs = InputFiles()
        self._folds = _choose_all_folds(trials)
        described = []
        for trial in trials:
            for spec in [trial.spec, *parse_agents(trial.settings.evaluation.baselines or ())]:
                spec.preload()
                self.inputs.agent(spec)
            self.inputs.settings(trial.settings)
            described.append([trial.spec.name, trial.spec.kind, trial.settings.model_dump_json()])
        everything = json.dumps([version("tickdesk"), described, self.inputs.digests()])
        fingerprint = hashlib.sha256(everything.encode()).hexdigest()
        self.folder = SweepFolder(path or Path("sweeps", fingerprint[:8]), fingerprint)
        saved = {trial.number: self.folder.read(f"trials/{trial.number}") for trial in trials}
        self.rows: dict[int, Row] = {number: row for number, row in saved.items() if row}

    def run(self, address: str | None, cores: int | None, report: Report) -> dict[str, Any]:
        """Return the rows, best first within each market, and each market's confirmed winner."""
        markets = list(dict.fromkeys(trial.market for trial in self.trials))
        names = {market: f"winners/{number}" for number, market in enumerate(markets, 1)}
        due = [trial for trial in self.trials if trial.number not in self.rows]
        # A sweep that is finished needs no cluster.
        if address and (due or not all(map(self.folder.read, names.values()))):
            place = cluster_workers(address, self.inputs)
        else:
            place = local_workers(cores)
        with place as workers:
            self._search(workers, due, report)
            rows = sorted(
                self.rows.values(), key=lambda row: (markets.index(row["market"]), *_rank(row))
            )
            # Reversed, so that each market's first row is the one that stays.
            best = {row["market"]: row for row in reversed(rows) if not row["error"]}
            if not best:
                raise InputError(f"Every trial failed. The first: {rows[0]['error']}")
            report(1.0, "confirming")
            winners = self._confirm(
                workers, {names[one]: best[one] for one in markets if one in best}
            )
        return {"trials": rows, "winners": winners}

    def _search(self, workers: Workers, due: list[Trial], report: Report) -> None:
        for trial, result in self._evaluate(workers, due, "evaluation"):
            row = {"trial": trial.number, "market": trial.market, "agent": trial.spec.name}
            row |= {"settings": json.loads(json.dumps(trial.choices, default=str)), "error": None}
            if isinstance(result, str):
                # Not saved, so that it is tried again when the sweep is resumed.
                row["error"] = result
            else:
                figures = without_charts(result["agents"][trial.spec.name])
                # A total, so that trials that decide at different intervals compare fairly.
                row["objective"] = result["objective"]
                row |= figures | {"reward": figures["reward_per_tick"] * result["ticks"]}
                self.folder.write(f"trials/{trial.number}", row)
            self.rows[trial.number] = row
            report(len(self.rows) / len(self.trials), counted(len(self.rows), "trial"))

    def _confirm(self, workers: Workers, best: dict[str, Row]) -> list[Row]:
        """A confirmation is kept, so that repeating the command gives no second chance."""
        winners = {name: self.folder.read(name) or {} for name in best}
        due = {
            row["trial"]: name
            for name, row in best.items()
            if winners[name].get("trial") != row["trial"]
        }
        trials = [trial for trial in self.trials if trial.number in due]
        for trial, findings in self._evaluate(workers, trials, "confirmation"):
            if isinstance(findings, str):
                raise InputError(
                    f"Trial {trial.number} won, but its confirmation failed: {findings}"
                )
            name, figures = due[trial.number], findings["agents"][trial.spec.name]
            winners[name] = {
                key: best[name][key] for key in ("trial", "market", "agent", "settings")
            }
            winners[name] |= {key: figures[key] for key in ("verdict", "reason")}
            winners[name]["confirmation"] = findings
            self.folder.write(name, winners[name])
        return list(winners.values())

    def _evaluate(
        self, workers: Workers, trials: list[Trial], stream: Stream
    ) -> Iterator[tuple[Trial, Findings | str]]:
        """Each seed of a trial is a job. Yield a trial once all of its jobs are in."""
        finished: dict[int, dict[int, Any]] = defaultdict(dict)
        # The search needs no baselines but those that a verdict rests on.
        choices = CAUTIOUS | ({"evaluation.baselines": []} if stream == "evaluation" else {})

        def jobs() -> Iterator[Job]:
            for trial in trials:
                spec, folds = self.inputs.agent(trial.spec), self._folds[trial.number, stream]
                settings = self.inputs.settings(trial.settings.changed(choices))
                for place, seed in enumerate(seeds_of(settings)):
                    yield (trial, place), partial(_score_or_explain, spec, settings, folds, seed)

        for (trial, place), result in workers(jobs()):
            finished[trial.number][place] = result
            if len(finished[trial.number]) < trial.settings.evaluation.seeds:
                continue
            by_seed = [result for _, result in sorted(finished.pop(trial.number).items())]
            failure = next((result for result in by_seed if isinstance(result, str)), None)
            spec, folds = self.inputs.agent(trial.spec), self._folds[trial.number, stream]
            compared = len(self.trials)
            yield trial, failure or conclude(trial.settings, folds, [spec], by_seed, compared)


def _score_or_explain(
    spec: AgentSpec, settings: Settings, folds: Folds, seed: int
) -> dict[AgentSpec, SeedResult] | str:
    try:
        with (
            policies_for(settings, folds, folds.stream == "confirmation") as policies,
            taking_turns(),
        ):
            return score_seed([spec], settings, folds, seed, policies)
    except InputError as error:
        return str(error)


def _choose_all_folds(trials: Sequence[Trial]) -> dict[tuple[int, Stream], Folds]:
    """All trials on a market are scored on the same times, and hold out the same ones."""
    specs: dict[str, dict[AgentSpec, None]] = defaultdict(dict)
    for trial in trials:
        specs[trial.market][trial.spec] = None
    holdouts: dict[str, int | None] = {}
    made: dict[tuple[str, Stream], Folds] = {}
    folds = {}
    for trial in trials:
        settings = trial.settings
        if trial.market not in holdouts:
            holdouts[trial.market] = holdout_time(settings)
        key = settings.model_dump_json(include={"ticks", "market", "costs", "risk", "evaluation"})
        key += str(settings.learning.keep_learning)
        for stream in STREAMS:
            if (key, stream) not in made:
                rivals = list(specs[trial.market])
                made[key, stream] = choose_folds(settings, rivals, stream, holdouts[trial.market])
            folds[trial.number, stream] = made[key, stream]
    return folds


def _rank(row: Row) -> tuple[bool, float, int]:
    return bool(row["error"]), -row.get("reward", 0.0), row["trial"]
