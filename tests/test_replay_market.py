"""A file as a market: its clock, its fills, its costs, and that it never shows the future."""

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tickdesk.simulator import make_env
from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.tape import join
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.errors import InputError

START = 1_704_153_600  # Tuesday 2 January 2024
DAY = 86_400
FREE = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0, "risk.max_position": 1}


def write(path, header, rows):
    """Each row starts with its seconds after START."""
    lines = (",".join(map(str, [f"{START + when:.3f}", *rest])) for when, *rest in rows)
    path.write_text("\n".join([f"timestamp,{header}", *lines]) + "\n")
    return path


def open_feed(path, choices=None, **parameters):
    market = {f"market.{key}": value for key, value in parameters.items()}
    return Feed(load_settings({"market.name": str(path)} | market | (choices or {})))


def whole(path, choices=None, **parameters):
    return join(list(open_feed(path, choices, **parameters).tapes()))


def seconds(tape):
    return ((tape.times_ns - START * 10**9) / 1e9).round(3).tolist()


def trade(feed, policy):
    """Return the account, and each tick's outcome, of a policy of the observation."""
    ticks = feed.ticks()
    tick = next(ticks)
    account, outcomes = Account(feed.terms, tick), []
    for following in ticks:
        target = np.ones(len(feed.terms.instruments)) * policy(account.observe(tick))
        outcomes.append(account.settle(tick, following, Order(target)).copy())
        tick = following
    return account, np.array(outcomes)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prices.csv"


def test_a_bar_is_seen_once_ended_and_filled_at_the_next_open(path):
    write(path, "open,close", [(0, 100, 110), (60, 110, 110)])
    account, outcomes = trade(open_feed(path, FREE), lambda obs: 1)
    assert outcomes["price"].tolist() == [[110]]
    assert account.summary()["pnl"] == 0
    assert seconds(whole(path)) == [60, 120]


def test_a_gap_at_the_open_is_not_earned(path):
    write(path, "open,close", [(0, 100, 100), (DAY, 120, 121), (4 * DAY, "", 125)])
    tape = whole(path)
    assert seconds(tape) == [DAY, 2 * DAY, 5 * DAY]
    assert tape.fill_quotes["mid"][1:, 0].tolist() == [120, 125]  # without an open, the close


def test_a_blank_close_is_not_filled_from_a_later_row(path):
    tapes = [
        whole(write(path, "close", [(0, 100), (DAY, ""), (2 * DAY, last)])) for last in (120, 80)
    ]
    assert [tape.quotes["mid"][:, 0].tolist() for tape in tapes] == [[100, 120], [100, 80]]
    assert tapes[0].quotes[0] == tapes[1].quotes[0]
    assert (tapes[0].features[0] == tapes[1].features[0]).all()


def test_mixed_epoch_units_replay_a_second_apart(path):
    path.write_text("timestamp,price\n1735689599000,100\n1735689600000000,101\n")
    assert whole(path).times_ns.tolist() == [1735689599 * 10**9, 1735689600 * 10**9]


def test_rows_out_of_order_replay_in_order_with_a_notice(path):
    write(path, "price", [(2, 102), (0, 100), (1, 101)])
    assert whole(path).quotes["mid"][:, 0].tolist() == [100, 101, 102]
    assert any("sorted" in notice for notice in open_feed(path).market.notices)


def test_a_price_that_never_moves_keeps_everything_finite(path):
    write(path, "open,close,volume", [(60 * n, 100, 100, 0) for n in range(500)])
    env = make_env(str(path))
    rows, rewards, over = [env.reset(seed=0)[0]], [], False
    while not over:
        row, reward, _, over, _ = env.step([(-1) ** len(rewards)])
        rows.append(row)
        rewards.append(reward)
    assert len(rewards) == 499
    assert np.isfinite(rows).all()
    assert -np.inf < min(rewards) <= max(rewards) < 0


QUOTES = [(0.2, 99, 101), (0.9, 100, 102), (1.005, 101, 103), (1.5, 102, 104), (DAY, 103, 105)]


