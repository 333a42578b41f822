"""SARSA: Q-learning's table, moved towards r + γ · Q(s′, a′) of the next action taken."""

from ...simulator.support.kernels import Floats
from ..parts.experience import Transitions
from .q_learning import QLearning


class Sarsa(QLearning):
    training_steps = 4_000_000

    def next_values(self, batch: Transitions, actions: Floats) -> Floats:
        return self.source.followed_values(batch, actions, self.values, self.random_rate(True))
