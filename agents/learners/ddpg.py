"""DDPG (Lillicrap et al., 2016): a deterministic actor that climbs one critic."""

import torch
from torch.nn import functional

from ...simulator.support.kernels import Floats
from ..parts.continuous import ActorCritic
from ..parts.distributions import normal_from
from ..parts.experience import Transitions
from ..parts.network import mean
from ..parts.neural import Recipe

NOISE = 0.2
# Deep in tanh's tails the actor gets no gradient and could never come back.
SATURATION_PENALTY = 1e-4
RECIPES = {
    "counterfactual": Recipe(hidden=(32, 32), batch=1_024, rate=0.01, halving=200),
    "sampled": Recipe(hidden=(32, 32), batch=512, rate=0.002, halving=2_000, tau=0.05),
    "fills": Recipe(hidden=(32, 32), batch=512, rate=0.02, halving=200, momentum=0.5, tau=0.8),
    "queues": Recipe(hidden=(32, 32), batch=512, rate=0.01, halving=200, tau=0.3),
}


class DDPG(ActorCritic):
    training_steps = 2_000_000
    recipes = RECIPES

    def sample(self, states: Floats, uniform: Floats) -> tuple[Floats, None]:
        lean = self.actor.current(self.inputs(states, self.all_features)).tanh()
        noise = (
            NOISE * self.settings.exploration.entropy * normal_from(uniform, self.space.dimensions)
        )
        return self.space.action_of(states, (lean + noise).clamp(-1, 1).numpy()), None

    def next_value(self, states: Floats) -> Floats:
        inputs = self.inputs(states, self.all_features)
        return self.critic.target(states, inputs, self.actor.target(inputs).tanh())

    def update(self, batch: Transitions) -> None:
        actions, rewards = self.source.rewards(batch)
        targets = rewards + batch.discount * self.source.next_values(
            batch, actions, self.next_value
        )

        states = self.source.practice(batch.states, actions)
        inputs = self.inputs(states, self.all_features)
        outputs = self.actor.online(inputs)
        taught, climbed = self.critic.online(states, inputs, actions, outputs.tanh())
        critic_loss = functional.mse_loss(taught, torch.from_numpy(targets).expand_as(taught))
        actor_loss = mean(SATURATION_PENALTY * outputs.square() - climbed)
        self.descend(critic_loss, actor_loss)
        self.actor.update_target(self.recipe.tau)
