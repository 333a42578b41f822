"""Times, scales, identities, formats and costs that a plain reading of the cells gets wrong."""

import json
import shutil
import subprocess
import zipfile
from datetime import date, time

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from recorded import clock, daily, feed_of, hold, only, tape_of, weekdays, write

from tickdesk.simulator.files import read_history
from tickdesk.simulator.settings.files import FileSettings
from tickdesk.simulator.support.errors import InputError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prices.csv"


def names(path, **options):
    return [one.name for one in read_history(path, FileSettings(**options)).instruments]


@pytest.mark.parametrize(
    "starts",
    [
        ["08:00", "09:00", "09:30", "10:30", "11:30", "12:30"],
        ["09:30", "10:00", "11:00", "12:00", "13:00"],
        ["08:00", "09:00", "09:30", "10:00", "11:00", "12:00"],
    ],
)
def test_a_short_bar_makes_no_later_one_visible_early(path, starts):
    one = only(write(path, "time,close", [(f"2024-01-08 {start}", 5) for start in starts]))
    assert (one.end[:-1] == one.time[1:]).all()
    assert one.end[-1] - one.time[-1] == 3600 * 10**9


def test_a_bar_is_not_held_over_the_night_or_the_weekend(path):
    hours = [(f"{day} {hour}:00", 5) for day in weekdays(2) for hour in range(10, 16)]
    assert clock(only(write(path, "time,close", hours)).end)[5] == "2024-01-08T16:00"
    write(path, "date,close", [(day, 5) for day in weekdays(3, "2024-01-05")])
    assert clock(only(path).end, "D") == ["2024-01-06", "2024-01-09", "2024-01-10"]


MINUTES = np.arange("2024-01-08T09:31", "2024-01-08T16:01", dtype="M8[m]")


@pytest.mark.parametrize(
    ("header", "rows", "first_bar"),
    [
        ("close_time,close", [("2024-01-08 10:00", 5), ("2024-01-08 11:00", 5)], "09:00 10:00"),
        (
            "time,close",
            [("2024-01-08 09:59:59.999", 5), ("2024-01-08 10:59:59.999", 5)],
            "09:00 10:00",
        ),
        ("time,close", [(minute, 5) for minute in MINUTES], "09:30 09:31"),
        ("time,close", [(minute - 1, 5) for minute in MINUTES], "09:30 09:31"),
        ("", ["20240108 100000;5;5;5;5;7", "20240108 110000;5;5;5;5;7"], "09:00 10:00"),
        (
            "timestamp,timeOpen,close",
            [(f"2024-01-08 {h + 1}:00", f"2024-01-08 {h}:00", 5) for h in (10, 11)],
            "10:00 11:00",
        ),
    ],
)
def test_bars_stamped_at_their_end(path, header, rows, first_bar):
    one = only(write(path, header, rows))
    assert " ".join(moment[-5:] for moment in clock([one.time[0], one.end[0]])) == first_bar
    assert only(path, stamps="start").time[0] == read_history(path).span[0]


def test_daily_bars_stamped_at_the_close_end_there(path):
    one = only(write(path, "time,close", [(f"{day} 16:00", 5) for day in weekdays(5)]))
    assert clock(one.end)[0] == "2024-01-08T16:00"
    # Hong Kong's days, written in UTC.
    write(path, "time,close", [(f"{np.datetime64(day) - 1} 16:00", 5) for day in weekdays(5)])
    assert clock(only(path).time)[0] == "2024-01-07T16:00"


@pytest.mark.parametrize("fraction", ["", ".100"])
def test_trades_that_begin_at_midnight_are_trades(path, fraction):
    write(path, "time,price,size", [(f"2024-03-04 00:00:00{fraction}", 5, 1)] * 400)
    assert read_history(path).kind == "trades"


