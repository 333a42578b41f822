"""Acting on action values, for a table and a network alike."""

from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats
from .exploration import draw_indices
from .learner import Learner
from .sources import Values
from .spaces import argmax, nearest
from .states import HELD

METHODS = ("epsilon-greedy", "entropy", "optimistic")
BOLTZMANN_TEMPERATURE = 0.3
OPTIMISM_VISITS = 100.0


class ValuePolicy:
    """`visits` says how often each action was tried in such a state. By default it is counted
    for each position held.
    """

    def __init__(self, learner: Learner, visits: Values | None = None) -> None:
        self._learner, self._space, self._visits = learner, learner.space, visits
        self._tries = np.zeros((len(self._space.actions), len(self._space.positions)))
        learner.parts["tries"] = self

    def greedy(self, states: Floats, values: Floats) -> Floats:
        return self._space.actions[argmax(self._scores(states, values))]

    def sample(self, states: Floats, values: Floats, uniform: Floats) -> Floats:
        learner, scores = self._learner, self._scores(states, values)
        exploration = learner.settings.exploration
        if learner.method == "epsilon-greedy":
            return self._space.actions[argmax(scores)]
        if learner.method == "entropy":
            temperature = BOLTZMANN_TEMPERATURE * exploration.entropy * max(learner.epsilon, 1e-3)
            weights = np.exp((scores - scores.max(axis=0)) / temperature)
            return self._space.actions[draw_indices(weights, uniform)]
        # Each action starts out overvalued, and the excess fades as it is tried.
        held = nearest(self._space.positions, states[HELD])
        visits = self._visits(states) if self._visits else self._tries[:, held]
        excess = exploration.optimism / np.sqrt(1 + visits / OPTIMISM_VISITS)
        chosen = argmax(scores + excess.astype(np.float32))
        np.add.at(self._tries, (chosen, held), 1)
        return self._space.actions[chosen]

    def save_state(self) -> Floats:
        return self._tries

    def load_state(self, state: Any) -> None:
        self._tries[:] = state

    def _scores(self, states: Floats, values: Floats) -> Floats:
        return values - self._learner.source.costs(states)
