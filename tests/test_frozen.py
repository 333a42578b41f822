"""A frozen learner trades a whole tape in compiled code, with the fills of the tick loop."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from test_scripted import assert_same_fills

from tickdesk.agents.parts.frozen import Frozen
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.training import train
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

STOCKS = {"market.name": "stocks"}
TEXTBOOK = {"market.name": "signal", "learning.counterfactuals": False}
PAID = {"market.name": "hidden-liquidity", "exploration.budget": 500}
FILE = {"market.features": ["level"], "evaluation.in_sample": True}
CASES = {
    "ddpg": STOCKS | {"risk.max_order": 2_000, "risk.long_only": True},
    "cql": STOCKS,
    "sarsa": TEXTBOOK,
    "a2c": STOCKS | {"learning.actions": "steps"},
    "dqn": PAID,
    "q-learning": FILE,
    "ppo": FILE | {"risk.max_leverage": 0.5},
    "sac": FILE,
}


def write_bars(path, days=1_500, count=3):
    """The next return follows a column's last change. Instruments list on different days."""
    rng = np.random.default_rng(0)
    change = rng.standard_normal((days, count))
    returns = 0.01 * (0.4 * np.roll(change, 1, axis=0) + rng.standard_normal((days, count)))
    close = 50 * np.exp(returns.cumsum(axis=0))
    table = {
        "date": (np.datetime64("2015-01-01") + np.arange(days)).repeat(count),
        "symbol": [f"S{number}" for number in range(count)] * days,
        "open": np.roll(close, 1, axis=0).ravel(),
        "close": close.ravel(),
        "volume": rng.lognormal(12, 0.5, days * count),
        "level": lfilter([1], [1, -1], change, axis=0).ravel(),
    }
    listed = np.arange(days)[:, None] > 20 * np.arange(count)
    pl.DataFrame(table).filter(listed.ravel()).write_parquet(path)
    return str(path)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frozen")
    bars = write_bars(folder / "bars.parquet")

    @cache
    def checkpoint(learner):
        choices = {"market.name": bars} | CASES[learner]
        chosen = load_settings(choices | {"rehearsal.steps": 60_000})
        runner = Runner(parse_agent(learner), Feed(chosen).terms, chosen)
        train(runner, steps=400_000 if learner == "dqn" else 120_000)
        runner.save(folder / f"{learner}.pt")
        return str(folder / f"{learner}.pt"), choices

    return checkpoint


@pytest.mark.parametrize("learner", CASES)
@settings(max_examples=5)
@given(seed=st.integers(1, 99), cuts=st.sets(st.integers(2, 150), max_size=3))
def test_the_compiled_path_gives_the_fills_of_the_tick_loop(trained, learner, seed, cuts):
    path, choices = trained(learner)
    choices = choices | {"seed": seed, "ticks": 150}
    feed = Feed(load_settings(choices))
    agent = Runner(parse_agent(path), feed.terms, load_settings(choices)).agent
    assert isinstance(agent.script(next(feed.ticks())), Frozen)
    if "market.features" in choices:
        assert agent.plan.fit.forecast.reads_changes
    if "exploration.budget" in choices:
        assert len(agent.source.pricing.beliefs()[2])
    assert_same_fills([path], choices, cuts)
