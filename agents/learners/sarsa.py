"""SARSA: Q-learning's table, moved towards r + γ · Q(s′, a′) of the next action taken."""

from ...simulator.support.kernels import Floats
from ..parts.experience import Transitions
from .q_learning import QLearning


class Sarsa(QLearning):
    training_steps = 4_000_000

    def next_values(self, batch: Transitions, actions: Floats) -> Floats:
        # An action that was not taken is followed by the policy's expectation. Its random share
        # fades as the square of time, like the rate at which a desk spends its budget.
        fading = min(self.settings.exploration.anneal_steps / self.steps, 1.0) ** 2
        return self.source.followed_values(batch, actions, self.values, self.epsilon * fading)
