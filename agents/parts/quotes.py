"""Action spaces of limit orders. An action is the number of one combination of orders."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from ...simulator.core.costs import quoted_cost, reward_unit
from ...simulator.core.ladders import QUOTE_SIZE
from ...simulator.core.observation import Observation
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Decision, Limit, Step
from ..models.pricing import trade_cost
from .derived import price_step
from .experience import LARGEST_REWARD, Transitions
from .exploration import draw_indices
from .spaces import BARRED, SLACK, argmax
from .states import CLOSING, HELD, LINEAR, MAX_PURCHASE, MAX_SALE, Encoder
from .tasks import side

# Where a maker quotes, in price steps behind the best price.
STEPS_BEHIND = (-1.0, 0.0, 1.0, 3.0)
# A lot that is a smaller share of the largest position is too small to quote alone.
SMALLEST_LOT = 0.02


class Quotes(ABC):
    """`knots` places each action among the leans of a continuous learner, [dimensions, actions].

    Neighbouring knots are neighbouring prices. `flat` is the action that does nothing.
    """

    critic = "menu"
    positions: Floats
    # Steps cost more here than with targets, and fewer are needed.
    enough_steps = 2_000_000
    # Whether rehearsal must go on acting at random, and how likely each action then is.
    rehearsal_epsilon = 0.0
    weights: Any = 1.0
    # How far from a lean the actions lie whose values a critic blends for it.
    blended_knots = 0.5

    def __init__(self, encoder: Encoder, levels: int, dimensions: int, flat: int) -> None:
        self.encoder, self.dimensions, self.flat = encoder, dimensions, flat
        self.actions = np.arange(levels**dimensions, dtype=np.float32)
        self.levels = np.indices((levels,) * dimensions).reshape(dimensions, -1)
        self.knots = ((2 * self.levels + 1) / levels - 1).astype(np.float32)
        self.blend = self.blended_knots * 2 / levels
        # A policy gives one logit for each level of each dimension, and an action's is their sum.
        self.logit_sums = np.hstack([np.eye(levels, dtype=np.float32)[row] for row in self.levels])

    @abstractmethod
    def costs(self, states: Floats, curve: Floats) -> Floats:
        """Return each action's cost on this curve, or BARRED: [actions, batch]."""

    @abstractmethod
    def orders(self, obs: Observation, actions: Floats) -> Decision:
        """Return the orders that these whole numbers stand for."""

    def index(self, actions: Floats) -> Floats:
        return actions.astype(np.intp)

    def idle(self, states: Floats) -> Floats:
        return np.full(states.shape[1], self.actions[self.flat])

    def barred(self, states: Floats) -> Floats:
        return self.costs(states, np.zeros_like(states[:HELD]))

    def random(self, states: Floats, uniform: Floats) -> Floats:
        weights = (self.barred(states) < BARRED) * np.float32(self.weights)
        return self.actions[draw_indices(weights.astype(np.float32), uniform)]

    def action_of(self, states: Floats, lean: Floats) -> Floats:
        distances = np.square(lean[:, None] - self.knots[..., None]).sum(axis=0)
        return self.actions[argmax(-distances - self.barred(states))]

    def summary(self, probs: Floats) -> Floats:
        return probs

    def dearest(self, states: Floats) -> tuple[Floats, ...]:
        return (np.full(states.shape[1], -1.0),)

    def charges(self, obs: Observation, actions: Floats, greedy: Floats) -> Floats:
        """Return the most that can be reserved: the cost of undoing each order by taking."""
        return (actions != greedy) * 2 * _taking_costs(obs.rules, obs.quotes, self.size(obs))

    @abstractmethod
    def size(self, obs: Observation) -> Floats:
        """Return the size of an order, as a fraction of the account's largest position."""

    def as_asked(self, states: Floats, asked: Floats, executed: Floats) -> Floats:
        return asked == executed

    def decision(self, obs: Observation, actions: Floats, greedy: Floats | None = None) -> Decision:
        decision = self.orders(obs, self.index(actions))
        if greedy is not None and (greedy != actions).any():
            decision.greedy = self.orders(obs, self.index(greedy))
        return decision

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        if step.offline:
            raise InputError("quoting is not learned from a journal. Set learning.orders=taking")
        return batch._replace(action=_executed(step), next_action=_executed(after))


