"""The work and the stopwatches that both sides share. It needs only numpy."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# The trials that use it have one core, so on a quiet machine this is wall time too.
clock = time.process_time
Result = dict[str, Any]


class Work(NamedTuple):
    markets: int
    batch: int
    rollout_ticks: int = 1
    epochs: int = 1


HIDDEN = [64, 64]
EQUAL_WORK = {
    "ppo": Work(markets=256, batch=2_048, rollout_ticks=64, epochs=4),
    "dqn": Work(markets=16, batch=256),
    "sac": Work(markets=16, batch=256),
}
WARM_UP_TICKS = 128
FIRST_CHECK_STEPS = 8_192
CHECK_GROWTH = 1.1
# The rule and the costs of the trial from file to P&L.
AVERAGE_TICKS, UNITS, FEE_RATE, PRICE_STEP = 20, 100, 0.5e-4, 0.01
MAKER_LOTS = 5
# So that tickdesk trades to the end, and pays what the peers pay.
NO_LOSS_LIMIT = {"risk.max_loss": 1e12}
FEE_ONLY = {"costs.fee_bps": FEE_RATE * 1e4, "costs.half_spread": 0, "costs.impact": 0}


class Race:
    """Times training until the policy first scores a share. The clock stops while it is scored."""

    def __init__(self, share: float, limit_seconds: float) -> None:
        self.next_check = FIRST_CHECK_STEPS
        self._share, self._limit_seconds = share, limit_seconds
        self._curve: list[tuple[float, float]] = []
        self._seconds, self._resumed = 0.0, clock()

    def goes_on(self, steps: int, score: Callable[[], float]) -> bool:
        if steps < self.next_check:
            return True
        self._seconds += clock() - self._resumed
        share = score()
        self._curve.append((self._seconds, share))
        self.next_check = max(int(steps * CHECK_GROWTH), steps + FIRST_CHECK_STEPS // 2)
        self._resumed = clock()
        return share < self._share and self._seconds < self._limit_seconds

    def result(self) -> Result:
        seconds, share = self._curve[-1]
        return {
            "value": seconds if share >= self._share else None,
            "limit": self._limit_seconds,
            "curve": [(round(seconds, 4), round(share, 3)) for seconds, share in self._curve],
        }


def rate(work: Callable[[], int], seconds: float) -> Result:
    """Return the units a second that `work` reports, after one call to warm it up."""
    work()
    done, started = 0, clock()
    while clock() - started < seconds:
        done += work()
    return {"value": done / (clock() - started)}


def stepping_rate(env: Any, seconds: float) -> Result:
    """Step a Gymnasium environment, single or vector, with random actions drawn beforehand."""
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(500)]
    count = getattr(env, "num_envs", None)
    env.reset(seed=0)

    def play() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if not count and (terminated or truncated):
                env.reset()
        return len(actions) * (count or 1)

    return rate(play, seconds)


def random_prices(count: int, volatility: float) -> Any:
    return 100 * np.exp(np.random.default_rng(0).normal(0, volatility, count).cumsum())
