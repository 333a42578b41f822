"""What is measured, beside which peer, and the ratio that it has to reach."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..histories import LINEAR
from . import bars, desk, files, starts
from .processes import ROOT, TICKDESK, TrialError, call, install_released
from .work import Result

OURS, TEXTBOOK = "tickdesk", "tickdesk, counterfactuals off"
SB3, SBX = "Stable-Baselines3", "sbx-rl"
BARE, FROZEN, TORCH = "its messages alone", "agents frozen", "`import torch`"
BACKTESTERS = {"hftbacktest": "on_hftbacktest", "backtesting.py": "on_backtesting"}
SHARES = {"dqn": 0.95, "ppo": 0.9, "sac": 0.9}
MAKERS, MAKER_SHARE = {"dqn-maker": "dqn", "ppo-maker": "ppo"}, 0.9
INSTRUMENTS = 4_096
FORECASTER, RELEASED = "scikit-learn", "tickdesk 0.1.0"
VECTORBT, EVALUATE = "vectorbt", "tickdesk evaluate"
# Backtesters differ in when a second ends and in small trades, so they agree only roughly.
TOLERANCE = 0.05
ORDER_FLOW = Path(os.environ.get("TICKDESK_DATA", ROOT.parent / "shared"), "order-flow")

Trials = dict[str, Callable[[], Result]]


class Row(NamedTuple):
    """It is compared with the best of its peers. unit is s, ms, or /s where more is better."""

    experiment: str
    title: str
    unit: str
    peers: tuple[str, ...]
    target: float | None
    ours: str = OURS


def _race(learner: str, target: float, ours: str = OURS) -> Row:
    title = f"{learner.upper()} to {SHARES[learner]:.0%} of the optimum"
    return Row(learner, title + ours.removeprefix(OURS), "s", (SB3,), target, ours)


ROWS = (
    Row("bars", "A million bars, targets in a column: frame to equity", "s", (VECTORBT,), 2),
    Row("parquet", "The same from Parquet, whole process", "s", (VECTORBT,), 2),
    Row(
        "parquet",
        "`evaluate momentum` on those, beside one backtest",
        "s",
        (VECTORBT,),
        0.5,
        EVALUATE,
    ),
    Row("portfolio", "500 instruments, 5,000 days: frame to equity", "s", (VECTORBT,), 4),
    Row("file", "A million quotes and a Python agent, file to P&L", "s", tuple(BACKTESTERS), 2),
    Row("maker", "`join-best` on five days of BAC, file to P&L", "s", ("hftbacktest",), 2),
    Row("history", "`train dqn` on 50,000 rows and 20 columns", "s", (FORECASTER,), 2),
    *(
        Row(name, f"{learner.upper()} to {MAKER_SHARE:.0%} on `market-making`", "s", (SB3,), 20)
        for name, learner in MAKERS.items()
    ),
    _race("dqn", 100),
    _race("ppo", 50),
    _race("sac", 30),
    _race("dqn", 4, TEXTBOOK),
    _race("ppo", 8, TEXTBOOK),
    _race("sac", 2, TEXTBOOK),
    Row("up", "`up` to its first trade", "s", (RELEASED,), 2),
    Row("replay", "`replay sp500`", "s", (RELEASED,), 2),
    Row("ppo-samples", "PPO samples, equal work", "/s", (SB3, SBX), 1),
    Row("dqn-updates", "DQN updates, equal work", "/s", (SB3, SBX), 2),
    Row("sac-updates", "SAC updates, equal work", "/s", (SB3,), 3),
    Row("sac-updates", "SAC updates, equal work", "/s", (SBX,), 1),
    Row("simulator", f"Steps of {INSTRUMENTS:,} `stocks` at once", "/s", ("gym-anytrading",), 50),
    Row("gymnasium", "Steps of one Gymnasium environment", "/s", ("gym-trading-env",), 2),
    Row("lockstep", "Lockstep rounds, four rule-based agents", "/s", (BARE,), 0.6),
    Row("latency", "Live tick to order, 99th percentile, learning", "ms", (FROZEN,), 0.5),
    Row("help", "`tickdesk --help`", "s", (TORCH,), 4),
)
EXPERIMENTS = list(dict.fromkeys(row.experiment for row in ROWS))


@dataclass
class Bench:
    """size scales every trial's length. Only 1 gives the figures of the table."""

    scratch: Path
    size: float = 1.0

    def exam(self, market: str) -> str:
        path = self.scratch / f"{market}.npz"
        if not path.exists():
            call("ours:write_exam", market=market, path=str(path))
        return str(path)

    @cached_property
    def released(self) -> Path:
        command = install_released()
        # Untimed, because the first runs after an install compile.
        for tickdesk in (TICKDESK, command):
            starts.first_trade(tickdesk), starts.replay(tickdesk)
        return command

    @cached_property
    def history(self) -> Path:
        path = self.scratch / "history.parquet"
        LINEAR(np.random.default_rng(0), int(50_000 * self.size), 1).write(path)
        files.training(path), files.forecasting(path)
        return path

    @cached_property
    def quotes(self) -> Path:
        path = self.scratch / "quotes.csv"
        files.write_quotes(path, int(1_000_000 * self.size))
        # Untimed, because the first run after an install compiles.
        files.python_rule(path)
        return path

    @cached_property
    def minute_bars(self) -> Path:
        path = self.scratch / "minutes.parquet"
        bars.minute_bars(int(1_000_000 * self.size)).write_parquet(path)
        # Untimed, because the first runs after an install compile.
        files.column_rule(path), files.evaluation(path), files.peer_backtest("on_vectorbt", path)
        return path

    @cached_property
    def daily_bars(self) -> Path:
        path = self.scratch / "days.parquet"
        bars.daily_bars(int(5_000 * self.size), 500).write_parquet(path)
        return path

    def trials(self, experiment: str, seed: int) -> Trials:
        """Return each side's trial, in the order in which they take turns."""
        seconds, probe = 3 * self.size, self.scratch / "lockstep"
        if experiment in SHARES:
            return self._race("signal", experiment, SHARES[experiment], seed)
        if experiment in MAKERS:
            sides = self._race("market-making", MAKERS[experiment], MAKER_SHARE, seed)
            return {side: sides[side] for side in (OURS, SB3)}
        match experiment:
            case "ppo-samples" | "dqn-updates" | "sac-updates":
                work = partial(call, learner=experiment[:3], seconds=seconds)
                return {
                    OURS: partial(work, "ours:equal_work"),
                    SB3: partial(work, "peers.learners:equal_work", library="stable_baselines3"),
                    SBX: partial(work, "peers.learners:equal_work", library="sbx"),
                }
            case "simulator":
                step = partial(call, seconds=seconds / 2)
                return {
                    OURS: partial(step, "ours:environment", count=INSTRUMENTS),
                    "gym-anytrading": partial(step, "peers.environments:anytrading"),
                }
            case "gymnasium":
                step = partial(call, seconds=seconds / 2)
                return {
                    OURS: partial(step, "ours:environment", count=None),
                    "gym-trading-env": partial(step, "peers.environments:trading_env"),
                }
            case "bars" | "portfolio":
                path = str(self.minute_bars if experiment == "bars" else self.daily_bars)
                work = partial(call, one_core=False, path=path)
                return {
                    OURS: partial(work, "ours:loaded"),
                    VECTORBT: partial(work, "peers.on_vectorbt:loaded"),
                }
            case "parquet":
                return {
                    OURS: partial(files.column_rule, self.minute_bars),
                    VECTORBT: partial(files.peer_backtest, "on_vectorbt", self.minute_bars),
                    EVALUATE: partial(files.evaluation, self.minute_bars),
                }
            case "history":
                return {
                    OURS: partial(files.training, self.history),
                    FORECASTER: partial(files.forecasting, self.history),
                }
            case "up" | "replay":
                start = starts.first_trade if experiment == "up" else starts.replay
                return {OURS: partial(start, TICKDESK), RELEASED: partial(start, self.released)}
            case "maker":
                days = ORDER_FLOW / "lean-bac"
                return {
                    OURS: partial(files.making, days),
                    "hftbacktest": partial(files.peer_backtest, "making_on_hftbacktest", days),
                }
            case "file":
                return {OURS: partial(files.python_rule, self.quotes)} | {
                    name: partial(files.peer_backtest, module, self.quotes)
                    for name, module in BACKTESTERS.items()
                }
            case "lockstep":
                rounds = int(1_000 * self.size)
                bare = partial(call, "bare_loop:lockstep", one_core=False, probe=str(probe))
                return {
                    OURS: partial(desk.lockstep, probe, rounds),
                    BARE: partial(bare, rounds=rounds),
                }
            case "latency":
                live = partial(desk.latency, self.scratch, int(200 * self.size))
                return {OURS: partial(live, frozen=False), FROZEN: partial(live, frozen=True)}
            case _:
                return {
                    OURS: partial(files.start_up, TICKDESK, "--help"),
                    TORCH: partial(files.start_up, sys.executable, "-c", "import torch"),
                }

    def _race(self, market: str, learner: str, share: float, seed: int) -> Trials:
        race = {"share": share, "limit": 40 * self.size, "seed": seed}
        learn = partial(call, market=market, learner=learner, **race)
        return {
            OURS: partial(learn, "ours:learn", counterfactuals=True),
            SB3: partial(learn, "peers.learners:learn", exam=self.exam(market)),
            TEXTBOOK: partial(learn, "ours:learn", counterfactuals=False),
        }


def check_same_trades(sides: dict[str, list[Result]]) -> None:
    if not all(runs[0].get("found", True) for runs in sides.values()):
        raise TrialError("A side has missed the edge, and so has skipped its work.")
    for key in ("fills", "equity"):
        found = {side: runs[0][key] for side, runs in sides.items() if key in runs[0]}
        if found and min(found.values()) < (1 - TOLERANCE) * max(found.values()):
            raise TrialError(
                f"The backtesters have not followed the same rule. Their {key}: {found}"
            )
