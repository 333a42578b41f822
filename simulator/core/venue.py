"""The pure heart of execution: accounts that take one order each a tick."""

from collections import Counter
from typing import Any

from ..support.kernels import Records
from .account import Account
from .order import Order
from .standing import Limits
from .tape import Tick
from .terms import Terms

OPERATOR = "operator"


class Venue:
    """Touches no network, disk or clock, so a backtest and the desk drive it alike."""

    def __init__(self, terms: Terms, limits: Limits, tick: Tick) -> None:
        self.terms = terms
        self.limits = limits
        self.tick = tick
        self.accounts: dict[str, Account] = {}
        self.refusals: dict[str, Counter[str]] = {}
        self.orders: dict[str, Order] = {}
        self.outcomes: dict[str, Records] = {}
        self.halted = False

    def open(self, name: str) -> Account:
        if name not in self.accounts:
            self.refusals.setdefault(name, Counter())
            self.accounts[name] = Account(self.terms, self.tick, self.limits)
            if self.halted:
                self.accounts[name].halt(OPERATOR)
        return self.accounts[name]

    def accept(self, name: str, order: Order | None) -> str | None:
        """Take an order for the current tick, or count and return why not.

        No order stands for an agent whose code raised.
        """
        if order is None:
            reason = "raised"
        elif not (reason := self.accounts[name].refusal(order, self.tick)):
            self.orders[name] = order
            return None
        self.refuse(name, reason)
        return reason

    def refuse(self, name: str, reason: str) -> None:
        self.refusals[name][reason] += 1

    def halt(self, name: str | None = None) -> None:
        """Halt one account, or the desk with any account that is opened later."""
        self.halted = self.halted or name is None
        for account in [self.accounts[name]] if name else self.accounts.values():
            account.halt(OPERATOR)

    def cancel(self, name: str) -> None:
        """Cancel an account's resting orders at once, as when its agent has gone."""
        self.accounts[name].cancel()

    def resume(self, name: str | None = None) -> None:
        self.halted = self.halted and name is not None
        for account in [self.accounts[name]] if name else self.accounts.values():
            account.resume()

    def settle(self, next_tick: Tick) -> dict[str, Records]:
        """Close the current tick's orders. An account without one holds its positions."""
        tick, self.tick, self.outcomes = self.tick, next_tick, {}
        for name, account in self.accounts.items():
            self.outcomes[name] = account.settle(tick, next_tick, self.orders.pop(name, None))
        return self.outcomes

    def summary(self) -> dict[str, Any]:
        agents = {
            name: account.summary() | {"refused": dict(self.refusals[name])}
            for name, account in self.accounts.items()
        }
        return {"ticks": self.tick.number, "agents": agents}

    def state(self) -> dict[str, Any]:
        """Return all that `restore` needs of the accounts, as plain numbers and lists."""
        accounts = {name: account.state() for name, account in self.accounts.items()}
        return {"halted": self.halted, "accounts": accounts}

    def restore(self, state: dict[str, Any]) -> None:
        for name, account_state in state["accounts"].items():
            self.open(name).restore(account_state, self.tick)
        self.halted = state["halted"]