def test_the_clock_ticks_only_on_news_and_fills_after_the_latency(path):
    tape = whole(write(path, "bid,ask", QUOTES))
    assert seconds(tape) == [0.2, 1, 2, DAY]
    assert tape.quotes["mid"][:, 0].tolist() == [100, 101, 103, 104]
    assert tape.fill_quotes["mid"][1:, 0].tolist() == [100, 102, 103]
    assert whole(path, latency_ms=0).fill_quotes["mid"][1:, 0].tolist() == [100, 101, 103]
    assert seconds(whole(path, interval="30s")) == [0.2, 30, DAY]


def test_no_tick_falls_while_an_order_is_in_flight(path):
    write(path, "bid,ask", QUOTES)
    assert seconds(whole(path, interval="tick")) == [row[0] for row in QUOTES]
    slow = whole(path, interval="tick", latency_ms=1000)
    assert seconds(slow) == [0.2, 1.5, DAY]
    assert slow.fill_quotes["mid"][1:, 0].tolist() == [102, 103]


def test_trades_fill_at_the_next_trade(path):
    tape = whole(write(path, "price", [(0, 100), (0.005, 101), (0.5, 102), (0.7, 103), (9, 104)]))
    assert seconds(tape) == [0, 1, 9]
    assert tape.fill_quotes["mid"][1:, 0].tolist() == [102, 104]


def test_start_and_end_choose_a_span():
    tape = whole("sp500", start="2008-01-01", end=2009_01_01)
    days = tape.times_ns.astype("datetime64[ns]").astype("datetime64[D]").astype(str)
    assert (days[0], days[-1]) == ("2008-01-01", "2009-01-01")  # when the last bar of 2008 ends


TWO = [(0, "A", 10, 10), (DAY, "A", 11, 11), (2 * DAY, "A", 12, 12), (3 * DAY, "A", 13, 13)]
TWO += [(0, "B", 50, 50), (DAY, "B", 51, 51), (3 * DAY, "B", 70, 71)]


def test_instruments_carry_only_the_past(path):
    tape = whole(write(path, "symbol,open,close", TWO))
    assert tape.quotes["mid"].T.tolist() == [[10, 11, 12, 13], [50, 51, 51, 71]]
    assert 70 not in tape.fill_quotes["mid"][:3]


def test_an_order_lapses_while_its_instrument_is_closed(path):
    rows = [*TWO, (4 * DAY, "A", 14, 14), (4 * DAY, "B", 71, 71)]
    feed = open_feed(write(path, "symbol,open,close", rows), FREE)
    _, outcomes = trade(feed, lambda obs: float(obs.tick >= 1))
    assert outcomes["quantity"][:2].T.tolist() == [[0, 1], [0, 0]]
    assert outcomes["price"][outcomes["quantity"][:, 1] > 0, 1] >= 70  # not the stale 51


def test_several_files_each_start_with_their_own_first_price(tmp_path):
    a = write(tmp_path / "a.csv", "price", [(n, 10) for n in range(5)])
    b = write(tmp_path / "b.csv", "price", [(n, 50) for n in range(2, 5)])
    feed = open_feed(a, files=[str(b)])
    assert feed.terms.instruments == ["a", "b"]
    assert whole(f"{a},{b}").quotes["mid"].T.tolist() == [[10] * 5, [0, 0, 50, 50, 50]]


def test_columns_become_features_and_sizes_give_imbalance_and_volume(path):
    rows = [(0, 99, 101, 30, 10, 7, 1), (1, 99, 101, 10, 70, "", 2)]
    write(path, "bid,ask,bid_size,ask_size,news,spread", rows)
    feed = open_feed(path, features="news, spread")
    tape = next(feed.tapes())
    assert feed.terms.market_features[-3:] == ["imbalance", "news", "file_spread"]
    assert tape.features[:, 0, -3:].tolist() == [[0.5, 7, 1], [-0.75, 7, 2]]
    assert tape.quotes["volume"][:, 0].tolist() == [20, 30]


