"""Runs one agent: its decisions, its learning, its rehearsal and its checkpoint."""

import json
import zipfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..simulator.core.observation import Observation
from ..simulator.core.order import Order
from ..simulator.core.tape import Tape
from ..simulator.core.terms import Terms
from ..simulator.settings import Settings, validate
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Records
from ..simulator.support.plugins import describe_failure
from ..simulator.support.randomness import random_stream
from .checkpoint import Checkpoint, Span, chosen_settings, read_checkpoint, write_checkpoint
from .contract import Agent, AgentError, Decision, Step
from .registry import AgentSpec, parse_agent
from .rehearsal import Rehearsal

# Added to the checkpoint's zip, so that the state and the tick it dates from are one file.
PLACE_MEMBER = "place.json"


def _raise(error: AgentError) -> None:
    raise error


class Runner:
    """Call `prepare` once. Then, on each tick: `decide`, send the order, `learn`.

    A checkpoint in the spec runs frozen unless learning.keep_learning is set. `keep_at` is where
    a run keeps the agent: if it is there already, it goes on as it was. `failed` is told of each
    error in the agent's code, and the runner outlives the error unless that raises.
    """

    def __init__(
        self,
        spec: AgentSpec,
        terms: Terms,
        settings: Settings,
        keep_at: Path | None = None,
        failed: Callable[[AgentError], None] = _raise,
    ) -> None:
        resume = keep_at if keep_at and keep_at.exists() else None
        path = resume or spec.checkpoint
        saved = read_checkpoint(path) if path else None
        if path and saved:
            _check_fits(path, saved, spec, terms)
            settings = settings.changed(saved.learning_choices())
            terms = Terms.model_validate(terms.model_dump() | {"menu": saved.terms.menu})
        self.spec, self.name, self.terms, self.settings = spec, spec.name, terms, settings
        self.trained_on: list[Span] = list(saved.trained_on) if saved else []
        self.rng = random_stream(settings.seed, "agent", spec.name)
        self.prepared = saved.prepared if saved else False
        self._rehearsal_owed = 0
        self.last_step: Step | None = None
        self._learned_times: tuple[int, int] | None = None
        self._keep_at, self._failed = keep_at, failed
        self.decided, self._order = _read_place(resume) if resume else (None, None)
        # The last decision on the account, and the last in rehearsal.
        self._awaiting_outcome: dict[bool, tuple[Observation, Decision]] = {}
        self._unlearned: Step | None = None
        kind = spec.agent_class()
        try:
            self.agent = kind.create(terms, settings, self.rng)
            if saved:
                self.agent.load_state(saved.state)
        except Exception as error:
            remedy = f" If its code has changed, delete {resume} to start afresh." * bool(resume)
            raise AgentError(
                f"Agent {spec.name} cannot start: {describe_failure(error)}.{remedy}"
            ) from error
        if spec.checkpoint and not settings.learning.keep_learning:
            self.freeze()
        self._learns = self.agent.learns()
        self.rehearsal = Rehearsal(self)
        steps = settings.rehearsal.steps
        self.rehearsal_steps = self.agent.rehearsal_steps if steps is None else steps
        if saved:
            self.rng.bit_generator.state = saved.random_state
            self.rehearsal.steps = saved.rehearsed_steps

    @property
    def learning(self) -> bool:
        return self._learns and self.agent.learning

    @property
    def next_tick(self) -> int:
        return 0 if self.decided is None else self.decided + 1

    def freeze(self) -> None:
        """From now on act greedily and learn nothing."""
        self.agent.learning = False

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        """Rehearse before the first tick, reporting steps done and steps due."""
        due = self.rehearsal_steps if self.learning and not self.prepared else 0
        while self.rehearsal.steps < due and self.rehearsal.room() and self._rehearse():
            if report:
                report(self.rehearsal.steps, due)
        self.prepared = True

    def study(self, tapes: Iterable[Tape]) -> None:
        """Hand over a recorded market's past, for rehearsal."""
        assert self.rehearsal.seen is not None
        for tape in tapes:
            self.rehearsal.seen.add_tape(tape)
            self._note_learned(int(tape.times_ns[0]), int(tape.times_ns[-1]))

    def decide(self, obs: Observation, outcome: Records | None) -> Order | None:
        """Return the order, or None if the agent failed. outcome is that of the tick before.

        Asked about a run's tick again, even after a restart, it gives the same order.
        """
        if self._keep_at and obs.tick == self.decided and not obs.rehearsal:
            return self._order
        last, self._unlearned = self._awaiting_outcome.pop(obs.rehearsal, None), None
        if last and outcome is not None and last[0].tick + 1 == obs.tick:
            self._unlearned = Step(*last, outcome, obs)
        order = None
        try:
            decision = self.agent.act(obs)
            if not isinstance(decision, Decision):
                raise InputError(f"act() must return Decision(target=...), not {type(decision)}")
            order = decision.order(len(obs.rows))
            self._awaiting_outcome[obs.rehearsal] = obs, decision
        except (Exception, SystemExit) as error:
            (_raise if obs.rehearsal else self._failed)(
                self._blame(error, f"act at tick {obs.tick}")
            )
        if order and order.greedy and not self.agent.learning:
            order = order.greedy
        if not obs.rehearsal:
            self.decided, self._order = obs.tick, order
        return order

    def learn(self) -> None:
        """Learn from the step that the last `decide` completed, then rehearse a little."""
        step, self._unlearned = self._unlearned, None
        if step is None or not self.learning:
            return
        try:
            self.teach(step)
        except AgentError as error:
            return (_raise if step.obs.rehearsal else self._stop_rehearsing)(error)
        if self.rehearsal_steps and not step.obs.rehearsal:
            rehearsal = self.rehearsal
            if rehearsal.seen is not None:
                rehearsal.seen.add_observation(step.next_obs, step.obs, step.outcome)
            self._rehearsal_owed += self.settings.rehearsal.steps_per_tick
            while self._rehearsal_owed >= rehearsal.markets and self.rehearsal_steps:
                self._rehearsal_owed -= rehearsal.markets
                if rehearsal.room():
                    self._rehearse()
        self.last_step = step

    def teach(self, step: Step) -> None:
        """Have the agent learn from a step, its own or another's."""
        try:
            self.agent.learn(step)
        except Exception as error:
            raise self._blame(error, f"learn at tick {step.obs.tick}") from error
        if not step.obs.rehearsal:
            self._note_learned(step.obs.time_ns, step.next_obs.time_ns)

    def catch_up(self, missed: Iterable[tuple[Observation, Records | None]]) -> None:
        """Live through ticks that are already settled, to be as if it had never stopped."""
        for obs, outcome in missed:
            self.decide(obs, outcome)
            self.learn()

    def keep(self) -> None:
        """Write the run's checkpoint. A state that cannot be saved is the agent's own failure."""
        if self._keep_at is None:
            return
        place = [self.decided, self._order and self._order.to_json()]
        try:
            self.save(self._keep_at, {PLACE_MEMBER: json.dumps(place)})
        except AgentError as error:
            self._failed(error)

    def _rehearse(self) -> bool:
        try:
            self.rehearsal.round()
        except AgentError as error:
            self._stop_rehearsing(error)
            return False
        return True

    def _stop_rehearsing(self, error: AgentError) -> None:
        # A rehearsal cannot go on past an error.
        self.rehearsal_steps = 0
        self._failed(error)

    def _blame(self, error: BaseException, task: str) -> AgentError:
        if isinstance(error, SystemExit):
            return AgentError(f"Agent {self.name} called exit() when it was to {task}.")
        return AgentError(f"Agent {self.name} failed to {task}: {describe_failure(error)}.")

    def _note_learned(self, first_time_ns: int, last_time_ns: int) -> None:
        first, last = self._learned_times or (first_time_ns, last_time_ns)
        self._learned_times = (min(first, first_time_ns), max(last, last_time_ns))

    def spans(self) -> list[Span]:
        """Return every stretch of ticks that the agent has learned from."""
        if not self._learned_times:
            return self.trained_on
        first, last = self._learned_times
        origin = {"market": self.terms.market, "synthetic": self.terms.synthetic}
        latest = Span(**origin, seed=self.settings.seed, first_time_ns=first, last_time_ns=last)
        return [*self.trained_on, latest]

    def save(self, path: Path, extras: Mapping[str, str] | None = None) -> None:
        try:
            state = self.agent.save_state()
        except Exception as error:
            raise AgentError(
                f"Agent {self.name} cannot save: {describe_failure(error)}."
            ) from error
        checkpoint = Checkpoint(
            agent=self.spec.kind,
            terms=self.terms,
            settings=chosen_settings(self.settings),
            trained_on=self.spans(),
            rehearsed_steps=self.rehearsal.steps,
            prepared=self.prepared,
            random_state=self.rng.bit_generator.state,
            state=state,
        )
        try:
            write_checkpoint(path, checkpoint, extras or {})
        except AgentError as error:
            raise AgentError(f"Agent {self.name} cannot save. {error}") from None


