"""The reader skips work where rows are regular. These hold it to the long way round."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickdesk.simulator.files import frames, read_history
from tickdesk.simulator.files.times import localise
from tickdesk.simulator.files.words import distinct
from tickdesk.simulator.markets.recorded.panel import Timeline
from tickdesk.simulator.settings.files import FileSettings

QUICK = settings(max_examples=60, deadline=None, derandomize=True, database=None)
ORDERED = st.lists(st.integers(0, 60), max_size=40).map(sorted).map(lambda x: np.array(x, int))


def days(count):
    return [datetime(2024, 1, 1) + timedelta(day) for day in range(count)]


@QUICK
@given(st.lists(ORDERED, min_size=1, max_size=3), st.lists(ORDERED.filter(len)), st.booleans())
def test_a_timeline_answers_in_any_order_of_asking(entries, questions, shared):
    entries = entries[:1] * 3 if shared else entries
    timeline = Timeline(entries)
    for times in questions:
        expected = np.stack([own.searchsorted(times, "right") for own in entries], axis=1)
        assert (timeline.after(times) - timeline.starts[:-1] == expected).all()


@QUICK
@given(*[st.lists(st.sampled_from(["A", "B", "C", None]), max_size=4)] * 2, st.integers(0, 5))
def test_words_are_numbered_whether_or_not_they_come_in_turn(turn, rest, repeats):
    words = turn * repeats + rest
    found, places = distinct(pl.Series(words, dtype=pl.String))
    assert [found[place] for place in places] == [word or "" for word in words]


@pytest.mark.parametrize("start", ["03-08T00", "03-10T02", "03-10T03", "11-02T12", "11-03T01"])
@pytest.mark.parametrize("minutes", [30, 3000])
def test_local_times_near_a_clock_change(start, minutes):
    wall = pl.Series(np.datetime64(f"2024-{start}", "ns") + np.arange(minutes).astype("m8[m]"))
    right = wall.dt.replace_time_zone("America/New_York", ambiguous="null", non_existent="null")
    assert localise(wall.cast(pl.Int64), "America/New_York").equals(right.cast(pl.Int64))


def test_a_late_collapse_delays_only_its_own_instrument():
    frame = pl.DataFrame({"date": days(30), "AAA": [50.0] * 29 + [0.77], "BBB": [50.0] * 30})
    collapsed, steady = read_history(frame).instruments
    assert collapsed.end[-1] - steady.end[-1] == 86_400 * 10**9


@pytest.mark.parametrize("first", [10.0, np.nan])
def test_a_named_frame_outlasts_changes_to_its_array(first):
    close = np.array([first, 11.0, 12.0])
    frame = pl.DataFrame({"date": days(3), "close": pl.Series(close, nan_to_null=True)})
    name = frames.frame_reference(frame)
    close[-1] = 13.0
    assert read_history(name).instruments[0].price[-1] == 12.0


def test_names_tell_apart_the_order_of_rows_and_of_symbols():
    frame = pl.DataFrame({"date": days(4), "symbol": list("ABAB"), "close": [1.0, 2, 3, 4]})
    forms = [frame.with_columns(symbol=pl.Series(list(one))) for one in ("ABAB", "BABA", "ABAA")]
    forms.append(frame.with_columns(pl.col("close").reverse()))
    assert len(set(map(frames.frame_reference, forms))) == 4


def test_frames_past_the_memory_limit_are_read_from_disk(monkeypatch):
    monkeypatch.setattr(frames, "HELD_BYTES", 0)
    old, _ = (frames.frame_reference(pl.DataFrame({"date": days(2), "close": p})) for p in (7, 8))
    assert old not in frames._held
    assert read_history(old).instruments[0].price.tolist() == [7, 7]


def test_features_keep_their_order_across_daily_files(tmp_path):
    names = [f"f{number}" for number in range(8)]
    for day in days(2):
        columns = {"date": [day], "close": 10.0} | dict.fromkeys(names, 1.0)
        pl.DataFrame(columns).write_parquet(tmp_path / f"X_{day:%Y-%m-%d}.parquet")
    (joined,) = read_history(tmp_path, FileSettings(features=names)).instruments
    assert list(joined.features) == names
