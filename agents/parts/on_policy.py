"""The base of the policy-gradient learners: acting, rollouts and advantages."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats
from ..contract import Step
from ..models.pricing import CLOSING, HELD, move_cost
from .experience import Transitions
from .network import Network, Weights
from .neural import NeuralLearner
from .policies import Draw, Gaussian, Softmax
from .returns import discounted_sums, generalised_advantages

DESK_ROLLOUT_SAMPLES = 2_048


class Rollout(NamedTuple):
    """inputs and context: [rows, batch]. The rest: [batch].

    weight is 0 where the target was not the policy's own draw.
    """

    inputs: Tensor
    context: Tensor
    choice: Tensor
    log_chance: Tensor
    temperature: Tensor
    advantage: Tensor
    value_target: Tensor
    weight: Tensor

    def split(self, size: int) -> list["Rollout"]:
        columns = (field.split(size, dim=-1) for field in self)
        return [Rollout(*fields) for fields in zip(*columns, strict=True)]


class _Acted(NamedTuple):
    inputs: Tensor
    context: Floats
    known: Floats
    draw: Draw
    temperature: float


class PolicyLearner(NeuralLearner):
    on_policy = True
    rollout_ticks = 8
    rollout_samples = 8_192
    trace = 0.8
    # In rehearsal, random targets show the critic positions that the policy has given up.
    scatter = 1 / 12

    def __init__(self) -> None:
        super().__init__()
        kind = Softmax if self.settings.learning.policy == "discrete" else Gaussian
        self.policy = kind(self.pricing, self.counterfactual)
        everything = len(self.terms.features)
        self.actor_width = self.width if kind is Softmax else everything
        self.actor = self.add_network("actor", self.actor_width, self.policy.outputs)
        self.critic = self.add_network("critic", everything, 2) if self.has_critic() else None
        self.online = [network.online for network in self.networks.values()]
        if self.settings.rehearsal.steps == 0:
            self.rollout_samples = min(self.rollout_samples, DESK_ROLLOUT_SAMPLES)
        self._segments: dict[bool, list[tuple[Step, Transitions]]] = {False: [], True: []}
        self._pool: list[Rollout] = []
        self._pooled_samples = 0

    @abstractmethod
    def update(self, rollout: Rollout) -> None:
        """Improve the policy on a batch of its own recent draws."""

    def has_critic(self) -> bool:
        return True

    @property
    def temperature(self) -> float:
        """Both the softness of the policy and the weight of its entropy bonus."""
        return 0.02 + 0.18 / (1 + self.updates / self.recipe.cooling)

    @property
    def moves(self) -> tuple[tuple[Network, float], ...]:
        """Each network, with its learning rate."""
        rates = (self.rate * self.recipe.actor_pace, self.rate)
        return tuple(zip(self.networks.values(), rates, strict=False))

    def jump_chance(self, rehearsal: bool) -> float:
        return max(super().jump_chance(rehearsal), self.scatter * rehearsal)

    def greedy(self, rows: Floats, known: Floats) -> Floats:
        outputs = self.actor.average(self.inputs(rows, self.actor_width))
        return self.policy.mode(outputs, self.policy.context(known))

    def sample(self, rows: Floats, known: Floats, uniform: Floats) -> tuple[Floats, _Acted]:
        inputs, context = self.inputs(rows, rows.shape[1]), self.policy.context(known)
        outputs, temperature = self.actor.current(inputs[: self.actor_width]), self.temperature
        draw = self.policy.draw(outputs, context, temperature, uniform)
        return draw.target.copy(), _Acted(inputs, context, known, draw, temperature)

    def absorb(self, step: Step, batch: Transitions) -> None:
        if step.decision.memo is None:
            raise InputError("it learns only from its own actions. From a journal, train cql")
        segment = self._segments[step.obs.rehearsal]
        if segment and segment[-1][0].next_obs is not step.obs:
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

    def judge(
        self, part: Rollout, actor: Weights, critic: Weights | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return each sample's log chance, entropy and value under these weights."""
        outputs = actor(part.inputs[: self.actor_width])
        judged = self.policy.judge(outputs, part.context, part.temperature, part.choice)
        return *judged, self.value(critic, part.inputs)

    def value(self, critic: Weights | None, inputs: Tensor) -> Tensor:
        """A critic gives a level and a slope in the position, a product that ReLUs learn slowly."""
        if critic is None:
            return torch.zeros(inputs.shape[1])
        level, slope = critic(inputs).unbind(0)
        return torch.addcmul(level, slope, inputs[self.terms.columns["position"]])

    def losses(self, gain: Tensor, entropy: Tensor, values: Tensor, part: Rollout) -> Tensor:
        """Return the sum of the actor's and the critic's loss, given the objective per sample."""
        bonus = self.temperature * self.settings.exploration.entropy * (self.method == "entropy")
        per_sample = part.weight / len(part.weight)
        policy_loss = -torch.add(gain, entropy, alpha=bonus).dot(per_sample)
        value_loss = (values - part.value_target).square().dot(per_sample)
        loss = value_loss.item()
        self.note(loss=loss, td_error=loss**0.5, policy_loss=policy_loss.item())
        self.note(entropy=entropy.detach().mean(), value=values.detach().mean())
        return policy_loss + value_loss

    def _update_from_pool(self) -> None:
        pool, self._pool, self._pooled_samples = self._pool, [], 0
        fields = (torch.cat(parts, dim=-1) for parts in zip(*pool, strict=True))
        self.update(Rollout(*fields) if len(pool) > 1 else pool[0])
        self.updates += 1

    def _close(self, segment: list[tuple[Step, Transitions]]) -> None:
        """Work out a run of ticks' advantages, and add them to the pool."""
        steps, batches = zip(*segment, strict=True)
        segment.clear()
        acted: list[_Acted] = [step.decision.memo.detail for step in steps]
        figures = np.array([batch[2:] for batch in batches])
        action, _, move, reward, discount = figures.swapaxes(0, 1)
        drawn = np.array([tick.draw for tick in acted], np.float32).swapaxes(0, 1)
        asked, choice, log_chance, mean = drawn
        known = np.stack([tick.known for tick in acted], axis=1)
        own = np.array([step.decision.memo.sampled for step in steps])
        own &= self._filled_as_asked(asked, action, known)
        if self.counterfactual:
            reward = action * move - move_cost(known[:HELD], known[HELD], action)

        last = batches[-1].next_rows
        inputs = torch.cat([*(tick.inputs for tick in acted), self.inputs(last, last.shape[1])], 1)
        critic = self.critic.current if self.critic else None
        values = self.value(critic, inputs).numpy().reshape(-1, len(last))
        trace = np.full_like(discount, self.trace)
        if self.trace < 1:
            trace[:-1] *= own[1:]
        advantage = generalised_advantages(reward, discount, values, trace)
        value_target = advantage + values[:-1]
        if self.counterfactual:
            # Price moves do not depend on the action, so the luck in them is a fair baseline.
            advantage -= mean * discounted_sums(move, discount * trace)
        temperature = np.repeat([np.float32(tick.temperature) for tick in acted], len(last))
        fields = (choice, log_chance, temperature, advantage, value_target, own.astype(np.float32))
        context = torch.from_numpy(np.concatenate([tick.context for tick in acted], axis=1))
        columns = (torch.tensor(field.ravel()) for field in fields)
        self._pool.append(Rollout(inputs[:, : -len(last)], context, *columns))
        self._pooled_samples += own.size

    def _filled_as_asked(self, asked: Floats, action: Floats, known: Floats) -> Floats:
        """A late or refused order is not the policy's action. A cut or rounded one is."""
        reachable = asked.clip(*self.pricing.bounds(known[HELD], known[CLOSING]))
        return (
            np.abs(action - reachable) <= self.terms.lot_size / min(self.terms.max_position) + 1e-4
        )
