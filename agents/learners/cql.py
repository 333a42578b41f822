"""Conservative Q-learning, for learning from a journal alone.

DQN's loss, plus weight · (logsumexp Q(s, ·) − Q(s, a in the data)), which lowers the value of
what the data does not show. A target that the data hardly ever holds is never chosen.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..contract import Step
from ..models.pricing import BARRED
from ..parts.experience import Transitions
from .dqn import DQN

CONSERVATISM = 0.002
FEWEST_HOLDS = 10


class CQL(DQN):
    training_steps = 3_000_000

    def __init__(self) -> None:
        super().__init__()
        self.holds = np.zeros(len(self.menu), np.int64)

    def absorb(self, step: Step, batch: Transitions) -> None:
        self.holds += np.bincount(self.pricing.places(batch.action), minlength=len(self.menu))
        super().absorb(step, batch)

    def values(self, rows: Floats) -> Floats:
        return self._supported(super().values(rows))

    def next_values(self, batch: Transitions) -> Floats:
        return self._supported(super().next_values(batch))

    def loss(self, error: Tensor, values: Tensor, batch: Transitions) -> Tensor:
        return (
            error + CONSERVATISM * (torch.logsumexp(values, 0) - self.taken(values, batch)).mean()
        )

    def save_state(self) -> dict[str, Any]:
        return super().save_state() | {"holds": self.holds}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.holds[:] = state["holds"]

    def _supported(self, values: Floats) -> Floats:
        unsupported = self.holds < FEWEST_HOLDS
        # Being flat needs no evidence.
        unsupported[self.pricing.flat] = False
        values[unsupported] = -BARRED
        return values
