"""What a feed does to any market: repeated reading, lags, and parent orders."""

import numpy as np
import pytest
from pytest import approx
from toys import toy, trade

from tickdesk.simulator.core.tape import join
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings


def whole(feed, ticks):
    return join(list(feed.tapes(0, ticks)))


@pytest.mark.parametrize("market", ["stocks", "signal", "liquidation", "market-making"])
def test_every_reading_gives_the_same_path(market):
    feed = Feed(load_settings({"market.name": market, "market.instruments": 512}))
    first, second = whole(feed, 50), whole(feed, 50)
    assert np.array_equal(first.quotes, second.quotes)
    assert np.array_equal([tick.features for tick in feed.ticks(20, 50)], first.features[20:])


@pytest.mark.parametrize("market", ["stocks", "market-making"])
def test_trades_do_not_depend_on_how_the_path_is_cut(market, monkeypatch):
    def events():
        return whole(Feed(load_settings({"market.name": market})), 30).flow.compact()[0]

    expected = events()
    monkeypatch.setattr("tickdesk.simulator.markets.feed.TAPE_SIZE", 56)
    assert np.array_equal(events(), expected)


def test_lags_are_the_features_of_earlier_ticks():
    choices = {"market.name": "signal", "market.instruments": 1_024}
    plain, feed = Feed(load_settings(choices)), Feed(load_settings(choices | {"market.lags": 2}))
    features, lagged = whole(plain, 20).features, whole(feed, 20).features
    assert feed.terms.features[:7] == plain.terms.features[:7]
    for lag in range(3):
        column = feed.terms.columns[f"x_lag_{lag}" if lag else "x"]
        assert np.array_equal(
            lagged[..., column], features[np.maximum(np.arange(20) - lag, 0), :, 0]
        )


def test_a_last_order_that_meets_no_price_pays_the_next_quote():
    choices = {"market.name": "liquidation", "market.file": toy("Gapped"), "market.trades": 2}
    choices |= {"market.instruments": 1, "market.shares": 10, "ticks": 2}
    venue, fills = trade(["buy-and-hold"], choices)
    assert fills["buy-and-hold"][["quantity", "price"]].tolist() == [(-10, 89.5)]
    assert venue.summary()["agents"]["buy-and-hold"]["implementation_shortfall"] == 105


@pytest.mark.parametrize(("side", "signs"), [("buy", [1, 1]), ("both", [-1, 1])])
def test_a_parent_order_may_be_a_purchase(side, signs):
    choices = {"market.name": "liquidation", "market.side": side, "market.volatility": 0}
    choices |= {"market.instruments": 1, "ticks": 10}
    venue, fills = trade(["twap", "at-once"], choices)
    assert fills["twap"]["quantity"] == approx(np.repeat(signs, 5) * 200_000)
    assert fills["at-once"]["quantity"].tolist() == [1e6 * sign for sign in signs]
    # Almgren and Chriss's cost of even slices, whichever the side.
    assert venue.summary()["agents"]["twap"]["implementation_shortfall"] == approx(662_500)
