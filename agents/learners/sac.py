"""SAC (Haarnoja et al., 2018): twin critics, a tanh-Gaussian actor, and a tuned entropy weight."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...simulator.support.kernels import Floats
from ..parts.critics import CRITICS
from ..parts.distributions import UNIT_NORMAL_ENTROPY, normal_from
from ..parts.experience import Transitions
from ..parts.network import descend
from ..parts.neural import Recipe, ReplayLearner

ALPHA_RANGE = (1e-4, 1.0)
ALPHA_RATE = 0.005
RECIPES = {
    "counterfactual": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.01, halving=120, actor_ratio=5, momentum=0.5, tau=0.5
    ),
    "sampled": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.006, halving=400, actor_ratio=2, momentum=0.7, tau=0.3
    ),
    "fills": Recipe(hidden=(32, 32), batch=512, rate=0.01, halving=200, momentum=0.7, tau=0.3),
    "queues": Recipe(hidden=(32, 32), batch=512, rate=0.01, halving=200, momentum=0.7, tau=0.3),
}
# The first α, and the target entropy of each dimension. That is the usual -1, unless
# counterfactuals teach the critics without any noise.
ENTROPIES = {
    "counterfactual": (0.02, -5.0),
    "sampled": (0.05, -1.0),
    "fills": (0.02, -2.0),
    "queues": (0.05, -1.0),
}


def squashed_gaussian(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """Return tanh(mean + deviation · noise), and its entropy less a unit normal's.

    That entropy stands for −log π(a | s), with noise² replaced by its mean.
    """
    mean, log_deviation = outputs.chunk(2)
    log_deviation = (log_deviation - 1).clamp(-6.0, 1.0)
    lean = torch.addcmul(mean, log_deviation.exp(), noise).tanh()
    return lean, (log_deviation + (1 + 1e-6 - lean.square()).log()).sum(0)


class SAC(ReplayLearner):
    rehearsal_steps = 1_000_000
    training_steps = 4_000_000
    recipes = RECIPES

    def __init__(self) -> None:
        super().__init__()
        self.actor = self.add_network("actor", self.all_features, 2 * self.space.dimensions)
        self.critic = CRITICS[self.source.critic](self, twins=2)
        self.alpha, target_entropy = ENTROPIES[self.source.recipe]
        self.target_entropy = target_entropy + math.log(self.settings.exploration.entropy)

    def continuous(self) -> bool:
        return True

    def greedy(self, states: Floats) -> Floats:
        inputs = self.inputs(states, self.all_features)
        mean, _ = self.actor.average(inputs).chunk(2)
        return self.critic.greedy(states, inputs, mean.tanh())

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, None]:
        outputs = self.actor.current(self.inputs(states, self.all_features))
        lean, _ = squashed_gaussian(outputs, normal_from(uniform, self.space.dimensions))
        return self.space.action_of(states, lean.numpy()), None

    def soft_value(self, noise: Tensor, states: Floats) -> Floats:
        """Return min Q_target(s, a) − α · log π(a | s) for a drawn from the actor."""
        inputs = self.inputs(states, self.all_features)
        # A transition's alternative next states share its noise, which then cancels between them.
        noise = noise.tile(states.shape[1] // noise.shape[1])
        lean, entropy = squashed_gaussian(self.actor.current(inputs), noise)
        return (self.critic.target(states, inputs, lean) + self.alpha * entropy).numpy()

    def update(self, batch: Transitions) -> None:
        shape = (2, self.space.dimensions, len(batch.action))
        noise, next_noise = torch.from_numpy(self.rng.standard_normal(shape, np.float32))
        actions, rewards = self.source.rewards(batch)
        next_values = self.source.next_values(batch, actions, partial(self.soft_value, next_noise))
        targets = torch.from_numpy(rewards + batch.discount * next_values)

        states = self.source.practice(batch.states, actions)
        inputs = self.inputs(states, self.all_features)
        lean, entropy = squashed_gaussian(self.actor.online(inputs), noise)
        taught, climbed = self.critic.online(states, inputs, actions, lean)
        critic_loss = functional.mse_loss(taught, targets.expand_as(taught))
        actor_loss = -(climbed + self.alpha * entropy).mean()

        actor_rate = self.rate * self.recipe.actor_ratio
        descend(
            critic_loss + actor_loss, (self.critic.network, self.rate), (self.actor, actor_rate)
        )
        self.critic.network.update_target(self.recipe.tau)
        self.note_loss(critic_loss.item(), policy_loss=actor_loss.item(), value=-actor_loss.item())
        self.tune_alpha(entropy.detach().mean().item() / len(lean) + UNIT_NORMAL_ENTROPY)

    def tune_alpha(self, entropy: float) -> None:
        """Step log α towards the weight at which the policy has the target entropy."""
        self.note(entropy=entropy)
        if math.isfinite(entropy):
            shortfall = min(max(self.target_entropy - entropy, -1.0), 1.0)
            alpha = self.alpha * math.exp(ALPHA_RATE * shortfall)
            self.alpha = min(max(alpha, ALPHA_RANGE[0]), ALPHA_RANGE[1])

    def save_state(self) -> dict[str, Any]:
        return super().save_state() | {"entropy_weight": self.alpha}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.alpha = state["entropy_weight"]
