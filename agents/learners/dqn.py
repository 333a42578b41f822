"""DQN: fit a network to r + γ · max Q_target(s′, ·) on replayed transitions."""

import torch
from torch import Tensor
from torch.nn import functional

from ...simulator.support.kernels import Floats
from ..parts.experience import Transitions
from ..parts.network import descend
from ..parts.neural import Recipe, ReplayLearner
from ..parts.values import ValueLearner


class DQN(ValueLearner, ReplayLearner):
    rehearsal_steps = 2_000_000
    training_steps = 12_000_000
    with_counterfactuals = Recipe(
        hidden=(16, 16), batch=1_024, rate=0.02, halving=100, momentum=0.5, target_share=0.8
    )
    textbook = Recipe(hidden=(32, 32), batch=512, rate=0.004, halving=2_000, target_share=0.05)

    def __init__(self) -> None:
        super().__init__()
        self.q = self.add_network("q", self.width, len(self.menu))

    def values(self, rows: Floats) -> Floats:
        return self.q.average(self.inputs(rows)).numpy()

    def update(self, batch: Transitions) -> None:
        next_values = self.next_values(batch)
        values = self.q.online(self.inputs(batch.rows))
        if self.counterfactual:
            fitted, targets = values, self.every_target(batch, next_values)
        else:
            fitted, targets = self.taken(values, batch), self.best_next(batch, next_values)[None]
        # Squared error, not Huber's: only the mean of a skewed price move is worth money.
        error = functional.mse_loss(fitted, torch.from_numpy(targets))
        descend(self.loss(error, values, batch), (self.q, self.rate))
        self.q.move_target(self.recipe.target_share)
        loss = error.item()
        self.note(loss=loss, td_error=loss**0.5, value=next_values[:, 0].max())

    def next_values(self, batch: Transitions) -> Floats:
        return self.q.target(self.inputs(batch.next_rows)).numpy()

    def taken(self, values: Tensor, batch: Transitions) -> Tensor:
        return values.gather(0, torch.from_numpy(self.pricing.places(batch.action)[None]))

    def loss(self, error: Tensor, values: Tensor, batch: Transitions) -> Tensor:
        return error