class TwoSided(Quotes):
    """A maker's choice for each side: cross for a lot, quote one at some distance, or stay out.

    Money is counted in one lot's volatility, since that is the size of what a quote decides.
    """

    # Next-door quotes are worth nearly the same, so an actor that sees no further gets stuck.
    blended_knots = 1.0

    def __init__(self, encoder: Encoder, crosses: bool) -> None:
        terms = encoder.terms
        self._crossing = int(crosses)
        self._behind = np.array([0.0] * crosses + [*(terms.quote_menu or STEPS_BEHIND), 0.0])
        count = len(self._behind)
        super().__init__(encoder, count, 2, flat=count**2 - 1)
        lot = terms.lot_size / min(terms.max_position)
        self.lot = min(lot, 1.0) if lot >= SMALLEST_LOT else QUOTE_SIZE
        lots = int(1 / self.lot + SLACK)
        self.positions = (np.arange(-lots, lots + 1) * self.lot).astype(np.float32)

    def costs(self, states: Floats, curve: Floats) -> Floats:
        held, trades = states[HELD], states[CLOSING] == 0
        may_buy = trades & (states[MAX_PURCHASE] > 0) & (held + self.lot / 2 < 1)
        may_sell = (
            trades & (states[MAX_SALE] > 0) & (held - self.lot / 2 > self.encoder.task.lowest)
        )
        barred = np.zeros((2, len(self._behind), len(held)), np.float32)
        barred[0, :-1], barred[1, :-1] = BARRED * ~may_buy, BARRED * ~may_sell
        if not self.encoder.terms.quote_menu:
            barred[:, self._crossing] += BARRED * _one_step_wide(self.encoder, states)
        costs = barred[0, :, None] + barred[1, None]
        costs[: self._crossing, : self._crossing] = BARRED
        return costs.reshape(-1, len(held))

    def size(self, obs: Observation) -> Floats:
        return self.lot * self.encoder.task.scale(obs)

    def orders(self, obs: Observation, actions: Floats) -> Decision:
        levels, size = self.levels[:, actions], self.size(obs)
        bid, ask = np.take_along_axis(self._distances(obs), levels, 0)
        crosses = levels < self._crossing
        bids, asks = size * (~crosses & (levels < len(self._behind) - 1))
        decision = Decision(bid=Limit(obs.mid - bid, bids), ask=Limit(obs.mid + ask, asks))
        if crosses.any():
            target = obs.position + size * crosses[0] - size * crosses[1]
            decision.target = np.where(crosses.any(axis=0), target.clip(-1, 1), obs.position)
        return decision

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        batch = super().complete(step, after, batch)
        obs, chosen = step.obs, self.levels[:, self.index(batch.action)]
        quoted = (self._distances(obs), chosen, self.size(obs), self._crossing)
        fills = _fills(obs.rules, obs.quotes, step.next_obs.mid, step.outcome, *quoted)
        return batch._replace(reward=batch.reward / np.float32(self.lot), fills=fills)

    def _distances(self, obs: Observation) -> Floats:
        """Return each level's distance from the mid, [levels, instruments]."""
        if self.encoder.terms.quote_menu:
            return self._behind[:, None].repeat(len(obs.rows), axis=1)
        return obs.quotes["half_spread"] + self._behind[:, None] * price_step(obs)


