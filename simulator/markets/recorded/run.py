"""An earlier run's ticks as a market, with that run's terms as its defaults."""

from pathlib import Path
from typing import Any

from ...core.tape import Tape, stack
from ...journal.database import Journal
from ..base import Conventions, Market


class RecordedRun(Market):
    synthetic = False

    def start(self) -> None:
        self._run = Path(self.settings.market.name)
        with Journal(self._run) as journal:
            terms, first, last = journal.terms, journal.first_tick, journal.last_tick
        self.instruments, self.features = terms.instruments, terms.market_features
        self.count, self.length = len(terms.instruments), last - first + 1
        self.notices = [f"Replaying ticks {first:,} to {last:,} of a run on {terms.market}."]
        inherited: dict[str, Any] = terms.model_dump(include=set(Conventions.__dataclass_fields__))
        self.conventions = Conventions(**inherited, loss_limit=terms.default_max_loss is not None)
        self._next, self._stop = first, last + 1

    def advance(self, ticks: int) -> Tape | None:
        start, self._next = self._next, min(self._next + ticks, self._stop)
        if start == self._stop:
            return None
        with Journal(self._run) as journal:
            return stack([tick for tick, *_ in journal.rows(start, self._next)])
