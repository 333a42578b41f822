"""The findings of a run that has been journaled. They hold figures, and no verdict."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ...simulator.core.ledger import OUTCOME
from ...simulator.core.tape import Tape, stack
from ...simulator.journal.database import Journal
from ...simulator.journal.playback import Playback
from ...simulator.markets.feed import TAPE_SIZE
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Records
from .findings import Findings, describe
from .performance import PerformanceMeter
from .policy_map import map_policy
from .trading import SeedResult


def findings_of_run(run: Path) -> Findings:
    with Journal(run) as journal:
        journal.hold_still()
        terms, settings, names = journal.terms, journal.settings, journal.accounts
        replay = Playback(journal)
        first = replay.venue.tick.number
        ticks = journal.last_tick - first
        if not ticks or not names:
            raise InputError(f"Nothing has been traded in {run} yet, so there is nothing to show.")
        meters = {name: PerformanceMeter(terms, ticks, first) for name in names}
        for tape, outcomes in _stretches(replay, names):
            for name, meter in meters.items():
                meter.add(tape, outcomes[name])
    accounts = {}
    for name, meter in meters.items():
        account = replay.venue.accounts.get(name)
        accounts[name] = [
            SeedResult(
                meter.performance(),
                settings.seed,
                halt_reason=account.standing.halt_reason if account else None,
                policy=map_policy(terms, meter.decisions()),
            )
        ]
    notices = [terms.describe()]
    if first:
        notices.append(f"The journal keeps only the ticks from {first:,} on; figures count those.")
    return describe(terms, settings.evaluation.level, accounts, {}) | {"notices": notices}


def _stretches(replay: Playback, names: list[str]) -> Iterator[tuple[Tape, dict[str, Records]]]:
    """An account that joined late has outcomes of zero until then."""
    rounds, count = iter(replay), len(replay.venue.terms.instruments)
    size = max(1, TAPE_SIZE // count)
    while True:
        ticks = [replay.venue.tick]
        outcomes = {name: np.zeros((size, count), OUTCOME) for name in names}
        for row, settled in zip(range(size), rounds, strict=False):
            ticks.append(replay.venue.tick)
            for name, outcome in settled.items():
                outcomes[name][row] = outcome
        if len(ticks) == 1:
            return
        yield stack(ticks), {name: rows[: len(ticks) - 1] for name, rows in outcomes.items()}