class Urgency(Quotes):
    """How to work a parent order, from the most patient action to the least.

    Wait, rest at the best price, rest a step inside it, cross an even slice or a half and rest
    the remainder at the best price, or cross it all.
    """

    WAIT, BEST, INSIDE, SLICE, HALF, ALL = range(6)
    # Only an order that stays in the queue shows what its place there is worth.
    rehearsal_epsilon = 0.3
    weights = np.array([[1], [24], [2], [1], [1], [1]])

    def __init__(self, encoder: Encoder, crosses: bool) -> None:
        super().__init__(encoder, self.ALL + 1, 1, flat=self.WAIT)
        self._crosses = crosses
        self.positions = np.array([0, 0.25, 0.5, 0.75, 1], np.float32)

    def costs(self, states: Floats, curve: Floats) -> Floats:
        held, closing = states[HELD], states[CLOSING] > 0
        taken = held * self._shares(states[self.encoder.row("time_left")])
        # What is left is priced as if it were crossed too, so a learner values what patience saves.
        costs = trade_cost(curve, held, held - taken) + curve[LINEAR] * (held - taken)
        works = (held > SLACK) & (states[MAX_SALE] > 0)
        allowed = np.tile(works & ~closing, (len(costs), 1))
        allowed[self.INSIDE] &= ~_one_step_wide(self.encoder, states)
        allowed[self.SLICE :] &= self._crosses
        allowed[self.ALL] |= works & closing
        allowed[self.WAIT] |= ~works
        return np.where(allowed, costs, np.float32(BARRED))

    def size(self, obs: Observation) -> Floats:
        return np.abs(obs.position)

    def orders(self, obs: Observation, actions: Floats) -> Decision:
        kept = 1 - np.take_along_axis(self._shares(obs["time_left"]), actions[None], 0)[0]
        target, selling = obs.position * kept, side(obs) > 0
        size = np.abs(target) * (actions != self.WAIT)
        distance = obs.quotes["half_spread"] - price_step(obs) * (actions == self.INSIDE)
        bid = Limit(obs.mid - distance, size * ~selling)
        return Decision(target, bid=bid, ask=Limit(obs.mid + distance, size * selling))

    def complete(self, step: Step, after: Step, batch: Transitions) -> Transitions:
        unfinished = batch.next_states[HELD] > SLACK
        return super().complete(step, after, batch._replace(discount=batch.discount * unfinished))

    def _shares(self, time_left: Floats) -> Floats:
        """Return the share of what is left that each action crosses, [actions, batch]."""
        shares = np.zeros((len(self.actions), len(time_left)), np.float32)
        shares[self.SLICE] = 1 / np.maximum(time_left * self.encoder.terms.order_ticks, 1)
        shares[self.HALF], shares[self.ALL] = 0.5, 1.0
        return shares


def _one_step_wide(encoder: Encoder, states: Floats) -> Floats:
    return states[encoder.row("spread_steps")] < 1.5


def _executed(step: Step) -> Floats:
    memo = step.decision.memo
    return np.where(step.outcome["denied"], memo.greedy, memo.actions)


@kernel
def _taking_costs(rules: Records, quotes: Records, sizes: Floats) -> Floats:
    costs = np.empty(len(rules))
    for i in range(len(rules)):
        costs[i] = quoted_cost(rules[i], quotes[i], sizes[i] * rules[i]["max_position"])
    return costs


@kernel
def _fills(
    rules: Records,
    quotes: Records,
    next_mids: Floats,
    outcomes: Records,
    distances: Floats,
    chosen: Floats,
    sizes: Floats,
    crossing: int,
) -> Floats:
    """Return the share of a lot that each level would have filled, and what that was worth.

    The result is [(share, worth), side, level] flattened, by instrument. The level that was chosen
    has the fill that it had. Any other is a fresh order, which fills if the price went through it.
    """
    fills = np.zeros((2, 2, len(distances), len(rules)), np.float32)
    for i in range(len(rules)):
        rule, quote, out = rules[i], quotes[i], outcomes[i]
        units, per_unit = (
            sizes[i] * rule["max_position"],
            rule["max_position"] / reward_unit(rule, quote),
        )
        for selling in range(2):
            sign = 1 - 2 * selling
            reached = out["bought_up_to"] if selling else out["sold_down_to"]
            filled = out["sold"] if selling else out["bought"]
            for level in range(len(distances) - 1):
                price = quote["mid"] - sign * distances[level, i]
                share = 1.0 * (sign * (price - reached) > 1e-10 * abs(price))
                if level == chosen[selling, i]:
                    share = min(filled / units, 1.0)
                worth = sign * (next_mids[i] - price) - rule["maker_fee_rate"] * abs(price)
                if level < crossing:
                    share, cost = 1 - out["lapsed"], quoted_cost(rule, quote, sign * units) / units
                    worth = sign * (next_mids[i] - out["mid"]) - cost
                worth = min(max(worth * per_unit, -LARGEST_REWARD), LARGEST_REWARD)
                fills[0, selling, level, i], fills[1, selling, level, i] = share, share * worth
    return fills.reshape(-1, len(rules))
