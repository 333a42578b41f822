"""One agent's account: its books, its limits and its resting orders."""

from typing import Any

import numpy as np

from ..matching import queues, resting
from ..support.kernels import Floats, Records, blank, copy_of, direct, kernel
from . import ledger, risk
from .ladders import RESTING, ladder_fault
from .observation import OWN_ORDER, Observation, observe
from .order import Order
from .portfolio import resize, rules_at
from .settling import settle_resting, settle_taking
from .standing import Limits, Standing
from .summary import summarise
from .tape import FILL_QUOTE, Tick
from .terms import Terms

__all__ = ["Account", "Limits"]
NO_ORDER = Order()


class Account:
    """`resting` holds RESTING records, [instruments, side, orders], or None while none rests."""

    def __init__(self, terms: Terms, tick: Tick, limits: Limits | None = None) -> None:
        self.terms, self.limits = terms, limits or Limits()
        self.standing = Standing(terms, self.limits)
        self.opened_ns = self.standing.record["time_ns"] = tick.time_ns
        self.books = np.zeros(len(terms.instruments), ledger.HOLDING)
        self.position: Floats = self.books["position"]
        self.shift: Floats = self.books["shift"]
        self.resting: Records | None = None
        self.rules = copy_of(terms.rules)
        # An agent may change what it is shown, and no other account must feel that.
        self._shown_terms = terms.own_copy()
        self._rescaled = any(terms.reference_price)
        self.fills_and_holds = np.zeros(len(self.books), ledger.FILL)
        # All that the kernels take of an account, with room for the positions that they admit.
        held = (self.rules, terms.rules, self.books, self.standing.array)
        self.arrays = (*held, np.zeros(len(self.books)), self.fills_and_holds)
        _open(self.rules, terms.rules, tick.quotes, self.books, self.standing.array)

    @property
    def budget_left(self) -> float:
        return self.standing.budget_left

    @property
    def equity(self) -> float:
        return self.terms.capital + self.standing.pnl

    @property
    def fills(self) -> Records:
        """The FILL records of the last tick settled."""
        return self.fills_and_holds.take(self.fills_and_holds["quantity"].nonzero()[0])

    @property
    def own_orders(self) -> Records | None:
        """The resting orders as an agent sees them."""
        if self.resting is None:
            return None
        orders = np.empty(self.resting.shape, OWN_ORDER)
        orders["price"], orders["ahead"] = self.resting["price"], self.resting["ahead"]
        orders["size"] = self.resting["size"] / self.rules["max_position"][:, None, None]
        return orders

    def observe(self, tick: Tick) -> Observation:
        terms = self._shown_terms
        return observe(
            terms,
            tick,
            self.position,
            self.shift,
            self.budget_left,
            self.equity,
            None if self.resting is None else self.own_orders,
            copy_of(self.rules) if self._rescaled else terms.rules,
        )

    def refusal(self, order: Order, tick: Tick) -> str | None:
        """Name the reason why an order on this tick may not be filled."""
        if self.standing.halted:
            return "halted"
        count, worst = len(self.books), 0
        if order.target is not None:
            if order.target.shape != (count,):
                return "wrong_shape"
            worst = _worst_fault(self.rules, tick.quotes, self.books, order.target, order.weights)
        if order.ladders is not None and not worst:
            if not order.has_ladders_for(count):
                return "wrong_shape"
            worst = _ladder_fault(tick.quotes, order.ladders)
        return risk.FAULTS[worst] or (order.greedy and self.refusal(order.greedy, tick))

    def settle(self, tick: Tick, next_tick: Tick, order: Order | None) -> Records:
        """Fill an order decided on `tick`. Return an OUTCOME for each instrument.

        With no order, positions are held and resting orders stay.
        """
        asked = order or NO_ORDER
        greedy, target = asked.greedy or asked, self._fractions(asked, tick)
        fallback = target if greedy is asked else self._fractions(greedy, tick)
        stretch = risk.UNLIMITED if asked.weights and self.terms.follows_equity else 1.0
        outcomes = blank(len(self.books), ledger.OUTCOME)
        _, next_time_ns, next_quotes, fill_quotes, _, _, _ = next_tick
        market = (tick.quotes, next_quotes, fill_quotes, tick.time_ns, next_time_ns)
        if self.resting is asked.ladders is greedy.ladders is None:
            self.fills_and_holds = self.arrays[-1]
            _settle_taking(self.arrays, market, target, fallback, stretch, outcomes)
            return outcomes
        self.fills_and_holds, orders = _settle_resting(
            *(self.arrays, market, target, fallback, stretch, outcomes),
            (self._ladders(order), self._ladders(order and greedy)),
            resting.events_before(next_tick),
            queues.MODELS.index(self.terms.queue),
            np.zeros((len(self.books), 2, 0), RESTING) if self.resting is None else self.resting,
        )
        self.resting = orders if np.count_nonzero(orders["size"]) else None
        return outcomes

    def close(self, tick: Tick) -> Records:
        """Sell out at this tick's own quote, with no further price move, and trade no more."""
        fill_quotes = np.zeros(len(tick.quotes), FILL_QUOTE)
        for field in ("mid", "half_spread"):
            fill_quotes[field] = tick.quotes[field]
        fill_quotes["cost_scale"] = 1.0
        self.halt("closing")
        return self.settle(tick, tick._replace(fill_quotes=fill_quotes), None)

    def halt(self, reason: str) -> None:
        """Close all positions at the next fill, at the usual costs, and take no more orders."""
        self.standing.halt(reason)
        self.cancel()

    def resume(self) -> None:
        self.standing.resume()

    def cancel(self) -> None:
        self.resting = None
        self.standing.record["reserved"] = 0.0

    def summary(self) -> dict[str, Any]:
        return summarise(self)

    def state(self) -> dict[str, Any]:
        """Return all that `restore` needs, as plain numbers and lists."""
        return {
            "books": _as_lists(self.books),
            "standing": self.standing.state(),
            "opened_ns": self.opened_ns,
            "resting": None if self.resting is None else _as_lists(self.resting),
        }

    def restore(self, state: dict[str, Any], tick: Tick) -> None:
        _from_lists(state["books"], self.books)
        self.standing.restore(state["standing"])
        self.opened_ns, self.standing.record["time_ns"] = state["opened_ns"], tick.time_ns
        self.rules[:] = rules_at(self.terms, tick.quotes, self.equity)
        if orders := state.get("resting"):
            self.resting = _from_lists(orders, np.zeros(np.shape(orders["size"]), RESTING))

    def _fractions(self, order: Order, tick: Tick) -> Floats:
        if order.target is None:
            return self.position / self.rules["max_position"]
        if order.weights:
            fractions = np.array(order.target, np.float64)
            risk.to_fractions(self.rules, tick.quotes, self.books, self.standing.array, fractions)
            return fractions
        return np.asarray(order.target, np.float64)

    def _ladders(self, order: Order | None) -> Floats:
        if order is None and (own := self.own_orders) is not None:
            return np.stack([own["price"], own["size"]], axis=-1)
        if order is None or order.ladders is None or self.standing.halted:
            return np.zeros((len(self.books), 2, 1, 2))
        return order.ladders


def _as_lists(records: Records) -> dict[str, Any]:
    return {field: records[field].tolist() for field in records.dtype.names or ()}


def _from_lists(lists: dict[str, Any], records: Records) -> Records:
    for field, values in lists.items():
        records[field] = values
    return records


@kernel
def _open(
    rules: Records, first: Records, quotes: Records, books: Records, standings: Records
) -> None:
    ledger.open_books(rules, quotes, books)
    resize(rules, first, quotes, books, standings[0])


_settle_taking, _settle_resting = direct(settle_taking), direct(settle_resting)
_worst_fault, _ladder_fault = direct(risk.worst_fault), direct(ladder_fault)
