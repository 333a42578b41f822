"""Where a learner's targets come from: the reward that was sampled, or counterfactuals.

Every learner's target is `rewards + discount · next values`. A source says which actions a
transition teaches, what each earned, and which next state each would have led to. All three are
[alternatives, batch].
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...simulator.support.kernels import Floats
from ..contract import Step
from ..models.pricing import Pricing, trade_cost
from .experience import Transitions, discounted_sums
from .spaces import greedy_value
from .states import HELD, QUADRATIC

# From states to their values, [batch], or to those of their actions, [actions, batch].
Values = Callable[[Floats], Floats]
AVERAGE_JITTER = 0.15


class Sampled:
    """The textbook: a transition teaches the action taken, by the ledger's reward alone.

    `recipe` names the learner's defaults and `critic` the form of a continuous learner's critic.
    A learner's values depend on the first `width` features, and a table's on `positions` too.
    """

    recipe = "sampled"
    # Whether the desk must trade at random even for a learner that explores by entropy.
    probes_costs = False

    def __init__(self, space: Any, rng: np.random.Generator) -> None:
        self.space, self.encoder, self.rng = space, space.encoder, rng
        self.pricing = Pricing(self.encoder)
        self.width = len(self.encoder.names)
        self.positions, self.critic = space.positions, space.critic
        self.enough_steps = space.enough_steps

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        return self.space.complete(step, after, batch)

    def observe(self, step: Step, states: Floats) -> bool:
        """Learn what a step shows of costs. Return whether they are far from what was believed."""
        return False

    def curve(self, states: Floats) -> Floats:
        """Return the factors of the costs that are known, and so are left out of values."""
        return np.zeros((HELD, states.shape[1]), np.float32)

    def costs(self, states: Floats) -> Floats:
        """Return what is subtracted from a learner's action values, [actions, batch]."""
        return self.space.costs(states, self.curve(states))

    def rewards(self, batch: Transitions) -> tuple[Floats, Floats]:
        """Return the actions that are taught, and what each earned before `costs`."""
        return batch.action[None], batch.reward[None]

    def next_values(self, batch: Transitions, actions: Floats, value: Values) -> Floats:
        return value(batch.next_states)[None]

    def greedy_values(
        self, batch: Transitions, actions: Floats, q: Values, epsilon: float = 0.0
    ) -> Floats:
        """Return max Q(s′, ·), or with an ε the mean under the ε-greedy policy."""
        return self.next_values(
            batch, actions, lambda states: greedy_value(q(states), self.costs(states), epsilon)
        )

    def followed_values(
        self, batch: Transitions, actions: Floats, q: Values, epsilon: float
    ) -> Floats:
        """Return Q(s′, a′) of the action that followed, or its expectation where none did."""
        return np.take_along_axis(
            q(batch.next_states), self.space.index(batch.next_action[None]), 0
        )

    def practice(self, states: Floats, actions: Floats) -> Floats:
        """Return the states in which an actor practises."""
        return states

    def path_rewards(self, batch: Transitions) -> Floats:
        """Return what the action taken earned after all costs, [batch]."""
        return batch.reward

    def advantages(
        self, batch: Transitions, gae: Floats, policy: Floats, decay: Floats, value: Values
    ) -> Floats:
        """Return a rollout's advantages, with as little of the market's luck in them as may be.

        policy is the space's summary of the policy that acted, and decay is γλ, [ticks, markets].
        """
        return gae

    def paid_detours(self, states: Floats, greedy: Floats, uniform: Floats) -> Floats:
        """Return the random actions that are worth paying for."""
        return self.space.random(states, uniform)


