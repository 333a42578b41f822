"""Real vendors' files, and small imitations of other vendors' layouts, read with no options."""

import json

import numpy as np
import pytest

from tickdesk.simulator.files import read_history

# The manifest has times as written: New York's in summer, and HistData's all year.
HOURS_BEHIND = {"lean-equity": 4, "GOOG_": 4, "quote_tick_data": 5}


def moment(text):
    return np.datetime64(text.removesuffix("Z"), "ns")


def test_every_vendor_file_gives_the_manifests_values(market_data):
    manifest = json.loads((market_data / "manifest.json").read_text())
    assert manifest
    for entry in manifest:
        found, right = read_history(market_data / entry["file"]).summary(), entry["expect"]
        assert found["kind"] == entry["kind"], entry["file"]
        assert found["dropped"].get("crossed") == right["crossed"], entry["file"]
        for key in ("rows", "first_price", "last_price"):
            assert found[key] == right[key], (entry["file"], key)
        behind = next((h for name, h in HOURS_BEHIND.items() if entry["file"].startswith(name)), 0)
        for key in ("first_time", "last_time"):
            written = moment(found[key]) - np.timedelta64(behind, "h")
            assert written == moment(right[key]), (entry["file"], key)


def test_sp500_needs_no_file():
    summary = read_history("sp500").summary()
    assert (summary["kind"], summary["rows"]) == ("bars", 5031)
    assert (summary["first_time"], summary["first_price"]) == ("1999-01-04T00:00:00Z", 1228.099976)


# File name, then its lines; every first row is at 14:30 UTC on 16 January 2024, priced 100.5.
T = 1705415400
BARS = {
    "binance-futures-klines.csv": [
        "open_time,open,high,low,close,volume,close_time,quote_volume,count",
        f"{T}000,100,101,99,100.5,7,{T + 59}999,700,3",
    ],
    "kraken-ohlcvt.csv": [f"{T},100,101,99,100.5,7,3"],
    "metatrader4.csv": ["2024.01.16,14:30,100,101,99,100.5,7"],
    "metatrader-no-colons.csv": ["20240116,1430,100,101,99,100.5,7"],
    "kraken-saved-by-pandas.csv": ["0,1,2,3,4,5,6", f"{T},100,101,99,100.5,7,3"],
    "firstrate.txt": ["2024-01-16 14:30:00,100,101,99,100.5,7"],
    "kibot.txt": ["01/16/2024,09:30,100,101,99,100.5,7"],
    "histdata-m1.csv": ["20240116 093000;100;101;99;100.5;0"],
    "dukascopy.csv": [
        "Local time,Open,High,Low,Close,Volume",
        "16.01.2024 15:30:00.000 GMT+0100,100,101,99,100.5,7",
    ],
    "polygon.csv": [
        "ticker,volume,open,close,high,low,window_start,transactions",
        f"A,7,100,100.5,101,99,{T}000000000,3",
    ],
    "polygon-rest.csv": ["v,vw,o,c,h,l,t,n", f"7,100.2,100,100.5,101,99,{T}000,3"],
    "alpaca.csv": [
        "symbol,timestamp,open,high,low,close,volume,trade_count,vwap",
        "A,2024-01-16 14:30:00+00:00,100,101,99,100.5,7,3,100.2",
    ],
    "interactive-brokers.csv": [
        ",date,open,high,low,close,volume,average,barCount",
        "0,20240116  09:30:00 US/Eastern,100,101,99,100.5,7,100.2,3",
    ],
    "stooq.txt": [
        "<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>",
        "A.US,5,20240116,143000,100,101,99,100.5,7,0",
    ],
    "alpha-vantage.csv": [
        "date,1. open,2. high,3. low,4. close,5. volume",
        "2024-01-16 14:30:00,100,101,99,100.5,7",
    ],
    "quantmod.csv": [
        '"A.Open" "A.High" "A.Low" "A.Close" "A.Volume"',
        '"2024-01-16 14:30:00" 100 101 99 100.5 7',
    ],
    "barchart.csv": [
        "Time,Open,High,Low,Last,Change,%Chg,Volume",
        '"01/16/2024 14:30",100,101,99,100.5,0.5,+0.50%,7',
        '"Downloaded from Barchart.com as of 01-17-2024 09:00am CST"',
    ],
    "fxcm.csv": [
        "DateTime,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose",
        "01/16/2024 14:30:00.000,99,101,99,100,100,102,100,101",
    ],
    "20240116_a_minute_trade.csv": ["34200000,1000000,1010000,990000,1005000,7"],
    "20240116_eurusd_minute_quote.csv": ["52200000,99.5,101,99,100,0,100.5,102,100,101,0"],
    "excel-serial.csv": ["Date,Open,Close", "45307.6041666667,100,100.5"],
}
QUOTES = {
    "binance-book-ticker.csv": [
        "update_id,best_bid_price,best_bid_qty,best_ask_price,best_ask_qty,transaction_time",
        f"1,100,3,101,4,{T}000",
    ],
    "truefx.csv": ["EUR/USD,20240116 14:30:00.000,100,101"],
    "metatrader5.csv": [
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>",
        "2024.01.16\t14:30:00.000\t100\t101\t\t\t6",
    ],
    "taq.csv": [
        "DATE,TIME_M,EX,BID,BIDSIZ,ASK,ASKSIZ,SYM_ROOT",
        "20240116,14:30:00.000000000,N,100,3,101,4,A",
    ],
    "ninjatrader-ticks.txt": ["20240116 143000 0000000;100;100;101;2"],
    "dukascopy-no-header.csv": ["2024.01.16 14:30:00.000,101,100,1.5,2.25"],
    "2024-01-16.csv": ["time,bid,ask", "2:30:00 PM,100,101"],
}
TRADES = {
    "binance-aggTrades.csv": [f"26129,100.5,4.7,27781,27781,{T}000,True,True"],
    "binance-trades.csv": [f"51175358,100.5,5.69,571.8,{T}000000,True,True"],
    "alpaca-trades.csv": ["t,x,p,s,c,i", "2024-01-16T14:30:00Z,V,100.5,2,12,7"],
    "bybit.csv": ["timestamp,symbol,side,size,price", f"{T}.0000,BTCUSDT,Buy,2,100.5"],
    "bitmex.csv": [
        "timestamp,symbol,side,size,price",
        "2024-01-16D14:30:00.000000000,XBTUSD,Buy,2,100.5",
    ],
    "firstrate-ticks.txt": ["2024-01-16 14:30:00:000000,100.5,30,N,@"],
    "20240116_a_Trade_Tick.csv": ["34200000,1005000,30,P,2000,0"],
}
BOOKS = {
    "tardis-snapshot.csv": [
        "symbol,timestamp,asks[0].price,asks[0].amount,bids[0].price,bids[0].amount,asks[1].price",
        f"X,{T}000000,101,4,100,3,102",
    ],
}
KINDS = {"bars": BARS, "quotes": QUOTES, "trades": TRADES, "book": BOOKS}


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in KINDS for name in KINDS[k]])
def test_other_vendors(tmp_path, kind, name):
    (tmp_path / name).write_text("\n".join(KINDS[kind][name]) + "\n")
    summary = read_history(tmp_path / name).summary()
    assert (summary["kind"], summary["rows"]) == (kind, 1)
    assert (summary["first_time"], summary["first_price"]) == ("2024-01-16T14:30:00Z", 100.5)


