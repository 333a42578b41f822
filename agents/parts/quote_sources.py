"""Where the targets of a learner that rests orders come from, with counterfactuals on."""

import numpy as np

from ...simulator.support.kernels import Floats, kernel
from .experience import Transitions
from .sources import Sampled, Values
from .states import HELD, RISK

# In volatilities. An action must beat resting at the best price by this much, or noise in its
# value would keep giving up the place in the queue.
MARGIN = 0.05


class PricedQuotes(Sampled):
    """A place in a queue is known only to the order that held it, so rewards are sampled.

    The cost of crossing is known, and is subtracted outside.
    """

    recipe = "queues"

    def costs(self, states: Floats) -> Floats:
        unusual = (self.space.actions != self.space.BEST)[:, None]
        return self.space.costs(states, states[:HELD]) + unusual * (MARGIN * states[HELD])

    def rewards(self, batch: Transitions) -> tuple[Floats, Floats]:
        actions = batch.action[None]
        costs = self.space.costs(batch.states, batch.states[:HELD])
        return actions, batch.reward + np.take_along_axis(costs, self.space.index(actions), 0)


class CounterfactualFills(Sampled):
    """No order changes the market, so one tick shows which quotes would have filled.

    Each action earns the ledger's reward, plus what its fills were worth beyond the real ones.
    """

    recipe = "fills"

    def rewards(self, batch: Transitions) -> tuple[Floats, Floats]:
        worth = _worth(batch.fills, batch.states, self.space.lot)
        return self.space.actions[:, None], worth + (batch.reward - self._taken(worth, batch))

    def next_values(self, batch: Transitions, actions: Floats, value: Values) -> Floats:
        bids, asks = batch.fills.reshape(2, 2, -1, len(batch.action))[0]
        lots = (bids[:, None] - asks).reshape(len(actions), -1)
        unfilled = batch.next_states[HELD] - self.space.lot * self._taken(lots, batch)
        held = (unfilled + np.array([[-1], [0], [1]], np.float32) * self.space.lot).clip(-1, 1)
        values = value(self.encoder.holding(batch.next_states, held)).reshape(held.shape)
        # What is common to all states cannot change a choice, and would only be more to learn.
        return _interpolate(values - values[1].mean(), lots)

    def path_rewards(self, batch: Transitions) -> Floats:
        return batch.reward - batch.reward.mean()

    def advantages(
        self, batch: Transitions, gae: Floats, policy: Floats, decay: Floats, value: Values
    ) -> Floats:
        actions, rewards = self.rewards(batch)
        targets = rewards + batch.discount * self.next_values(batch, actions, value)
        return self._taken(targets, batch) - np.einsum("ab,ab->b", policy, targets)

    def _taken(self, values: Floats, batch: Transitions) -> Floats:
        return values[self.space.index(batch.action), np.arange(len(batch.action))]


@kernel
def _worth(fills: Floats, states: Floats, lot: float) -> Floats:
    """Return what each action's fills were worth, less the risk of the position that they left."""
    levels = len(fills) // 4
    worth = np.empty((levels * levels, fills.shape[1]), np.float32)
    held, risk = states[HELD], states[RISK] / np.float32(lot)
    for action in range(len(worth)):
        bid, ask = action // levels, levels + action % levels
        bought, sold, buying, selling = (
            fills[bid],
            fills[ask],
            fills[2 * levels + bid],
            fills[2 * levels + ask],
        )
        out = worth[action]
        for i in range(len(held)):
            position = held[i] + np.float32(lot) * (bought[i] - sold[i])
            out[i] = buying[i] + selling[i] - risk[i] * position * position
    return worth


@kernel
def _interpolate(values: Floats, lots: Floats) -> Floats:
    """values are those of one lot less, the same, and one more."""
    result = np.empty_like(lots)
    less, same, more = values[0], values[1], values[2]
    for action in range(len(lots)):
        change, out = lots[action], result[action]
        for i in range(len(change)):
            out[i] = same[i] + abs(change[i]) * ((more[i] if change[i] > 0 else less[i]) - same[i])
    return result