class Counterfactual(Sampled):
    """A price move does not depend on the agent, so one tick teaches every target.

    A learner values holding a target, from the market's features alone. The cost of getting
    there is known, and is subtracted outside.
    """

    recipe = "counterfactual"
    # Only a trade reveals its real cost, and a policy that believes the quotes may make none.
    probes_costs = True
    # How many times `next_values` shows a continuous learner the same market features.
    copies = 2
    # How far from the target taken a continuous learner is taught another.
    within = np.inf

    def __init__(self, space: Any, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self.width = self.encoder.market_width
        self.positions, self.critic = np.zeros(1, np.float32), "quadratic"

    def observe(self, step: Step, states: Floats) -> bool:
        return self.pricing.fit(step, states)

    def curve(self, states: Floats) -> Floats:
        return self.pricing.curve(states)

    def rewards(self, batch: Transitions) -> tuple[Floats, Floats]:
        actions = self.space.alternatives(batch.action, self.rng, self.within)
        return actions, self.earned(batch, actions)

    def earned(self, batch: Transitions, targets: Floats) -> Floats:
        return targets * (batch.move + self.pricing.payments(batch.states, targets))

    def next_values(self, batch: Transitions, actions: Floats, value: Values) -> Floats:
        # What is common to all targets cannot change a choice, so values are beside holding none.
        held = np.zeros((len(actions) + 1, len(batch.move)), np.float32)
        held[:-1] = actions
        values = value(self.after_holding(batch, held)).reshape(held.shape)
        return values[:-1] - values[-1]

    def after_holding(self, batch: Transitions, held: Floats) -> Floats:
        return self.encoder.holding(batch.next_states, held)

    def greedy_values(
        self, batch: Transitions, actions: Floats, q: Values, epsilon: float = 0.0
    ) -> Floats:
        states = batch.next_states
        values = self.space.values_if_held(states, self.curve(states), q(states), epsilon)
        return values - values[self.space.flat]

    def followed_values(
        self, batch: Transitions, actions: Floats, q: Values, epsilon: float
    ) -> Floats:
        return self.greedy_values(batch, actions, q, epsilon)

    def practice(self, states: Floats, actions: Floats) -> Floats:
        # Any position could have been held, so half of them are replaced by random ones.
        held = states[HELD].copy()
        held[::2] = actions[0, ::2]
        return self.encoder.holding(states, held[None])

    def path_rewards(self, batch: Transitions) -> Floats:
        cost = trade_cost(self.curve(batch.states), batch.states[HELD], batch.action)
        return self.earned(batch, batch.action) - cost

    def advantages(
        self, batch: Transitions, gae: Floats, policy: Floats, decay: Floats, value: Values
    ) -> Floats:
        return gae - policy * discounted_sums(batch.move.reshape(decay.shape), decay).ravel()

    def paid_detours(self, states: Floats, greedy: Floats, uniform: Floats) -> Floats:
        # Price moves are learned without trading. A small trade is enough to test the costs.
        return self.space.near(states, greedy, uniform)


class Lingering(Counterfactual):
    """Counterfactuals for a parent order whose impact outlasts a tick.

    Impact left over is k · (position − d), where d is a running mean of the position. Summed over
    an order, all of its cost is then k · (1 − decay) · target · (target − d) a tick, apart from a
    constant. That moves it from the known cost into the reward, with d as a feature.
    """

    # Next values are worked out for these targets, and lie on a parabola between them.
    KNOTS = np.array([[0], [0.5], [1]], np.float32)
    copies = 1
    # What was sold too early cannot be bought back, so one parabola fits only nearby targets.
    within = 0.2

    def __init__(self, space: Any, rng: np.random.Generator) -> None:
        super().__init__(space, rng)
        self._average, self._decay = self.encoder.row("average_position"), self.encoder.terms.decay
        self.critic, self.enough_steps = "local", 1_500_000

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        # On the path taken d follows the clock, and what it does by itself would never show.
        states = batch.states.copy()
        states[self._average] += self.rng.normal(0, AVERAGE_JITTER, len(batch.move))
        return batch._replace(states=states)

    def curve(self, states: Floats) -> Floats:
        curve = super().curve(states).copy()
        curve[QUADRATIC] = 0.0
        return curve

    def earned(self, batch: Transitions, targets: Floats) -> Floats:
        k = 2 * self.pricing.curve(batch.states)[QUADRATIC]
        impact = k * (1 - self._decay) * targets * (targets - batch.states[self._average])
        return super().earned(batch, targets) - impact

    def after_holding(self, batch: Transitions, held: Floats) -> Floats:
        states = super().after_holding(batch, held)
        average = self._decay * batch.states[self._average] + (1 - self._decay) * held
        states[self._average] = average.ravel()
        return states

    def greedy_values(
        self, batch: Transitions, actions: Floats, q: Values, epsilon: float = 0.0
    ) -> Floats:
        states = self.after_holding(batch, self.KNOTS.repeat(len(batch.move), axis=1))
        values = self.space.values_if_held(states, self.curve(states), q(states), epsilon)
        none, half, full = np.split(values - values[self.space.flat], len(self.KNOTS), axis=1)
        return none + actions * (
            4 * half - 3 * none - full + 2 * actions * (none + full - 2 * half)
        )