def load(checkpoint: str | Path) -> Agent:
    """Return a checkpoint's agent, frozen, at the costs that it was trained at."""
    spec = parse_agent(f"loaded={checkpoint}")
    if spec.checkpoint is None:
        raise InputError(f"{checkpoint} is no checkpoint. Make one with `tickdesk train`.")
    saved = read_checkpoint(spec.checkpoint)
    return Runner(spec, saved.terms, validate(Settings, saved.settings)).agent


def _read_place(path: Path) -> tuple[int | None, Order | None]:
    """Return the last tick that a kept agent decided, and the order that it gave."""
    try:
        with zipfile.ZipFile(path) as archive:
            decided, order, *greedy = json.loads(archive.read(PLACE_MEMBER))
        if greedy and order:
            # Checkpoint format 1 has the two lists of targets.
            plain = Order().to_json()
            order = plain | {"target": order, "greedy": plain | {"target": greedy[0]}}
        return decided, Order.from_json(order) if order else None
    except (KeyError, ValueError, TypeError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged, or was not written by this run. It was left as it is: "
            "restore a copy, or move it away to let the agent start afresh."
        ) from None


def _check_fits(path: Path, saved: Checkpoint, spec: AgentSpec, terms: Terms) -> None:
    if saved.agent != spec.kind and ".py" not in spec.kind:
        raise InputError(f"{path} holds a {saved.agent} agent, not a {spec.kind}.")
    theirs, ours = saved.terms.features, terms.features
    if theirs == ours:
        return
    differences = [
        f"{owner} has {', '.join(extra)}"
        for owner, names, others in (("the checkpoint", theirs, ours), ("the market", ours, theirs))
        if (extra := [name for name in names if name not in others])
    ]
    difference = "only " + "; only ".join(differences) if differences else "their order differs"
    raise InputError(
        f"{path} was trained on {saved.terms.market}, whose features differ from those of "
        f"{terms.market}: {difference}. Use --market {saved.terms.market}, or train again."
    )
