"""tickdesk's side of the trials that run in one process."""

import time
from typing import Any

import numpy as np

import tickdesk as td
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.scoring import SETTLING_TICKS, Scorer
from tickdesk.research.training import train
from tickdesk.simulator import make_env
from tickdesk.simulator.core.tape import join
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

from .equal_work import hold_to_equal_work
from .work import (
    EQUAL_WORK,
    FEE_ONLY,
    HIDDEN,
    NO_LOSS_LIMIT,
    WARM_UP_TICKS,
    Race,
    Result,
    rate,
    stepping_rate,
)

EXAM_MARKETS, EXAM_TICKS = 512, 300
WARM_UP_STEPS = 70_000


def new_runner(agent: str, choices: dict[str, Any]) -> Runner:
    settings = load_settings({"market.name": "signal"} | choices)
    return Runner(parse_agent(agent), Feed(settings).terms, settings)


def new_scorer(market: str) -> Scorer:
    return Scorer(load_settings({"market.name": market}), EXAM_MARKETS, EXAM_TICKS)


def write_exam(market: str, path: str) -> None:
    """Write down the scorer's paths, so that the peer is scored on them too."""
    scorer, ticks = new_scorer(market), SETTLING_TICKS + EXAM_TICKS
    tapes = list(Feed(scorer.settings, "evaluation").tapes(0, ticks + 1))
    tape, moves = join(tapes), np.concatenate([part.expected_move for part in tapes])
    paths: dict[str, Any] = {"features": tape.features[:-1], "moves": moves[:-1]}
    if tape.flow:
        # After each order's arrival come a seller and a buyer, whose size is 0 if they stay away.
        trades = tape.flow.arrays[0].reshape(*tape.quotes.shape, -1)[1:, :, 1:]
        paths["traders"] = np.abs(trades["price"] - tape.quotes["mid"][:-1, :, None])
        paths["traders"] *= trades["size"]
    np.savez(path, settling_ticks=SETTLING_TICKS, best=scorer.best or 0.0, **paths)


def learn(
    market: str, learner: str, share: float, limit: float, seed: int, counterfactuals: bool
) -> Result:
    choices = {"market.name": market, "learning.counterfactuals": counterfactuals}
    scorer = new_scorer(market)
    train(new_runner(learner, choices | {"seed": 1_000}), steps=WARM_UP_STEPS)

    race, steps = Race(share, limit), 0
    runner = new_runner(learner, choices | {"seed": seed})
    while race.goes_on(steps, lambda: scorer.score(runner).share_of_optimum or 0.0):
        steps += train(runner, steps=race.next_check - steps).steps
    return race.result()


def equal_runner(learner: str) -> Runner:
    choices = {
        "learning.counterfactuals": False,
        "learning.hidden": HIDDEN,
        "learning.batch": EQUAL_WORK[learner].batch,
    }
    runner = new_runner(learner, choices)
    hold_to_equal_work(runner, EQUAL_WORK[learner])
    return runner


def equal_work(learner: str, seconds: float) -> Result:
    runner, work = equal_runner(learner), EQUAL_WORK[learner]
    train(runner, steps=work.markets * WARM_UP_TICKS)
    worth = work.markets * work.rollout_ticks if learner == "ppo" else 1

    def learn_more() -> int:
        before = runner.agent.metrics()["updates"]
        train(runner, steps=work.markets * WARM_UP_TICKS)
        return int(runner.agent.metrics()["updates"] - before) * worth

    return rate(learn_more, seconds)


def environment(count: int | None, seconds: float) -> Result:
    return stepping_rate(make_env("stocks", count=count, discrete=True), seconds)


def loaded(path: str) -> Result:
    """From a frame in memory to the equity curve, after a small one has loaded the code."""
    import polars as pl

    def equity(bars: pl.DataFrame) -> pl.Series:
        result = td.backtest(["column:signal"], bars, settings=FEE_ONLY | NO_LOSS_LIMIT)
        return result.equity["equity"]

    bars = pl.read_parquet(path)
    equity(bars.head(100 * bars["symbol"].n_unique()))
    started = time.perf_counter()
    last = equity(bars)[-1]
    return {"value": time.perf_counter() - started, "equity": last}
