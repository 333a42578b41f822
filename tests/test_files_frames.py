"""pandas and polars frames as data."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tickdesk.simulator.files import read_history
from tickdesk.simulator.files.frames import frame_reference, share_frames
from tickdesk.simulator.settings.files import FileSettings
from tickdesk.simulator.support.errors import InputError

DAYS = pd.date_range("2024-01-08", periods=3)
BARS = pd.DataFrame({"Open": [9, 10, 11], "Close": [10.0, 11.0, 12.0]}, index=DAYS)
FORMS = {
    "index": BARS,
    "column": BARS.reset_index(names="when"),
    "both": BARS.assign(date=DAYS).rename_axis("date"),
    "zone": BARS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    "periods": BARS.to_period("D"),
    "text": BARS.set_axis(DAYS.strftime("%Y-%m-%d")),
    "dates": BARS.set_axis(DAYS.date),
    "nullable": BARS.convert_dtypes(),
    "series": BARS["Close"],
    "two levels": pd.concat({"A": BARS}),
    "yfinance": pd.concat({"A": BARS}, axis=1).swaplevel(axis=1),
    "polars": pl.DataFrame({"date": DAYS.to_numpy(), "close": [10, 11, 12]}),
    "lazy": pl.LazyFrame({"date": DAYS.to_numpy(), "close": [10, 11, 12]}),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_frame_reads_alike(form):
    for given in (FORMS[form], frame_reference(FORMS[form])):
        (one,) = read_history(given).instruments
        assert one.time.tolist() == DAYS.as_unit("ns").asi8.tolist()
        assert (one.price.tolist(), dict(one.features)) == ([10, 11, 12], {})


def test_own_numeric_columns_are_features_unless_some_are_chosen():
    frame = BARS.assign(High=13, rsi=[np.nan, 30, 40], up=[True, False, True], note="x", s=2.0)
    frame["Volume"], frame["Adj Close"] = 5, frame["Close"]

    def features(**options):
        (one,) = read_history(frame, FileSettings(**options)).instruments
        return {name: values.tolist() for name, values in one.features.items()}

    assert features() == {"rsi": [0, 30, 40], "up": [1, 0, 1], "s": [2, 2, 2]}
    assert list(features(features="High")) == ["High"]
    assert features(features=[]) == {}


def test_each_ticker_has_its_own_feature():
    wide = pd.concat({"A": BARS.assign(rsi=1.0), "B": BARS.assign(rsi=2.0)}, axis=1).swaplevel(
        axis=1
    )
    a, b = read_history(wide.join(pd.DataFrame({("vix", ""): 9}, DAYS))).instruments
    assert [{k: v[0] for k, v in one.features.items()} for one in (a, b)] == [
        {"vix": 9, "rsi": 1},
        {"vix": 9, "rsi": 2},
    ]


def test_a_name_follows_the_content_and_reaches_child_processes():
    name = frame_reference(BARS)
    assert name == frame_reference(BARS.copy()) != frame_reference(BARS * 2)
    share_frames()
    code = f"from tickdesk.simulator.files import *; print(read_history('{name}').rows)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "3\n"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (BARS[:0], "no rows"),
        (BARS.reset_index(drop=True), "no time"),
        (BARS.set_axis(["Close", "Close"], axis=1), "two columns"),
        ("frame#0123456789ab", "Give the frame"),
    ],
)
def test_unusable_frames_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        read_history(given)