def test_volume_is_that_of_a_tick_and_without_any_there_is_no_root_impact(path):
    trades = [(0, 50, 2), (0.3, 50, 3), (0.6, 50, 5)]
    assert whole(write(path, "price,size", trades)).quotes["volume"][:, 0].tolist() == [2, 5]
    write(path, "price,other", trades)
    assert not whole(path).quotes["eta"].any()
    quotes = whole(path, volume=20_000).quotes
    assert (quotes["volume"] == 20_000).all() and quotes["eta"].all()


def test_default_costs_are_free_of_scale(path):
    walk = np.exp(np.random.default_rng(0).normal(0, 1e-3, 200).cumsum())
    results = []
    for scale in (3e-5, 1, 6e4):
        write(path, "close", [(60 * n, scale * price) for n, price in enumerate(walk)])
        summary = trade(open_feed(path), lambda obs: (-1) ** obs.tick)[0].summary()
        results.append([summary[key] for key in ("gross_pnl", "spread", "fees", "impact")])
    assert min(results[0][1:]) > 0
    assert results[0] == pytest.approx(results[1]) == results[2]


# Successive trades tend to stay on one side; the closes of bars are many trades apart.
@pytest.mark.parametrize(
    ("column", "stay"), [("price", 0), ("price", 0.5), ("price", 0.9), ("close", 0), ("close", 0.5)]
)
def test_bid_ask_bounce_is_no_edge(path, column, stay):
    rng = np.random.default_rng(1)
    sides = np.cumprod(np.where(rng.random(4000) < stay, 1, -1))
    prices = 100 + 0.05 * sides + rng.normal(0, 0.0005, 4000).cumsum()
    write(path, column, list(enumerate(prices)))
    for way in (1, -1):
        # Even knowing which side each trade was on earns nothing.
        account, _ = trade(open_feed(path), lambda obs, way=way: way * sides[obs.tick])
        assert account.summary()["pnl"] < 0


def test_closes_that_stay_on_the_bid_or_the_ask_are_no_edge(path):
    sides = np.cumprod(np.where(np.random.default_rng(1).random(4000) < 0.9, 1, -1))
    write(path, "close", list(enumerate(100 + 0.05 * sides)))
    account, _ = trade(open_feed(path), lambda obs: -sides[obs.tick])
    assert account.summary()["gross_pnl"] > 0 > account.summary()["pnl"]


@pytest.mark.parametrize(
    ("header", "price", "size", "value"),
    [
        ("close,volume", 0.00003, 40_000, 1),  # a bar of 1.2 bitcoin
        ("price,size", 0.00003, 100, 0.1),  # a hundred such trades are 0.3 bitcoin
        ("close,volume", 0.00003, 4e9, 10_000),  # a cheap coin, in dollars
        ("close,volume", 0.00003, 0, 10_000),
        ("price,size", 40_000, 0.00001, 10_000),  # dust in a market in dollars
    ],
)
def test_the_default_position_is_one_that_the_market_can_bear(path, header, price, size, value):
    write(path, header, [(0, price, size), (60, price, 1e12), (120, price, 1)])
    assert open_feed(path).terms.capital == pytest.approx(value)
    block = open_feed("liquidation", file=str(path))
    assert block.terms.capital == pytest.approx(value)


@pytest.mark.parametrize(("size", "said"), [(0.5, True), (2, False)])
def test_a_position_of_over_a_hundred_volumes_is_pointed_out(path, size, said):
    write(path, "close,volume", [(60 * n, 100, size) for n in range(9)])
    assert any("200 times" in line for line in open_feed(path).market.notices) == said


