"""The reader: re-saved files, ambiguity, cleaning, several files, and limits."""

import gzip
import zipfile
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tickdesk.simulator.files import read_history, sources
from tickdesk.simulator.settings.files import FileSettings
from tickdesk.simulator.support.errors import InputError

SECOND = 10**9
HEADER = ["Date", "Open", "Close", "Volume"]
DAYS = [datetime(2024, 1, 11, tzinfo=UTC) + timedelta(days=n) for n in range(4)]
OPENS, CLOSES = [998.25, 999.5, 1001.0, 1234.5], [999.5, 1001.0, 1234.5, 1230.75]


def table(when="{:%Y-%m-%d}", number=str, separator=",", header=HEADER):
    spell = when if callable(when) else when.format
    rows = [
        [str(spell(day)), number(first), number(last), "7"]
        for day, first, last in zip(DAYS, OPENS, CLOSES, strict=True)
    ]
    return [separator.join(row) for row in [header, *rows]]


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="prices.csv", **options):
        content = "\n".join(content) + "\n" if isinstance(content, list) else content
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_history(tmp_path / name, FileSettings(**options))

    return write_and_read


PLAIN = table()
TEXT = "\n".join(PLAIN) + "\n"
ACCENTED = "\n".join(table(header=["Datum", "Eröffnung", "Schluss", "Stücke"]))
RESAVED = {
    "semicolons and decimal commas": table(number=german, separator=";"),
    "quoted decimal commas": table(number=lambda value: f'"{german(value)}"'),
    "quoted dollars": table(number=lambda value: f'"${value:,.2f}"'),
    "tabs": table(separator="\t"),
    "pipes": table(separator="|"),
    "padding": table(separator=" , "),
    "capitals": table(header=[name.upper() for name in HEADER]),
    "no header": [f"{day:%Y-%m-%d},{o},2000,500,{c},7".replace("2000,500", f"{c + 5},{o - 5}")
                  for day, o, c in zip(DAYS, OPENS, CLOSES, strict=True)],
    "newest first": [PLAIN[0], *PLAIN[:0:-1]],
    "title and footer": ["Prices,,,", "Period,2024-01-01,2024-02-01,", "", *PLAIN, "Total,1,2,28"],
    "empty rows": [*PLAIN[:2], "", ",,,", "  ", *PLAIN[2:], ""],
    "header repeated": [*PLAIN[:3], PLAIN[0], *PLAIN[3:]],
    "cell of two lines": [f"{PLAIN[0]},Note", f'{PLAIN[1]},"a\nb"', *(f"{r},c" for r in PLAIN[2:])],
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "utf-16": ACCENTED.encode("utf-16"),
    "utf-8 with a mark": ACCENTED.encode("utf-8-sig"),
    "windows-1252": ACCENTED.encode("cp1252"),
    "gzip": gzip.compress(TEXT.encode()),
    "dotted": table("{:%d.%m.%Y}"),
    "day first": table("{:%d/%m/%Y}"),
    "month first, short": table(lambda day: f"{day.month}/{day.day}/{day:%y} 0:00"),
    "month names": table('"{:%b %d, %Y}"'),
    "compact": table("{:%Y%m%d}"),
    "offset": table(lambda day: f"{day - timedelta(hours=5):%Y-%m-%dT%H:%M:%S}-05:00"),
    "mixed spellings": table(lambda day: f"{day:%Y-%m-%d}" + " 00:00:00.0" * (day.day % 2)),
    "spreadsheet days": table(lambda day: int(day.timestamp()) // 86400 + 25569),
    **{
        f"epoch x{scale}": table(lambda day, scale=scale: int(day.timestamp()) * scale)
        for scale in (1, 10**3, 10**6, 10**9)
    },
}  # fmt: skip


def assert_usual(history):
    (one,) = history.instruments
    assert (history.kind, history.rows, sum(history.dropped.values())) == ("bars", 4, 0)
    assert one.time.tolist() == [int(day.timestamp()) * SECOND for day in DAYS]
    assert (one.open.tolist(), one.price.tolist()) == (OPENS, CLOSES)
    assert one.volume.tolist() == [7] * 4


@pytest.mark.parametrize("change", RESAVED)
def test_resaving_changes_nothing(read, change):
    assert_usual(read(RESAVED[change]))


@pytest.mark.parametrize("change", ["semicolons and decimal commas", "day first", "empty rows"])
def test_block_boundaries_change_nothing(read, monkeypatch, change):
    monkeypatch.setattr(sources, "HEAD", 60)
    monkeypatch.setattr(sources, "BLOCK", 1)
    assert_usual(read(RESAVED[change]))


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "Asia/Tokyo")])
def test_parquet(tmp_path, kind):
    frame = pl.DataFrame({"Date": DAYS, "Open": OPENS, "Close": CLOSES, "Volume": [7] * 4})
    frame.cast({"Date": kind}).write_parquet(tmp_path / "prices [1].parquet")
    assert_usual(read_history(tmp_path / "prices [1].parquet"))


