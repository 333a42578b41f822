"""The forms that a critic of continuous actions takes. The source of targets names one."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..models.pricing import trade_cost
from .network import Weights, floored_log_softmax, pick
from .spaces import BARRED, better_of, parabola, trade_or_hold
from .states import HELD

if TYPE_CHECKING:
    from .neural import NeuralLearner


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
        taught = self._q(self.network.online, inputs, torch.from_numpy(actions))
        climbed = self._q(self.network.current, inputs, self._target(states, lean))
        return taught, climbed.min(0).values

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Floats:
        """Return the lowest Q of the lean among the target networks."""
        target = torch.from_numpy(self.space.action_of(states, lean.numpy())[None])
        return self._q(self.network.target, inputs, target).numpy().min(axis=0)

    def greedy(self, states: Floats, inputs: Tensor, lean: Floats) -> Floats:
        return self.space.action_of(states, lean)

    def _target(self, states: Floats, lean: Tensor) -> Tensor:
        """Return the lean's target as [1, batch], with gradients."""
        low, high = self.space.bounds(states)
        middle, reach = torch.from_numpy((high + low) / 2), torch.from_numpy((high - low) / 2)
        return torch.addcmul(middle, reach, lean)

    def _q(self, weights: Weights, inputs: Tensor, target: Tensor) -> Tensor:
        return weights(torch.cat([inputs, target])).squeeze(1)


class SlopedCritic(JointCritic):
    """The same network gives a level, and a slope in the target.

    A reward is a product of the target and a price move. ReLUs alone fit that too flat, and the
    actor then holds too little.
    """

    def sizes(self) -> tuple[int, int]:
        return self.source.width + 1, 2

    def greedy(self, states: Floats, inputs: Tensor, lean: Floats) -> Floats:
        # A smooth actor never holds exactly, and each twitch would pay the spread.
        low, high = self.space.bounds(states)
        options = trade_or_hold(states, low, high, lean[0])
        return better_of(states, self.source.curve(states), options, self._rate(inputs, options))

    def _rate(self, inputs: Tensor, options: Floats) -> Floats:
        """Return what the weights that act make of each of [options, batch]."""
        pairs = torch.cat([inputs.tile(len(options)), torch.from_numpy(options).view(1, -1)])
        level, slope = self.network.average.greedy_outputs(pairs).reshape(2, *options.shape)
        return level + slope * options

    def _q(self, weights: Weights, inputs: Tensor, target: Tensor) -> Tensor:
        level, slope = weights(torch.cat([inputs, target])).unbind(1)
        return torch.addcmul(level, slope, target)


class QuadraticCritic(SlopedCritic):
    """Holding a is worth slope · a + bend · a² more than holding nothing, less the known cost."""

    def sizes(self) -> tuple[int, int]:
        return self.source.width, 2

    def online(
        self, states: Floats, inputs: Tensor, actions: Floats, lean: Tensor
    ) -> tuple[Tensor, Tensor]:
        factors = self.network.online(inputs[: self.source.width])
        taught = self._worth(factors.unbind(1), torch.from_numpy(actions))
        believed = [*map(torch.from_numpy, factors.detach().numpy().mean(axis=0))]
        *curve, held = map(torch.from_numpy, (*self.source.curve(states), states[HELD]))
        target = self._target(states, lean)
        return taught, self._worth(believed, target) - trade_cost(curve, held, target)

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Floats:
        # States that differ only in the position have the same factors.
        target = self.space.action_of(states, lean.numpy())
        copies = target.reshape(self.source.copies, 1, -1)
        factors = self.network.target(inputs[: self.source.width, : copies.shape[2]]).numpy()
        worth = self._worth(factors.swapaxes(0, 1), copies).min(axis=1).ravel()
        return worth - trade_cost(self.source.curve(states), states[HELD], target)

    def _rate(self, inputs: Tensor, options: Floats) -> Floats:
        factors = self.network.average.greedy_outputs(inputs[: self.source.width])
        return self._worth(factors, options)

    def _worth(self, factors: Any, target: Any) -> Any:
        return parabola(factors, target)


class LocalCritic(QuadraticCritic):
    """A parabola that need not pass through zero, for a fit near the target taken."""

    def sizes(self) -> tuple[int, int]:
        return self.source.width, 3

    def _worth(self, factors: Any, target: Any) -> Any:
        # Centred and stretched, so that each factor matters about as much as the others.
        lean = 4 * target - 2
        return (factors[0] + parabola(factors[1:], lean) / 4) * (target > 0)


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

    def target(self, states: Floats, inputs: Tensor, lean: Tensor) -> Floats:
        chosen = self.space.index(self.space.action_of(states, lean.numpy()))[None]
        cost = np.take_along_axis(self.source.costs(states), chosen, 0)
        return (pick(self.network.target(inputs), chosen).numpy().min(axis=0) - cost)[0]

    def _blend(self, states: Floats, values: Tensor, lean: Tensor) -> Tensor:
        knots, costs = (
            torch.from_numpy(self.space.knots),
            torch.from_numpy(self.source.costs(states)),
        )
        # Half the squared distance to each knot, apart from what is common to all.
        nearness = (knots.T @ lean - knots.square().sum(0)[:, None] / 2) / self.space.blend**2
        logits = nearness - costs * (costs >= BARRED)
        weights = floored_log_softmax(logits).exp()
        return (weights * (values - costs * (costs < BARRED))).sum(0)


CRITICS = {
    "joint": JointCritic,
    "sloped": SlopedCritic,
    "quadratic": QuadraticCritic,
    "local": LocalCritic,
    "menu": MenuCritic,
}
