"""An agent at its seat, with its rehearsal and its checkpoint. Backtest and desk both use it."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..simulator.support.kernels import Floats, Records
from ..simulator.support.errors import InputError
from ..simulator.core.observation import Observation
from ..simulator.support.plugins import describe_failure
from ..simulator.settings import Settings, validate
from ..simulator.support.randomness import random_stream
from ..simulator.core.tape import Tape
from ..simulator.core.terms import Terms
from .registry import AgentSpec, parse_agent
from .checkpoint import Checkpoint, Span, chosen_settings, read_checkpoint, write_checkpoint
from .contract import Agent, Step
from .pilot import AgentError, Pilot
from .rehearsal import Rehearsal


class Runner:
    """Call `prepare` once. Then, on each tick: `decide`, send the order, `learn`.

    A checkpoint in the spec runs frozen unless learning.keep_learning is set. `resume` is a
    checkpoint that this same runner saved earlier in the run, and it goes on as it was.
    """

    def __init__(
        self, spec: AgentSpec, terms: Terms, settings: Settings, resume: Path | None = None
    ) -> None:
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
        self._pilot = Pilot(spec.name, self.agent)
        self._learns = self.agent.learns()
        self.rehearsal = Rehearsal(spec.name, self.agent, terms, settings)
        steps = settings.rehearsal.steps
        self.rehearsal_steps = self.agent.rehearsal_steps if steps is None else steps
        if saved:
            self.rng.bit_generator.state = saved.random_state
            self.rehearsal.steps = saved.rehearsed_steps

    @property
    def learning(self) -> bool:
        return self._learns and self.agent.learning

    def freeze(self) -> None:
        """From now on act greedily and learn nothing."""
        self.agent.learning = False

    def prepare(self, report: Callable[[int, int], None] | None = None) -> None:
        """Rehearse before the first tick, reporting steps done and steps due."""
        due = self.rehearsal_steps if self.learning and not self.prepared else 0
        while self.rehearsal.steps < due and self.rehearsal.room():
            self.rehearsal.round()
            if report:
                report(self.rehearsal.steps, due)
        self.prepared = True

    def study(self, tapes: Iterable[Tape]) -> None:
        """Hand over a recorded market's past, for rehearsal."""
        assert self.rehearsal.seen is not None
        for tape in tapes:
            self.rehearsal.seen.add_tape(tape)
            self._note_learned(int(tape.times_ns[0]), int(tape.times_ns[-1]))

    def teach(self, step: Step) -> None:
        """Have the agent learn from a step that another took."""
        self._pilot.teach(step)
        self._note_learned(step.obs.time_ns, step.next_obs.time_ns)

    def decide(self, obs: Observation, outcome: Records | None) -> tuple[Floats, Floats]:
        """Return target and greedy, for execution to check. Raise AgentError if the agent does."""
        return self._pilot.decide(obs, outcome)

    def learn(self) -> None:
        step = self.last_step = self._pilot.learn() if self._learns else None
        if step is None:
            return
        self._note_learned(step.obs.time_ns, step.next_obs.time_ns)
        if self.rehearsal_steps:
            rehearsal = self.rehearsal
            if rehearsal.seen is not None:
                rehearsal.seen.add_observation(step.next_obs, step.obs, step.outcome)
            self._rehearsal_owed += self.settings.rehearsal.steps_per_tick
            while self._rehearsal_owed >= rehearsal.markets:
                self._rehearsal_owed -= rehearsal.markets
                if rehearsal.room():
                    rehearsal.round()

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
