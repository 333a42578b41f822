"""A frame shows agents all its columns, so one that holds the future must be named."""

import re

import numpy as np
import polars as pl
import pytest

from tickdesk.simulator.files import read_history
from tickdesk.simulator.settings.files import FileSettings

CLOSE = pl.col("close")
RETURN = CLOSE.pct_change()


def bars(seed=0, rows=400):
    moves = np.random.default_rng(seed).normal(0, 0.01, rows)
    dates = np.datetime64("2020-01-01") + np.arange(rows)
    return pl.DataFrame({"date": dates, "close": (100 * np.exp(moves.cumsum())).round(2)})


@pytest.mark.parametrize(
    ("column", "later"),
    [
        (RETURN.shift(-1), "1 row"),
        ((CLOSE.shift(-5) / CLOSE).log(), "5 rows"),
        (CLOSE.shift(-1) > CLOSE, "1 row"),
        (CLOSE.shift(-2), "2 rows"),
    ],
)
def test_a_target_is_named_first_unless_it_is_left_out(column, later):
    frame = bars().with_columns(fair=RETURN, target=column)
    assert re.search(f"'target' tells .* {later} later", read_history(frame).notes[0])
    assert "future" not in str(read_history(frame, FileSettings(features=["fair"])).notes)


@pytest.mark.parametrize("seed", range(10))
def test_the_past_and_a_strong_forecast_pass(seed):
    frame = bars(seed, 100 + 30 * seed)
    noise = np.random.default_rng(100 + seed).normal(0, 0.005, frame.height)
    frame = frame.with_columns(
        back=RETURN, mean=CLOSE.rolling_mean(20), one=1.0, forecast=RETURN.shift(-1) + noise
    )
    history = read_history(frame)
    assert len(history.instruments[0].features) == 4
    assert "future" not in str(history.notes)


def test_blanks_among_tickers_side_by_side_are_not_dropped_rows():
    frame = bars(rows=20).select("date", AAA=CLOSE, BBB=CLOSE.shift(5))
    history = read_history(frame)
    assert [len(one.time) for one in history.instruments] == [20, 15]
    assert not any(history.dropped.values())
    assert history.columns["close"] == "AAA and 1 more"
