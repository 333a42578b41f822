"""The contract between an agent and the desk."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..simulator.support.kernels import Floats, Records
from ..simulator.core.observation import Observation
from ..simulator.settings import Settings
from ..simulator.core.terms import Terms


@dataclass(slots=True)
class Decision:
    """Targets are fractions of the largest position, from -1 to 1: one, or one per instrument.

    greedy is what the agent would have chosen without exploring; the difference is charged to
    its budget. memo is the agent's own, and comes back to it in the Step.
    """

    target: ArrayLike
    greedy: ArrayLike | None = None
    memo: Any = None


@dataclass(slots=True)
class Step:
    """One decision and what came of it. outcome holds an OUTCOME record per instrument."""

    obs: Observation
    decision: Decision
    outcome: Records
    next_obs: Observation

    @property
    def executed(self) -> Floats:
        """The position reached, which may not be the one asked for."""
        return self.outcome["target"]

    @property
    def reward(self) -> Floats:
        return self.outcome["pnl"] - self.outcome["penalty"]

    @property
    def terminal(self) -> Floats:
        """True only at a real ending. Where a run is merely cut off, bootstrap from next_obs."""
        return self.obs.quotes["closing"] > 0


class Agent(ABC):
    """Only `act` is required. terms, settings, rng and learning are set before `__init__` runs."""

    terms: Terms
    settings: Settings
    rng: np.random.Generator
    learning = True

    # How long to rehearse before trading and in `train`, and on how many markets at once.
    # None is as many as the desk has.
    rehearsal_steps = 0
    training_steps = 100_000
    rehearsal_markets: int | None = None
    # Whether it promises the same orders for the same seed.
    repeatable = True

    @classmethod
    def create(cls, terms: Terms, settings: Settings, rng: np.random.Generator) -> Self:
        # A subclass's __init__ thus needs no arguments and no call to super().
        agent = cls.__new__(cls)
        agent.terms, agent.settings, agent.rng = terms, settings, rng
        agent.__init__()
        return agent

    @abstractmethod
    def act(self, obs: Observation) -> Decision: ...

    def learn(self, step: Step) -> None:  # noqa: B027
        """Called once the next order is on its way, so that learning never delays acting."""

    def review(self) -> Iterator[int]:
        """Learn from the steps kept, when no more will come. Yield the samples of each update."""
        return iter(())

    def save_state(self) -> dict[str, Any]:
        """Return numbers, text, arrays and tensors, in lists and dictionaries."""
        return {}

    def load_state(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Take back what save_state returned."""

    def metrics(self) -> dict[str, float]:
        """Return any of: loss, policy_loss, td_error, entropy, epsilon, value, kl, updates."""
        return {}

    def predict(self, rows: ArrayLike) -> Floats:
        """Return greedy targets [n] for an environment's observations [n, features]."""
        raise NotImplementedError(f"{type(self).__name__} acts on Observations, not on bare rows")

    def learns(self) -> bool:
        return type(self).learn is not Agent.learn