def test_fractions_of_a_count_survive_a_line_of_text(read):
    history = read(["46.2042,1.1,1.2", "49.769,1.1,1.2", "end of export"], "20140502_quote.csv")
    assert history.summary()["first_time"] == "2014-05-02T00:00:00.046204200Z"


@pytest.mark.parametrize(
    ("lines", "cause", "options", "first"),
    [
        (["Date,Close", "01/02/2024,5"], "date_order=", {"date_order": "day-first"}, "2024-02-01"),
        (["Date,Close", "01/02/24,5"], "date_order=", {"date_order": "month-first"}, "2024-01-02"),
        (["Date,Px1,Px2", "2024-01-02,5,6"], "'Px1'", {"columns": {"close": "2"}}, "2024-01-02"),
        (["When,Close", "1704153600,5"], "columns.time", {"columns": {"time": "1"}}, "2024-01-02"),
        (["Date\tClose", "2024-01-02\t5,000"], "decimal=", {"decimal": "comma"}, "2024-01-02"),
        (["time,price", "3600,5"], "time_unit=", {"time_unit": "s"}, "2024-03-04T01:00"),
        (["5,x,2024-01-02"], "no header", {"columns": {"time": "3", "price": "1"}}, "2024-01-02"),
    ],
)  # fmt: skip
def test_ambiguity_names_the_option_that_settles_it(read, lines, cause, options, first):
    with pytest.raises(InputError, match=cause):
        read(lines, "2024-03-04.csv")
    summary = read(lines, "2024-03-04.csv", **options).summary()
    assert summary["first_time"].startswith(first)
    assert summary["first_price"] == 5


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        (["1704153600,101,100", "1704153601,102,101"], "no known layout"),
        (["Date,Close"], "no row holds"),
        (["Date,Close", "13/01/2024,5", "01/13/2024,5"], "day first and others"),
        (["Date,Close", "2024-01-02,5,25", "2024-01-03,5,5"], "semicolons"),
        (["unix,close", "1.70415E+12,5", "1.70415E+12,6"], "spreadsheet"),
        (["time,price,size", "00:01.7,5,1", "00:01.9,6,1"], "spreadsheet"),
        (["time,bid,ask", "2024-01-02,6,5", "2024-01-03,6,5", "2024-01-04,5,5"], "swapped"),
        (["timestamp,is_snapshot,side,price", "1704153600,true,bid,5"], "order book"),
        (["Date,Close,Close", "2024-01-02,5,6"], "several columns"),
        (["Date,Close", "2024-01-02,5", *["2024-01-03,about 5"] * 3], "'about 5' on line 3"),
        (["Date,Close", "9999-01-02,5"], "not a time"),
        ('[{"time": 1704153600, "price": 5}', "JSON"),
        (bytes(range(256)) * 4, "not text"),
        (gzip.compress(TEXT.encode())[:-20], "cannot be read"),
        (b"PAR1 and then nothing", "damaged"),
    ],
)
def test_refusals_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        read(content)
    assert "prices.csv" in str(refusal.value)