def test_lobster_pair_of_several_levels_is_one_book(tmp_path):
    stem = tmp_path / "A_2024-01-16_34200000_57600000"
    stem.with_name(f"{stem.name}_message_2.csv").write_text(
        "52200.5,1,7,10,1000000,1\n52201.25,3,7,10,1000000,1\n"
    )
    stem.with_name(f"{stem.name}_orderbook_2.csv").write_text(
        "1010000,4,1000000,3,1020000,1,990000,1\n1010000,4,990000,1,1020000,1,-9999999999,0\n"
    )
    history = read_history(tmp_path)
    (one,) = history.instruments
    assert (history.kind, history.rows, one.name) == ("book", 2, "A")
    assert one.price.tolist() == [100.5, 100.0]
    assert one.time[1] - one.time[0] == 750_000_000


@pytest.mark.parametrize(
    "header",
    [
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,",
        "Ticker,A,B,A,B\nPrice,Close,Close,Open,Open\nDate,,,,",
        "Date,Close_A,Close_B,Open_A,Open_B",
        "Date,\"('Close', 'A')\",\"('Close', 'B')\",\"('Open', 'A')\",\"('Open', 'B')\"",
    ],
)
def test_tickers_side_by_side_are_instruments(tmp_path, header):
    (tmp_path / "wide.csv").write_text(f"{header}\n2024-01-16,10,,9,\n2024-01-17,11,50,10,49\n")
    a, b = read_history(tmp_path / "wide.csv").instruments
    assert (a.name, a.price.tolist(), a.open.tolist()) == ("A", [10, 11], [9, 10])
    assert (b.name, b.price.tolist(), b.open.tolist()) == ("B", [50], [49])
