"""Runs the trials that a folder still lacks, then confirms each market's winner."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ...agents.registry import AgentSpec, parse_agents
from ...simulator.markets.feed import Stream
from ...simulator.support.errors import InputError
from ...simulator.support.text import counted
from ..evaluation.attempt import Attempt, seeds_of
from ..evaluation.findings import Findings, baselines_for, conclude, without_charts
from ..evaluation.plan import Plan, holdout_time, make_plan
from .cargo import Cargo
from .cluster import connect, run_attempts
from .folder import SweepFolder
from .space import Trial

Row = dict[str, Any]
Report = Callable[[float, str], None]
STREAMS: tuple[Stream, ...] = ("evaluation", "confirmation")


class Sweep:
    """Making one checks every trial, so that a mistake is refused before any work."""

    def __init__(self, trials: Sequence[Trial], path: Path | None = None) -> None:
        self.trials = trials
        self.cargo = Cargo()
        self._plans = _plan_all(trials)
        described = []
        for trial in trials:
            for spec in [trial.spec, *parse_agents(trial.settings.evaluation.baselines or ())]:
                spec.agent_class()
                self.cargo.agent(spec)
            self.cargo.settings(trial.settings)
            described.append([trial.spec.name, trial.spec.kind, trial.settings.model_dump_json()])
        everything = json.dumps([version("tickdesk"), described, self.cargo.digests()])
        fingerprint = hashlib.sha256(everything.encode()).hexdigest()
        self.folder = SweepFolder(path or Path("sweeps", fingerprint[:8]), fingerprint)
        saved = {trial.number: self.folder.read(f"trials/{trial.number}") for trial in trials}
        self.rows: dict[int, Row] = {number: row for number, row in saved.items() if row}

    def run(self, address: str | None, workers: int | None, report: Report) -> dict[str, Any]:
        """Return the rows, best first within each market, and each market's confirmed winner."""
        markets = list(dict.fromkeys(trial.market for trial in self.trials))
        names = {market: f"winners/{number}" for number, market in enumerate(markets, 1)}
        due = [trial for trial in self.trials if trial.number not in self.rows]
        with ExitStack() as stack:
            if due or not all(map(self.folder.read, names.values())):
                stack.enter_context(connect(address, workers, self.cargo))
            self._search(due, report)
            rows = sorted(
                self.rows.values(), key=lambda row: (markets.index(row["market"]), *_rank(row))
            )
            # Reversed, so that each market's first row is the one that stays.
            best = {row["market"]: row for row in reversed(rows) if not row["error"]}
            if not best:
                raise InputError(f"Every trial failed. The first: {rows[0]['error']}")
            report(1.0, "confirming")
            winners = self._confirm({names[one]: best[one] for one in markets if one in best})
        return {"trials": rows, "winners": winners}

    def _search(self, due: list[Trial], report: Report) -> None:
        for trial, result in self._evaluate(due, "evaluation"):
            row = {"trial": trial.number, "market": trial.market, "agent": trial.spec.name}
            row |= {"settings": json.loads(json.dumps(trial.choices, default=str)), "error": None}
            if isinstance(result, str):
                # Not saved, so that it is tried again when the sweep is resumed.
                row["error"] = result
            else:
                figures = without_charts(result["agents"][trial.spec.name])
                # A total, so that trials that decide at different intervals compare fairly.
                row |= figures | {"reward": figures["reward_per_tick"] * result["ticks"]}
                self.folder.write(f"trials/{trial.number}", row)
            self.rows[trial.number] = row
            report(len(self.rows) / len(self.trials), counted(len(self.rows), "trial"))

    def _confirm(self, best: dict[str, Row]) -> list[Row]:
        """A confirmation is kept, so that repeating the command gives no second chance."""
        winners = {name: self.folder.read(name) or {} for name in best}
        due = {
            row["trial"]: name
            for name, row in best.items()
            if winners[name].get("trial") != row["trial"]
        }
        trials = [trial for trial in self.trials if trial.number in due]
        for trial, findings in self._evaluate(trials, "confirmation"):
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
        self, trials: list[Trial], stream: Stream
    ) -> Iterator[tuple[Trial, Findings | str]]:
        """Each seed of each account is a job. Yield a trial once all of its jobs are in."""
        expected: dict[int, int] = {}
        results: dict[int, dict[tuple[int, int], Attempt | str]] = defaultdict(dict)
        accounts: dict[int, list[AgentSpec]] = {}

        def jobs() -> Iterator[tuple[tuple[Trial, int, int], tuple[Any, ...]]]:
            for trial in trials:
                settings, plan = (
                    self.cargo.settings(trial.settings),
                    self._plans[trial.number, stream],
                )
                chosen = trial.settings
                if stream == "evaluation":
                    chosen = chosen.changed({"evaluation.baselines": []})
                specs = accounts[trial.number] = [trial.spec, *baselines_for([trial.spec], chosen)]
                seeds = seeds_of(settings)
                expected[trial.number] = len(specs) * len(seeds)
                for seat, spec in enumerate(specs):
                    for place, seed in enumerate(seeds):
                        yield (trial, seat, place), (self.cargo.agent(spec), settings, plan, seed)

        for (trial, seat, place), result in run_attempts(jobs()) if trials else ():
            results[trial.number][seat, place] = result
            if len(results[trial.number]) == expected[trial.number]:
                done = results.pop(trial.number)
                yield trial, self._conclude(trial, stream, accounts.pop(trial.number), done)

    def _conclude(
        self,
        trial: Trial,
        stream: Stream,
        specs: list[AgentSpec],
        results: dict[tuple[int, int], Attempt | str],
    ) -> Findings | str:
        seats: list[list[Attempt]] = [[] for _ in specs]
        for (seat, _), result in sorted(results.items()):
            if isinstance(result, str):
                return result
            if not seats[seat] or seats[seat][0].by_chance:
                seats[seat].append(result)
        baselines = {spec.name: seat for spec, seat in zip(specs[1:], seats[1:], strict=True)}
        plan, agents = self._plans[trial.number, stream], {trial.spec.name: seats[0]}
        return conclude(trial.settings, plan, agents, baselines, len(self.trials))


def _plan_all(trials: Sequence[Trial]) -> dict[tuple[int, Stream], Plan]:
    """All trials on a market are scored on the same times, and hold out the same ones."""
    specs: dict[str, dict[AgentSpec, None]] = defaultdict(dict)
    for trial in trials:
        specs[trial.market][trial.spec] = None
    holdouts: dict[str, int | None] = {}
    made: dict[tuple[str, Stream], Plan] = {}
    plans = {}
    for trial in trials:
        settings = trial.settings
        if trial.market not in holdouts:
            holdouts[trial.market] = holdout_time(settings)
        key = settings.model_dump_json(include={"ticks", "market", "costs", "risk", "evaluation"})
        key += str(settings.learning.keep_learning)
        for stream in STREAMS:
            if (key, stream) not in made:
                rivals = list(specs[trial.market])
                made[key, stream] = make_plan(settings, rivals, stream, holdouts[trial.market])
            plans[trial.number, stream] = made[key, stream]
    return plans


def _rank(row: Row) -> tuple[bool, float, int]:
    return bool(row["error"]), -row.get("reward", 0.0), row["trial"]
