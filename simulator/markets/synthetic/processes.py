"""The random processes of the reference markets, as paths and as grids for their solvers."""

import math

import numpy as np

from ...support.kernels import Floats, kernel

GRID_POINTS = 401
GRID_DEVIATIONS = 5.0


def persistence(half_life: float) -> float:
    return 0.5 ** (1 / half_life)


@kernel
def autoregress(state: Floats, keep: float, shock_size: float, shocks: Floats) -> Floats:
    """Return the path from `state` on, [ticks, instruments], and leave the next value in it."""
    path = np.empty(shocks.shape)
    for t in range(shocks.shape[0]):
        for i in range(shocks.shape[1]):
            path[t, i] = state[i]
            state[i] = keep * state[i] + shock_size * shocks[t, i]
    return path


def autoregressive_grid(keep: float, shock_size: float) -> tuple[Floats, Floats]:
    """Return the process's values on a grid, and the chance of moving from each to each."""
    deviation = shock_size / math.sqrt(1 - keep**2)
    grid = np.linspace(-GRID_DEVIATIONS, GRID_DEVIATIONS, GRID_POINTS) * deviation
    weights = np.exp(-0.5 * ((grid[None, :] - keep * grid[:, None]) / shock_size) ** 2)
    return grid, weights / weights.sum(axis=1, keepdims=True)


def nearest(grid: Floats, values: Floats) -> Floats:
    """Return the index of each value's nearest point on an even grid."""
    places = np.rint((values - grid[0]) / (grid[1] - grid[0]))
    return places.clip(0, len(grid) - 1).astype(np.intp)
