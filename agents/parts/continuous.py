"""The base of the learners whose actor climbs a critic of continuous actions."""

from torch import Tensor

from ...simulator.support.kernels import Floats
from .critics import CRITICS
from .frozen import Greedy, by_actor
from .network import descend
from .neural import ReplayLearner
from .spaces import tanh


class ActorCritic(ReplayLearner):
    """The actor's first outputs are the greedy lean, before tanh."""

    rehearsal_steps = 1_000_000
    # The critics, and the actor's outputs for each dimension of an action.
    twins = actor_outputs = 1

    def __init__(self) -> None:
        super().__init__()
        outputs = self.actor_outputs * self.space.dimensions
        self.actor = self.add_network("actor", self.all_features, outputs)
        self.critic = CRITICS[self.critic_form()](self, self.twins)

    def continuous(self) -> bool:
        return True

    def critic_form(self) -> str:
        return self.source.critic

    def greedy(self, states: Floats) -> Floats:
        inputs = self.inputs(states, self.all_features)
        mean = self.actor.average.greedy_outputs(inputs)[: self.space.dimensions]
        return self.critic.greedy(states, inputs, tanh(mean))

    def compiled_greedy(self) -> Greedy | None:
        actor, critic = self.actor.average.arrays(), self.critic.network.average.arrays()
        if not (actor and critic and self.critic_form() == "quadratic"):
            return None
        return Greedy(by_actor, (*actor, *critic, self.twins))

    def descend(self, critic_loss: Tensor, actor_loss: Tensor) -> None:
        """Step both networks, and move the critic's target after it."""
        critic = self.critic.network
        rates = (critic, self.rate), (self.actor, self.rate * self.recipe.actor_ratio)
        descend(critic_loss + actor_loss, *rates)
        critic.update_target(self.recipe.tau)
        self.note_loss(critic_loss.item(), policy_loss=actor_loss.item(), value=-actor_loss.item())
