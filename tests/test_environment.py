"""Environments on files, with resting orders, and true to the desk's rules."""

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pytest import approx
from toys import toy

from tickdesk.simulator import InputError, make_env
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings


def test_a_loss_shows_as_a_drawdown_and_in_the_info():
    env = make_env(
        toy("Scripted"), mids=[100, 90, 95], half_spread=0.5, settings={"risk.max_position": 10}
    )
    env.reset()
    info = env.step([1.0])[-1]
    assert (info["pnl"], info["spread"], info["fees"], info["impact"]) == (-105, 5, 0, 0)
    assert env.account.summary()["max_drawdown"] == 105


def test_a_target_that_the_desk_refuses_holds_its_own_market_alone():
    env = make_env("signal", count=2)
    env.reset()
    env.step([[0.5], [0.5]])
    rows, *_, info = env.step([[1.5], [1.0]])
    assert (rows[:, -1].tolist(), info["refused"].tolist()) == ([0.5, 1], [1, 0])


def test_a_file_gives_a_vector_of_any_size_from_random_rows_with_warm_features():
    tape = next(Feed(load_settings({"market.name": "sp500"})).tapes())
    env = make_env("sp500", count=64, ticks=40)
    rows, _ = env.reset(seed=3)
    starts = [np.flatnonzero((tape.features[:, 0] == row[:7]).all(axis=1)).item() for row in rows]
    assert min(starts) >= 100 and len(set(starts)) > 55
    assert np.array_equal(env.reset(seed=3)[0], rows)
    pnl = np.zeros(64)
    for step in range(40):
        rows, reward, _, truncated, info = env.step(np.ones((64, 1)))
        pnl += info["pnl"]
        assert reward == approx(info["pnl"] - info["risk_penalty"])
        assert truncated.tolist() == [step == 39] * 64
    assert np.array_equal(rows[:, :7], tape.features[np.add(starts, 40), 0])
    assert pnl.sum() == approx(env.account.summary()["pnl"])


def test_each_stretch_of_a_portfolio_is_an_account_of_its_own():
    env = make_env(toy("Universe"), count=8, ticks=20)
    gains = []
    for others in (0.0, -1.0):
        env.reset(seed=0)
        gains.append([env.step([1.0, *[others] * 7])[1][0] for _ in range(20)])
    assert gains[0] == gains[1] and any(gains[0])


@pytest.mark.parametrize(
    ("market", "orders"), [("market-making", None), ("stocks", "resting"), ("liquidation", "both")]
)
@pytest.mark.parametrize("discrete", [False, True])
def test_an_environment_rests_orders(market, orders, discrete):
    env = make_env(market, orders=orders, discrete=discrete)
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    env.action_space.seed(0)
    made = 0
    for _ in range(100):
        if env.step(env.action_space.sample())[2]:
            made += env.account.summary()["maker_fills"]
            env.reset()
    assert made + env.account.summary()["maker_fills"] > 0


def test_an_action_names_each_sides_distance_or_no_quote():
    env = make_env("market-making", discrete=True, arrival=1e-9)
    env.reset()
    mid = env.account.books["mark"][0]
    # The third of eight choices for the bid, and the last for the ask.
    env.step(2 * 8 + 7)
    (bid,), (ask,) = env.account.own_orders[0]
    assert (mid - bid["price"], bid["size"], ask["size"]) == approx((0.6, 0.1, 0))
    with pytest.raises(InputError, match="Discrete"):
        env.step(64)
