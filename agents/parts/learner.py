"""What every built-in learner does alike: explore within its means, make transitions, and save."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...simulator.core.observation import Observation
from ...simulator.core.tape import Tick
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats
from ...simulator.support.plugins import load_function
from ..built_in import is_built_in
from ..contract import Decision, Step
from ..scripted import Scriptable, Scripted
from .collaborators import choose_source
from .experience import Transitions, follows, transitions
from .exploration import NoiseSource, Pacer, annealed_epsilon
from .frozen import Features, Frozen, Greedy
from .layout import Layout
from .states import FEATURES, Encoder

REHEARSAL_MARKETS = 1_024


@dataclass(slots=True)
class Memo:
    """sampled marks the actions that came from the policy, and draw is how it drew them."""

    states: Floats
    actions: Floats
    greedy: Floats
    sampled: Floats
    draw: Any


class Learner(Scriptable):
    """A learner has two collaborators: `space`, its actions, and `source`, that of its targets."""

    rehearsal_markets = REHEARSAL_MARKETS
    methods: ClassVar[tuple[str, ...]] = ("entropy", "epsilon-greedy")
    on_policy = False
    # Whether it is fine enough to gain from seeing the impact that a parent order has left.
    plans_impact = False
    layout: Layout | None = None

    def __init__(self) -> None:
        learning, exploration = self.settings.learning, self.settings.exploration
        self.method = exploration.method or self.methods[0]
        if self.method not in self.methods:
            raise InputError(
                f"exploration.method {self.method} needs a learner of action values. "
                f"This one takes: {', '.join(self.methods)}"
            )
        self.layout = self.layout or self.choose_layout()
        self.encoder = Encoder(self.terms, self.layout)
        one_step = learning.actions == "steps"
        self.source = choose_source(self.encoder, self.continuous(), one_step, self.rng)
        self.space = self.source.space
        self.training_steps = min(type(self).training_steps, self.source.enough_steps)
        self.rehearsal_steps = min(type(self).rehearsal_steps, self.source.enough_steps // 2)
        self.gamma = learning.gamma if self.encoder.task.discounted else 1.0
        self.steps = self.updates = 0
        self.figures: dict[str, float] = {}
        # Each object whose state belongs in a checkpoint, by name.
        self.parts: dict[str, Any] = {"scaler": self.encoder.scaler, "pricing": self.source.pricing}
        self._reward = load_function(learning.reward) if learning.reward else None
        self._noise = NoiseSource(exploration.hold_ticks, self.rng)
        self._pacer = Pacer(exploration)
        # The last step on the account, and the last in rehearsal, each with its states.
        self._previous: dict[bool, tuple[Step, Floats]] = {}

    @abstractmethod
    def greedy(self, states: Floats) -> Floats:
        """Return the best actions, without noise or optimism."""

    @abstractmethod
    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, Any]:
        """Return the algorithm's own exploring actions, and what learning needs of the draw."""

    @abstractmethod
    def absorb(self, step: Step, batch: Transitions) -> None:
        """Learn from one step's transitions."""

    @abstractmethod
    def start_over(self) -> None:
        """Learn at full speed again, because costs have turned out otherwise."""

    def compiled_greedy(self) -> Greedy | None:
        """Return `greedy` as a compiled rule, if it has a form that one covers."""
        return None

    def choose_layout(self) -> Layout:
        return Layout.choose(self.terms, self.settings.learning, self.plans_impact)

    def continuous(self) -> bool:
        return False

    @property
    def epsilon(self) -> float:
        return annealed_epsilon(self.settings.exploration, self.steps)

    def random_rate(self, rehearsal: bool) -> float:
        """Return the chance of setting the policy aside for a random action."""
        if self.method == "epsilon-greedy":
            return max(self.epsilon, self.space.rehearsal_epsilon * rehearsal)
        return self.settings.exploration.epsilon_end * (self.source.probes_costs and not rehearsal)

    def act(self, obs: Observation) -> Decision:
        states = self.encoder.encode(obs)
        if obs.rehearsal:
            return self._explore_freely(obs, states)
        greedy = self._greedy_or_idle(states)
        if self.learning:
            return self._explore_within_budget(obs, states, greedy)
        return self.space.decision(obs, greedy)

    def learn(self, step: Step) -> None:
        states = self.encoder.encode(step.obs) if step.offline else step.decision.memo.states
        self.steps += len(step.outcome)
        self.encoder.scaler.fit(states[FEATURES:])
        if self.source.observe(step, states):
            self.start_over()
        before = self._previous.get(step.obs.rehearsal)
        self._previous[step.obs.rehearsal] = step, states
        if before and follows(step, before[0]):
            self.absorb(before[0], self._transitions(before[0], step, (before[1], states)))

    def script(self, tick: Tick) -> Scripted | None:
        return self.frozen(np.ones(len(self.terms.features)), lambda _, __, features: features)

    def frozen(self, factors: Floats, features: Features) -> Frozen | None:
        """Return the policy in compiled form, for a learner that only takes prices."""
        layout, built_in = self.encoder.layout, is_built_in(type(self))
        plain = layout.orders == "taking" and not (layout.format_1 and self.terms.max_order)
        if self.learning or not (built_in and plain and self.encoder.task.steady_scale):
            return None
        greedy = self.compiled_greedy() if self.updates else None
        return greedy and Frozen(greedy, self.source, factors, features)

    def predict(self, rows: ArrayLike) -> Floats:
        if self.encoder.layout.orders != "taking":
            raise NotImplementedError("A learner that rests orders needs the book, not bare rows")
        table = np.array(rows, np.float32, ndmin=2)
        if table.shape[1:] != (len(self.terms.features),) or not np.isfinite(table).all():
            raise InputError(
                f"predict takes finite rows of {len(self.terms.features)} features "
                f"({', '.join(self.terms.features)}). It was given shape {table.shape}."
            )
        states, scale = self.encoder.encode_rows(table)
        return self._greedy_or_idle(states) * scale

    def metrics(self) -> dict[str, float]:
        return self.figures | {"epsilon": self.random_rate(False), "updates": self.updates}

    def note(self, **figures: Any) -> None:
        """Keep the latest figures of learning, and count the losses that were not finite."""
        self.figures |= {name: float(value) for name, value in figures.items()}
        if not all(math.isfinite(self.figures[name]) for name in figures):
            self.figures["failed_updates"] = self.figures.get("failed_updates", 0) + 1

    def note_loss(self, loss: float, **figures: Any) -> None:
        """Note a mean squared error of values, with other figures."""
        self.note(loss=loss, td_error=loss**0.5, **figures)

    def save_state(self) -> dict[str, Any]:
        parts = {name: part.save_state() for name, part in self.parts.items()}
        progress = {"steps": self.steps, "updates": self.updates, "figures": self.figures}
        return parts | progress | {"layout": self.encoder.layout._asdict()}

    def load_state(self, state: dict[str, Any]) -> None:
        layout = Layout.of_format_1(self.terms, self.settings.learning)
        layout = Layout(**state["layout"]) if "layout" in state else layout
        if layout != self.layout:
            self.layout = layout
            self.__init__()
        for name, part in self.parts.items():
            part.load_state(state[name])
        self.steps, self.updates, self.figures = state["steps"], state["updates"], state["figures"]

    def _transitions(self, step: Step, after: Step, states: tuple[Floats, Floats]) -> Transitions:
        reward = self._own_reward(step) if self._reward else step.reward
        scale = self.encoder.task.scale(step.obs)
        batch = transitions(step, after, states, reward, scale, self.gamma)
        return self.source.complete(step, after, batch)

    def _own_reward(self, step: Step) -> Floats:
        assert self._reward
        reward = np.array(self._reward(step.outcome.copy()), np.float64)
        if reward.shape != step.outcome.shape or not np.isfinite(reward).all():
            raise InputError(
                "learning.reward must return a finite number for each instrument of the outcome, "
                f'such as outcome["pnl"]. It gave {reward!r:.80}'
            )
        return reward

    def _greedy_or_idle(self, states: Floats) -> Floats:
        return self.greedy(states) if self.updates else self.space.idle(states)

    def _explore_freely(self, obs: Observation, states: Floats) -> Decision:
        noise = self._noise.fresh(states.shape[1])
        actions, draw = self.sample(states, noise.policy)
        sampled = noise.trigger >= self.random_rate(True)
        if len(others := np.flatnonzero(~sampled)):
            actions[others] = self.space.random(states.take(others, axis=1), noise.pick[others])
        decision = self.space.decision(obs, actions)
        decision.memo = Memo(states, actions, actions, sampled, draw)
        return decision

    def _explore_within_budget(self, obs: Observation, states: Floats, greedy: Floats) -> Decision:
        noise = self._noise.held(len(greedy))
        # A policy gradient needs independent draws.
        uniform = self._noise.fresh(len(greedy)).policy if self.on_policy else noise.policy
        actions, draw = self.sample(states, uniform)
        if self.source.probes_costs and not (self.updates or self.on_policy):
            actions = greedy
        sampled = noise.trigger >= self.random_rate(False)
        actions = np.where(sampled, actions, self.source.paid_detours(states, greedy, noise.pick))
        if obs.budget_left < math.inf:
            # Judging a draw by its own price would bias a policy gradient, so assume the worst.
            tried = self.space.dearest(states) if self.on_policy else (actions,)
            charges = np.max([self.space.charges(obs, one, greedy) for one in tried], axis=0)
            affordable = self._pacer.affords(obs, charges)
            actions, sampled = np.where(affordable, actions, greedy), sampled & affordable
        decision = self.space.decision(obs, actions, greedy)
        decision.memo = Memo(states, actions, greedy, sampled, draw)
        return decision
