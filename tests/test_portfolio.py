"""Size that follows the account, leverage, carry, and instruments that come and go."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import toy

import tickdesk as td
from tickdesk.agents import Agent, Decision
from tickdesk.simulator import InputError, make_quotes
from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.ledger import REASONS
from tickdesk.simulator.core.observation import observe
from tickdesk.simulator.core.risk import reachable
from tickdesk.simulator.core.tape import CLOSED, ENDED, FILL_QUOTE, OPEN, UNLISTED, Tick
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.durations import DAY

FREE = {"costs.fee_bps": 0, "costs.impact": 0, "risk.capital": 10_000}


class Portfolio:
    """10,000 in a market of daily prices with no costs. An order fills at its own tick's price."""

    def __init__(self, *mids, status=OPEN, **settings):
        choices = {key.replace("__", "."): value for key, value in settings.items()}
        choices |= {"market.name": toy("Universe"), "market.instruments": len(mids), "seed": 1}
        terms = Feed(load_settings(FREE | choices)).terms
        self.tick = self._tick(0, mids, status, None)
        self.account = Account(terms, self.tick)

    def _tick(self, number, mids, status, met):
        quotes = make_quotes(np.array(mids, float), variance=0.01, status=status)
        return Tick(number, number * DAY, quotes, met, np.zeros((len(mids), 2), "f"))

    @property
    def obs(self):
        return self.account.observe(self.tick)

    def day(self, decision, *mids, status=OPEN, **carry):
        """Decide, then move to these prices. Return the units held."""
        before, met = self.tick, np.zeros(len(mids), FILL_QUOTE)
        for field, values in ({"mid": before.quotes["mid"], "cost_scale": 1} | carry).items():
            met[field] = values
        self.tick, order = (
            self._tick(before.number + 1, mids, status, met),
            decision.order(self.account.terms.instruments),
        )
        assert self.account.refusal(order, before) is None
        self.account.settle(before, self.tick, order)
        return approx(self.account.position.tolist())


def test_the_largest_position_is_equity_shared_among_the_listed_at_todays_price():
    own = Portfolio(100, 50, 0, status=[OPEN, OPEN, UNLISTED])
    assert not own.obs.rows[2].any()
    assert own.day(Decision([1, 0, np.nan]), 200, 50, 10) == [50, 0, 0]
    # 15,000, in three.
    assert own.obs.equity == 15_000
    assert own.obs.position.tolist() == approx([2, 0, 0])
    assert own.day(Decision(1.0), 200, 50, 10) == [25, 100, 500]


def test_returning_the_position_never_trades_however_far_it_has_drifted():
    own = Portfolio(100, 100)
    own.day(Decision([1, 0.5]), 700, 90)
    assert own.obs.position[0] > 1.5
    own.day(Decision(own.obs["position"]), 900, 30)
    assert own.account.summary()["fills"] == 2


@pytest.mark.parametrize(
    ("target", "price", "fills"), [(0.5, 104, 1), (0.5, 112, 2), (0.505, 100, 2)]
)
def test_only_drift_of_under_two_percent_is_left_alone(target, price, fills):
    own = Portfolio(100)
    own.day(Decision(0.5), price)
    own.day(Decision(target), price)
    assert own.account.summary()["fills"] == fills


def test_weights_may_put_everything_in_one_instrument():
    assert Portfolio(100, 50).day(Decision(weights=[1, 0]), 100, 50) == [100, 0]


@pytest.mark.parametrize(
    ("leverage", "units"), [(1, [75, -50]), (2, [150, -100]), (9, [300, -200])]
)
def test_an_order_is_scaled_down_to_the_leverage_limit(leverage, units):
    own = Portfolio(100, 50, risk__max_leverage=leverage)
    assert own.day(Decision(weights=[3, -1]), 100, 50) == units


@pytest.mark.parametrize(("price", "units"), [(119, -100), (125, -60)])
def test_a_holding_that_drifts_half_as_far_again_is_cut_back(price, units):
    own = Portfolio(100)
    own.day(Decision(-1.0), price)
    # At 125 the short is worth 12,500 against an equity of 7,500.
    assert own.day(Decision(own.obs.position), price) == [units]


def test_long_only_is_enforced_and_known():
    own = Portfolio(100, 50, risk__long_only=True)
    assert own.day(Decision([-1, 1]), 100, 50) == [0, 100]
    assert (own.obs.terms.menu, own.obs.terms.lowest_target) == ([0, 0.5, 1], 0)


def test_a_dividend_goes_to_whoever_held_before_the_fill_and_funding_to_whoever_holds_after():
    own = Portfolio(100, 100)
    own.day(Decision([1, -1]), 100, 100, dividend=7)
    own.day(Decision([0, -1]), 100, 100, dividend=[2, 1], funding=[5, -0.1])
    # 50 x 2, less 50 x 1 owed by the short, which also receives 50 x 0.1.
    total = own.account.summary()
    assert (total["carry"], total["gross_pnl"], total["pnl"]) == approx((55, 55, 55))


def test_a_short_pays_for_what_it_borrows_by_the_calendar():
    own = Portfolio(100, 100, costs__borrow_bps=365.25)
    own.day(Decision([-1, 1]), 100, 100)
    # A basis point a day, of 5,000.
    assert own.account.summary()["carry"] == approx(-0.5)


