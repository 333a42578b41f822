"""The desk's markets, costs and ledger as Gymnasium environments."""

from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from .core import ledger
from .core.account import Account
from .core.observation import fill_rows
from .markets.feed import Feed
from .settings import Settings, load_settings
from .support.errors import InputError
from .support.kernels import Floats, Records, kernel

EPISODE_TICKS = 1_000
ROW_BOUND = float(np.finfo(np.float32).max)


def make_env(
    market: str = "stocks",
    *,
    count: int | None = None,
    discrete: bool = False,
    seed: int | None = None,
    ticks: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **parameters: Any,
) -> "TradingEnv | VectorTradingEnv":
    """Return one market, or `count` at once. `reset(seed=s)` gives the desk's path for seed s.

    settings takes dotted keys, such as {"costs.fee_bps": 1}; other keywords are the market's
    parameters. An episode is cut after `ticks` decisions: 1,000, or the whole of a file.
    """
    choices = {f"market.{key}": value for key, value in parameters.items()} | dict(settings or {})
    choices |= {"market.name": str(market)}
    choices |= {
        key: value for key, value in (("seed", seed), ("ticks", ticks)) if value is not None
    }
    episode = _Episode(load_settings(choices), 1 if count is None else count, discrete)
    return TradingEnv(episode) if count is None else VectorTradingEnv(episode)


class _Episode:
    """What both environments share: one account on one feed, stepped without limits."""

    def __init__(self, settings: Settings, count: int, discrete: bool) -> None:
        self.count = count
        self._settings = settings.changed({"market.instruments": count})
        self._paths = 0
        self._restart(Feed(self._settings))
        if len(self.terms.instruments) != count:
            raise InputError(
                f"{self.terms.market} has {len(self.terms.instruments)} instrument(s), "
                f"not {count}. Give that many as count."
            )
        self.menu = np.array(self.terms.menu) if discrete else None
        self.row_space = spaces.Box(-ROW_BOUND, ROW_BOUND, self._shape[1:], np.float32)
        self.action_space: spaces.Space[Any] = (
            spaces.Discrete(len(self.terms.menu)) if discrete else spaces.Box(-1, 1, (1,))
        )
        self._outcomes = np.empty(count, ledger.OUTCOME)

    def _restart(self, feed: Feed) -> None:
        self.terms = feed.terms
        self._paths += 1
        self._shape = (self.count, len(feed.terms.features))
        self._length = feed.decisions or EPISODE_TICKS
        self._ticks = feed.ticks()
        self._tick, self._next = next(self._ticks), next(self._ticks, None)

    def reset(self, seed: int | None) -> Floats:
        """Open a new account where the path stands, or at its start for a seed or at its end."""
        if seed is not None:
            self._settings = self._settings.changed({"seed": seed})
            self._paths = 0
        mid_order = self._tick.number % (self.terms.order_ticks or 1)
        if seed is not None or self._next is None or mid_order:
            self._restart(Feed(self._settings, part=self._paths))
        self.account = Account(self.terms, self._tick)
        self._stop = self._tick.number + self._length
        return self.account.observe(self._tick).rows

    def step(self, action: Any) -> tuple[Floats, Floats, bool, bool]:
        target = np.asarray(action if self.menu is None else self.menu[action], np.float64).ravel()
        if self._next is None:
            raise InputError("The file has ended. Call reset() before the next step.")
        number, _, quotes, fill_quotes, features = self._next
        rows, rewards = np.empty(self._shape, np.float32), np.empty(self.count)
        market = (self._tick.quotes, quotes, fill_quotes, features)
        ending = _step(
            self.terms.rules, *market, self.account.books, target, self._outcomes, rows, rewards
        )
        if ending < 0:
            raise InputError(f"An action is {self.count} finite target(s), not {action!r}.")
        self._tick, self._next = self._next, next(self._ticks, None)
        cut = number >= self._stop or self._next is None
        return rows, rewards, ending > 0, cut and not ending


class TradingEnv(gymnasium.Env[Floats, Any]):
    """`account.summary()` explains the episode's P&L, and `terms.features` names the columns."""

    def __init__(self, episode: _Episode) -> None:
        self._episode = episode
        self.observation_space = episode.row_space
        self.action_space = episode.action_space
        self.terms = episode.terms

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        rows = self._episode.reset(seed)
        self.terms, self.account = self._episode.terms, self._episode.account
        return rows[0], {}

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        rows, rewards, terminated, truncated = self._episode.step(action)
        return rows[0], rewards.item(), terminated, truncated, {}


class VectorTradingEnv(VectorEnv[Floats, Any, Floats]):
    """All markets end an episode together, and the step after that resets them."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, episode: _Episode) -> None:
        self._episode = episode
        self._ended = False
        self.num_envs = episode.count
        self.terms = episode.terms
        self.single_observation_space = episode.row_space
        self.single_action_space = episode.action_space
        self.observation_space = batch_space(episode.row_space, episode.count)
        self.action_space = batch_space(episode.action_space, episode.count)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        rows = self._episode.reset(seed)
        self.terms, self.account, self._ended = self._episode.terms, self._episode.account, False
        return rows, {}

    def step(self, actions: Any) -> tuple[Floats, Floats, Floats, Floats, dict[str, Any]]:
        count = self.num_envs
        if self._ended:
            rows, rewards, terminated, truncated = self.reset()[0], np.zeros(count), False, False
        else:
            rows, rewards, terminated, truncated = self._episode.step(actions)
            self._ended = terminated or truncated
        return rows, rewards, np.full(count, terminated), np.full(count, truncated), {}


@kernel
def _step(
    rules: Records,
    now: Records,
    after: Records,
    fills: Records,
    features: Floats,
    books: Records,
    target: Floats,
    outcomes: Records,
    rows: Floats,
    rewards: Floats,
) -> int:
    """Settle and observe in one call. Return -1 for a bad action, and 1 at a real ending."""
    if len(target) != len(rules) or not np.isfinite(target.sum()):
        return -1
    ledger.settle(rules, now, after, fills, books, target, target, 0.0, 0.0, False, outcomes)
    fill_rows(rules, after, features, books["position"], books["shift"], rows)
    for i in range(len(rules)):
        rewards[i] = outcomes[i]["pnl"] - outcomes[i]["penalty"]
    return int(now[0]["closing"])