def test_timezone_applies_only_to_times_without_one(read):
    lines = ["time,price", "2024-07-01 09:30,5", "2024-07-01T14:00Z,5", "2024-11-03 01:30,5"]
    summary = read(lines, timezone="America/New_York").summary()
    assert (summary["first_time"], summary["last_time"]) == (
        "2024-07-01T13:30:00Z",
        "2024-07-01T14:00:00Z",
    )
    assert summary["dropped"]["no time"] == 1  # 01:30 came twice that night
    with pytest.raises(InputError, match="not a time zone"):
        read(lines, timezone="New York")


def test_epoch_unit_may_change_between_rows(read):
    summary = read(["timestamp,price", "1735689599000,1", "1735689600000000,2", "0,3"]).summary()
    assert summary["first_time"] == "2024-12-31T23:59:59Z"
    assert summary["last_time"] == "2025-01-01T00:00:00Z"
    assert summary["dropped"]["no time"] == 1


def test_milliseconds_through_1970_keep_their_unit(read):
    days = [-800, -400, 1, 400, 800]
    history = read(["time,close", *(f"{day * 86_400_000},5" for day in days)])
    assert history.instruments[0].time.tolist() == [day * 86_400 * SECOND for day in days]


def test_rows_are_sorted_with_a_notice(read):
    history = read(["time,price", *(f"2024-01-02 09:00:0{s},10{s}" for s in (2, 0, 1))])
    assert history.instruments[0].price.tolist() == [100, 101, 102]
    assert "sorted" in history.notes[0]


def test_ties_in_a_newest_first_file_are_reversed_too(read):
    rows = [f"{1704153600 + second},{price}" for second, price in [(1, 4), (1, 3), (0, 2), (0, 1)]]
    assert read(["time,price", *rows]).instruments[0].price.tolist() == [1, 2, 3, 4]


def test_dropped_quotes_are_counted_by_reason(read):
    quotes = [",101", "100,101", ",", "102,101", "0.01,101", "100,200", "100,100", ",102", "x,1"]
    history = read(["time,bid,ask", *(f"{1704153600 + n},{q}" for n, q in enumerate(quotes))])
    assert history.dropped == {"empty": 2, "crossed": 1, "stub quote": 2, "unreadable price": 1}
    assert history.instruments[0].price.tolist() == [100.5, 100, 101]


def test_a_side_is_not_carried_overnight_or_in_a_book(read):
    quotes = ["2024-01-02 16:00,100,101", "2024-01-03 09:30,90,"]
    assert read(["time,bid,ask", *quotes]).dropped["empty"] == 1
    book = ["ts_event,bid_px_00,ask_px_00", quotes[0], "2024-01-02 16:01,90,"]
    assert read(book).dropped["empty"] == 1


def test_rows_with_too_many_cells_or_cut_off_are_dropped(read):
    history = read("\n".join([*PLAIN, "2024-01-15,1,230.5,1,231.5,7", "2024-01-16,1230.5,12"]))
    assert history.dropped["malformed"] == 2
    assert history.instruments[0].price.tolist() == CLOSES


def test_adjusted_closes_are_never_mixed_with_raw_opens(read):
    lines = ["Date,Open,Close,Adj Close", "2024-01-02,100,102,51"]
    (one,) = read(lines, columns={"close": "Adj Close"}).instruments
    assert one.price[0] == 51
    assert one.open is None


def test_features_are_filled_from_the_past_only(read):
    lines = [
        "Date,Close,RSI",
        "2024-01-02,5,",
        "2024-01-03,5,30",
        "2024-01-04,5,",
        "2024-01-05,5,9",
    ]
    assert read(lines, features=["RSI"]).instruments[0].features["RSI"].tolist() == [0, 30, 30, 9]
    with pytest.raises(InputError, match="'Date', 'Close', 'RSI'"):
        read(lines, features=["MACD"])


def test_symbol_column_gives_instruments(read):
    lines = ["date,ticker,close", "2024-01-02,B,50", "2024-01-02,A,5", "2024-01-03,b,51"]
    prices = {one.name: one.price.tolist() for one in read(lines).instruments}
    assert prices == {"A": [5], "B": [50, 51]}
    assert [one.name for one in read(lines, symbols=["B"]).instruments] == ["B"]


