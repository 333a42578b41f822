"""An environment's action spaces, and the orders that their actions stand for."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from .core.account import Account
from .core.ladders import usual_size
from .core.order import Order
from .core.tape import Tick
from .core.terms import Terms
from .support.errors import InputError
from .support.kernels import Floats, Records, kernel

# Where a market has no quote menu of its own: join the best price, or stand one or two behind it.
STEPS_BEHIND = (0.0, 1.0, 2.0)


class Actions:
    """An action has a target, or a bid and an ask, or all three.

    Each side chooses among its distances from the mid, nearest first, and last of all not to quote.
    A continuous action runs over those choices from -1 to 1. A discrete one numbers all the ways of
    choosing. A Decision may always stand in for an action.
    """

    def __init__(self, terms: Terms, discrete: bool, orders: str | None) -> None:
        orders = orders or ("resting" if terms.quote_menu else "taking")
        if orders not in ("taking", "resting", "both"):
            raise InputError(f"orders cannot be {orders!r}. Give taking, resting or both.")
        self._terms, self._discrete = terms, discrete
        # A column, so that taking one choice gives an array too.
        self._menu = np.array(terms.menu)[:, None]
        self._takes, self._rests = orders != "resting", orders != "taking"
        self._distances = terms.quote_menu or STEPS_BEHIND
        self._choices = [len(terms.menu)] * self._takes + [
            len(self._distances) + 1
        ] * 2 * self._rests
        self.space: spaces.Space[Any] = (
            spaces.Discrete(math.prod(self._choices))
            if discrete
            else spaces.Box(-1, 1, (len(self._choices),))
        )

    def order(self, action: Any, account: Account, tick: Tick) -> Order:
        if hasattr(action, "order"):
            return action.order(account.terms.instruments)
        try:
            if not self._rests:
                chosen = self._menu.take(action, 0) if self._discrete else np.array(action, float)
                return Order(chosen.ravel())
            target, sides = self._parts(action, len(account.books))
        except (ValueError, IndexError, TypeError):
            raise InputError(
                f"An action is one of {self.space} for each market, not {action!r}."
            ) from None
        return Order(target, ladders=self._ladders(sides, account, tick))

    def _parts(self, action: Any, count: int) -> tuple[Floats | None, Floats]:
        """Return the targets, and each side's place among its choices: [instruments, side]."""
        if self._discrete:
            places = np.stack(np.unravel_index(np.reshape(action, count), self._choices), axis=1)
            return self._menu[places[:, 0], 0] if self._takes else None, places[:, -2:]
        values = np.array(action, float).reshape(count, len(self._choices))
        places = (values[:, -2:] + 1) / 2 * len(self._distances)
        return values[:, 0].copy() if self._takes else None, places

    def _ladders(self, places: Floats, account: Account, tick: Tick) -> Floats:
        quotes = tick.quotes[:, None]
        distance = np.interp(places, range(len(self._distances)), self._distances)
        if not self._terms.quote_menu:
            step = np.where(quotes["tick_size"], quotes["tick_size"], quotes["half_spread"])
            distance = quotes["half_spread"] + step * distance
        size = _usual_sizes(account.rules, account.position)
        quoted = places < len(self._distances) - 0.5
        orders = (quotes["mid"] + distance * (-1, 1), size[:, None] * quoted)
        return np.stack(orders, axis=-1)[:, :, None].copy()


@kernel
def _usual_sizes(rules: Records, position: Floats) -> Floats:
    sizes = np.empty(len(rules))
    for i, rule in enumerate(rules):
        sizes[i] = usual_size(rule, position[i] / rule["max_position"])
    return sizes
