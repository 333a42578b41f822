"""A file's P&L is its owner's: splits, dividends, funding, wild prints and negative prices."""

import numpy as np
import pytest
from recorded import FREE, daily, feed_of, hold, only, tape_of, weekdays, write

from tickdesk.simulator.support.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prices.csv"


# 100 shares at 200 are paid 4, become 400, and end at 50: a gain of 400 in dividends alone.
RAW = [200, 200, 196, 196, 49, 49, 50]
SAYS_SO = {
    "dividend,split": [(0, 1), (0, 1), (4, 1), (0, 1), (0, 4), (0, 1), (0, 1)],
    "divCash,splitFactor": [("", ""), ("", ""), (4, ""), ("", ""), ("", 0.25), ("", ""), ("", "")],
    "dividend,split ratio": [(0, ""), (0, ""), (4, ""), (0, ""), (0, "4:1"), (0, ""), (0, "")],
    "Adj Close": [49, 49, 49, 49, 49, 49, 50],
    "adjusted_close,dividend_amount,split_coefficient": [
        *[(49, 0, 1), (49, 0, 1), (49, 4, 1), (49, 0, 1), (49, 0, 4), (49, 0, 1), (50, 0, 1)]
    ],
    "adjClose,dividend": [(49, 0), (49, 0), (49, 4), (49, 0), (49, 0), (49, 0), (50, 0)],
    "adjClose,split": [(49, 1), (49, 1), (49, 1), (49, 1), (49, 4), (49, 1), (50, 1)],
    "RET": ["C", 0, 0, 0, 0, 0, 0.020408],
    "RET,CFACPR": [(0, 4), (0, 4), (0, 4), (0, 4), (0, 1), (0, 1), (0.020408, 1)],
    "divd,ajexdi": [("", 4), ("", 4), (4, 4), ("", 4), ("", 1), ("", 1), ("", 1)],
    "adjusted,dividend": [(49, "")] * 6 + [(50, "")],
    "dividend,capital gains,split": [(0, 0, 1)] * 2
    + [(3, 1, 1), (0, 0, 1), (0, 0, 4)]
    + [(0, 0, 1)] * 2,
    "pre_close": [199, 200, 196, 196, 49, 49, 49],
    "adj_factor": [1, 1, 1.020408, 1.020408, 4.081633, 4.081633, 4.081633],
}


@pytest.mark.parametrize("columns", SAYS_SO)
def test_every_way_of_saying_it_pays_the_same_once(path, columns):
    extras = [more if isinstance(more, tuple) else (more,) for more in SAYS_SO[columns]]
    daily(
        path, f"close,{columns}", [(close, *more) for close, more in zip(RAW, extras, strict=True)]
    )
    for side in (1, -1):
        summary = hold(path, side)
        assert (summary["pnl"], summary["carry"]) == pytest.approx((400 * side, 400 * side))
    assert hold(path, dividends="ignore")["pnl"] == pytest.approx(0)


def test_leans_factor_file_is_found_above_the_prices(tmp_path):
    days = [day.replace("-", "") for day in weekdays(7)]
    bars = [
        (f"{day} 00:00", *[close * 10_000] * 4, 9) for day, close in zip(days, RAW, strict=True)
    ]
    path = write(tmp_path / "equity/usa/daily/abc.csv", "", bars)
    factors = [(days[1], 0.98, 0.25, 200), (days[3], 1, 0.25, 196), (20501231, 1, 1, 0)]
    write(tmp_path / "equity/usa/factor_files/abc.csv", "", factors)
    assert hold(path)["carry"] == hold(tmp_path)["pnl"] == pytest.approx(400)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        (
            "Close,Dividends,Stock Splits",
            [(49, 0, 0), (49, 0, 0), (49, 1, 0), (49, 0, 1.05), (49, 0, 4)],
        ),
        ("close,adj close,dividend", [(49, 49, 0), (49, 49, 0), (49, 49, 1), (49, 49, 0)]),
        ("adj close,dividend,split", [(49, 0, 1), (49, 0, 1), (49, 1, 1), (49, 0, 4)]),
        ("close,split", [(49, 1), (49, 1), (49, 2), (49, 1)]),
    ],
)
def test_prices_that_are_already_adjusted_pay_nothing_again(path, header, rows):
    assert hold(daily(path, header, rows))["pnl"] == 0
    assert hold(path, dividends="pay")["pnl"] == (100 if "ividend" in header else 0)


