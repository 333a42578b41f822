"""Acting on action values and backing them up, for a table and a network alike."""

from abc import abstractmethod
from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats
from ..models.pricing import HELD, best_places, policy_value
from .experience import Transitions
from .exploration import draw_places
from .learner import Learner

BOLTZMANN_TEMPERATURE = 0.3
OPTIMISM_VISITS = 100.0


def td_target(reward: Any, discount: Any, next_value: Any) -> Any:
    return reward + discount * next_value


class ValueLearner(Learner):
    methods = ("epsilon-greedy", "entropy", "optimistic")

    def __init__(self) -> None:
        super().__init__()
        self.tries = Tries(len(self.menu))

    @abstractmethod
    def values(self, rows: Floats) -> Floats:
        """Return each target's value in reward units, [menu, batch], before any known cost."""

    def costs(self, known: Floats) -> Floats:
        return self.pricing.menu_costs(known, priced=self.counterfactual)

    def greedy(self, rows: Floats, known: Floats) -> Floats:
        return self.menu[best_places(self.values(rows) - self.costs(known))]

    def sample(self, rows: Floats, known: Floats, uniform: Floats) -> tuple[Floats, None]:
        exploration = self.settings.exploration
        if self.method == "epsilon-greedy":
            return self.greedy(rows, known), None
        scores = self.values(rows) - self.costs(known)
        if self.method == "entropy":
            temperature = BOLTZMANN_TEMPERATURE * exploration.entropy * max(self.epsilon, 1e-3)
            weights = np.exp((scores - scores.max(axis=0)) / temperature)
            return self.menu[draw_places(weights, uniform)], None
        # Each move starts out overvalued, and the excess fades as it is tried.
        held = self.pricing.places(known[HELD])
        excess = exploration.optimism / np.sqrt(1 + self.times_tried(rows, held) / OPTIMISM_VISITS)
        places = best_places(scores + excess.astype(np.float32))
        np.add.at(self.tries.counts, (places, held), 1)
        return self.menu[places], None

    def times_tried(self, rows: Floats, held: Floats) -> Floats:
        """Return how often each target was tried in such a state, [menu, batch]."""
        return self.tries.counts[:, held]

    def every_target(self, batch: Transitions, next_values: Floats, epsilon: float = 0.0) -> Floats:
        """Return the backup of each target that could have been held, [menu, batch]."""
        after = self.pricing.best_afterwards(
            next_values, self.pricing.known(batch.next_rows), epsilon
        )
        # What is common to all targets cannot change a choice, and would only be more to learn.
        after -= after[self.pricing.flat].copy()
        return td_target(self.menu[:, None] * batch.move, batch.discount, after)

    def best_next(self, batch: Transitions, next_values: Floats) -> Floats:
        """Return the backup of the action taken, from its reward and the best next value."""
        costs = self.costs(self.pricing.known(batch.next_rows))
        return td_target(batch.reward, batch.discount, policy_value(next_values, costs, 0.0))

    def parts(self) -> dict[str, Any]:
        return super().parts() | {"tries": self.tries}


class Tries:
    """How often optimism has chosen each target from each position."""

    def __init__(self, targets: int) -> None:
        self.counts = np.zeros((targets, targets))

    def save_state(self) -> Floats:
        return self.counts

    def load_state(self, state: Floats) -> None:
        self.counts[:] = state