@pytest.mark.parametrize(
    ("name", "line", "first"),
    [
        ("20240702_a_minute_trade.csv", "34200000,1000000,1000000,1000000,1000000,7", "13:30"),
        ("forex/fxcm/20240702_eurusd_tick_quote.csv", "34200000,1.1,1.2", "14:30"),
        ("forex/oanda/20240702_eurusd_tick_quote.csv", "34200000,1.1,1.2", "09:30"),
        ("ticks.csv", "20240702 093000065,1.1,1.2,0", "14:30"),
        ("DAT_MT_EURUSD_M1_2024.csv", "2024.07.02,09:30,1.1,1.1,1.1,1.1,0", "14:30"),
        ("IBM.txt", "07/22/2024,09:30,5,5,5,5,7", "13:30"),
    ],
)
def test_a_vendors_zone_is_known_unless_another_is_set(tmp_path, name, line, first):
    path = write(tmp_path / name, "", [line])
    assert clock(only(path).time)[0][-5:] == first
    assert clock(only(path, timezone="UTC").time)[0][-5:] == "09:30"


@pytest.mark.parametrize(
    ("name", "price"),
    [
        ("20240304_spy_minute_trade.csv", 6.1),
        ("20240304_btcusd_minute_trade.csv", 61_000),
        ("20240304_ym_minute_trade_202403.csv", 61_000),
        ("index/usa/minute/20240304_n225_minute_trade.csv", 61_000),
    ],
)
def test_lean_scales_only_equities(tmp_path, name, price):
    assert only(write(tmp_path / name, "", ["0,61000,61000,61000,61000,7"])).price[0] == price


def test_databento(path):
    header = "ts_recv,ts_event,rtype,publisher_id,instrument_id,bid_px_00,ask_px_00,symbol"
    start, none = 1709564400 * 10**9, 2**63 - 1
    rows = [
        (start + 60 * 10**9 * n, start - 1, 196, 1, n, 50 * 10**9, ask, "AB")
        for n, ask in enumerate([51 * 10**9, none, 52 * 10**9])
    ]
    one = only(write(path, header, rows))
    assert one.price.tolist() == [50.5, 51]
    assert clock(one.time) == ["2024-03-04T15:00", "2024-03-04T15:02"]
    # A continuous symbol is one contract after another.
    assert names(write(path, header, [(*row[:-1], "ES.c.0") for row in rows])) == [
        "ES.c.0 0",
        "ES.c.0 2",
    ]


@pytest.mark.parametrize(
    ("first", "second", "count"),
    [
        ("CLH24", "CLJ24", 2),
        ("esz3", "esz4", 2),
        ("ES 03-24", "ES 06-24", 2),
        ("CL_202403", "CL_202404", 2),
        ("gold_apr", "gold_jun", 2),
        ("aaa", "bbb", 2),
        ("CL_202401", "CL_202402", 1),
        ("oil_january", "oil_february", 1),
        ("part1", "part2", 1),
    ],
)
def test_only_files_named_for_their_turn_are_spliced(tmp_path, first, second, count):
    write(tmp_path / f"{first}.csv", "date,close", [("2024-01-29", 70), ("2024-01-30", 70)])
    write(tmp_path / f"{second}.csv", "date,close", [("2024-02-01", 73), ("2024-02-02", 73)])
    assert len(names(tmp_path)) == count
    assert hold(tmp_path)["pnl"] == (300 if count == 1 else 0)


def test_a_security_is_its_code_and_not_its_symbol(path):
    rows = [(1, "FB", 10), (1, "META", 11), (2, "X", 5), (3, "X", 50)]
    assert names(daily(path, "permno,ticker,close", rows)) == ["FB", "X 2", "X 3"]
    assert names(path, symbols="X") == ["X 2", "X 3"]
    daily(path, "symbol,expiry,close", [("CL", "2024-02", 70), ("CL", "2024-03", 73)])
    assert names(path) == ["CL 2024-02", "CL 2024-03"]