def test_yahoos_close_is_adjusted_for_splits_but_not_for_dividends(path):
    rows = [(50, 49, 0, 0), (50, 49, 0, 0), (49, 49, 1, 0), (49, 49, 0, 4)]
    summary = hold(daily(path, "Close,Adj Close,Dividends,Stock Splits", rows))
    assert (summary["pnl"], summary["carry"]) == (0, 100)


def test_buying_at_the_open_of_the_ex_date_earns_no_dividend(path):
    assert hold(daily(path, "open,close,dividend", [(100, 100, 0), (98, 98, 2)]))["pnl"] == 0


def test_a_dividend_between_weekly_decisions_is_paid_to_what_was_bought_before_it(path):
    rows = [(100, 100, 0)] * 2 + [(98, 98, 2)] + [(98, 98, 0)] * 12
    summary = hold(daily(path, "open,close,dividend", rows), interval="7d")
    assert (summary["pnl"], summary["carry"]) == (0, 200)


@pytest.mark.parametrize(("drift", "error"), [(0, 1e-3), (0.02, 1e-2)])
def test_holding_and_reinvesting_earns_the_adjusted_closes_return(path, drift, error):
    """Ten years with a dividend of 1% a quarter, and two splits. Cash is spent a day later."""
    days = np.arange(2520)
    adjusted = 20 * np.exp(np.random.default_rng(0).normal(4e-4, 0.01, len(days)).cumsum())
    factor = 0.99 ** ((days[-1] - days) // 63) / np.select([days < 900, days < 2000], [28, 4], 1)
    close = (adjusted / factor).round(4)
    rows = list(zip(close, adjusted.round(6), strict=True))
    free = {key: 0 for key in FREE if key.startswith("costs")} | {"risk.drift": drift}
    summary = hold(daily(path, "close,adj close", [rows[0], *rows]), choices=free)
    assert only(path).splits.value.tolist() == [7, 4]
    assert 1 + summary["return"] == pytest.approx(adjusted[-1] / adjusted[0], rel=error)


def test_rounding_of_the_adjusted_close_is_no_dividend(path):
    close = (100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 300).cumsum())).round(2)
    factor = np.where(np.arange(300) < 150, 0.7 * (1 - 1.5 / close[149]), 0.7)
    for decimals, error in ((2, 0.02), (6, 1e-4)):
        daily(
            path, "close,adj close", list(zip(close, (close * factor).round(decimals), strict=True))
        )
        assert only(path).dividends.value == pytest.approx([1.5], abs=error)


@pytest.mark.parametrize("kind", ["forward", "logarithmic", "percent"])
def test_a_column_of_other_returns_pays_nothing(path, kind):
    close = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, 200).cumsum())
    simple = np.append(0, close[1:] / close[:-1] - 1)
    other = {
        "forward": np.roll(simple, -1),
        "logarithmic": np.log1p(simple),
        "percent": 100 * simple,
    }
    one = only(daily(path, "close,return", list(zip(close, other[kind], strict=True))))
    assert one.dividends is one.splits is None


def test_a_yield_is_no_dividend_and_a_fold_is_no_split(path):
    assert hold(daily(path, "close,dividend,split", [(50, 2, "train")] * 9))["pnl"] == 0


def test_crsp_flags_a_mid_with_a_minus_sign(path):
    rows = [(1, 20, 0, "", ""), (1, -21, 0.05, 20, 22), (1, 21, 0, "", "")]
    assert only(daily(path, "PERMNO,PRC,RET,BID,ASK", rows)).price.tolist() == [20, 21, 21]


@pytest.mark.parametrize("repeated", [False, True])
def test_funding_is_paid_once_a_period(path, repeated):
    rates = [0.001 if repeated or hour % 8 == 0 else "" for hour in range(24)]
    write(
        path,
        "time,open,close,funding_rate",
        [(f"2024-01-08 {hour:02}:00", 50, 50, rate) for hour, rate in enumerate(rates)],
    )
    # Bought at 01:00, so it pays at 08:00 and 16:00, on 5,000.
    assert (hold(path)["carry"], hold(path, -1)["pnl"]) == pytest.approx((-10, 10))
    assert hold(path, funding=False)["pnl"] == 0


