"""Exploration noise, and pacing it to the budget."""

import math
from typing import NamedTuple

import numpy as np

from ...simulator.core.observation import Observation
from ...simulator.settings.learning import DEFAULT_BUDGET, ExplorationSettings
from ...simulator.support.kernels import Floats, kernel

# A tenth of the budget may go at once, and half of the rest within this many ticks.
PACE_TICKS = 2_000
OPENING_SHARE = 0.1


class Noise(NamedTuple):
    """Uniform draws, one per instrument: whether to act at random, how, and the policy's own."""

    trigger: Floats
    pick: Floats
    policy: Floats


class NoiseSource:
    def __init__(self, hold_ticks: int, rng: np.random.Generator) -> None:
        self._hold_ticks, self._rng = hold_ticks, rng
        self._held = np.empty((len(Noise._fields), 0), np.float32)

    def fresh(self, count: int) -> Noise:
        return Noise(*self._rng.random((len(Noise._fields), count), np.float32))

    def held(self, count: int) -> Noise:
        """Renew each instrument's draws only now and then: every change is a paid trade."""
        if self._held.shape[1] != count:
            self._held = np.array(self.fresh(count))
        renewed = self._rng.random(count) * self._hold_ticks < 1
        self._held = np.where(renewed, self.fresh(count), self._held)
        return Noise(*self._held)


class Pacer:
    """Spreads the budget over a run of unknown length."""

    def __init__(self, settings: ExplorationSettings) -> None:
        self._budget = DEFAULT_BUDGET if settings.budget is None else settings.budget
        self._renewed_at = 0
        self._left = math.inf

    def affords(self, obs: Observation, charges: Floats) -> Floats:
        """Return the instruments on which the charge for exploring may be paid."""
        if obs.budget_left > self._left:
            self._renewed_at = obs.tick
        self._left = obs.budget_left
        ticks = obs.tick - self._renewed_at
        allowed = self._budget * (ticks + OPENING_SHARE * PACE_TICKS) / (ticks + PACE_TICKS)
        on_pace = self._budget - obs.budget_left < allowed
        return _within(charges, obs.budget_left if on_pace else 0.0)


def annealed_epsilon(settings: ExplorationSettings, steps: int) -> float:
    share = min(steps / settings.anneal_steps, 1.0)
    return settings.epsilon_start + share * (settings.epsilon_end - settings.epsilon_start)


@kernel
def draw_indices(weights: Floats, uniform: Floats) -> Floats:
    """Draw from each column of weights [actions, batch], with one uniform number each."""
    # A kernel that calls an array's sum or max makes numba import SciPy on loading it.
    totals = np.zeros(len(uniform), weights.dtype)
    for weight in weights:
        totals += weight
    left = uniform * totals
    indices = np.zeros(len(uniform), np.intp)
    for action in range(len(weights)):
        weight = weights[action]
        for i in range(len(left)):
            indices[i] = action if (left[i] >= 0) & (weight[i] > 0) else indices[i]
            left[i] -= weight[i]
    return indices


@kernel
def _within(charges: Floats, left: float) -> Floats:
    affordable = np.empty(len(charges), np.bool_)
    for i, charge in enumerate(charges):
        affordable[i] = charge <= left
        left -= charge * affordable[i]
    return affordable
