"""What resting orders meet on recorded data, and that ticks do not depend on how rows come."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recorded import daily, feed_of, tape_of, write

from tickdesk.simulator.core.tape import CLOSED, join
from tickdesk.simulator.files import read_history
from tickdesk.simulator.markets.recorded.replay import Replay
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.settings.files import FileSettings

START_MS = 1_704_720_600_000  # Monday 8 January 2024, 13:30 UTC
KINDS = ["bid", "ask", "sell", "buy", "trade", "bid level", "ask level", "arrival", "break"]
HEADER = "time,kind,bid,bid_size,ask,ask_size,price,size,aggressor"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "prices.csv"


def quote(ms, bid_size=10, bid=100, ask=101):
    return START_MS + ms, "Q", bid, bid_size, ask, 20, "", "", ""


def row(ms, kind, price="", size="", side=""):
    return START_MS + ms, kind, "", "", "", "", price, size, side


def told(tape, tick=1, instrument=0):
    events, spans = tape.flow.arrays
    return [
        KINDS[kind] + (f" {size:g} at {price:g}" if price else "")
        for _, kind, price, size in events[slice(*spans[tick, instrument])].tolist()
    ]


def test_one_file_of_quotes_and_trades(path):
    rows = [
        quote(0),
        quote(10, 12),
        row(500, "T", 100, 6, "sell"),
        quote(500, 6),
        quote(700, 3, 102, 103),
    ]
    tape = tape_of(write(path, HEADER, rows))
    assert told(tape) == [
        *["bid 12 at 100", "arrival", "sell 6 at 100", "bid 6 at 100"],
        *["ask 20 at 103", "bid 3 at 102"],
    ]
    assert told(tape_of(path, latency_ms=0))[0] == "arrival"
    assert tape.quotes[["bid_size", "ask_size", "tick_size"]][:, 0].tolist() == [
        (10, 20, 1),
        (3, 20, 1),
    ]
    assert feed_of(path).terms.has_trades


def test_a_last_price_on_every_quote_is_not_a_trade_each(path):
    write(
        path,
        "time,bid,ask,last,volume",
        [(START_MS + 1000 * n, 100, 101, 100, 5) for n in range(3)],
    )
    assert told(tape_of(path)) == ["arrival"]
    assert not feed_of(path).terms.has_trades


def tardis(folder, quotes, trades):
    header = "exchange,symbol,timestamp"
    stamped = [
        [("x", "A", START_MS + ms, *rest) for ms, *rest in rows] for rows in (quotes, trades)
    ]
    write(folder / "quotes.csv", f"{header},bid_price,bid_amount,ask_price,ask_amount", stamped[0])
    write(folder / "trades.csv", f"{header},side,price,amount", stamped[1])
    return tape_of(folder)


def test_a_late_trade_is_not_counted_twice(tmp_path):
    def quotes(ms):
        return [(0, 100, 10, 101, 20), (ms, 100, 4, 101, 20), (1500, 100, 4, 101, 20)]

    tape = tardis(tmp_path, quotes(500), [(503, "sell", 100, 6), (900, "sell", 100, 1)])
    assert told(tape) == ["arrival", "sell 6 at 100", "bid 4 at 100", "sell 1 at 100"]
    tape = tardis(tmp_path, quotes(999), [(1002, "sell", 100, 6)])
    assert (told(tape), told(tape, 2)) == (["arrival", "bid 4 at 100"], ["arrival"])


def test_leans_days_are_one_instrument_without_hidden_trades(tmp_path):
    for day in ("20240108", "20240109"):
        quotes = ["34200000,100000,500,100100,600,Q,1,0", "34200900,100000,400,0,0,Q,1,0"]
        write(tmp_path / f"{day}_a_Quote_Tick.csv", "", quotes)
        trades = ["Q,1,0", "D,1,0", "N,40,0", "Q,4000000,0", "Q,1,1", "P,20000020,0"]
        trades = [f"34200500,100000,{size},{rest}" for size, rest in enumerate(trades, 1)]
        write(tmp_path / f"{day}_a_Trade_Tick.csv", "", trades)
    tape = tape_of(tmp_path)
    assert feed_of(tmp_path).terms.instruments == ["a"]
    assert told(tape) == ["arrival", "trade 1 at 10", "trade 6 at 10", "bid 400 at 10"]
    assert told(tape, 2) == ["arrival", "break", "bid 500 at 10"]


def test_leans_bars_of_quotes_and_of_trades_are_one_instrument(tmp_path):
    quotes = [(ms, *[100_000] * 4, 5, *[100_200] * 4, 5) for ms in (34_200_000, 34_260_000)]
    write(tmp_path / "20240108_a_minute_quote.csv", "", quotes)
    write(tmp_path / "20240108_a_minute_trade.csv", "", ["34260000,100000,100300,99900,100000,7"])
    assert told(tape_of(tmp_path)) == [
        *["arrival", "sell 7 at 9.99", "buy 7 at 10.03"],
        *["bid 0 at 10", "ask 0 at 10.02"],
    ]


def test_lobster_has_depth_and_its_book_follows_its_trade(tmp_path):
    stem = tmp_path / "A_2024-01-16_34200000_57600000"
    messages = ["34200,1,7,10,1000000,1", "34200.5,4,7,4,1000000,1", "34200.6,5,0,9,1005000,-1"]
    write(stem.with_name(f"{stem.name}_message_2.csv"), "", messages)
    books = [f"1010000,4,1000000,{size},9999999999,0,990000,3" for size in (10, 6, 6)]
    write(stem.with_name(f"{stem.name}_orderbook_2.csv"), "", books)
    assert told(tape_of(tmp_path)) == [
        "arrival",
        "bid level 3 at 99",
        "sell 4 at 100",
        "bid 6 at 100",
    ]


def test_databento_has_depth_and_its_trade_comes_before_the_change(path):
    levels = [
        f"{side}_{part}_0{n}" for n in (0, 1) for side in ("bid", "ask") for part in ("px", "sz")
    ]
    events = [("A,B,100,10", 10), ("T,A,100,4", 10), ("C,B,100,4", 6), ("T,N,100.5,9", 6)]
    rows = [
        (START_MS + 500 * (n > 0), 10, 2, event, 100, size, 101, 4, 99, 3, 102, 5)
        for n, (event, size) in enumerate(events)
    ]
    write(path, ",".join(["ts_event,rtype,publisher_id,action,side,price,size", *levels]), rows)
    assert told(tape_of(path)) == [
        *["arrival", "bid level 3 at 99", "ask level 5 at 102"],
        *["sell 4 at 100", "bid 6 at 100"],
    ]


def test_an_outage_closes_the_instrument_until_its_next_quote(path):
    tape = tape_of(write(path, HEADER, [quote(0), row(5, "gap"), quote(2500), quote(3500)]))
    assert tape.quotes["status"].ravel().tolist() == [0, CLOSED, 0, 0]
    assert tape.fill_quotes["cost_scale"][1:].ravel().tolist() == [0, 0, 1]
    assert told(tape) == ["break"]


def test_a_sessions_end_cancels_and_takes_no_order(path):
    rows = [quote(0), quote(59_500), quote(61_000), quote(86_400_000)]
    tape = tape_of(write(path, HEADER, rows), session="13:30-13:31")
    # Within the session, every second has its tick.
    assert (np.diff(tape.times_ns[:61]) == 10**9).all() and len(tape) == 62
    assert (told(tape, 59), told(tape, 60)) == (["arrival"], ["arrival", "break"])
    assert tape.fill_quotes["cost_scale"][61, 0] == 0


def test_a_bar_is_a_sale_at_its_low_and_a_purchase_at_its_high(path):
    tape = tape_of(
        daily(path, "open,high,low,close,volume", [(100, 100, 100, 100, 5), (99, 103, 97, 101, 7)])
    )
    assert told(tape) == ["arrival", "sell 7 at 97", "buy 7 at 103"]
    assert not tape.quotes["bid_size"].any() and not feed_of(path).terms.has_trades


def test_the_price_step_comes_from_the_past(path):
    bids = [100, 100.5, 100.25] + [100 + n % 2 for n in range(1100)]
    write(path, "time,bid,ask", [(START_MS + 1000 * n, bid, bid + 1) for n, bid in enumerate(bids)])
    assert tape_of(path).quotes["tick_size"][[0, 1, 2, 900, -1], 0].tolist() == [
        1,
        0.5,
        0.25,
        0.25,
        1,
    ]
    assert set(tape_of(path, tick_size=0.01).quotes["tick_size"].ravel()) == {0.01}
    closes = 100 + np.random.default_rng(0).normal(size=40)
    assert tape_of(daily(path, "close", closes.round(2))).quotes["tick_size"][
        [0, -1], 0
    ].tolist() == [0, 0.01]
    assert not tape_of(daily(path, "close", closes)).quotes["tick_size"].any()


def test_the_cme_hour_has_all_its_quotes_and_trades(shared):
    path = shared / "order-flow/cme-es/top_and_trades.csv.gz"
    (one,) = read_history(path).instruments
    assert (len(one.time), len(one.trades.time), one.trades.size.sum()) == (25_276, 2_931, 9_784)
    tape = tape_of(path, latency_ms=0)
    events, _ = tape.flow.compact()
    # The first trade comes before any quote.
    assert events["size"][np.isin(events["kind"], (2, 3))].sum() == 9_784 - 3
    assert set(tape.quotes["tick_size"].ravel()) == {0.25}


GAPS = st.sampled_from([0, 4, 30, 400, 1000, 2_000_000])
EVENTS = st.tuples(
    GAPS,
    st.sampled_from("AB"),
    st.sampled_from(["Q", "Q", "Q", "T", "T", "bid_level", "gap"]),
    st.integers(1, 3),
)
HEADERS = {
    "quotes": HEADER,
    "trades": "time,price,size",
    "bars": "time,open,close,volume,dividend,split",
}


@pytest.mark.parametrize("kind", HEADERS)
@settings(max_examples=25)
@given(st.lists(EVENTS, max_size=50), st.sets(st.integers(0, 50)), st.sampled_from(["tick", "1s"]))
def test_ticks_are_the_same_however_the_rows_come(tmp_path_factory, kind, events, cuts, interval):
    events = [(0, "A", "Q", 1), (1000, "B", "Q", 1), (0, "A", "T", 1), *events]
    events += [(2_000_000, "A", "Q", 1), (0, "B", "Q", 1)]
    times = np.cumsum([event[0] for event in events])
    times = 60_000 * np.arange(len(events)) if kind == "bars" else times
    rows = []
    for ms, (_, symbol, what, n) in zip(times.tolist(), events, strict=True):
        cells = quote(ms, n, 97 + n) if what == "Q" else row(ms, what, 97 + n, n, "sell")
        bar = (cells[0], 100, 97 + n, n, n // 3, 1.05 if what == "gap" else 1)
        rows.append(
            (*{"quotes": cells, "trades": (cells[0], 97 + n, n), "bars": bar}[kind], symbol)
        )
    path = write(tmp_path_factory.mktemp("cuts") / "a.csv", f"{HEADERS[kind]},symbol", rows)
    given = FileSettings(
        interval=interval, session="14:00-13:31" if len(cuts) % 2 and kind != "bars" else None
    )
    history = read_history(path, given)
    if kind == "quotes":
        late = (
            replace(one, trades=replace(one.trades, late_ns=50 * 10**6))
            for one in history.instruments
        )
        history = replace(history, instruments=tuple(late))

    class Growing(Replay):
        def read(self):
            return history, START_MS * 10**6 + 1

    seen = []
    for stops in ([], sorted(cuts)):
        market, tapes = Growing(load_settings(), given, None), []
        for until in [*((START_MS + int(times[at % len(times)])) * 10**6 for at in stops), None]:
            market.extend(history, until)
            while tape := market.advance(700):
                tapes.append(tape)
        tape = join(tapes)
        arrays = (tape.times_ns, tape.quotes, tape.fill_quotes, tape.features, *tape.flow.arrays)
        seen.append([array.tolist() for array in arrays])
    assert len(seen[0][0]) > 1
    assert seen[0] == seen[1]
