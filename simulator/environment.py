"""The desk's markets, costs and ledger as Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .actions import Actions
from .core.account import Account
from .core.ledger import OUTCOME
from .core.observation import fill_rows
from .core.risk import FAULTS, fault
from .core.settling import Market, settle_taking
from .markets.episodes import Episodes
from .markets.naming import market_choices
from .settings import Settings, load_settings
from .support.errors import InputError
from .support.kernels import Floats, Records, direct, in_place

ROW_BOUND = float(np.finfo(np.float32).max)
INFO = ("pnl", "spread", "fees", "impact", "carry", "risk_penalty", "refused")
REFUSED, REWARD = INFO.index("refused"), len(INFO)
NOT_FINITE = FAULTS.index("not_finite")


def make_env(
    market: Any = "stocks",
    *,
    count: int | None = None,
    discrete: bool = False,
    orders: str | None = None,
    seed: int | None = None,
    ticks: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> "TradingEnv | VectorTradingEnv":
    """Return one market, or `count` at once. `reset(seed=s)` gives the desk's path for seed s.

    settings takes dotted keys, such as {"costs.fee_bps": 1}; other keywords are the market's
    parameters. An episode is cut after `ticks` decisions: 1,000, or the whole of a file.
    orders is `taking`, `resting` or `both`.
    """
    choices = {f"market.{key}": value for key, value in parameters.items()} | dict(settings or {})
    choices |= market_choices(market)
    choices |= {
        key: value for key, value in (("seed", seed), ("ticks", ticks)) if value is not None
    }
    stepper = _Stepper(load_settings(choices), 1 if count is None else count, discrete, orders)
    return TradingEnv(stepper) if count is None else VectorTradingEnv(stepper)


class _Stepper:
    """What both environments share: one account, with no budget and no loss limit."""

    def __init__(self, settings: Settings, count: int, discrete: bool, orders: str | None) -> None:
        self.count, self._episodes = count, Episodes(settings, count)
        self.terms = self._episodes.terms
        self._shape = (count, len(self.terms.features))
        self.row_space = spaces.Box(-ROW_BOUND, ROW_BOUND, self._shape[1:], np.float32)
        self._outcomes = np.zeros(count, OUTCOME)
        self.actions = Actions(self.terms, discrete, orders)

    def reset(self, seed: int | None) -> Floats:
        self._episodes.begin(seed)
        self.terms, tick = self._episodes.terms, self._episodes.tick
        self.account = Account(self.terms, tick)
        return self.account.observe(tick).rows

    def step(self, action: Any, figures: Floats) -> tuple[Floats, tuple[bool, bool]]:
        """Write figures [INFO and then the reward, instruments]. Return rows and the ending."""
        account, episodes = self.account, self._episodes
        tick, after = episodes.tick, episodes.peek()
        order = self.actions.order(action, account, tick)
        rows = np.empty(self._shape, np.float32)
        _, next_time_ns, quotes, fill_quotes, features, _, _ = after
        target = order.target
        if target is None or order.weights or not (order.ladders is account.resting is None):
            reason = account.refusal(order, tick)
            usable, figures[REFUSED] = reason in (None, "position_limit"), reason is not None
            if usable:
                outcomes = account.settle(tick, after, None if reason else order)
                _report(account.arrays, quotes, features, outcomes, rows, figures)
        else:
            market = (tick.quotes, quotes, fill_quotes, tick.time_ns, next_time_ns)
            usable = _step(account.arrays, market, features, target, self._outcomes, rows, figures)
        if not usable:
            raise InputError(f"An action is {self.count} finite target(s), not {action!r}.")
        return rows, episodes.advance()


class TradingEnv(gymnasium.Env[Floats, Any]):
    """`account.summary()` explains the episode's P&L, and `terms.features` names the columns."""

    def __init__(self, stepper: _Stepper) -> None:
        self._stepper = stepper
        self.observation_space = stepper.row_space
        self.action_space = stepper.actions.space
        self.terms = stepper.terms
        self._numbers = np.empty(REWARD + 1)
        self._figures = self._numbers[:, None]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        rows = self._stepper.reset(seed)
        self.terms, self.account = self._stepper.terms, self._stepper.account
        return rows[0], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        rows, (terminated, truncated) = self._stepper.step(action, self._figures)
        numbers = self._numbers.tolist()
        return rows[0], numbers.pop(), terminated, truncated, dict(zip(INFO, numbers))  # noqa: B905


class VectorTradingEnv(VectorEnv[Floats, Any, Floats]):
    """All markets end an episode together, and the step after that resets them."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, stepper: _Stepper) -> None:
        self._stepper = stepper
        self._ended = False
        self.num_envs = count = stepper.count
        self.terms = stepper.terms
        self.single_observation_space = stepper.row_space
        self.single_action_space = stepper.actions.space
        self.observation_space = batch_space(stepper.row_space, count)
        self.action_space = batch_space(stepper.actions.space, count)
        # Gymnasium's way of saying that every market has every key.
        self._masks = {f"_{key}": np.ones(count, bool) for key in INFO}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        rows = self._stepper.reset(seed)
        self.terms, self.account, self._ended = self._stepper.terms, self._stepper.account, False
        return rows, {}

    def step(self, actions: Any) -> tuple[Floats, Floats, Floats, Floats, dict[str, Any]]:
        count = self.num_envs
        if self._ended:
            terminated, truncated = np.zeros((2, count), bool)
            return self.reset()[0], np.zeros(count), terminated, truncated, {}
        figures = np.empty((REWARD + 1, count))
        rows, (terminated, truncated) = self._stepper.step(actions, figures)
        self._ended = terminated or truncated
        info = dict(zip(INFO, figures, strict=False)) | self._masks
        return rows, figures[REWARD], np.full(count, terminated), np.full(count, truncated), info


@in_place
def _report(
    account: tuple[Records, ...],
    quotes: Records,
    features: Floats,
    outcomes: Records,
    rows: Floats,
    figures: Floats,
) -> None:
    rules, books = account[0], account[2]
    fill_rows(rules, quotes, features, books["position"], books["shift"], rows)
    for i in range(len(rules)):
        out = outcomes[i]
        figures[0, i], figures[1, i], figures[2, i] = out["pnl"], out["spread"], out["fee"]
        figures[3, i], figures[4, i], figures[5, i] = out["impact"], out["carry"], out["penalty"]
        figures[REWARD, i] = out["pnl"] - out["penalty"]


@direct
@in_place
def _step(
    account: tuple[Records, ...],
    market: Market,
    features: Floats,
    target: Floats,
    outcomes: Records,
    rows: Floats,
    figures: Floats,
) -> bool:
    """Check, settle and observe in one call. Return whether the action could be used.

    As on the desk, what is refused holds. Here that is decided market by market.
    """
    rules, books, quotes = account[0], account[2], market[0]
    if len(target) != len(rules):
        return False
    for i in range(len(rules)):
        found = fault(rules[i], quotes[i], books[i]["position"], target[i], False)
        if found == NOT_FINITE:
            return False
        figures[REFUSED, i] = found != 0
        if found:
            target[i] = books[i]["position"] / rules[i]["max_position"]
    settle_taking(account, market, target, target, 1.0, outcomes)
    _report(account, market[1], features, outcomes, rows, figures)
    return True
