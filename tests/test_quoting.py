"""Learners that rest limit orders, at small sizes."""

from functools import cache

import numpy as np
import pytest
from pytest import approx
from test_learners import trade
from test_updates import rehearsed_transitions
from toys import hire

from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.parts.quotes import Urgency
from tickdesk.agents.parts.spaces import BARRED
from tickdesk.research.scoring import Scorer
from tickdesk.research.training import train
from tickdesk.simulator.settings import load_settings

STEPS = {"q-learning": 500_000, "dqn": 250_000, "ppo": 250_000, "sac": 400_000}
PATIENCE = {"market__file": "stocks", "market__side": "both", "market__trades": 8}


@cache
def scorer():
    return Scorer(load_settings({"market.name": "market-making"}), 128, 300)


@pytest.mark.parametrize("agent", STEPS)
def test_the_four_learn_to_make_a_market(agent):
    runner = hire(agent, "market-making")
    train(runner, steps=STEPS[agent])
    assert scorer().score(runner).share_of_optimum > 0.88


@pytest.mark.parametrize("agent", ["sac", "ddpg"])
def test_an_actor_learns_to_lean_against_its_position_where_traders_are_few(agent):
    market = {"arrival": 0.394, "reach": 1.04, "edge": 0.0759, "volatility": 0.285}
    runner = hire(agent, "market-making", **{f"market__{key}": market[key] for key in market})
    train(runner, steps=600_000)
    assert Scorer(runner.settings, 128, 300).score(runner).share_of_optimum > 0.88


def test_orders_default_to_what_the_market_offers():
    markets = [("signal", {}), ("stocks", {}), ("liquidation", {})]
    markets += [("market-making", {}), ("liquidation", PATIENCE)]
    orders = [hire("q-learning", name, **more).agent.layout.orders for name, more in markets]
    assert orders == ["taking", "taking", "taking", "resting", "both"]


@pytest.mark.parametrize("orders", ["resting", "both"])
def test_a_quote_that_was_not_made_is_valued_as_the_ledger_would_have(orders):
    """Two accounts meet the same markets from flat, and each predicts the other's reward."""
    choices = {"learning__orders": orders, "costs__maker_fee_bps": -0.1}
    ours, theirs = (hire(f"{name}=dqn", "market-making", **choices) for name in ("a", "b"))
    (_, batch), (_, other) = (rehearsed_transitions(one, 3)[0] for one in (ours, theirs))
    _, rewards = ours.agent.source.rewards(batch)
    assert (batch.action != other.action).mean() > 0.9
    assert rewards[other.action.astype(int), np.arange(1_024)] == approx(other.reward, abs=1e-3)


def test_a_long_only_maker_offers_only_what_it_holds():
    runner = hire("q-learning", "market-making", risk__long_only=True)
    for step, _ in rehearsed_transitions(runner, 6):
        assert not step.decision.ask.size[step.obs.position == 0].any()
    assert step.decision.ask.size.any()


@pytest.mark.parametrize("agent", ["q-learning", "ppo", "sac"])
@pytest.mark.parametrize(("market", "more"), [("market-making", {}), ("liquidation", PATIENCE)])
def test_exploring_quotes_keep_to_the_budget(agent, market, more):
    runner = hire(agent, market, exploration__budget=400, rehearsal__steps=0, **more)
    account, outcomes = trade(runner, 150)
    assert 0 < outcomes["charge"].sum() <= 400
    assert account.summary()["maker_fills"]


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_patience_beats_crossing_at_once(agent):
    runner = hire(agent, "liquidation", **PATIENCE)
    train(runner, steps=200_000)
    paths = Scorer(runner.settings, 256, 160)
    at_once = paths.score(hire("at-once", "liquidation", market__instruments=256, **PATIENCE))
    assert paths.score(runner).reward_per_tick > 0.8 * at_once.reward_per_tick


def test_with_resting_orders_alone_nothing_is_crossed_before_the_deadline():
    runner = hire(
        "q-learning", "liquidation", learning__orders="resting", **PATIENCE | {"market__trades": 2}
    )
    for step, batch in rehearsed_transitions(runner, 12):
        crossing = runner.agent.source.costs(batch.states)[Urgency.SLICE :] < BARRED
        assert crossing.any() == step.terminal.any() == step.outcome["quantity"].any()


@pytest.mark.parametrize("agent", LEARNERS)
@pytest.mark.parametrize(
    ("market", "more"),
    [
        ("stocks", {"learning__orders": "both"}),
        ("liquidation", PATIENCE | {"learning__counterfactuals": False}),
    ],
)
def test_a_quoting_checkpoint_acts_as_its_learner_did(agent, market, more, tmp_path):
    runner = hire(agent, market, **more)
    assert not train(runner, steps=12_000).warnings
    runner.save(tmp_path / "maker.pt")
    runner.freeze()
    loaded = hire(str(tmp_path / "maker.pt"), market, **more)
    assert trade(runner, 10)[1].tobytes() == trade(loaded, 10)[1].tobytes()
