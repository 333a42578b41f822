"""A runner in a run: it outlives its agent's errors, and can be stopped and taken up again."""

import json
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..simulator.support.kernels import Records
from ..simulator.support.errors import InputError
from ..simulator.core.observation import Observation
from ..simulator.settings import Settings
from ..simulator.core.terms import Terms
from .registry import AgentSpec
from .pilot import AgentError
from .runner import Runner

# Added to the checkpoint's zip, so that the state and the tick it dates from are one file.
PLACE_MEMBER = "place.json"


class Seat(Runner):
    """Decides each tick once. Asked again, even after a restart, it gives the same order.

    An order has no target where the agent raised. `failed` is told of every such error.
    """

    def __init__(
        self,
        spec: AgentSpec,
        terms: Terms,
        settings: Settings,
        path: Path | None,
        failed: Callable[[AgentError], None],
    ) -> None:
        resume = path if path and path.exists() else None
        super().__init__(spec, terms, settings, resume)
        self.path, self._failed = path, failed
        self.decided: int | None = None
        self.order: tuple[Any, Any] = (None, None)
        if resume:
            self._read_place(resume)

    @property
    def next_tick(self) -> int:
        return 0 if self.decided is None else self.decided + 1

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        try:
            super().prepare(report)
        except AgentError as error:
            self._stop_rehearsing(error)

    def decide(self, obs: Observation, outcome: Records | None) -> tuple[Any, Any]:
        if obs.tick != self.decided:
            try:
                self.order = self._pilot.decide(obs, outcome)
            except (AgentError, SystemExit) as error:
                self.order = (None, None)
                exited = AgentError(f"Agent {self.name} called exit() at tick {obs.tick}.")
                self._failed(error if isinstance(error, AgentError) else exited)
            self.decided = obs.tick
        return self.order

    def learn(self) -> None:
        if self._learns:
            try:
                super().learn()
            except AgentError as error:
                self._stop_rehearsing(error)

    def catch_up(self, missed: Iterable[tuple[Observation, Records | None]]) -> None:
        """Live through ticks that are already settled, to be as if it had never stopped."""
        for obs, outcome in missed:
            self.decide(obs, outcome)
            self.learn()

    def keep(self) -> None:
        """Write the run's checkpoint. A state that cannot be saved is the agent's own failure."""
        if self.path is None:
            return
        order = [None if part is None else part.tolist() for part in self.order]
        try:
            self.save(self.path, {PLACE_MEMBER: json.dumps([self.decided, *order])})
        except AgentError as error:
            self._failed(error)

    def _stop_rehearsing(self, error: AgentError) -> None:
        # A rehearsal cannot go on past an error.
        self.rehearsal_steps = 0
        self._failed(error)

    def _read_place(self, path: Path) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                self.decided, *order = json.loads(archive.read(PLACE_MEMBER))
            target, greedy = (None if part is None else np.array(part) for part in order)
        except (KeyError, ValueError, TypeError, zipfile.BadZipFile):
            raise InputError(
                f"{path} is damaged, or was not written by this run. It was left as it is: "
                "restore a copy, or move it away to let the agent start afresh."
            ) from None
        self.order = (target, greedy)
