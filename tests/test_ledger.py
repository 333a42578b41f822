from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import Script, exploring

from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.durations import DAY

SIGNAL_COSTS = {"half_spread": 0.3, "transient": 0.4, "aversion": 0.04, "size": 1.0}
fractions = st.floats(-1, 1)


def test_a_round_trip_pays_spread_impact_and_fees():
    impact = {"permanent": 0.0002, "transient": 0.001, "decay": 0.5, "eta": 0.1, "volume": 10_000}
    script = Script([100] * 3, half_spread=0.05, fee_bps=1, **impact)
    figures = ["price", "spread", "impact", "fee"]
    assert script.hold(400)[figures].tolist() == approx((100.31, 20, 104, 4.0124))
    assert script.hold(0)[figures].tolist() == approx((99.97, 20, -8, 3.9988))
    assert script.account.summary()["pnl"] == approx(-144.0112)


def test_cash_after_a_round_trip():
    script = Script([100] * 3, half_spread=0.05, fee_bps=10)
    script.hold(10), script.hold(0)
    summary = script.account.summary()
    assert (summary["spread"], summary["fees"], summary["cash"]) == approx((1, 2, 9_997))


def test_one_order_through_zero_realises_only_the_closed_part():
    script = Script([100, 110, 105])
    script.hold(10), script.hold(-5)
    summary = script.account.summary()
    assert (summary["realised"], summary["unrealised"], summary["pnl"]) == approx((100, 25, 125))
    assert script.account.books[0][["position", "average_price"]].tolist() == approx((-5, 110))


def test_rewards_sum_to_pnl_and_the_penalty_is_apart():
    script = Script([100, 101, 99, 100.1, 100.1], fee_bps=10, aversion=0.02)
    outcomes = np.array([script.hold(units) for units in (10, 10, 10, 0)])
    summary = script.account.summary()
    assert outcomes["pnl"].sum() == approx(-1.001)
    assert (summary["pnl"], summary["fees"]) == approx((-1.001, 2.001))
    # Three ticks of 0.02 / 2 · 10².
    assert outcomes["penalty"].sum() == summary["risk_penalty"] == approx(3)


@pytest.mark.parametrize(
    ("greedy", "asked", "charge"), [(0.5, 0.5, 0), (0.5, -0.5, 0.52), (1, 0.5, 0.005)]
)
def test_exploration_charge(greedy, asked, charge):
    assert Script([100] * 2, **SIGNAL_COSTS).hold(asked, greedy)["charge"] == approx(charge)


def test_greedy_is_executed_once_the_budget_cannot_cover_a_charge():
    script = Script([100] * 4, budget=1.0, **SIGNAL_COSTS)
    assert script.hold(-0.5, greedy=0.5)["target"] == -0.5
    script.hold(0)
    assert script.hold(-0.5, greedy=0.5)[["target", "denied"]].tolist() == (0.5, 1)
    assert script.account.budget_left == approx(0.48)


def test_a_daily_budget_is_renewed_at_midnight():
    script = Script([100] * 4, **SIGNAL_COSTS)
    script.account = Account(script.account.terms, script.tick, Limits(budget=1, renew_daily=True))
    script.tick = script.tick._replace(time_ns=script.tick.time_ns - DAY)
    script.hold(-0.5, greedy=0.5)
    assert script.account.budget_left == 1.0
    assert script.account.summary()["exploration_spent"] == approx(0.52)


def test_a_breached_loss_limit_closes_the_account_until_resumed():
    script = Script([100, 90, 90, 90, 89], half_spread=0.5)
    script.account = Account(script.account.terms, script.tick, Limits(max_loss=50))
    script.hold(10)
    assert script.account.summary()["halt_reason"] == "max_loss"
    assert script.hold(10)[["quantity", "spread"]].tolist() == (-10, 5)
    script.account.resume()
    assert script.hold(10)["quantity"] == 10
    assert not script.account.summary()["halted"]


@given(
    st.lists(fractions, min_size=1, max_size=12),
    st.floats(0, 0.01),
    st.floats(0, 0.01),
    st.floats(0, 0.99),
)
def test_no_round_trip_profits_from_impact(targets, permanent, transient, decay):
    mids = [100] * (len(targets) + 2)
    script = Script(mids, permanent=permanent, transient=transient, decay=decay)
    for target in [*targets, 0]:
        script.hold(1_000 * target)
    assert script.account.summary()["pnl"] <= 1e-9


@given(
    st.sampled_from(["stocks", "hidden-liquidity", "mean-reverting", "liquidation"]),
    st.integers(0, 99),
    st.floats(0, 30),
)
def test_the_ledger_adds_up_and_spending_stays_within_the_budget(market, seed, budget):
    feed = Feed(load_settings({"market.name": market, "seed": seed, "costs.fee_bps": 2}))
    ticks, rng = list(feed.ticks(0, 24)), np.random.default_rng(seed)
    account = Account(feed.terms, ticks[0], Limits(budget=budget))
    rewards = charges = 0.0
    for tick, after in pairwise(ticks):
        outcome = account.settle(tick, after, exploring(*rng.uniform(-1, 1, (2, 8))))
        rewards += (outcome["pnl"] - outcome["penalty"]).sum()
        charges += outcome["charge"].sum()
        assert account.standing.spent <= budget
        assert (np.abs(account.position) <= np.array(feed.terms.max_position) + 1e-9).all()
    total = account.summary()
    pnl = approx(total["pnl"], rel=1e-9, abs=1e-5)
    assert total["cash"] - feed.terms.capital + account.position @ ticks[-1].quotes["mid"] == pnl
    assert total["realised"] + total["unrealised"] - total["fees"] == pnl
    assert rewards + total["risk_penalty"] == pnl
    assert charges == approx(total["exploration_spent"])


def test_orders_are_cut_and_rounded_to_lots():
    feed = Feed(load_settings({"market.name": "mean-reverting", "market.instruments": 2}))
    tick, after = feed.ticks(0, 2)
    outcome = Account(feed.terms, tick).settle(tick, after, Order(np.array([1.0, -0.26])))
    assert outcome["quantity"].tolist() == [500, -300]
