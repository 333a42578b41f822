"""SAC (Haarnoja et al., 2018): twin critics, a tanh-Gaussian actor, and a tuned entropy weight."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...simulator.support.kernels import Floats
from ..parts.continuous import ActorCritic
from ..parts.distributions import UNIT_NORMAL_ENTROPY, normal_from
from ..parts.experience import Transitions
from ..parts.network import mean
from ..parts.neural import Recipe

ALPHA_RANGE = (1e-4, 1.0)
ALPHA_RATE = 0.005
# Tensors, since torch takes longer to convert a number than to subtract it.
ONE, JUST_OVER_ONE = torch.tensor([1, 1 + 1e-6])
RECIPES = {
    "counterfactual": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.01, halving=120, actor_ratio=5, momentum=0.5, tau=0.5
    ),
    "sampled": Recipe(
        hidden=(32, 32), batch=1_024, rate=0.006, halving=400, actor_ratio=2, momentum=0.7, tau=0.3
    ),
    "fills": Recipe(
        hidden=(32, 32), batch=512, rate=0.02, halving=200, actor_ratio=2, momentum=0.5, tau=0.8
    ),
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
    """Return tanh(centre + deviation · noise), and its entropy less a unit normal's.

    That entropy stands for −log π(a | s), with noise² replaced by its mean.
    """
    centre, log_deviation = outputs.chunk(2)
    log_deviation = functional.hardtanh(log_deviation - ONE, -6.0, 1.0)
    lean = torch.addcmul(centre, log_deviation.exp(), noise).tanh()
    tanh_slope = torch.addcmul(JUST_OVER_ONE, lean, lean, value=-1)
    return lean, (log_deviation + tanh_slope.log()).sum(0)


class SAC(ActorCritic):
    training_steps = 4_000_000
    recipes = RECIPES
    twins = actor_outputs = 2

    def __init__(self) -> None:
        super().__init__()
        self.alpha, target_entropy = ENTROPIES[self.source.recipe]
        self.target_entropy = target_entropy + math.log(self.settings.exploration.entropy)

    def critic_form(self) -> str:
        form = self.source.critic
        return "sloped" if form == "joint" and not self.encoder.layout.format_1 else form

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, None]:
        outputs = self.actor.current(self.inputs(states, self.all_features))
        lean, _ = squashed_gaussian(outputs, normal_from(uniform, self.space.dimensions))
        return self.space.action_of(states, lean.numpy()), None

    def soft_value(self, noise: Floats, states: Floats) -> Floats:
        """Return min Q_target(s, a) − α · log π(a | s) for a drawn from the actor."""
        inputs = self.inputs(states, self.all_features)
        # A transition's alternative next states share its noise, which then cancels between them.
        shared = torch.from_numpy(np.hstack([noise] * (states.shape[1] // noise.shape[1])))
        lean, entropy = squashed_gaussian(self.actor.current(inputs), shared)
        return self.critic.target(states, inputs, lean) + self.alpha * entropy.numpy()

    def update(self, batch: Transitions) -> None:
        shape = (2, self.space.dimensions, len(batch.action))
        noise, next_noise = self.rng.standard_normal(shape, np.float32)
        actions, rewards = self.source.rewards(batch)
        next_values = self.source.next_values(batch, actions, partial(self.soft_value, next_noise))
        targets = torch.from_numpy(rewards + batch.discount * next_values)

        states = self.source.practice(batch.states, actions)
        inputs = self.inputs(states, self.all_features)
        lean, entropy = squashed_gaussian(self.actor.online(inputs), torch.from_numpy(noise))
        taught, climbed = self.critic.online(states, inputs, actions, lean)
        critic_loss = functional.mse_loss(taught, targets.expand_as(taught))
        actor_loss = -mean(climbed.add(entropy, alpha=self.alpha))
        self.descend(critic_loss, actor_loss)
        self.tune_alpha(mean(entropy.detach()).item() / len(lean) + UNIT_NORMAL_ENTROPY)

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
