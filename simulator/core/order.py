"""All that an account asks for on one tick."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..support.kernels import Floats

BID, ASK = 0, 1
LADDER_ORDERS = 8


@dataclass(slots=True)
class Order:
    """target is [instruments]: the positions to take, or None to take nothing. They are fractions
    of the largest position, or of equity where `weights` is set.

    ladders is [instruments, side, orders, (price, size)]: every limit order that should rest.
    greedy is the order that the agent would have given without exploring, if that differs.
    """

    target: Floats | None = None
    weights: bool = False
    ladders: Floats | None = None
    greedy: "Order | None" = None

    def has_ladders_for(self, instruments: int) -> bool:
        shape = () if self.ladders is None else self.ladders.shape
        return shape in [(instruments, 2, depth + 1, 2) for depth in range(LADDER_ORDERS)]

    def to_json(self) -> dict[str, Any]:
        return {
            "target": None if self.target is None else self.target.tolist(),
            "weights": self.weights,
            "ladders": None if self.ladders is None else self.ladders.tolist(),
            "greedy": self.greedy and self.greedy.to_json(),
        }

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Order":
        target, ladders = (
            None if values[key] is None else np.array(values[key], np.float64)
            for key in ("target", "ladders")
        )
        greedy = values["greedy"] and cls.from_json(values["greedy"])
        return cls(target, values["weights"], ladders, greedy)
