"""Runs one agent: its decisions, its learning, its rehearsal and its checkpoint."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ..simulator.core.observation import Observation
from ..simulator.core.order import Order
from ..simulator.core.tape import Tape
from ..simulator.core.terms import Terms
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Records
from ..simulator.support.randomness import random_stream
from . import unseen
from .checkpoint import (
    Checkpoint,
    Period,
    Place,
    Span,
    check_not_ahead,
    chosen_settings,
    read_checkpoint,
    read_kept,
    write_checkpoint,
)
from .code import AgentCode
from .contract import Agent, AgentError, Decision, Step
from .inheritance import check_features, settings_for
from .registry import AgentSpec
from .rehearsal import Rehearsal, create_agent

Result = TypeVar("Result")


def _raise(error: AgentError) -> None:
    raise error


def _starting_point(
    spec: AgentSpec, keep_at: Path | None, terms: Terms, settings: Settings
) -> tuple[Checkpoint | None, Place]:
    """A run's own checkpoint, once there is one, comes before the one that it began with."""
    if keep_at and keep_at.exists():
        path, (saved, place) = keep_at, read_kept(keep_at)
    elif spec.checkpoint:
        path, saved = spec.checkpoint, read_checkpoint(spec.checkpoint)
        place = Place(avoided=unseen.recurring_periods(saved.trained_on, terms, settings))
    else:
        return None, Place()
    spec.check_holds(path, saved)
    check_features(path, saved.terms, terms)
    return saved, place


