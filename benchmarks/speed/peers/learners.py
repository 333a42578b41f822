"""Stable-Baselines3 and sbx-rl, on a vector environment with no loop over its markets."""

import copy
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from .. import making_copy, signal_copy
from ..work import EQUAL_WORK, HIDDEN, WARM_UP_TICKS, Race, Result, rate

ENDLESS = 10**12
REWARD_SCALE = 0.5


def falling(rate: float, halving_steps: float) -> Any:
    """Return a schedule on which the rate falls as 1 / (1 + steps / halving_steps)."""
    return lambda share_left: rate / (1 + (1 - share_left) * ENDLESS / halving_steps)


# No episode ends, so the buffer need not look for time limits.
REPLAY = {"train_freq": 1, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
TUNED_MARKETS = 1_024
TUNED: dict[str, dict[str, Any]] = {
    "dqn": {
        "policy_kwargs": {"net_arch": [16, 16]},
        "gamma": 0.95,
        "batch_size": 4_096,
        "learning_rate": falling(0.01, 100_000),
        "exploration_initial_eps": 0.15,
        "exploration_final_eps": 0.15,
        "target_update_interval": 10_240,
        **REPLAY,
    },
    "ppo": {
        "policy_kwargs": {"net_arch": [16, 16]},
        "gamma": 0.95,
        "n_steps": 32,
        "batch_size": 4_096,
        "n_epochs": 3,
        "learning_rate": falling(0.005, 3_000_000),
        "gae_lambda": 0.8,
        "ent_coef": 0.003,
    },
    "sac": {
        "policy_kwargs": {"net_arch": [32, 32]},
        "gamma": 0.97,
        "batch_size": 1_024,
        "learning_rate": falling(0.006, 400_000),
        "tau": 0.05,
        "ent_coef": 0.01,
        **REPLAY,
    },
}


TUNED_MAKERS: dict[str, dict[str, Any]] = {
    "dqn": TUNED["dqn"] | {"policy_kwargs": {"net_arch": [32, 32]}, "gamma": 0.9},
    "ppo": TUNED["ppo"] | {"gamma": 0.9},
}
SIDE_CHOICES = len(making_copy.DISTANCES)


class CopyEnv(VecEnv):
    """`orders` turns the library's actions into what the copy of the market takes."""

    def __init__(self, market: str, learner: str, count: int, seed: int) -> None:
        self.orders: Callable[[Any], Any]
        if market == "signal":
            self._market, self.score = (
                signal_copy.SignalCopy(count, seed),
                signal_copy.share_of_optimum,
            )
            actions, self.orders = spaces.Box(-1, 1, (1,)), np.ravel
            if learner != "sac":
                actions = spaces.Discrete(len(signal_copy.MENU))
                self.orders = lambda chosen: signal_copy.MENU[chosen.ravel()]
        else:
            self._market, self.score = (
                making_copy.MakingCopy(count, seed),
                making_copy.share_of_optimum,
            )
            actions, self.orders = spaces.MultiDiscrete([SIDE_CHOICES] * 2), np.asarray
            if learner == "dqn":
                actions = spaces.Discrete(SIDE_CHOICES**2)
                self.orders = lambda chosen: np.column_stack(np.divmod(chosen, SIDE_CHOICES))
        self._dones, self._infos = np.zeros(count, bool), [{} for _ in range(count)]
        rows = spaces.Box(-np.inf, np.inf, self._market.rows.shape[1:], np.float32)
        super().__init__(count, rows, actions)

    def reset(self) -> Any:
        return self._market.rows

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        rewards = self._market.step(self.orders(self._actions)) * REWARD_SCALE
        return self._market.rows, rewards.astype(np.float32), self._dones, self._infos

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    def close(self) -> None:
        pass

    set_attr = env_method = env_is_wrapped = get_attr


class Examiner(BaseCallback):
    def __init__(self, race: Race, exam: Any) -> None:
        super().__init__()
        self._race, self._exam = race, exam

    def _on_step(self) -> bool:
        return self._race.goes_on(
            self.num_timesteps, lambda: self.training_env.score(self._policy, self._exam)
        )

    def _policy(self, rows: Any) -> Any:
        return self.training_env.orders(self.model.predict(rows, deterministic=True)[0])


def new_model(library: str, learner: str, env: CopyEnv, seed: int, options: dict[str, Any]) -> Any:
    kind = getattr(importlib.import_module(library), learner.upper())
    model = kind("MlpPolicy", env, seed=seed, **copy.deepcopy(options))
    model.set_logger(Logger(None, []))
    return model


def learn(market: str, learner: str, share: float, limit: float, seed: int, exam: str) -> Result:
    options = (TUNED if market == "signal" else TUNED_MAKERS)[learner]

    def tuned(seed: int) -> Any:
        env = CopyEnv(market, learner, TUNED_MARKETS, seed)
        return new_model("stable_baselines3", learner, env, seed, options)

    paths = dict(np.load(exam))
    tuned(1_000).learn(8 * TUNED_MARKETS)

    race = Race(share, limit)
    tuned(seed).learn(ENDLESS, Examiner(race, paths), log_interval=None)
    return race.result()


def equal_work(library: str, learner: str, seconds: float) -> Result:
    work = EQUAL_WORK[learner]
    # PPO's default is tanh, which is slower than the ReLU on our side.
    relu = importlib.import_module("jax.nn").relu if library == "sbx" else torch.nn.ReLU
    options = TUNED[learner] | {"batch_size": work.batch, "learning_rate": 1e-3}
    options["policy_kwargs"] = {"net_arch": HIDDEN, "activation_fn": relu}
    if learner == "ppo":
        options |= {"n_steps": work.rollout_ticks, "n_epochs": work.epochs}
    model = new_model(library, learner, CopyEnv("signal", learner, work.markets, 0), 0, options)
    model.learn(work.markets * WARM_UP_TICKS, log_interval=None)

    def learn_more() -> int:
        steps, updates = model.num_timesteps, model._n_updates
        model.learn(work.markets * WARM_UP_TICKS, log_interval=None, reset_num_timesteps=False)
        return model.num_timesteps - steps if learner == "ppo" else model._n_updates - updates

    return rate(learn_more, seconds)