def test_two_series_under_one_symbol_are_refused(path):
    rows = [
        (day, "A", venue, close) for day in weekdays(5) for venue, close in (("X", 5), ("Y", 7))
    ]
    with pytest.raises(InputError, match="more than one instrument"):
        names(write(path, "date,symbol,board,close", rows))
    assert names(path, columns={"contract": "board"}) == ["A X", "A Y"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_accents_that_come_late_keep_symbols_apart(path, encoding):
    lines = [f"{1704153600 + n},AAA,5" for n in range(20_000)] + [
        "1704153600,CAFÉ,5",
        "1704153600,CAFÈ,7",
    ]
    path.write_bytes("\n".join(["time,symbol,price", *lines]).encode(encoding))
    assert names(path) == ["AAA", "CAFÈ", "CAFÉ"]


BARS = pl.DataFrame(
    {
        "date": [date(2024, 1, 8), date(2024, 1, 9)],
        "open": [9.5, 10.0],
        "close": [10.0, 8.12345678912],
    }
)
EPOCHS = [1704672000000, 1704758400000]
ROWS = [[when, o, 11, 8, c, 7] for when, (_, o, c) in zip(EPOCHS, BARS.rows(), strict=True)]
JSON = {
    "rows": ROWS,
    "wrapped": {"status": "OK", "results": [dict(zip("tohlcv", row, strict=True)) for row in ROWS]},
    "columns": {"t": EPOCHS, "o": BARS["open"].to_list(), "c": BARS["close"].to_list(), "s": "ok"},
    "pandas": {name: dict(zip(EPOCHS, BARS[name], strict=True)) for name in ("open", "close")},
    "by date": {str(day): {"1. open": str(o), "4. close": str(c)} for day, o, c in BARS.rows()},
    "split": {"columns": ["open", "close"], "index": EPOCHS, "data": BARS[:, 1:].rows()},
}


def with_zstd(path):
    if not shutil.which("zstd"):
        pytest.skip("needs the zstd command")
    path.write_bytes(subprocess.check_output(["zstd", "-c"], input=BARS.write_csv().encode()))


WRITERS = {
    "feather": BARS.write_ipc,
    "packed feather": lambda path: BARS.write_ipc(path, compression="lz4"),
    "workbook": BARS.write_excel,
    "records": BARS.write_json,
    "lines": BARS.write_ndjson,
    "zstd": with_zstd,
    **{
        name: lambda path, value=value: path.write_text(json.dumps(value) + "\n\n")
        for name, value in JSON.items()
    },
}


@pytest.mark.parametrize("form", WRITERS)
def test_formats_are_known_by_their_content(tmp_path, form):
    WRITERS[form](tmp_path / "a.xlsx")
    one = only(tmp_path)
    assert (one.time // 10**6).tolist() == EPOCHS
    assert (one.open.tolist(), one.price.tolist()) == ([9.5, 10], [10, 8.12345678912])


def test_a_workbook_with_a_title_a_time_of_day_and_a_sheet_of_notes(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx", {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write_row(0, 0, ["Saved by me"])
        for symbol in "AB":
            rows = [["Prices"], [], ["Date", "Time", "Close"], [date(2024, 1, 2), time(9, 30), 5]]
            sheet = book.add_worksheet(symbol)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    history = read_history(tmp_path / "a.xlsx")
    assert [(one.name, *clock(one.time)) for one in history.instruments] == [
        ("A", "2024-01-02T09:30"),
        ("B", "2024-01-02T09:30"),
    ]
    assert "Notes" in history.notes[0]


def test_notes_beside_the_data_are_passed_over(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("DAT_ASCII_EURUSD_M1_2024.csv", "20240702 080000;1.07;1.07;1.07;1.07;0\n")
        archive.writestr("DAT_ASCII_EURUSD_M1_2024.txt", "Gap of 62s at 20240702080000 and 1.\n")
    (tmp_path / "manifest.json").write_text("{}")
    assert read_history(tmp_path).rows == 1


def test_columns_of_numbers_are_closes(path):
    assert only(daily(path, "DCOILWTICO", [50, ".", 51])).price.tolist() == [50, 51]
    assert (
        read_history(write(path, "date,x", ["2024-01-08,5", "2024-01-09,5", "Total,10"])).kind
        == "bars"
    )
    assert names(daily(path, "AAPL,C,BRK-B", [(5, 6, 7)])) == ["AAPL", "BRK-B", "C"]
    with pytest.raises(InputError, match="no price"):
        only(daily(path, "volume", [50, 51]))


EVERY_DAY = [(str(np.datetime64("2024-01-08") + n), 100 + n) for n in range(10)]
WEEKDAYS = [(day, 100 + n) for n, day in enumerate(weekdays(10))]


@pytest.mark.parametrize(
    ("name", "header", "rows", "fee"),
    [
        ("a.csv", "date,close", EVERY_DAY, 10),
        ("a.csv", "time,close", [(f"2024-01-13 {hour}:00", hour) for hour in range(12, 16)], 10),
        ("ETH-USD.csv", "date,close", WEEKDAYS, 10),
        ("a.csv", "date,close,symbol", [(*row, "PEPEUSDT") for row in WEEKDAYS], 10),
        ("a.csv", "date,close,exchange", [(*row, "kraken") for row in WEEKDAYS], 80),
        ("bitstampUSD.csv", "date,close", WEEKDAYS, 40),
        (
            "a.csv",
            "",
            [f"{t}000,5,5,5,5,7,{t + 59}999,1,1,1,1,0" for t in (1704708000, 1704708060)],
            10,
        ),
        ("GBTC.csv", "date,close", WEEKDAYS, 0.5),
        ("binance/AAPL.csv", "date,close", WEEKDAYS, 0.5),
        ("a.csv", "date,close", [(day, min(close, 104)) for day, close in EVERY_DAY], 0.5),
        ("a.csv", "time,close", [(f"2024-01-14 {hour}:00", hour) for hour in range(21, 24)], 0.5),
    ],
)
def test_crypto_pays_its_venues_fee(tmp_path, name, header, rows, fee):
    path = write(tmp_path / name, header, rows)
    assert feed_of(path).terms.fee_bps == fee
    assert feed_of(path, {"costs.fee_bps": 1}).terms.fee_bps == 1


@pytest.mark.parametrize(
    ("name", "header", "stamp"),
    [
        ("a.csv", "", "2024.01.16,08:{:02}"),
        ("a.csv", "", "16.01.2024 08:{:02}:00.000"),
        ("a.csv", "Gmt time,Open,High,Low,Close,Volume", "16.01.2024 08:{:02}:00.000"),
        ("eurusd-m1-bid.csv", "timestamp,open,high,low,close,volume", "2024-01-16 08:{:02}"),
    ],
)
def test_a_volume_of_ticks_or_lots_is_no_volume(tmp_path, name, header, stamp):
    rows = [(stamp.format(n), *[1.1 + n % 2 / 1e4] * 4, 43) for n in range(9)]
    path = write(tmp_path / name, header, rows)
    assert not tape_of(path).quotes["eta"].any()
    assert tape_of(path, size_scale=1).quotes["volume"].min() == 43


def test_dukascopys_headerless_ticks_count_millions(path):
    assert only(write(path, "", ["2024.01.16 14:30:00.000,101,100,1.5,2.25"])).bid_size == 2.25e6


@pytest.mark.parametrize(("name", "capital"), [("Bitcoin.csv", 10_000), ("ETHBTC.csv", 1)])
def test_only_a_price_in_coin_shrinks_the_capital(tmp_path, name, capital):
    path = daily(tmp_path / name, "close,volume", [(0.05, 80), (0.05, 90)])
    assert feed_of(path).terms.capital == capital
