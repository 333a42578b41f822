"""Drives an agent through one account's ticks, the same way in rehearsal and on the desk."""

import numpy as np
from numpy.typing import ArrayLike

from ..simulator.support.kernels import Floats, Records
from ..simulator.support.errors import InputError
from ..simulator.core.observation import Observation
from ..simulator.support.plugins import describe_failure
from .contract import Agent, Decision, Step


class AgentError(InputError):
    """An agent's own code raised, or returned something that is no order."""


class Pilot:
    def __init__(self, name: str, agent: Agent) -> None:
        self.name = name
        self.agent = agent
        self._last: tuple[Observation, Decision] | None = None
        self._step: Step | None = None

    def decide(self, obs: Observation, outcome: Records | None) -> tuple[Floats, Floats]:
        """Return the target and the greedy target. outcome is that of the tick before, if any."""
        last, self._last, self._step = self._last, None, None
        if last and outcome is not None and last[0].tick + 1 == obs.tick:
            self._step = Step(*last, outcome, obs)
        try:
            decision = self.agent.act(obs)
            if not isinstance(decision, Decision):
                raise InputError(f"act() must return Decision(target=...), not {type(decision)}")
            target = greedy = _flat(decision.target, len(obs.rows))
            if decision.greedy is not None:
                greedy = _flat(decision.greedy, len(obs.rows))
        except Exception as error:
            raise self._blame(error, f"act at tick {obs.tick}") from error
        self._last = obs, decision
        return (target if self.agent.learning else greedy), greedy

    def learn(self) -> Step | None:
        """Teach the step that the last `decide` completed, and return it."""
        step, self._step = self._step, None
        if step is None or not self.agent.learning:
            return None
        self.teach(step)
        return step

    def teach(self, step: Step) -> None:
        try:
            self.agent.learn(step)
        except Exception as error:
            raise self._blame(error, f"learn at tick {step.obs.tick}") from error

    def _blame(self, error: Exception, task: str) -> AgentError:
        return AgentError(f"Agent {self.name} failed to {task}: {describe_failure(error)}.")


def _flat(values: ArrayLike, count: int) -> Floats:
    # A copy, so that an agent that reuses its array cannot change an order already given.
    array = np.array(values, np.float64)
    if array.ndim == 1:
        return array
    return array.ravel() if array.ndim else array.repeat(count)