@pytest.mark.parametrize("name", ["Adj Close", "adjClose", "5. adjusted close"])
def test_a_split_is_no_loss_and_a_dividend_or_a_crash_is_no_split(path, name):
    # Four for one on the third day, a dividend on the fourth, and a crash on the fifth.
    closes, adjusted = [400, 400, 110, 108, 54, 55], [98, 98, 107.8, 108, 54, ""]
    rows = [(DAY * n, c, c, a) for n, (c, a) in enumerate(zip(closes, adjusted, strict=True))]
    write(path, f"open,close,{name}", rows)
    assert whole(path).quotes["mid"].ravel() == pytest.approx([400, 400, 440, 432, 216, 220])
    account, _ = trade(open_feed(path, FREE), lambda obs: 1)
    assert account.summary()["pnl"] == pytest.approx(220 - 400 + 4 * 2.2)
    assert whole(path, columns={"close": name}).quotes["mid"][2] == 107.8


def test_daily_noise_is_not_taken_for_a_spread():
    quotes = whole("sp500").quotes
    assert np.median(quotes["half_spread"] / quotes["mid"]) == pytest.approx(0.5e-4)


def test_the_path_does_not_depend_on_how_it_is_cut(path):
    write(path, "price,size", [(n * 0.7, 100 + n % 7, n % 3) for n in range(50)])
    market, tapes = open_feed(path).market, []
    market.start()
    while tape := market.advance(3):
        tapes.append(tape)
    assert (join(tapes).quotes == whole(path).quotes).all()
    assert (join(tapes).fill_quotes == whole(path).fill_quotes).all()


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"interval": 30}, "with its unit"),
        ({"interval": "0s"}, "with its unit"),
        ({"latency_ms": -1}, "market.latency_ms"),
        ({"start": "2030-01-01"}, "a run needs two"),
        ({"start": "soon"}, "market.start"),
        ({"symbols": "Z"}, "no instrument 'Z'"),
    ],
)
def test_wrong_parameters_are_named(path, parameters, cause):
    with pytest.raises(InputError, match=cause):
        open_feed(write(path, "bid,ask", QUOTES), **parameters)


def test_a_real_day_of_quotes(market_data):
    feed = open_feed(market_data / "CADJPY_tick.csv", interval="30s")
    tape = join(list(feed.tapes()))
    assert 2800 < len(tape) <= 2881
    assert tape.quotes["mid"][[0, -1], 0] == pytest.approx([80.9195, 81.385])
    assert tape.quotes["volume"].min() > 1e5  # the vendor's sizes are in millions


PRICES = st.sampled_from(["", 99, 100, 100.5, 101, 900])
GAPS = st.sampled_from([0, 0.004, 0.4, 1, 1, 7, DAY])
ROWS = st.lists(
    st.tuples(GAPS, st.sampled_from("AB"), PRICES, PRICES, st.integers(0, 3)), max_size=15
)


@pytest.mark.parametrize("columns", ["bid,ask,bid_size", "price,x,size", "open,close,volume"])
@settings(phases=[Phase.generate])
@given(ROWS, ROWS, ROWS, st.sampled_from(["tick", "1s", "5s"]), st.sampled_from([0, 10, 1500]))
def test_later_rows_never_change_an_earlier_tick(
    tmp_path_factory, columns, past, one, other, interval, latency
):
    def timed(rows, start):
        times = start + np.cumsum([row[0] for row in rows])
        return [(when, *row[1:], row[-1]) for when, row in zip(times, rows, strict=True)]

    opening = [(n, symbol, 100, 100.5, 1, 1) for n in range(0, 200, 10) for symbol in "AB"]
    past = opening + timed(past, 200)
    cut = past[-1][0]
    seen = []
    for future in (one, other):
        path = tmp_path_factory.mktemp("paths") / "prices.csv"
        write(path, f"symbol,{columns},ask_size", past + timed(future, cut + 0.001))
        tape = whole(path, interval=interval, latency_ms=latency, features="ask_size")
        tape = tape[: sum(when <= round(cut, 3) for when in seconds(tape))]
        arrays = (tape.times_ns, tape.quotes, tape.fill_quotes, tape.features)
        seen.append([array.tolist() for array in arrays])
    assert len(seen[0][0]) > 10
    assert seen[0] == seen[1]