class Runner:
    """Call `prepare` once. Then, on each tick: `decide`, send the order, `learn`.

    Each runner has its own copy of a user's code, of the terms and of the settings. A checkpoint
    in the spec runs frozen unless learning.keep_learning is set.

    keep_at is where a run keeps the agent: if it is there already, it goes on as it was.
    failed is told of each error in the agent's code, which the runner outlives unless that raises.
    trading means that the P&L is a result, so the agent stays out of ticks that it learned from.
    """

    def __init__(
        self,
        spec: AgentSpec,
        terms: Terms,
        settings: Settings,
        keep_at: Path | None = None,
        failed: Callable[[AgentError], None] = _raise,
        trading: bool = False,
    ) -> None:
        self.spec, self.name, self.keep_at, self._failed = spec, spec.name, keep_at, failed
        saved, self._place = _starting_point(spec, keep_at, terms, settings)
        if saved:
            terms = terms.own_copy().model_copy(update={"menu": saved.terms.menu})
            settings = settings_for(saved, settings)
        self.terms, self.settings = terms, settings
        self.rng = random_stream(settings.seed, "agent", spec.name)
        self.code = AgentCode(spec, settings)
        self.agent = self._start(saved)
        self._learns = self.agent.learns()
        if spec.checkpoint and not settings.learning.keep_learning:
            self.freeze()

        self.rehearsal = Rehearsal(self)
        self.prepared = False
        self.trained_on: list[Span] = []
        if saved:
            self.rng.bit_generator.state = saved.random_state
            self.rehearsal.steps, self.prepared = saved.rehearsed_steps, saved.prepared
            self.trained_on = saved.trained_on
        # The seed that tells the path of a synthetic market from the others.
        self.path_seed = settings.seed
        self._learned: Period | None = None
        self.trained_until_ns = unseen.trained_until_ns(self.agent.trained_until, terms, settings)
        self.avoided: list[Period] = []
        if trading and not settings.evaluation.in_sample:
            self.avoided = self._place.avoided + unseen.fitted_periods(self.trained_until_ns)

        self.decided, self._flat_until = self._place.decided, self._place.flat_until
        self._order = Order.from_json(self._place.order) if self._place.order else None
        self.last_step: Step | None = None
        self._unlearned: Step | None = None
        # The last decision on the account, and the last in rehearsal.
        self._awaiting_outcome: dict[bool, tuple[Observation, Decision]] = {}

    def _start(self, saved: Checkpoint | None) -> Agent:
        def start() -> Agent:
            terms, settings = self.terms.own_copy(), self.settings.model_copy(deep=True)
            agent = create_agent(self.code.kind, terms, settings, self.rng, saved)
            if saved:
                agent.load_state(saved.state)
            return agent

        try:
            return self.call("start", start)
        except AgentError as error:
            if self.keep_at and self.keep_at.exists():
                remedy = f"If its code has changed, delete {self.keep_at} to start afresh."
                raise AgentError(f"{error} {remedy}") from error.__cause__
            raise

    @property
    def learning(self) -> bool:
        return self._learns and self.agent.learning

    @property
    def next_tick(self) -> int:
        return 0 if self.decided is None else self.decided + 1

    @property
    def rehearsal_steps(self) -> int:
        return self.rehearsal.due

    def random_state(self) -> list[Any]:
        """Return the state of each generator that the agent can draw from."""
        scope = self.code.scope
        return [str(self.rng.bit_generator.state), *(scope.random_state() if scope else ())]

    def freeze(self) -> None:
        """From now on act greedily and learn nothing."""
        self.agent.learning = False

    def call(self, task: str, method: Callable[..., Result], *arguments: Any) -> Result:
        """Call the agent's code. A failure raises AgentError, which says "failed to TASK"."""
        return self.code.call(task, method, *arguments)

    def alone(self) -> AbstractContextManager[None]:
        """Make calls cheaper while no other agent runs. A rehearsal may open files, so cannot."""
        scope = self.code.scope
        return scope.staying() if scope and not self.learning else nullcontext()

    def metrics(self) -> dict[str, float]:
        return self.call("give metrics", self.agent.metrics)

    def findings(self) -> dict[str, Any] | None:
        return self.call("give findings", self.agent.findings)

    def review(self) -> Iterator[int]:
        updates: Any = iter(self.call("review", self.agent.review))
        while (samples := self.call("review", lambda: next(updates, None))) is not None:
            yield samples

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        """Rehearse before the first tick, reporting steps done and steps due."""
        if self.learning and not self.prepared:
            try:
                self.rehearsal.prepare(report)
            except AgentError as error:
                self._failed(error)
        self.prepared = True

    def study(self, tapes: Iterable[Tape]) -> None:
        """Hand over a recorded market's past, for rehearsal."""
        for tape in tapes:
            self.rehearsal.study(tape)
            self._note_learned(int(tape.times_ns[0]), int(tape.times_ns[-1]))

    def decide(self, obs: Observation, outcome: Records | None) -> Order | None:
        """Return the order, or None if the agent failed. outcome is that of the tick before.

        Asked about a run's tick again, even after a restart, it gives the same order.
        """
        # Read before the agent has had its hands on the observation.
        tick, time_ns, rehearsal = obs.tick, obs.time_ns, obs.rehearsal
        count, names = len(obs.rows), self.terms.instruments
        if rehearsal or len(names) != count:
            names = list(obs.terms.instruments)
        if self.keep_at and tick == self.decided and not rehearsal:
            return self._order
        if learns := self._learns:
            last, self._unlearned = self._awaiting_outcome.pop(rehearsal, None), None
            if last and outcome is not None and last[0].tick + 1 == tick:
                self._unlearned = Step(*last, outcome, obs)
        try:
            decision = self.code.run(self.agent.act, obs)
            if not isinstance(decision, Decision):
                raise InputError(f"act() must return Decision(target=...), not {type(decision)}")
            order = decision.order(names)
            if learns:
                self._awaiting_outcome[rehearsal] = obs, decision
            if order.greedy and not self.agent.learning:
                order = order.greedy
        except (Exception, SystemExit) as error:
            failure, order = self.code.failure(f"act at tick {tick}", error), None
            if rehearsal or self._failed is _raise:
                raise failure from error
            self._failed(failure)
        if rehearsal:
            return order
        if tick < self._flat_until or (self.avoided and self._has_seen(time_ns)):
            # It has acted all the same, so that what it remembers is up to date afterwards.
            self._awaiting_outcome.pop(False, None)
            order = Order(None if self.terms.order_ticks else np.zeros(count))
        self.decided, self._order = tick, order
        return order

    def learn(self) -> None:
        """Learn from the step that the last `decide` completed, then rehearse a little."""
        step, self._unlearned = self._unlearned, None
        if step is None or not self.learning:
            return
        if step.obs.rehearsal:
            self.teach(step)
        else:
            try:
                self.teach(step)
                self.rehearsal.follow(step)
            except AgentError as error:
                self.rehearsal.due = 0
                return self._failed(error)
        self.last_step = step

    def teach(self, step: Step) -> None:
        """Have the agent learn from a step, its own or another's."""
        if not step.obs.rehearsal:
            self._note_learned(step.obs.time_ns, step.next_obs.time_ns)
        try:
            self.code.run(self.agent.learn, step)
        except (Exception, SystemExit) as error:
            raise self.code.failure(f"learn at tick {step.obs.tick}", error) from error

    def catch_up(self, missed: Iterable[tuple[Observation, Records | None]]) -> None:
        """Live through ticks that are already settled, to be as if it had never stopped."""
        for obs, outcome in missed:
            self.decide(obs, outcome)
            self.learn()

    def rewind(self, tick: int) -> None:
        """Go back to the journal's last tick, if the agent is past it.

        A power cut can cost the journal its last ticks. The agent has seen them, so it stays flat
        while they come again.
        """
        if self.keep_at and self.decided == self._place.decided:
            check_not_ahead(self.keep_at, self._place, tick)
        if self.next_tick > tick + 1:
            self._flat_until, self.decided = max(self._flat_until, self.next_tick - 1), None

    def keep(self, midway: bool = False) -> None:
        """Write the run's checkpoint. A state that cannot be saved is the agent's own failure.

        midway means that the run goes on, so that its journal may not be on the disk yet.
        """
        if self.keep_at is None:
            return
        place = Place(
            decided=self.decided,
            order=self._order and self._order.to_json(),
            # Where it has not moved since it was loaded, a restart must judge it as before.
            midway=self._place.midway if self.decided == self._place.decided else midway,
            flat_until=self._flat_until,
            avoided=self._place.avoided,
        )
        try:
            self.save(self.keep_at, place)
        except AgentError as error:
            self._failed(error)

    def spans(self) -> list[Span]:
        """Return every stretch of ticks that the agent has learned from."""
        if not self._learned:
            return self.trained_on
        latest = Span(
            market=self.terms.market,
            synthetic=self.terms.synthetic,
            seed=self.path_seed,
            first_time_ns=self._learned[0],
            last_time_ns=self._learned[1],
        )
        return [*self.trained_on, latest]

    def save(self, path: Path, place: Place | None = None) -> None:
        checkpoint = Checkpoint(
            agent=self.spec.kind,
            terms=self.terms,
            settings=chosen_settings(self.settings),
            trained_on=self.spans(),
            rehearsed_steps=self.rehearsal.steps,
            prepared=self.prepared,
            place=place,
            state=self.call("save", self.agent.save_state),
            random_state=self.rng.bit_generator.state,
        )
        try:
            write_checkpoint(path, checkpoint)
        except AgentError as error:
            raise AgentError(f"Agent {self.name} cannot save. {error}") from None

    def _has_seen(self, time_ns: int) -> bool:
        return any(first <= time_ns <= last for first, last in self.avoided)

    def _note_learned(self, first_time_ns: int, last_time_ns: int) -> None:
        first, last = self._learned or (first_time_ns, last_time_ns)
        self._learned = (min(first, first_time_ns), max(last, last_time_ns))
