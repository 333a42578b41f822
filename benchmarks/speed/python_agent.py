"""The peers' rule as a user would write it, since the built-in `momentum` runs compiled."""

import numpy as np

from tickdesk.agents import Agent, Decision, Observation

AVERAGE_TICKS = 20


class Momentum(Agent):
    average = None

    def act(self, obs: Observation) -> Decision:
        mid = obs.mid.item()
        average = mid if self.average is None else self.average
        self.average = average + (mid - average) / AVERAGE_TICKS
        return Decision(np.array([(mid > self.average) - (mid < self.average)], float))
