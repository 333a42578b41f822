"""The forms that a critic of continuous actions takes. The source of targets names one."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..models.pricing import trade_cost
from .network import Weights, pick
from .spaces import BARRED, between
from .states import HELD

if TYPE_CHECKING:
    from .neural import NeuralLearner

# How far a lean's blend reaches, in spacings of the knots.
BLEND = 0.5


class JointCritic:
    """The textbook's: one network of the features and the target together.

    Methods take `states`, their scaled `inputs`, and the actor's `lean`.
    """

    def __init__(self, learner: "NeuralLearner", twins: int) -> None:
        self.space = learner.space
        self.source: Any = learner.source
        self.network = learner.add_network("critic", *self.sizes(), twins=twins)

    def sizes(self) -> tuple[int, int]:
        return self.source.width + 1, 1

    def online(
        self, states: Floats, inputs: Tensor, actions: Floats, lean: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return each twin's Q of the actions taught, and Q of the lean as the actor climbs it.

        Gradients of the first reach the critic alone, and those of the second the actor alone.
        """
        taught = self._q(self.network.online, inputs, torch.from_numpy(actions[0]))
        return taught, self._q(self.network.current, inputs, self._target(states, lean)).amin(0)

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Tensor:
        """Return the lowest Q of the lean among the target networks."""
        return self._q(self.network.target, inputs, self._target(states, lean)).amin(0)

    def greedy(self, states: Floats, inputs: Tensor, lean: Tensor) -> Floats:
        return self.space.action_of(states, lean.numpy())

    def _target(self, states: Floats, lean: Tensor) -> Tensor:
        low, high = map(torch.from_numpy, self.space.bounds(states))
        return between(low, high, lean[0])

    def _q(self, weights: Weights, inputs: Tensor, target: Tensor) -> Tensor:
        return weights(torch.cat([inputs, target[None]])).squeeze(1)


class QuadraticCritic(JointCritic):
    """Holding a is worth slope · a + bend · a² more than holding nothing, less the known cost."""

    def sizes(self) -> tuple[int, int]:
        return self.source.width, 2

    def online(
        self, states: Floats, inputs: Tensor, actions: Floats, lean: Tensor
    ) -> tuple[Tensor, Tensor]:
        factors = self.network.online(inputs[: self.source.width])
        target = self._target(states, lean)
        curve, held = map(torch.from_numpy, (self.source.curve(states), states[HELD]))
        climbed = self._worth(factors.detach().mean(0), target) - trade_cost(curve, held, target)
        return self._worth(factors, torch.from_numpy(actions[0])), climbed

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Tensor:
        # States that differ only in the position have the same factors.
        copies = self.source.copies
        factors = self.network.target(inputs[: self.source.width, : len(lean[0]) // copies])
        factors = factors.tile(copies)
        target = self.space.action_of(states, lean.numpy())
        cost = trade_cost(self.source.curve(states), states[HELD], target)
        return self._worth(factors, torch.from_numpy(target)).amin(0) - torch.from_numpy(cost)

    def greedy(self, states: Floats, inputs: Tensor, lean: Tensor) -> Floats:
        # A smooth actor never holds exactly, and each twitch would pay the spread.
        target = self.space.action_of(states, lean.numpy())
        # A position that has drifted past the largest one may stay.
        held = states[HELD].clip(*self.space.bounds(states))
        drifted = (np.abs(states[HELD]) > 1) & (np.abs(held) == 1)
        options = np.stack([target, np.where(drifted, states[HELD], held)])
        factors = self.network.average(inputs[: self.source.width]).mean(0)
        cost = trade_cost(self.source.curve(states), states[HELD], options)
        trading, holding = self._worth(factors, torch.from_numpy(options)).numpy() - cost
        return np.where(trading > holding, *options)

    def _worth(self, factors: Tensor, target: Tensor) -> Tensor:
        slope, bend = factors.unbind(-2)
        return torch.addcmul(slope, bend, target) * target


class LocalCritic(QuadraticCritic):
    """A parabola that need not pass through zero, for a fit near the target taken."""

    def sizes(self) -> tuple[int, int]:
        return self.source.width, 3

    def _worth(self, factors: Tensor, target: Tensor) -> Tensor:
        level, slope, bend = factors.unbind(-2)
        # Centred and stretched, so that each factor matters about as much as the others.
        lean = 4 * target - 2
        return (level + torch.addcmul(slope, bend, lean) * lean / 4) * (target > 0)


class MenuCritic(JointCritic):
    """Gives the value of each discrete action. A lean is worth a blend of those near it."""

    def sizes(self) -> tuple[int, int]:
        return self.source.width, len(self.space.actions)

    def online(
        self, states: Floats, inputs: Tensor, actions: Floats, lean: Tensor
    ) -> tuple[Tensor, Tensor]:
        values = self.network.online(inputs)
        taught = pick(values, self.space.index(actions))
        return taught, self._blend(states, values.detach().mean(0), lean)

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Tensor:
        chosen = self.space.index(self.space.action_of(states, lean.numpy()))[None]
        cost = np.take_along_axis(self.source.costs(states), chosen, 0)
        return (pick(self.network.target(inputs), chosen).amin(0) - torch.from_numpy(cost))[0]

    def _blend(self, states: Floats, values: Tensor, lean: Tensor) -> Tensor:
        knots, costs = (
            torch.from_numpy(self.space.knots),
            torch.from_numpy(self.source.costs(states)),
        )
        # Half the squared distance to each knot, apart from what is common to all.
        nearness = (knots.T @ lean - knots.square().sum(0)[:, None] / 2) / (
            BLEND * self.space.spacing
        ) ** 2
        logits = nearness - costs * (costs >= BARRED)
        weights = logits.log_softmax(0).clamp(min=-30.0).exp()
        return (weights * (values - costs * (costs < BARRED))).sum(0)


CRITICS = {
    "joint": JointCritic,
    "quadratic": QuadraticCritic,
    "local": LocalCritic,
    "menu": MenuCritic,
}
