"""Whatever a file holds, the reader gives sound, causal arrays or a clean refusal."""

import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickdesk.simulator.files import read_history
from tickdesk.simulator.settings.files import FileSettings
from tickdesk.simulator.support.errors import InputError

SEEDS = [
    "time,bid,ask,bs,symbol\n2024-01-02 09:30:00.5,9.5,9.75,3,A\n2024-01-02 09:31,9,10,4,B\n",
    'Title\nDate;Time;Open;Close\n13.01.2024;093000;"1.234,5";1.240,25\n14.01.2024;093100;1,5;2\n',
    "1704153600,5.8,1.0\n1704153601000,5.83,3\n1704153602.5,5.9,2\n",
    "14400152,0,0,494100,300,Q,1,0\n14400547,491800,300,0,0,P,1,0\n",
    "Price,Close,Close\nTicker,A,B\nDate,,\n1/13/24,1,2\n1/14/24,3,4\n",
    "date,open,close,adj close,dividend,split,funding\n2024-01-02,8,8,4,0,1,.01\n"
    "2024-01-03,4,4,4,1,2:1,\n2024-01-04,4,-1,-1,0,1,\n",
    "permno,date,prc,ret,cfacpr\n1,20240102,8,C,2\n1,20240103,-4,0,1\n1,20240104,5,.25,1\n",
    "time,kind,bid,ask,price,size,side\n1704153600,Q,5,6,,,\n1704153601,T,,,5,1,sell\n"
    "1704153601,bid_level,,,4,1,\n1704153602,gap,,,,,\n1704153603,Q,4,6,,,\n",
    '{"data": [{"t": 1704153600, "c": 5, "o": 4}, {"t": 1704153660, "c": 6, "o": 5}]}',
]
SPLINTERS = st.sampled_from(
    [
        *',;\t|"\n\r\0 -+.:/e{}%',
        *["NaN", "inf", "1e999", "9" * 30, "0", "-1", "Z", "+25:00", " A/B", "\u0663", "\u00b2"],
        *["time", "date", "close", "bid", "symbol", "2024-02-30", "45000", "12:00", "1e-320"],
    ]
)  # fmt: skip
CELLS = st.lists(SPLINTERS, max_size=3).map("".join)
OPTIONS = st.builds(
    FileSettings,
    timezone=st.sampled_from([None, None, "Europe/Berlin", "", "../x"]),
    date_order=st.sampled_from([None, "month-first"]),
    decimal=st.sampled_from([None, None, "comma"]),
    time_unit=st.sampled_from([None, None, None, "days", "s", "ns"]),
    columns=st.dictionaries(
        st.sampled_from(["time", "date", "symbol", "bid", "ask", "close", "open", "x"]),
        st.sampled_from(["1", "2", "3", "time", "Close", ""]),
        max_size=2,
    ),
    features=st.sampled_from([(), (), ("1",), ("3",)]),
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "20240102_data.csv"


def sound_or_refused(path, content, options=None):
    path.write_bytes(content)
    try:
        history = read_history(path, options)
    except InputError as refusal:
        assert 20 < len(str(refusal)) < 2000
        return
    assert history.summary()["rows"] >= 1
    for one in history.instruments:
        assert (one.time[1:] >= one.time[:-1]).all()
        assert np.isfinite(one.price).all()
        for events in filter(None, (one.splits, one.dividends, one.funding)):
            assert np.isfinite(events.value).all()
        arrays = [one.half_spread, one.volume, one.bid_size, one.ask_size]
        for values in (array for array in arrays if array is not None):
            assert values.shape == one.time.shape
            assert (np.isfinite(values) & (values >= 0)).all()


def spliced(data, content, pieces):
    for _ in range(data.draw(st.integers(0, 4))):
        at = data.draw(st.integers(0, len(content)))
        content = content[:at] + data.draw(pieces) + content[at + data.draw(st.integers(0, 12)) :]
    return content


@settings(max_examples=300)
@given(st.data(), st.sampled_from(SEEDS), st.none() | OPTIONS)
def test_mangled_text(path, data, text, options):
    sound_or_refused(path, spliced(data, text, CELLS).encode(), options)


def packed():
    archive, parquet = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as opened:
        opened.writestr(zipfile.ZipInfo("a.csv"), SEEDS[0], zipfile.ZIP_DEFLATED)
    pl.read_csv(SEEDS[0].encode(), try_parse_dates=True).write_parquet(parquet)
    gzipped = gzip.compress(SEEDS[0].encode(), mtime=0)
    return [archive.getvalue(), parquet.getvalue(), gzipped, SEEDS[1].encode("utf-16"), b""]


@settings(max_examples=150)
@given(st.data(), st.sampled_from(packed()))
def test_mangled_bytes(path, data, content):
    sound_or_refused(path, spliced(data, content, st.binary(max_size=12)))


SIDES = st.sampled_from(["", "0", "0.01", "99", "100", "100.01", "100.02", "130", "9999"])
QUOTES = st.lists(st.tuples(SIDES, SIDES), max_size=12)


@given(QUOTES, QUOTES)
def test_later_rows_never_change_earlier_ones(path, earlier, later):
    def usable(quotes):
        quotes = [("100", "100.01")] * 25 + quotes
        rows = (f"{1704153600 + n},{bid},{ask}\n" for n, (bid, ask) in enumerate(quotes))
        path.write_text("time,bid,ask\n" + "".join(rows))
        (one,) = read_history(path).instruments
        return list(zip(one.time, one.price, one.half_spread, strict=True))

    end = (1704153600 + 25 + len(earlier)) * 10**9
    assert usable(earlier) == [row for row in usable(earlier + later) if row[0] < end]
