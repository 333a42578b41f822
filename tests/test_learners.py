"""Each learner learns, at small sizes. benchmarks/scoreboard has the full ones."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from pytest import approx
from toys import hire, toy

from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.loop import play
from tickdesk.research.scoring import Scorer
from tickdesk.research.training import train
from tickdesk.simulator import InputError, make_env
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

STEPS = {"q-learning": 500_000, "dqn": 500_000, "ppo": 1_500_000, "sac": 700_000}


@cache
def scorer(market):
    return Scorer(load_settings({"market.name": market}), 256, 400)


def score(agent, market, steps, **choices):
    runner = hire(agent, market, **choices)
    train(runner, steps=steps)
    return scorer(market).score(runner)


def trade(runner, ticks):
    feed = Feed(runner.settings)
    path = feed.ticks(0, ticks + 1)
    venue = Venue(feed.terms, Limits.of(runner.settings, feed.terms), next(path))
    runner.prepare()
    outcomes = np.array([outcomes[runner.name] for outcomes in play(venue, [runner], path)])
    return venue.accounts[runner.name], outcomes


@pytest.mark.parametrize("agent", STEPS)
def test_the_four_reach_95_percent_on_signal(agent):
    assert score(agent, "signal", STEPS[agent]).share_of_optimum > 0.95


@pytest.mark.parametrize("agent", sorted(LEARNERS.keys() - STEPS.keys()))
def test_the_others_reach_90_percent_on_signal(agent):
    steps = {"a2c": 5_000_000, "a3c": 8_000_000, "reinforce": 2_500_000}.get(agent, 1_000_000)
    assert score(agent, "signal", steps).share_of_optimum > 0.9


@pytest.mark.parametrize("agent", STEPS)
def test_the_four_earn_money_on_fresh_stocks(agent):
    assert score(agent, "stocks", STEPS[agent] // 2).reward_per_tick > 0.1


@pytest.mark.parametrize(
    ("agent", "market", "share"),
    [("dqn", "mean-reverting", 0.95), ("sac", "liquidation", 0.99), ("ppo", "liquidation", 0.99)],
)
def test_other_reference_markets(agent, market, share):
    assert score(agent, market, STEPS[agent] // 2).share_of_optimum > share


@pytest.mark.parametrize("agent", STEPS)
def test_without_an_edge_a_learner_stops_trading(agent):
    assert score(agent, "no-edge", STEPS[agent] // 2).turnover < 0.003


@pytest.mark.parametrize(
    ("agent", "choices", "steps"),
    [
        ("ppo", {"learning__policy": "continuous"}, 1_500_000),
        ("reinforce", {"learning__policy": "continuous"}, 2_500_000),
        ("reinforce", {"learning__baseline": False}, 3_000_000),
        ("dqn", {"learning__actions": "steps"}, 200_000),
        ("dqn", {"learning__menu": [-1, 0, 1]}, 200_000),
        ("dqn", {"learning__counterfactuals": False}, 800_000),
        ("sac", {"learning__counterfactuals": False}, 800_000),
        ("ppo", {"learning__counterfactuals": False}, 1_500_000),
        *(
            ("q-learning", {"learning__counterfactuals": False, "exploration__method": way}, 3e6)
            for way in ("epsilon-greedy", "entropy", "optimistic")
        ),
    ],
)
def test_every_variant_learns(agent, choices, steps):
    assert score(agent, "signal", int(steps), **choices).share_of_optimum > 0.6


@pytest.mark.parametrize("agent", sorted(LEARNERS.keys() - STEPS.keys()))
def test_every_other_textbook_learner_learns(agent):
    runner = hire(agent, toy("Level"), learning__counterfactuals=False, learning__gamma=0.5)
    train(runner, steps=100_000 if agent in ("sarsa", "cql", "ddpg") else 400_000)
    falling, rising = runner.agent.predict([[98, 0], [102, 0]])
    assert falling < -0.4 < 0.4 < rising


def test_a_liquidation_pauses_for_its_own_impact():
    lingering = {"decay": 0.8, "trades": 11, "permanent": 0, "aversion": 0}
    runner = hire("dqn", "liquidation", **{f"market__{k}": v for k, v in lingering.items()})
    train(runner, steps=300_000)
    # Even slices get 93%.
    assert Scorer(runner.settings, 4, 11).score(runner).share_of_optimum > 0.96


def test_steps_move_one_place_on_the_menu():
    runner = hire("q-learning", learning__actions="steps", rehearsal__steps=100_000)
    _, outcomes = trade(runner, 300)
    assert np.abs(outcomes["quantity"]).max() == 0.5


def test_only_paid_exploration_finds_hidden_liquidity():
    paid = score("dqn", "hidden-liquidity", 1_500_000, exploration__budget=500)
    assert paid.share_of_optimum > 0.9
    assert score("dqn", "hidden-liquidity", 500_000).turnover < 0.001


def test_a_policy_starts_over_when_costs_turn_out_otherwise():
    runner = hire("ppo", "hidden-liquidity", exploration__budget=100, rehearsal__steps=100_000)
    train(runner, steps=400_000)
    assert 0 < runner.agent.age < runner.agent.updates


@pytest.mark.parametrize("agent", ["q-learning", "ppo", "sac"])
@pytest.mark.parametrize("counterfactuals", [True, False])
def test_exploration_is_paced_and_never_has_to_be_denied(agent, counterfactuals):
    choices = {"learning__counterfactuals": counterfactuals, "rehearsal__steps": 0}
    account, outcomes = trade(hire(agent, exploration__budget=50, **choices), 600)
    assert 5 < account.standing.spent < 30
    assert not outcomes["denied"].any()


@pytest.mark.parametrize("agent", LEARNERS)
def test_with_no_budget_and_no_lesson_a_learner_does_not_trade(agent):
    account, _ = trade(hire(agent, exploration__budget=0, rehearsal__steps=0), 25)
    assert account.summary()["fills"] == 0


@pytest.mark.parametrize("agent", STEPS)
def test_an_alternating_price_is_traded_only_when_it_pays(agent):
    def earnings(cost):
        runner = hire(agent, toy("Alternating"), market__cost=cost)
        warnings = train(runner, steps=STEPS[agent] // 3).warnings
        env = make_env(toy("Alternating"), cost=cost, ticks=1_001)
        row, total = env.reset()[0], 0.0
        for tick in range(1_001):
            row, reward, *_ = env.step(runner.agent.predict([row]) * (tick < 1_000))
            total += reward
        return total, " ".join(warnings)

    assert earnings(0.1) == (approx(800, abs=16), "")
    total, warning = earnings(2.0)
    assert total == approx(0, abs=8)
    assert "collapsed to one action" in warning


@pytest.mark.parametrize("agent", STEPS)
def test_a_short_file_with_a_plain_edge_is_learned(agent, tmp_path):
    rows = (f"{1_700_000_000 + t},{99.9 + t % 2},{100.1 + t % 2}\n" for t in range(1_001))
    (tmp_path / "swing.csv").write_text("time,bid,ask\n" + "".join(rows))
    free = {"costs__fee_bps": 0, "costs__impact": 0, "risk__max_position": 1}
    runner = hire(agent, str(tmp_path / "swing.csv"), **free)
    train(runner)
    runner.freeze()
    assert trade(runner, 1_000)[0].summary()["pnl"] == approx(800, abs=40)


@pytest.mark.parametrize("agent", LEARNERS)
def test_even_a_short_training_updates(agent):
    runner = hire(agent)
    train(runner, steps=5_000)
    assert runner.agent.updates


def test_a_loss_that_is_not_finite_is_reported():
    result = train(hire("dqn", learning__rate=1e6, learning__hidden=[16] * 8), steps=50_000)
    assert "not finite" in result.warnings[0]


@pytest.mark.parametrize("agent", STEPS)
def test_a_price_that_never_moves_keeps_everything_finite(agent, tmp_path):
    bars = tmp_path / "still.csv"
    days = np.datetime64("2020-01-01") + np.arange(500)
    bars.write_text(
        "date,open,high,low,close,volume\n" + "".join(f"{d},100,100,100,100,0\n" for d in days)
    )
    runner = hire(agent, str(bars), forecast__enabled=False, rehearsal__passes=1)
    result = train(runner, steps=50_000)
    assert not any("finite" in warning for warning in result.warnings)
    assert runner.agent.updates
    assert np.isfinite(trade(runner, 400)[1].view(np.float64)).all()


def test_cql_learns_from_a_journal_and_keeps_to_what_it_holds(cli):
    def learn(run, *settings):
        cli.json("backtest", "--market", "signal", "--agent", "random", "--run", run, *settings)
        cli.json("train", "cql", "--from", run, "--out", f"{run}.pt")
        return hire(str(cli.folder / f"{run}.pt"))

    assert scorer("signal").score(learn("any", "--ticks", 20_000)).share_of_optimum > 0.85
    long_only = learn("long", "--ticks", 3_000, "--set", "learning.menu=[0, 0.5, 1]")
    targets = long_only.agent.predict(
        np.random.default_rng(0).uniform(-1, 1, (500, 8)) * [4, *[1] * 7]
    )
    assert (targets.min(), targets.max()) == (0, 1)


def test_cql_does_not_choose_a_target_on_its_menu_that_was_never_held():
    runner, teacher = hire("cql"), hire("random", learning__menu=[0, 0.5, 1])
    teacher.agent.learn = lambda step: runner.teach(replace(step, offline=True))
    teacher._learns = True
    trade(teacher, 3_000)
    assert sum(runner.agent.review()) > 0
    assert runner.agent.predict([[-4, *[0] * 6, 1], [4, *[0] * 7]]).tolist() == [0, 1]


def test_optimism_needs_action_values():
    with pytest.raises(InputError, match="entropy, epsilon-greedy"):
        hire("ppo", exploration__method="optimistic")
