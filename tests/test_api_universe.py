"""A universe of stocks, in the forms in which a notebook holds one."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tickdesk as td

FREE = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0, "risk.drift": 0}


@pytest.fixture
def closes():
    moves = np.random.default_rng(1).normal(0, 0.015, (200, 3))
    days = pd.bdate_range("2018-01-01", periods=200, name="date")
    return pd.DataFrame(50 * np.exp(moves.cumsum(axis=0)), days, ["ZED", "AAA", "MMM"])


def test_a_dictionary_of_frames_is_an_instrument_for_each_key(closes):
    frames = {name: closes[name].rename("close").to_frame() for name in closes}
    by_key, wide = (td.backtest("equal-weight", market) for market in (frames, closes))
    assert by_key.positions.equals(wide.positions)
    assert td.make_env(frames, count=3).terms.instruments == ["AAA", "MMM", "ZED"]
    with pytest.raises(td.InputError, match="ZED lacks the column 'AAA'"):
        td.backtest("equal-weight", {name: closes[name] for name in closes})


def test_an_environment_takes_a_list_of_files(closes, tmp_path):
    for name in closes:
        closes[name].rename("close").to_csv(tmp_path / f"{name}.csv")
    env = td.make_env([tmp_path / "ZED.csv", tmp_path / "AAA.csv"], count=2)
    assert env.terms.instruments == ["AAA", "ZED"]


def test_a_data_file_given_as_an_agent_is_sent_to_the_market(closes, tmp_path):
    closes.to_csv(tmp_path / "prices.csv")
    with pytest.raises(td.InputError, match="give it as the market"):
        td.evaluate(["momentum", tmp_path / "prices.csv"])


def test_a_column_of_weights_holds_those_fractions_of_equity():
    days = pl.date_range(date(2024, 1, 1), date(2024, 1, 5), eager=True)
    frames = {
        name: pl.DataFrame({"date": days, "close": price, "share": share})
        for name, price, share in (("A", 10.0, 0.75), ("B", 50.0, -0.125))
    }
    held = td.backtest("weights:share", frames).positions.filter(tick=2)
    # Of 20,000: 15,000 at 10, and -2,500 at 50.
    assert held["position"].to_list() == pytest.approx([1_500, -50], rel=1e-3)
