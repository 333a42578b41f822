"""Discounted sums along a rollout. Arrays are [ticks, batch]."""

import numpy as np

from ...simulator.support.kernels import Floats, kernel


@kernel
def discounted_sums(terms: Floats, carry: Floats) -> Floats:
    """Return sums[t] = terms[t] + carry[t] · sums[t + 1]."""
    sums = terms.copy()
    for t in range(len(terms) - 2, -1, -1):
        for i in range(terms.shape[1]):
            sums[t, i] += carry[t, i] * sums[t + 1, i]
    return sums


def generalised_advantages(
    reward: Floats, discount: Floats, values: Floats, trace: Floats | float
) -> Floats:
    """Return GAE. values has one tick more, from which the rollout's cut is bootstrapped.

    trace is λ, or 0 where the following tick says nothing of this policy.
    """
    errors = reward + discount * values[1:] - values[:-1]
    return discounted_sums(errors, (discount * trace).astype(np.float32))
