"""`market.lags`: each feature's earlier values, as features of their own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.tape import Tape
from ..support.kernels import Floats


def with_lags(features: Sequence[str], lags: int) -> list[str]:
    return [*features, *(f"{name}_lag_{lag}" for lag in range(1, lags + 1) for name in features)]


class Lags:
    """Before a market's first tick, each feature is taken to have had its first value."""

    def __init__(self, lags: int) -> None:
        self._lags = lags
        self._past: Floats | None = None

    def add(self, tape: Tape) -> Tape:
        if not self._lags:
            return tape
        past = tape.features[:1].repeat(self._lags, axis=0) if self._past is None else self._past
        every = np.concatenate([past, tape.features])
        self._past = every[len(tape) :]
        shifted = [every[start : start + len(tape)] for start in range(self._lags, -1, -1)]
        return replace(tape, features=np.concatenate(shifted, axis=2))
