"""What every built-in learner does alike: scale, price, explore within its means, and save."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ...simulator.core.observation import Observation
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats
from ..contract import Agent, Decision, Step
from ..models.pricing import BARRED, CLOSING, HELD, Pricing
from .experience import Stream, Transitions
from .exploration import Noise, NoiseSource, Pacer, annealed_epsilon, draw_places
from .scaling import Scaler

REHEARSAL_MARKETS = 1_024


@dataclass(slots=True)
class Memo:
    """sampled marks the instruments whose target came from the policy. detail is the learner's."""

    sampled: Floats
    detail: Any


class Learner(Agent):
    """With counterfactuals, a learner values targets from the market's features, and the known
    cost is subtracted outside. Without, it also sees its position and learns from reward alone.
    """

    rehearsal_markets = REHEARSAL_MARKETS
    methods: ClassVar[tuple[str, ...]] = ("entropy", "epsilon-greedy")
    on_policy = False

    def __init__(self) -> None:
        terms, learning, exploration = self.terms, self.settings.learning, self.settings.exploration
        self.counterfactual = learning.counterfactuals
        self.gamma = 1.0 if terms.order_ticks else learning.gamma
        self.method = exploration.method or self.methods[0]
        if self.method not in self.methods:
            raise InputError(
                f"exploration.method {self.method} needs a learner of action values. "
                f"This one takes: {', '.join(self.methods)}"
            )
        market_width = terms.columns["position"]
        self.width = market_width if self.counterfactual else len(terms.features)
        self.scaler = Scaler(market_width)
        self.pricing = Pricing(terms, self.scaler, one_step=learning.actions == "steps")
        self.menu = self.pricing.menu
        self.steps = self.updates = 0
        self.figures: dict[str, float] = {}
        self._noise = NoiseSource(exploration.hold_ticks, self.rng)
        self._pacer = Pacer(exploration)
        self._streams = {rehearsal: Stream(self.gamma) for rehearsal in (False, True)}

    @abstractmethod
    def greedy(self, rows: Floats, known: Floats) -> Floats:
        """Return the best targets, without noise or optimism."""

    @abstractmethod
    def sample(self, rows: Floats, known: Floats, uniform: Floats) -> tuple[Floats, Any]:
        """Return the algorithm's own exploring targets, and any detail that learning needs."""

    @abstractmethod
    def absorb(self, step: Step, batch: Transitions) -> None:
        """Learn from one step's transitions."""

    @property
    def epsilon(self) -> float:
        return annealed_epsilon(self.settings.exploration, self.steps)

    def jump_chance(self, rehearsal: bool) -> float:
        """Return the chance of setting the policy aside for a random target."""
        if self.method == "epsilon-greedy":
            return self.epsilon
        # Only a trade reveals its real cost, and a policy that believes the quotes makes none.
        return self.settings.exploration.epsilon_end * (self.counterfactual and not rehearsal)

    def act(self, obs: Observation) -> Decision:
        self.pricing.read_quotes(obs)
        rows, count = obs.rows, len(obs.rows)
        known = self.pricing.known(rows)
        if obs.rehearsal:
            target, memo = self._explore(rows, known, self._noise.fresh(count), True)
            return Decision(target, memo=memo)
        greedy = self._greedy_or_held(rows, known)
        if not self.learning:
            return Decision(greedy)

        noise = self._noise.held(count)
        if self.on_policy:
            noise = noise._replace(choice=self._noise.fresh(count).choice)
        target, memo = self._explore(rows, known, noise, False, greedy)
        # Judging a sample by its own price would bias a policy gradient, so assume the worst.
        tried = self.pricing.bounds(known[HELD], known[CLOSING]) if self.on_policy else (target,)
        affordable = self._pacer.affords(obs, greedy, *tried)
        memo.sampled &= affordable
        return Decision(np.where(affordable, target, greedy), greedy, memo)

    def learn(self, step: Step) -> None:
        self.steps += len(step.outcome)
        self.scaler.fit(step.obs.rows)
        if self.counterfactual and not step.obs.rehearsal:
            self.pricing.read_quotes(step.obs)
            self.pricing.real_costs.fit(step)
        if ready := self._streams[step.obs.rehearsal].push(step):
            self.absorb(*ready)

    def predict(self, rows: ArrayLike) -> Floats:
        table = np.array(rows, np.float32, ndmin=2, order="C")
        if table.shape[1:] != (len(self.terms.features),) or not np.isfinite(table).all():
            raise InputError(
                f"predict takes finite rows of {len(self.terms.features)} features "
                f"({', '.join(self.terms.features)}). It was given shape {table.shape}."
            )
        return self._greedy_or_held(table, self.pricing.known(table))

    def metrics(self) -> dict[str, float]:
        return self.figures | {"epsilon": self.jump_chance(False), "updates": self.updates}

    def note(self, **figures: Any) -> None:
        """Keep the latest figures of learning, and count the losses that were not finite."""
        self.figures |= {name: float(value) for name, value in figures.items()}
        if not all(math.isfinite(self.figures[name]) for name in figures):
            self.figures["failed_updates"] = self.figures.get("failed_updates", 0) + 1

    def parts(self) -> dict[str, Any]:
        """Return, by name, each object whose state belongs in a checkpoint."""
        return {"scaler": self.scaler, "pricing": self.pricing}

    def save_state(self) -> dict[str, Any]:
        parts = {name: part.save_state() for name, part in self.parts().items()}
        return parts | {"steps": self.steps, "updates": self.updates, "figures": self.figures}

    def load_state(self, state: dict[str, Any]) -> None:
        for name, part in self.parts().items():
            part.load_state(state[name])
        self.steps, self.updates, self.figures = state["steps"], state["updates"], state["figures"]

    def _greedy_or_held(self, rows: Floats, known: Floats) -> Floats:
        return (self.greedy(rows, known) if self.updates else known[HELD]).astype(np.float64)

    def _explore(
        self, rows: Floats, known: Floats, noise: Noise, free: bool, greedy: Floats | None = None
    ) -> tuple[Floats, Memo]:
        target, detail = self.sample(rows, known, noise.choice)
        sampled = noise.jump >= self.jump_chance(free)
        (jumps,) = (~sampled).nonzero()
        if greedy is not None and self.counterfactual:
            # Price moves are learned without trading. A small trade is enough to test the costs.
            if not (self.updates or self.on_policy):
                target[:] = greedy
            gaps = np.where(noise.landing[jumps] < 0.5, -self.pricing.gap, self.pricing.gap)
            probes = (greedy[jumps] + gaps).clip(self.menu[0], self.menu[-1])
            target[jumps] = probes.clip(
                *self.pricing.bounds(known[HELD, jumps], known[CLOSING, jumps])
            )
        elif len(jumps):
            allowed = self.pricing.menu_costs(known.take(jumps, axis=1), priced=False) < BARRED
            target[jumps] = self.menu[draw_places(allowed.astype(np.float32), noise.landing[jumps])]
        return target.astype(np.float64), Memo(sampled, detail)
