"""Conservative Q-learning (Kumar et al., 2020), for learning from a journal alone.

DQN's loss, plus weight · (logsumexp Q(s, ·) − Q(s, a in the data)), which lowers the value of
what the data does not show. An action that the data hardly ever holds is never chosen.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..contract import Step
from ..parts.experience import Transitions
from ..parts.layout import Layout
from ..parts.network import pick
from ..parts.spaces import BARRED
from .dqn import DQN

CONSERVATISM = 0.002
FEWEST_HOLDS = 10


class CQL(DQN):
    training_steps = 3_000_000

    def __init__(self) -> None:
        super().__init__()
        self.holds = np.zeros(len(self.space.actions), np.int64)

    def choose_layout(self) -> Layout:
        # A journal shows what was held, and not which action of a quoting learner led to it.
        learning = self.settings.learning
        taking = learning.model_copy(update={"orders": learning.orders or "taking"})
        return Layout.choose(self.terms, taking, self.plans_impact)

    def absorb(self, step: Step, batch: Transitions) -> None:
        self.holds += np.bincount(self.space.index(batch.action), minlength=len(self.holds))
        super().absorb(step, batch)

    def supported(self, values: Floats) -> Floats:
        unsupported = self.holds < FEWEST_HOLDS
        # Being flat needs no evidence.
        unsupported[self.space.flat] = False
        values[unsupported] = -BARRED
        return values

    def loss(self, values: Tensor, batch: Transitions) -> Tensor:
        in_data = pick(values, self.space.index(batch.action[None]))
        penalty = (torch.logsumexp(values, 0) - in_data).mean()
        return super().loss(values, batch) + CONSERVATISM * penalty

    def save_state(self) -> dict[str, Any]:
        return super().save_state() | {"holds": self.holds}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.holds[:] = state["holds"]
