"""Figures and verdicts on returns: calendars, carry, listings and the fee that ends an edge."""

import numpy as np
import polars as pl
import pytest
from test_evaluate import FREE, agent_file, evaluated, fitted, on

from tickdesk.agents.registry import parse_agents
from tickdesk.research.evaluation import evaluate
from tickdesk.research.report.agent_figures import monthly_returns

MONDAY = np.datetime64("2021-01-04T00:00")


def bars(path, times, closes, **columns):
    """Each bar opens at the last close, so that a holder earns every move but the first."""
    opens = np.append(closes[0], closes[:-1])
    rows = zip(times, opens, closes, *columns.values(), strict=True)
    lines = [",".join(["time", "open", "close", *columns]), *(",".join(map(str, r)) for r in rows)]
    path.write_text("\n".join(lines))
    return path


def weekdays(count):
    return np.busday_offset("2021-01-04", np.arange(count)).astype("datetime64[m]")


def sessions(days, first_minute, bars_a_day):
    return (weekdays(days)[:, None] + first_minute + 60 * np.arange(bars_a_day)).ravel()


def growing(count, drift=0.001, seed=0):
    return 100 * np.cumprod(1 + np.random.default_rng(seed).normal(drift, 0.01, count))


@pytest.mark.parametrize(
    ("times", "bars_a_year"),
    [
        (sessions(3, 14 * 60, 7), 7 * 252),
        (sessions(10, 14 * 60, 7), 7 * 252),
        (sessions(10, -60, 6), 6 * 252),  # Sydney's day spans midnight in UTC
        (sessions(15, -120, 24), 24 * 252),  # currencies, from Sunday evening on
        (weekdays(40), 252),
        (weekdays(600), 261),
        (MONDAY + 1_440 * np.arange(40), 365),
        (MONDAY + 1_440 * np.arange(1_500), 365),
        (MONDAY + 7 * 1_440 * np.arange(30), 52),
    ],
)
def test_sharpe_is_of_returns_and_by_the_files_own_calendar(tmp_path, times, bars_a_year):
    closes = growing(len(times), 0.004)
    returns = closes[1:] / closes[:-1] - 1
    figures = evaluated("buy-and-hold", on(bars(tmp_path / "b.csv", times, closes), **FREE))
    expected = returns.mean() / returns.std() * np.sqrt(bars_a_year)
    assert figures["sharpe"] == pytest.approx(expected, rel=0.03 if len(times) < 30 else 0.01)


def test_returns_and_drawdown_are_shares_of_equity(tmp_path):
    times = np.array(["2021-11-29", "2021-11-30", "2021-12-31", "2022-01-31"], "datetime64[D]")
    times = np.arange(times[0], times[-1] + 1)
    closes = np.select(
        [times < times[1], times < times[20], times < times[40]], [100, 125, 100], 110.0
    )
    held = evaluated("buy-and-hold", on(bars(tmp_path / "b.csv", times, closes), **FREE))
    assert (held["return"], held["max_drawdown_share"]) == pytest.approx((0.1, 0.2))
    assert held["annual_return"] == pytest.approx(1.1 ** (365.25 / 63) - 1)
    _, (first, second) = monthly_returns(held)
    assert (first[0], *first[-2:]) == ("2021", "25.0%", "-20.0%")
    assert second[:4] == ["2022", "10.0%", "10.0%", ""]


@pytest.mark.parametrize("side", [1, 0.4])
def test_collecting_dividends_is_carry_and_no_edge(tmp_path, side):
    closes = 100 + 0.01 * np.random.default_rng(0).normal(size=600)
    market = bars(tmp_path / "b.csv", weekdays(600), closes, dividend=np.full(600, 0.05))
    code = f"class Hold(Agent):\n def act(self, obs): return Decision({side})"
    # Named, since a column that is on every row would be taken for a yield.
    settings = on(market, market__columns={"dividend": "dividend"}, **FREE)
    figures = evaluated(agent_file(tmp_path, code), settings)
    assert figures["carry"] == pytest.approx(figures["pnl"], rel=0.01)
    assert figures["pnl_interval"][0] > 0
    assert figures["verdict"] == "no edge"


def universe(path, drift):
    """Three rising stocks, of which one lists late and one ends early."""
    lines = ["time,symbol,open,close"]
    for seed, (first, last) in enumerate([(0, 800), (400, 800), (0, 300)]):
        closes = growing(last - first, drift, seed)
        rows = zip(weekdays(800)[first:last], np.append(closes[0], closes), closes, strict=False)
        lines += [f"{time},S{seed},{before},{close}" for time, before, close in rows]
    path.write_text("\n".join(lines))
    return path


def test_holding_what_is_listed_in_a_rising_market_is_no_edge(tmp_path):
    settings = on(universe(tmp_path / "u.csv", 0.004), evaluation__baselines=None, **FREE)
    findings = evaluate(parse_agents(["all=equal-weight", "buy-and-hold"]), settings)
    assert {"equal-weight", "cross-momentum"} <= findings["baselines"].keys()
    for figures in findings["agents"].values():
        assert figures["return"] > 10
        assert figures["verdict"] == "no edge"
        assert sum(figures["charts"]["by_instrument"]) == pytest.approx(figures["pnl"])
    assert findings["agents"]["all"]["max_leverage"] == pytest.approx(1, abs=0.02)


def test_a_long_only_contrarian_in_many_rising_stocks_has_no_edge(tmp_path):
    days, stocks = 500, 120
    moves = np.random.default_rng(0).normal(0.001, 0.01, (days, stocks))
    closes = 100 * np.cumprod(1 + moves, axis=0)
    since = closes / closes[np.maximum(np.arange(days) - 100, 0)]
    laggards = since < np.median(since, axis=1, keepdims=True)
    columns = {"time": weekdays(days).astype("datetime64[ms]").repeat(stocks)}
    columns["symbol"] = [f"S{number}" for number in range(stocks)] * days
    columns |= {"close": closes.ravel(), "buy": laggards.ravel() * 1.0}
    pl.DataFrame(columns).write_parquet(market := tmp_path / "u.parquet")
    figures = evaluated("column:buy", on(market, market__features=["buy"], **FREE))
    assert figures["pnl_interval"][0] > 0
    assert figures["p_value"] > 0.05


def test_the_profit_of_an_edge_ends_at_the_fee_that_it_names(tmp_path):
    settings = fitted(tmp_path / "q.csv", 1.0).changed({"costs.fee_bps": 1})
    edge = evaluated("column:fit", settings)
    fee = edge["break_even_fee_bps"]
    assert f"ends at a fee of {fee:.3g} bp; it paid 1 bp" in edge["reason"]
    at_that_fee = evaluated("column:fit", settings.changed({"costs.fee_bps": fee}))
    assert abs(at_that_fee["pnl"]) < 0.01 * edge["pnl"]
