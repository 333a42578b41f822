"""The base of learners with networks, and of those among them that learn from replay."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ...simulator.support.plugins import load_class
from ..contract import Step
from .experience import ReplayBuffer, Transitions
from .learner import REHEARSAL_MARKETS, Learner
from .network import Network, layers
from .own_network import modules
from .states import FEATURES

SLOWEST_RATE = 0.02
REPLAY_CAPACITY = 262_144
OFFLINE_CAPACITY = 4_194_304
OFFLINE_PASSES = 12
# Without rehearsal, samples are dear, and each is replayed more often.
DESK_SAMPLES_PER_UPDATE = 128
REFILL_SAMPLES = 32_768


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The learning rate falls as 1 / (1 + age / halving), and a temperature by `cooling`.

    actor_ratio is an actor's learning rate over its critic's. momentum is Adam's β₁.
    """

    hidden: tuple[int, ...]
    batch: int
    rate: float
    halving: float
    cooling: float = 60.0
    actor_ratio: float = 1.0
    momentum: float = 0.9
    tau: float = 0.2


class NeuralLearner(Learner):
    # The defaults for each source of targets.
    recipes: ClassVar[dict[str, Recipe]]

    def __init__(self) -> None:
        super().__init__()
        recipe, chosen = self.recipes[self.source.recipe], self.settings.learning
        hidden, batch = tuple(chosen.hidden or recipe.hidden), chosen.batch or recipe.batch
        self.recipe = replace(recipe, hidden=hidden, batch=batch, rate=recipe.rate * chosen.rate)
        self.all_features = len(self.encoder.names)
        self._module = load_class(chosen.network, torch.nn.Module) if chosen.network else None
        self._revised_at = 0

    @property
    def age(self) -> int:
        """The updates since costs last turned out otherwise. Schedules start over from there."""
        return self.updates - self._revised_at

    def start_over(self) -> None:
        self._revised_at = self.updates

    def save_state(self) -> dict[str, Any]:
        return super().save_state() | {"revised_at": self._revised_at}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self._revised_at = state.get("revised_at", 0)

    @property
    def rate(self) -> float:
        return self.recipe.rate * max(1 / (1 + self.age / self.recipe.halving), SLOWEST_RATE)

    def add_network(self, name: str, inputs: int, outputs: int, twins: int = 0) -> Network:
        if self._module:
            weights = modules(self._module, inputs, outputs, self.rng, twins)
        else:
            weights = layers((inputs, *self.recipe.hidden, outputs), self.rng, twins)
        self.parts[name] = Network(weights, self.recipe.momentum)
        return self.parts[name]

    def inputs(self, states: Floats, width: int) -> Tensor:
        """Return the first `width` features, scaled."""
        # Memory of torch's own is always aligned alike, and sums then repeat to the last bit.
        inputs = torch.empty(width, states.shape[1])
        self.encoder.scaler.apply(states[FEATURES:], inputs.numpy())
        return inputs


class ReplayLearner(NeuralLearner):
    plans_impact = True

    def __init__(self) -> None:
        super().__init__()
        self.replay = ReplayBuffer(REPLAY_CAPACITY)
        rehearses = self.settings.rehearsal.steps != 0
        self.samples_per_update = REHEARSAL_MARKETS if rehearses else DESK_SAMPLES_PER_UPDATE
        self._fewest_samples = self.recipe.batch
        self._unspent_samples = 0

    @abstractmethod
    def update(self, batch: Transitions) -> None:
        """Take one gradient step."""

    def absorb(self, step: Step, batch: Transitions) -> None:
        # A journal's steps come account by account, so `review` waits for them all.
        if step.offline and not self.replay.added:
            self.replay.capacity = OFFLINE_CAPACITY
        self.replay.add(batch)
        if step.offline or len(self.replay) < self._fewest_samples:
            return
        self._unspent_samples += len(batch.action)
        while self._unspent_samples >= self.samples_per_update:
            self._unspent_samples -= self.samples_per_update
            self._update_from_replay()

    def review(self) -> Iterator[int]:
        for _ in range(OFFLINE_PASSES * len(self.replay) // self.recipe.batch):
            self._update_from_replay()
            yield self.recipe.batch

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        # The buffer is not saved, and a few new samples would overwrite what many taught.
        self._fewest_samples = max(min(self.steps, REFILL_SAMPLES), self.recipe.batch)

    def _update_from_replay(self) -> None:
        self.update(self.replay.sample(self.recipe.batch, self.rng))
        self.updates += 1
