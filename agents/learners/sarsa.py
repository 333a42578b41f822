"""SARSA: Q-learning's table, moved towards r + γ · Q(s′, a′) of the next action taken."""

import math

from ...simulator.support.kernels import Floats
from ..parts.experience import Transitions
from .q_learning import QLearning


class Sarsa(QLearning):
    training_steps = 4_000_000

    def next_values(self, batch: Transitions, actions: Floats) -> Floats:
        # An action that was not taken is followed by the policy's expectation. Its random share
        # fades to nothing, as a desk's does when the budget runs down.
        exploration = self.settings.exploration
        epsilon = exploration.epsilon_end * math.exp(-self.steps / exploration.anneal_steps)
        return self.source.followed_values(batch, actions, self.values, epsilon)
