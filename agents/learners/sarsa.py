"""SARSA: Q-learning's table, moved towards the value of the next action taken."""

import numpy as np

from ...simulator.support.kernels import Floats
from ..parts.experience import Transitions
from ..parts.values import td_target
from .q_learning import QLearning


class Sarsa(QLearning):
    """Values the exploring policy itself: the next value is that of the next action taken.

    A target that was not held has no next action, so counterfactuals take its expectation.
    """

    training_steps = 4_000_000

    def targets(self, batch: Transitions, next_values: Floats) -> Floats:
        if self.counterfactual:
            return self.every_target(batch, next_values, self.jump_chance(True))
        taken = next_values[self.pricing.places(batch.next_action), np.arange(len(batch.rows))]
        return td_target(batch.reward, batch.discount, taken)