def test_a_closed_instrument_is_held_and_an_ended_one_is_closed_at_its_last_price():
    own = Portfolio(100, 100, costs__fee_bps=10)
    own.day(Decision([1, 0]), 80, 100, status=[CLOSED, OPEN])
    assert own.obs.tradable.tolist() == [False, True]
    assert own.day(Decision(0.0), 80, 100, status=[CLOSED, OPEN], cost_scale=[0, 1]) == [50, 0]
    assert own.day(Decision(0.0), 80, 100, status=[ENDED, OPEN]) == [0, 0]
    (fill,) = own.account.fills
    assert (REASONS[fill["reason"]], fill["price"], fill["fee"]) == ("ended", 80, 0)
    assert own.account.summary()["pnl"] == approx(-1_005)


@pytest.mark.parametrize(("target", "units"), [(0.0, 0), (np.nan, 50)])
def test_an_order_for_a_closed_instrument_fills_when_it_reopens(target, units):
    own = Portfolio(100, 100)
    own.day(Decision([1, 0]), 100, 100, status=[CLOSED, OPEN])
    assert own.day(Decision([target, 0]), 100, 100) == [units, 0]


def test_a_price_may_pass_through_zero():
    own = Portfolio(2, 100)
    own.day(Decision([0.1, 0]), 0, 100)
    own.day(Decision(own.obs.position), -3, 100)
    assert own.account.summary()["pnl"] == approx(-1_250)
    assert own.day(Decision([0.3, 0]), -3, 100) == [0.3 * 8_750 / 2 / 3, 0]
    assert np.isfinite(own.obs.rows).all()


def test_the_return_is_compounded_to_a_year():
    own = Portfolio(100)
    own.day(Decision(1.0), 100.1)
    total = own.account.summary()
    assert (total["return"], total["annual_return"]) == approx((0.001, 1.001**365.25 - 1))


def test_a_fixed_size_needs_a_first_price():
    with pytest.raises(InputError, match=r"no price at the start.*risk\.max_position"):
        Feed(load_settings({"market.name": toy("Universe"), "risk.sizing": "fixed"}))


@given(st.integers(0, 999), st.sampled_from([0.5, 1, 3]), st.booleans(), st.sampled_from([0, 1]))
def test_the_books_add_up_with_carry_and_no_decision_passes_the_leverage_limit(
    seed, leverage, long_only, lot
):
    choices = {"risk.max_leverage": leverage, "risk.long_only": long_only, "risk.lot_size": lot}
    choices |= {"market.name": toy("Universe"), "seed": seed, "costs.borrow_bps": 500}
    feed, rng = Feed(load_settings(choices)), np.random.default_rng(seed)
    ticks = list(feed.ticks(0, 61))
    account, weights = Account(feed.terms, ticks[0]), np.zeros(8)
    for tick, after in zip(ticks, ticks[1:], strict=False):  # noqa: RUF007
        obs = account.observe(tick)
        # An agent on the desk, which has no books, is shown the same.
        remote = observe(feed.terms, tick, account.position, account.shift, 0.0, obs.equity)
        assert np.array_equal(remote.rows, obs.rows)
        weights = np.where(rng.random(8) < 0.3, rng.normal(0, 0.5, 8), weights)
        decision = Decision(weights=weights) if rng.random() < 0.8 else Decision(obs.position)
        outcome = account.settle(tick, after, decision.order(account.terms.instruments))
        units = outcome["target"] * outcome["largest"]
        stuck = (obs.quotes["status"] > CLOSED) | (outcome["lapsed"] > 0)
        exposure, held_fast = (np.abs(units * obs.mid)[part].sum() for part in (..., stuck))
        traded = outcome["quantity"][~stuck].any()
        most = leverage * max(obs.equity, 0) * (1 if traded else 1.5)
        assert exposure <= max(most, held_fast) * (1 + 1e-9)
        assert not (long_only and (units < 0).any())
    total = account.summary()
    worth = total["cash"] + account.position @ ticks[-1].quotes["mid"]
    assert worth == approx(total["equity"]) == account.equity
    assert total["pnl"] == approx(
        total["realised"] + total["unrealised"] + total["carry"] - total["fees"]
    )
    assert total["carry"]


def test_weights_by_name_reach_their_own_instruments():
    pandas = pytest.importorskip("pandas")
    for weights in ({"C": 0.5, "A": -0.25}, pandas.Series([0.5, -0.25], ["C", "A"])):
        assert Decision(weights=weights).order(["A", "B", "C"]).target.tolist() == [-0.25, 0, 0.5]
    assert Decision(pandas.Series([0.5, 1.0])).order(["A", "B"]).target.tolist() == [0.5, 1.0]
    with pytest.raises(InputError, match="no instrument 'D'"):
        Decision({"D": 1.0}).order(["A"])
    with pytest.raises(InputError, match="each take a Limit"):
        Decision(bid=np.ones(2)).order(["A", "B"])


def test_only_weights_well_past_the_leverage_are_reported_as_scaled():
    class Whole(Agent):
        gross = 1.0

        def act(self, obs):
            return Decision(weights=self.gross * obs.tradable / obs.tradable.sum())

    class Double(Whole):
        gross = 2.0

    result = td.backtest([Whole, Double], toy("Universe"), ticks=10)
    assert "scaled_orders" not in result.summary["agents"]["whole"]
    assert result.summary["agents"]["double"]["scaled_orders"] == 10
    assert "double had 10 orders scaled down" in str(result)


def test_holding_what_fills_have_left_takes_nothing_however_little_it_is():
    feed = Feed(load_settings({"market.instruments": 1}))
    rule, quote = feed.terms.rules[0], next(feed.ticks()).quotes[0]
    dust = 1e-7 * rule["max_position"]
    assert reachable(rule, quote, dust, 1e-7) == dust
    assert reachable(rule, quote, dust, 0.0) == reachable(rule, quote, 0.0, 1e-7) == 0