@pytest.mark.parametrize("ratio", [1.5, 2, 3, 7, 20, 1 / 10])
def test_an_unexplained_gap_at_a_splits_ratio_is_refused_until_settled(path, ratio):
    after = round(210 / ratio * 1.01, 4)
    daily(path, "open,close", [(210, 210)] * 3 + [(after, after)] * 3)
    with pytest.raises(InputError, match=r"as in a split.*market.gaps=splits\|moves"):
        hold(path)
    assert hold(path, gaps="splits")["pnl"] == pytest.approx(210, abs=0.1)
    assert hold(path, gaps="moves")["pnl"] == pytest.approx(100 * (after - 210))


@pytest.mark.parametrize(
    ("name", "header", "rows"),
    [
        ("a.csv", "open,close", [(100, 100), (100, 100), (100, 50), (50, 50)]),  # within the day
        ("a.csv", "close", [100, 100, 41, 41]),
        ("a.csv", "close,adj close", [(100, 100), (100, 100), (50, 50), (50, 50)]),
        ("a.csv", "close", [0.02, 0.02, 0.01, 0.01]),
        ("BTC-USD.csv", "close", [100, 100, 50, 50]),
    ],
)
def test_other_crashes_are_losses(tmp_path, name, header, rows):
    path = daily(tmp_path / name, header, rows)
    first, last = only(path).price[[0, -1]]
    assert hold(path)["pnl"] == pytest.approx(100 * (last - first)) != 0


@pytest.mark.parametrize("bad", [5.03, 50.3, 251, 50_300, 0, -1, -9999])
def test_one_bad_print_is_held_back(path, bad):
    daily(path, "close", [500, 502, 504, bad, 505, 506])
    assert only(path).price.tolist() == [500, 502, 504, 505, 506]
    assert (bad in only(path, wild_prices="keep").price) == (bad > 0)


def test_a_bad_print_among_quotes_or_opens_is_not_traded_at(path):
    mids = [100 + n % 3 / 100 for n in range(30)] + [150, 100]
    write(path, "time,bid,ask", [(1704153600 + n, mid, mid + 0.01) for n, mid in enumerate(mids)])
    assert only(path).price.max() < 101
    daily(path, "open,close", [(500, 500), (5, 502), (502, 502)])
    assert hold(path)["pnl"] == 0


def test_a_wild_move_counts_once_the_next_row_confirms_it(path):
    assert only(daily(path, "close", [100, 100, 9, 9.1])).price.tolist() == [100, 100, 9.1]


def test_a_collapse_in_the_last_bar_counts_but_a_misprint_does_not(path):
    assert hold(daily(path, "close", [100, 100, 100, 3]), gaps="moves")["pnl"] == -9700
    assert hold(daily(path, "close", [100, 100, 100, 1]))["pnl"] == 0


@pytest.mark.parametrize(
    "closes", [[20, 19, 18, -37, 9, 13], [2, 2, 1, 0, -1, 0, 0.5, 3], [-5, -4, 0, -6, -3]]
)
def test_prices_may_be_zero_or_negative(path, closes):
    tape = tape_of(daily(path, "close", closes))
    assert tape.quotes["mid"].ravel().tolist() == closes
    assert (np.sign(tape.features[1:, 0, 0]) == np.sign(np.diff(closes))).all()
    assert np.isfinite(tape.features).all()
    assert min(tape.quotes[field].min() for field in ("half_spread", "variance", "eta")) >= 0
    assert hold(path)["pnl"] == pytest.approx(100 * (closes[-1] - closes[1]))


def test_a_spreads_quotes_may_cross_zero(path):
    bids = [-0.3, -0.1, 0, 0.1]
    write(path, "time,bid,ask", [(1704153600 + n, bid, bid + 0.1) for n, bid in enumerate(bids)])
    assert only(path).price == pytest.approx([-0.25, -0.05, 0.05, 0.15])


def test_an_adjusted_close_is_not_mixed_with_the_rest_of_a_raw_bar(path):
    # The adjustment fades, until the close lies within the bar.
    daily(path, "open,high,low,close", [(100, 101, 99, close) for close in (90, 90, 99.5, 99.5)])
    assert np.isnan(only(path).open).all()
    assert feed_of(path, FREE).terms.fee_bps == 0