def test_columns_of_closes_can_be_listed_as_instruments(read):
    history = read(["Date,A,B,C", "2024-01-02,5,50,500"], columns={"close": "A,C"})
    assert {one.name: one.price[0] for one in history.instruments} == {"A": 5, "C": 500}


def test_flat_bars_that_pad_a_weekend_are_dropped(read):
    bars = ["2024-01-05,4,5,9", "2024-01-06,5,5,0", "2024-01-07,5,5,0", "2024-01-08,5,5,3"]
    assert read([PLAIN[0], *bars]).dropped["market closed"] == 2


def folder(path, files):
    for name, rows in files.items():
        (path / name).write_text("\n".join(["time,price", *rows]))
    return {one.name: one.price.tolist() for one in read_history(path).instruments}


def test_daily_files_are_one_history_for_each_name(tmp_path):
    files = {
        "A-2024-01-13.csv": ["13/01/2024 10:00,6"],
        "A-2024-01-12.csv": ["12/01/2024 10:00,5"],  # fits both orders, so follows the others
        "B-2024-01-13.csv": ["13/01/2024 10:00,50"],
    }
    (tmp_path / "README.txt").write_text("not data")
    assert folder(tmp_path, files) == {"A": [5, 6], "B": [50]}


def test_files_that_follow_on_are_one_history_whatever_their_names(tmp_path):
    files = {"monday.csv": ["2024-01-15 10:00,50"], "friday.csv": ["2024-01-19 10:00,51"]}
    assert list(folder(tmp_path, files).values()) == [[50, 51]]


def test_overlapping_files_must_agree(tmp_path):
    files = {
        "A-2023.csv": ["2023-12-28,4", "2023-12-29,5", "2024-01-02,6"],
        "A-2024.csv": ["2023-12-29,5", "2024-01-02,6", "2024-01-03,7"],
    }
    assert folder(tmp_path, files) == {"A": [4, 5, 6, 7]}
    with pytest.raises(InputError, match="both cover 2023-12-29"):
        folder(tmp_path, {"A-2024.csv": ["2023-12-29,90", "2024-01-03,91"]})


def test_inspect_prints_what_was_understood(cli):
    (cli.folder / "odd.csv").write_text("When,Settle,Lots,Symbol\n01/02/2024 09:00,5,9,\x1b[2JA\n")
    assert "the setting market.columns.close=NAME" in cli.refusal("inspect", "odd.csv")
    words = ["inspect", "odd.csv", "--set", "market.columns.close=Settle"]
    words += ["--set", "market.date_order=day-first"]
    summary = cli.json(*words, "--timezone", "Europe/Paris")
    assert (summary["kind"], summary["first_time"]) == ("bars", "2024-02-01T08:00:00Z")
    assert "Instrument ?[2JA: 1 usable rows, 5 to 5" in cli.run(*words).stdout


def test_zip_with_a_macs_extra_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "prices.zip", "w") as archive:
        archive.writestr("prices.csv", TEXT)
        archive.writestr("__MACOSX/._prices.csv", b"\0\5")
    assert_usual(read_history(tmp_path / "prices.zip"))


def test_limits_hold_for_packed_files_too(tmp_path, read, monkeypatch):
    long = TEXT + f"{PLAIN[-1]}\n" * 1000
    with zipfile.ZipFile(tmp_path / "big.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big.csv", long)
    with pytest.raises(InputError, match="line of over"):
        read(gzip.compress(b"1" * 2_000_000))
    for limit, value in [("MAX_ROWS", 1000), ("MAX_BYTES", 10_000)]:
        with monkeypatch.context() as patch:
            patch.setattr(sources, limit, value)
            with pytest.raises(InputError, match="past the limit"):
                read_history(tmp_path / "big.zip")
            with pytest.raises(InputError, match="past the limit"):
                read(gzip.compress(long.encode()))
