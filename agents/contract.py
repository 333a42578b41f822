"""The contract between an agent and the desk."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..simulator.core.observation import Observation
from ..simulator.core.order import LADDER_ORDERS, Order
from ..simulator.core.terms import Terms
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from ..simulator.support.kernels import Floats, Records


class AgentError(InputError):
    """An agent's own code raised, or returned something that is no order."""


@dataclass(slots=True)
class Limit:
    """Orders that should rest on one side. size is a fraction of the largest position.

    Each field is a number, [instruments], or [instruments, orders] for a ladder of up to 8.
    """

    price: ArrayLike
    size: ArrayLike


@dataclass(slots=True)
class Decision:
    """Targets are fractions of the largest position, from -1 to 1: one, or one per instrument.
    A dictionary or a pandas Series may give them by name.

    weights are fractions of equity, in place of targets. bid and ask state all the orders that
    should rest. greedy is what the agent would have chosen without exploring, as targets or as a
    whole Decision; the difference is charged to its budget. memo is the agent's own, and comes
    back to it in the Step.
    """

    target: ArrayLike | None = None
    greedy: "ArrayLike | Decision | None" = None
    memo: Any = None
    weights: ArrayLike | None = None
    bid: Limit | None = None
    ask: Limit | None = None

    def order(self, instruments: Sequence[str]) -> Order:
        """Copy the arrays, so that an agent that reuses them cannot change an order given."""
        target, weights = self.target, self.weights is not None
        if weights:
            if target is not None:
                raise InputError("a Decision takes target or weights, not both")
            target = self.weights
        order = Order(None if target is None else _flat(target, instruments), weights)
        if self.bid is not None or self.ask is not None:
            order.ladders = _ladders((self.bid, self.ask), instruments)
        if self.greedy is None:
            return order
        if isinstance(self.greedy, Decision):
            order.greedy = replace(self.greedy, greedy=None).order(instruments)
        else:
            order.greedy = Order(_flat(self.greedy, instruments), weights, order.ladders)
        return order


def _numbers(values: Any, instruments: Sequence[str]) -> Floats:
    """A dictionary or a pandas Series names its instruments. One that is left out gets 0."""
    if type(values) is not np.ndarray and hasattr(values, "keys"):
        names = list(values.keys())
        if all(isinstance(name, str) for name in names):
            if unknown := set(names).difference(instruments):
                raise InputError(
                    f"there is no instrument {min(unknown)!r}. self.terms.instruments names them"
                )
            values = [values.get(name, 0.0) for name in instruments]
    return np.array(values, np.float64)


def _flat(values: ArrayLike, instruments: Sequence[str]) -> Floats:
    array = _numbers(values, instruments)
    if array.ndim == 1:
        return array
    return array.ravel() if array.ndim else array.repeat(len(instruments))


def _ladders(sides: tuple[Limit | None, Limit | None], names: Sequence[str]) -> Floats:
    if not all(isinstance(limit, Limit | None) for limit in sides):
        raise InputError("bid and ask each take a Limit(price=..., size=...)")
    instruments = len(names)
    fields = [
        _numbers(field, names)
        for limit in sides
        for field in ((limit.price, limit.size) if limit else (0.0, 0.0))
    ]
    fields = [field.reshape(-1, 1) if field.ndim < 2 else field for field in fields]
    depths = [max(price.shape[1], size.shape[1]) for price, size in (fields[:2], fields[2:])]
    ladders = np.zeros((instruments, 2, min(max(1, *depths), LADDER_ORDERS), 2))
    for number, field in enumerate(fields):
        side, column = divmod(number, 2)
        try:
            ladders[:, side, : depths[side], column] = field
        except ValueError:
            raise InputError(
                f"a Limit's price and size are each a number, [instruments], or [instruments, "
                f"orders] with up to {LADDER_ORDERS} orders. There are {instruments} "
                f"instrument(s), and one has the shape {field.shape}"
            ) from None
    return ladders


@dataclass(slots=True)
class Step:
    """One decision and what came of it. outcome holds an OUTCOME record per instrument."""

    obs: Observation
    decision: Decision
    outcome: Records
    next_obs: Observation
    # Whether it is another account's step, read from a journal.
    offline: bool = False

    @property
    def executed(self) -> Floats:
        """The position reached, which may not be the one asked for."""
        return self.outcome["target"]

    @property
    def reward(self) -> Floats:
        return self.outcome["pnl"] - self.outcome["penalty"]

    @property
    def terminal(self) -> Floats:
        """True only at a real ending. Where a run is merely cut off, bootstrap from next_obs."""
        return self.obs.quotes["closing"] > 0


class Agent(ABC):
    """Only `act` is required. terms, settings, rng and learning are set before `__init__` runs."""

    terms: Terms
    settings: Settings
    rng: np.random.Generator
    learning = True

    # How long to rehearse before trading and in `train`, and on how many markets at once.
    # None is as many as the desk has.
    rehearsal_steps = 0
    training_steps = 100_000
    rehearsal_markets: int | None = None
    # Whether it promises the same orders for the same seed.
    repeatable = True
    # The end of what it was fitted to elsewhere. Only later ticks are scored.
    trained_until: str | date | None = None

    @classmethod
    def create(cls, terms: Terms, settings: Settings, rng: np.random.Generator) -> Self:
        # A subclass's __init__ thus needs no arguments and no call to super().
        agent = cls.__new__(cls)
        agent.terms, agent.settings, agent.rng = terms, settings, rng
        agent.__init__()
        return agent

    @abstractmethod
    def act(self, obs: Observation) -> Decision: ...

    def learn(self, step: Step) -> None:  # noqa: B027
        """Called once the next order is on its way, so that learning never delays acting."""

    def review(self) -> Iterator[int]:
        """Learn from the steps kept, when no more will come. Yield the samples of each update."""
        return iter(())

    def save_state(self) -> dict[str, Any]:
        """Return numbers, text, arrays and tensors, in lists and dictionaries."""
        return {}

    def load_state(self, state: dict[str, Any]) -> None:  # noqa: B027
        """Take back what save_state returned."""

    def metrics(self) -> dict[str, float]:
        """Return any of: loss, policy_loss, td_error, entropy, epsilon, value, kl, updates."""
        return {}

    def findings(self) -> dict[str, Any] | None:
        """Say in plain data what it has found in the market's past, if it has looked."""
        return None

    def predict(self, rows: ArrayLike) -> Floats:
        """Return greedy targets [n] for an environment's observations [n, features]."""
        raise NotImplementedError(f"{type(self).__name__} acts on Observations, not on bare rows")

    def learns(self) -> bool:
        return type(self).learn is not Agent.learn
