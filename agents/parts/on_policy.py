"""The base of the policy-gradient learners: acting, rollouts and advantages."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats
from ..contract import Step
from .distributions import Draw, Gaussian, Softmax
from .experience import Transitions, discounted_sums, follows
from .frozen import Greedy, by_network
from .network import Network, Weights, mean
from .neural import NeuralLearner

DESK_ROLLOUT_SAMPLES = 2_048
_join = partial(np.concatenate, axis=-1)


class Rollout(NamedTuple):
    """inputs and context: [rows, batch]. The rest: [batch].

    mask is 0 where the action was not the policy's own draw.
    """

    inputs: Tensor
    context: Tensor
    choice: Tensor
    log_prob: Tensor
    temperature: Tensor
    advantage: Tensor
    value_target: Tensor
    mask: Tensor

    def split(self, size: int) -> list["Rollout"]:
        columns = (field.split(size, dim=-1) for field in self)
        return [Rollout(*fields) for fields in zip(*columns, strict=True)]

    def mean(self, per_sample: Tensor) -> Tensor:
        return per_sample.dot(self.mask / len(self.mask))


class _Acted(NamedTuple):
    inputs: Tensor
    context: Floats
    draw: Draw
    temperature: float


def generalised_advantages(
    reward: Floats, discount: Floats, values: Floats, gae_lambda: Floats | float
) -> Floats:
    """Return GAE as [ticks, markets]. values has one tick more, which bootstraps the cut."""
    errors = reward + discount * values[1:] - values[:-1]
    return discounted_sums(errors, (discount * gae_lambda).astype(np.float32))


class OnPolicyLearner(NeuralLearner):
    on_policy = True
    rollout_ticks = 8
    rollout_samples = 8_192
    gae_lambda = 0.8
    # In rehearsal, random actions show the critic positions that the policy has given up.
    rehearsal_epsilon = 1 / 12

    def __init__(self) -> None:
        super().__init__()
        self.distribution = (Gaussian if self.continuous() else Softmax)(self.source)
        self.actor = self.add_network("actor", self.distribution.inputs, self.distribution.outputs)
        self.critic = (
            self.add_network("critic", self.all_features, 2) if self.has_critic() else None
        )
        self.networks = [network for network in (self.actor, self.critic) if network]
        self.online = [network.online for network in self.networks]
        if self.settings.rehearsal.steps == 0:
            self.rollout_samples = min(self.rollout_samples, DESK_ROLLOUT_SAMPLES)
        self._segments: dict[bool, list[tuple[Step, Transitions]]] = {False: [], True: []}
        self._pool: list[Rollout] = []
        self._pooled_samples = 0

    @abstractmethod
    def update(self, rollout: Rollout) -> None:
        """Improve the policy on a batch of its own recent draws."""

    def continuous(self) -> bool:
        takes = self.encoder.layout.orders == "taking"
        return takes and self.settings.learning.policy == "continuous"

    def has_critic(self) -> bool:
        return True

    @property
    def temperature(self) -> float:
        return 0.02 + 0.18 / (1 + self.age / self.recipe.cooling)

    @property
    def entropy_weight(self) -> float:
        return self.temperature * self.settings.exploration.entropy * (self.method == "entropy")

    @property
    def rates(self) -> tuple[tuple[Network, float], ...]:
        """Each network, with its learning rate."""
        rates = (self.rate * self.recipe.actor_ratio, self.rate)
        return tuple(zip(self.networks, rates, strict=False))

    def random_rate(self, rehearsal: bool) -> float:
        return max(super().random_rate(rehearsal), self.rehearsal_epsilon * rehearsal)

    def greedy(self, states: Floats) -> Floats:
        outputs = self.actor.average.greedy_outputs(self.inputs(states, self.distribution.inputs))
        return self.distribution.mode(outputs, self.distribution.context(states))

    def compiled_greedy(self) -> Greedy | None:
        network = None if self.continuous() else self.actor.average.arrays()
        return network and Greedy(by_network, (*network, ()))

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, _Acted]:
        inputs, context = self.inputs(states, self.all_features), self.distribution.context(states)
        outputs = self.actor.current(inputs[: self.distribution.inputs])
        draw = self.distribution.draw(outputs, context, self.temperature, uniform)
        return draw.action.copy(), _Acted(inputs, context, draw, self.temperature)

    def absorb(self, step: Step, batch: Transitions) -> None:
        if step.offline:
            raise InputError("it learns only from its own actions. From a journal, train cql")
        segment = self._segments[step.obs.rehearsal]
        if segment and not follows(step, segment[-1][0]):
            self._close(segment)
        segment.append((step, batch))
        if len(segment) >= self.rollout_ticks:
            self._close(segment)
        if self._pooled_samples >= self.rollout_samples:
            self._update_from_pool()

    def review(self) -> Iterator[int]:
        for segment in filter(None, self._segments.values()):
            self._close(segment)
        if samples := self._pooled_samples:
            self._update_from_pool()
            yield samples

    def evaluate(
        self, rollout: Rollout, actor: Weights, critic: Weights | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each sample's log probability, entropy and value under these weights."""
        outputs = actor(rollout.inputs[: self.distribution.inputs])
        drawn = rollout.context, rollout.temperature, rollout.choice
        log_prob, entropy = self.distribution.log_prob(outputs, *drawn)
        values = self._value(critic, rollout.inputs)
        self.note(entropy=mean(entropy.detach()), value=mean(values.detach()))
        return log_prob, entropy, values

    def _value(self, critic: Weights | None, inputs: Tensor) -> Tensor:
        """A critic gives a level and a slope in the position, a product that ReLUs learn slowly."""
        if critic is None:
            return torch.zeros(inputs.shape[1])
        level, slope = critic(inputs).unbind(0)
        return torch.addcmul(level, slope, inputs[self.encoder.market_width])

    def _state_values(self, states: Floats) -> Floats:
        critic = self.critic and self.critic.current
        return self._value(critic, self.inputs(states, self.all_features)).numpy()

    def _update_from_pool(self) -> None:
        pool, self._pool, self._pooled_samples = self._pool, [], 0
        fields = (torch.cat(parts, dim=-1) for parts in zip(*pool, strict=True))
        self.update(Rollout(*fields) if len(pool) > 1 else pool[0])
        self.updates += 1

    def _close(self, segment: list[tuple[Step, Transitions]]) -> None:
        """Work out a run of ticks' advantages, and add them to the pool."""
        steps, batches = zip(*segment, strict=True)
        segment.clear()
        acted: list[_Acted] = [step.decision.memo.draw for step in steps]
        batch = Transitions(*map(_join, zip(*batches, strict=True)))
        draw = Draw(*map(_join, zip(*(tick.draw for tick in acted), strict=True)))
        own = _join([step.decision.memo.sampled for step in steps])
        own &= self.space.as_asked(batch.states, draw.action, batch.action)

        shape = (len(steps), len(batches[0].action))
        inputs = torch.cat([tick.inputs for tick in acted], 1)
        values = self._value(self.critic and self.critic.current, inputs).numpy().reshape(shape)
        values = np.vstack([values, self._state_values(batches[-1].next_states)])
        reward = self.source.path_rewards(batch).reshape(shape)
        discount = batch.discount.reshape(shape)
        gae_lambda = np.full(shape, self.gae_lambda, np.float32)
        if self.gae_lambda < 1:
            # What follows a random action says nothing of this policy.
            gae_lambda[:-1] *= own.reshape(shape)[1:]
        advantage = generalised_advantages(reward, discount, values, gae_lambda).ravel()
        value_target = advantage + values[:-1].ravel()
        decay = discount * gae_lambda
        advantage = self.source.advantages(
            batch, advantage, draw.summary, decay, self._state_values
        )

        context = _join([tick.context for tick in acted])
        temperature = np.repeat([tick.temperature for tick in acted], shape[1])
        fields = (context, draw.choice, draw.log_prob, temperature, advantage, value_target, own)
        tensors = (torch.tensor(field, dtype=torch.float32) for field in fields)
        self._pool.append(Rollout(inputs, *tensors))
        self._pooled_samples += own.size
