"""The base of DDPG and SAC: an actor that climbs replayed critics of continuous targets."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.kernels import Floats
from ..models.pricing import CLOSING, HELD, move_cost
from .experience import Transitions
from .network import Weights, descend
from .neural import ReplayLearner
from .values import td_target


class ActorCritic(ReplayLearner):
    """With counterfactuals a critic gives slope · a + bend · a², the worth of holding a rather
    than nothing, and the known cost is subtracted outside. Without, it takes a as an input.
    """

    critics: int
    actor_outputs: int

    def __init__(self) -> None:
        super().__init__()
        self.everything = len(self.terms.features)
        self.actor = self.add_network("actor", self.everything, self.actor_outputs)
        shape = (self.width, 2) if self.counterfactual else (self.everything + 1, 1)
        self.critic = self.add_network("critic", *shape, twins=self.critics)

    @abstractmethod
    def choose(self, outputs: Tensor, shock: Tensor) -> tuple[Tensor, Tensor]:
        """Return a lean from -1 to 1 for the actor's outputs, and a bonus to add to its value."""

    @property
    @abstractmethod
    def next_actor(self) -> Weights:
        """The actor whose choice at the next tick is backed up."""

    def greedy(self, rows: Floats, known: Floats) -> Floats:
        inputs = self.inputs(rows, self.everything)
        target = self.order_for(self.actor.average(inputs)[0].tanh(), known)
        if not self.counterfactual:
            return target
        # A smooth actor never holds exactly, and each twitch would pay the spread.
        held = known[HELD].clip(*self.pricing.bounds(known[HELD], known[CLOSING]))
        options = np.stack([target, held])
        shape = self.critic.average(inputs[: self.width]).mean(0)
        worth = _quadratic(shape, torch.from_numpy(options)).numpy()
        trading, holding = worth - move_cost(known[:HELD], known[HELD], options)
        return np.where(trading > holding, target, held)

    def order_for(self, lean: Tensor, known: Floats) -> Floats:
        return self.target_of(lean.numpy(), known[HELD], known[CLOSING])

    def target_of(self, lean: Any, held: Any, closing: Any) -> Any:
        low, high = self.pricing.bounds(held, closing)
        return low + (high - low) * (0.5 * lean + 0.5)

    def update(self, batch: Transitions) -> None:
        inputs = self.inputs(batch.rows, self.everything)
        known = torch.from_numpy(self.pricing.known(batch.rows))
        shocks = torch.from_numpy(self.rng.standard_normal((2, len(batch.rows)), np.float32))
        if self.counterfactual:
            tried, wanted = self._counterfactual_targets(batch, shocks[1])
            # Any position could have been held here, so the actor practises on others too.
            known[HELD, ::2] = inputs[self.width, ::2] = tried[::2]
            shape = self.critic.online(inputs[: self.width])
            fitted = _quadratic(shape, tried)
        else:
            wanted, shape = self._textbook_targets(batch, shocks[1]), None
            fitted = self._judge(self.critic.online, inputs, torch.from_numpy(batch.action))
        critic_loss = torch.nn.functional.mse_loss(fitted, wanted.expand_as(fitted))

        lean, bonus = self.choose(self.actor.online(inputs), shocks[0])
        target = self.target_of(lean, known[HELD], known[CLOSING])
        if shape is None:
            value = self._judge(self.critic.current, inputs, target).amin(0)
        else:
            value = _quadratic(shape.detach().mean(0), target) - move_cost(
                known[:HELD], known[HELD], target
            )
        actor_loss = -(value + bonus).mean()

        rate = self.rate
        descend(
            critic_loss + actor_loss,
            (self.critic, rate),
            (self.actor, rate * self.recipe.actor_pace),
        )
        self.critic.move_target(self.recipe.target_share)
        loss, policy_loss = critic_loss.item(), actor_loss.item()
        self.note(loss=loss, td_error=loss**0.5, policy_loss=policy_loss, value=-policy_loss)

    def _judge(self, critic: Weights, inputs: Tensor, target: Tensor) -> Tensor:
        return critic(torch.cat([inputs, target[None]])).squeeze(1)

    def _textbook_targets(self, batch: Transitions, shock: Tensor) -> Tensor:
        inputs = self.inputs(batch.next_rows, self.everything)
        known = torch.from_numpy(self.pricing.known(batch.next_rows))
        lean, bonus = self.choose(self.next_actor(inputs), shock)
        target = self.target_of(lean, known[HELD], known[CLOSING])
        value = self._judge(self.critic.target, inputs, target).amin(0) + bonus
        return torch.from_numpy(td_target(batch.reward, batch.discount, value.numpy()))

    def _counterfactual_targets(self, batch: Transitions, shock: Tensor) -> tuple[Tensor, Tensor]:
        """Return a random position for each transition, and what it was worth beside none."""
        count = len(batch.rows)
        tried = self.rng.uniform(0 if self.terms.order_ticks else -1, 1, count).astype(np.float32)
        held = torch.from_numpy(np.stack([tried, np.zeros_like(tried)]))
        inputs = self.inputs(batch.next_rows, self.everything)
        known = torch.from_numpy(self.pricing.known(batch.next_rows))
        both = torch.cat([inputs, inputs], 1)
        both[self.width] = held.view(-1)
        lean, bonus = self.choose(self.next_actor(both).view(-1, 2, count), shock)
        target = self.target_of(lean, held, known[CLOSING])
        shape = self.critic.target(inputs[: self.width])[:, :, None]
        value = _quadratic(shape.transpose(1, 2), target).amin(0)
        value = (value - move_cost(known[:HELD], held, target) + bonus).numpy()
        wanted = td_target(tried * batch.move, batch.discount, value[0] - value[1])
        return held[0], torch.from_numpy(wanted)


def _quadratic(shape: Tensor, target: Tensor) -> Tensor:
    slope, bend = shape.unbind(-2)
    return torch.addcmul(slope, bend, target) * target
