"""A fitted forecast. It is arrays and names, so that using it needs no model library."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ....simulator.support.kernels import Floats, in_place
from .inputs import Column, Input, Panel


@dataclass(frozen=True, eq=False)
class Term:
    """The product of some inputs; that of none is 1, and stands for a steady drift.

    Given a table, it is the entry for the inputs' bins instead.
    """

    inputs: tuple[Input, ...] = ()
    edges: tuple[Floats, ...] = ()
    table: Floats | None = None

    def read(self, panel: Panel) -> Floats:
        if self.table is not None:
            return self.table[self.bins(panel)]
        if not self.inputs:
            return np.ones(panel.is_open.shape, np.float32)
        first = panel.read(self.inputs[0])
        return first * panel.read(self.inputs[1]) if self.inputs[1:] else first

    def bins(self, panel: Panel) -> tuple[Floats, ...]:
        pairs = zip(self.edges, self.inputs, strict=True)
        return tuple(edges.searchsorted(panel.read(source)) for edges, source in pairs)


@dataclass(frozen=True, eq=False)
class Forecast:
    """weights is [terms, outputs]. The first output is the next move, in volatilities.

    The others are what a learner plans on: the mean move over several ticks, and then what other
    horizons add to that, if anything. dispersion is the variance of a tick's sum of forecast times
    move, over what it would be if instruments were independent and of volatility 1.
    """

    terms: tuple[Term, ...]
    weights: Floats
    dispersion: float = 1.0

    @classmethod
    def of_nothing(cls) -> Self:
        return cls((), np.zeros((0, 2), np.float32))

    @property
    def horizons(self) -> int:
        return self.weights.shape[1] - 1

    @cached_property
    def reads_changes(self) -> bool:
        return any(source.column.memory for term in self.terms for source in term.inputs)

    def __call__(self, panel: Panel) -> Floats:
        """Return [ticks, instruments, outputs]."""
        outputs = np.zeros((*panel.is_open.shape, self.weights.shape[1]), np.float32)
        for place, term in enumerate(self.terms):
            _add(outputs, term.read(panel), self.weights, place)
        return outputs

    def with_horizons(self, horizons: int) -> Self:
        """Drop the last outputs, or add some that are always zero."""
        weights = np.pad(self.weights, ((0, 0), (0, horizons)))
        return replace(self, weights=weights[:, : horizons + 1].copy())

    def save_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        terms = []
        for term in state["terms"]:
            inputs = [Input(**one | {"column": Column(**one["column"])}) for one in term["inputs"]]
            terms.append(Term(**term | {"inputs": tuple(inputs)}))
        return cls(tuple(terms), state["weights"], state["dispersion"])


@in_place
def _add(outputs: Floats, values: Floats, weights: Floats, term: int) -> None:
    for t in range(values.shape[0]):
        for i in range(values.shape[1]):
            for output in range(weights.shape[1]):
                outputs[t, i, output] += values[t, i] * weights[term, output]
