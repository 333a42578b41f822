"""DQN (Mnih et al., 2015): fit Q to r + γ · max Q_target(s′, ·) on replayed transitions."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...simulator.support.kernels import Floats
from ..parts.action_values import METHODS, ValuePolicy
from ..parts.experience import Transitions
from ..parts.frozen import Greedy, by_network
from ..parts.network import Weights, descend, pick
from ..parts.neural import Recipe, ReplayLearner

RECIPES = {
    "counterfactual": Recipe(
        hidden=(16, 16), batch=1_024, rate=0.02, halving=100, momentum=0.5, tau=0.8
    ),
    "sampled": Recipe(hidden=(32, 32), batch=512, rate=0.004, halving=2_000, tau=0.05),
    "fills": Recipe(hidden=(32, 32), batch=1_024, rate=0.02, halving=200, momentum=0.5, tau=0.8),
    "queues": Recipe(hidden=(16, 16), batch=1_024, rate=0.01, halving=300, momentum=0.7, tau=0.3),
}


class DQN(ReplayLearner):
    rehearsal_steps = 2_000_000
    training_steps = 12_000_000
    recipes = RECIPES
    methods = METHODS

    def __init__(self) -> None:
        super().__init__()
        self.q = self.add_network("q", self.source.width, len(self.space.actions))
        self.policy = ValuePolicy(self)

    def values(self, states: Floats, weights: Weights | None = None) -> Floats:
        """Return Q as [actions, batch], by default from the weights that act."""
        inputs = self.inputs(states, self.source.width)
        return self.supported((weights or self.q.average)(inputs).numpy())

    def supported(self, values: Floats) -> Floats:
        """Bar the actions of which too little is known. Online, there are none."""
        return values

    def greedy(self, states: Floats) -> Floats:
        values = self.q.average.greedy_outputs(self.inputs(states, self.source.width))
        return self.policy.greedy(states, self.supported(values))

    def compiled_greedy(self) -> Greedy | None:
        network, barred = self.q.average.arrays(), self.supported(np.zeros(len(self.space.actions)))
        return network and Greedy(by_network, (*network, barred))

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, None]:
        return self.policy.sample(states, self.values(states), uniform), None

    def update(self, batch: Transitions) -> None:
        values = self.q.online(self.inputs(batch.states, self.source.width))
        descend(self.loss(values, batch), (self.q, self.rate))
        self.q.update_target(self.recipe.tau)

    def loss(self, values: Tensor, batch: Transitions) -> Tensor:
        actions, rewards = self.source.rewards(batch)
        next_values = self.source.greedy_values(
            batch, actions, lambda states: self.values(states, self.q.target)
        )
        targets = torch.from_numpy(rewards + batch.discount * next_values)
        # Squared error, not Huber's: only the mean of a skewed price move is worth money.
        loss = functional.mse_loss(pick(values, self.space.index(actions)), targets)
        self.note_loss(loss.item(), value=next_values[:, 0].max())
        return loss
