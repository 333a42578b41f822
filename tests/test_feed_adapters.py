"""Frames to events, against the recordings' known values, and events to their causal order."""

import json
import time
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mock_exchanges import binance_frames, kraken_frames

from tickdesk.services.feeds.adapter import FeedLostError, find_adapter
from tickdesk.services.feeds.events import Gap, Quote, Trade
from tickdesk.services.feeds.exchanges.binance import Binance, Book
from tickdesk.services.feeds.exchanges.kraken import Kraken
from tickdesk.services.feeds.ordering import HOLD_NS, CausalOrder, Clock
from tickdesk.simulator.support.errors import InputError


def expected(shared, name):
    manifest = json.loads((shared / "feeds/manifest.json").read_text())
    return next(entry["expect"] for entry in manifest if name in entry["file"])


@pytest.fixture(scope="module")
def binance(shared):
    """Both recordings, played through the adapter."""
    adapter, events, tickers, tops, ids = Binance(["BTCUSDT"]), [], {}, {}, []
    book = adapter.books["BTCUSDT"]
    for at, frame in binance_frames(shared):
        if '"stream"' not in frame:
            assert book.start(json.loads(frame))
            ids.append(book.last_id)
            continue
        events += [(at, event) for event in adapter.parse(frame)]
        if "bookTicker" in frame:
            tickers[int(frame.split('"u":')[1].partition(",")[0])] = events[-1][1][1:]
        elif "depthUpdate" in frame and book.last_id:
            ids.append(book.last_id)
            bid, ask = max(book.bids), min(book.asks)
            tops[book.last_id] = (bid, book.bids[bid], ask, book.asks[ask])
    return adapter, events, tickers, tops, len(set(ids)) - 1


def test_binances_book_is_rebuilt(shared, binance):
    adapter, events, tickers, tops, changes_used = binance
    right = expected(shared, "20240809")["over_both_files"]
    kinds = Counter(type(event) for _, event in events)
    assert kinds == {Quote: right["bookTicker"], Trade: right["trade"]}
    assert sum(event[-1] == "sell" for _, event in events) == right["seller_aggressor"]
    # One change came before the snapshot and reaches past it.
    assert changes_used + 1 == right["depth"] - right["depth_older_than_snapshot"]
    assert adapter.books["BTCUSDT"].last_id == right["last_update_id"]
    depth = adapter.depth("BTCUSDT")
    assert [*depth.bids[0], *depth.asks[0]] == right["rebuilt_bid"] + right["rebuilt_ask"]
    both = tops.keys() & tickers.keys()
    same = sum(tops[number] == tickers[number] for number in both)
    assert f"{same} of {len(both)}" == right["rebuilt_top_equals_bookTicker_at_same_u"]


@pytest.mark.parametrize("name", ["book_frames", "handshake_2026"])
def test_krakens_checksums_pass_and_each_one_is_checked(shared, name):
    adapter, frames = Kraken(["BTC/USD"]), kraken_frames(shared, name)
    quotes = [event for frame in frames for event in adapter.parse(frame)]
    books = [frame for frame in frames if "checksum" in frame]
    right = expected(shared, name)
    assert len(books) == right["checksums_valid"]
    assert adapter.tick_sizes == {"BTC/USD": 0.1}
    if "last_bid" in right:
        assert list(quotes[-1][1:]) == right["last_bid"] + right["last_ask"]
    for frame in books:
        with pytest.raises(FeedLostError, match="bad checksum"):
            adapter.parse(frame.replace('"checksum":', '"checksum":1'))
        adapter.parse(frame)


def test_krakens_trades_are_taken_once_and_a_missed_one_is_a_gap(shared):
    adapter, frames = Kraken(["BTC/USD"]), kraken_frames(shared, "trades_2026")
    *others, first, _, third = frames
    events = [event for frame in (*others, first, first, third) for event in adapter.parse(frame)]
    assert events == [
        Trade("BTC/USD", 77787.1, 0.00008083, "sell"),
        Gap("BTC/USD", "missed trades"),
        Trade("BTC/USD", 77787.2, 0.00035477, "buy"),
    ]


def test_kraken_is_closed_while_nothing_can_be_taken(shared):
    adapter = Kraken(["BTC/USD"])
    online, _, snapshot, *_ = kraken_frames(shared, "handshake_2026")
    (quote,) = adapter.parse(snapshot)
    assert adapter.parse(online.replace("online", "post_only")) == [
        Gap("BTC/USD", "trading halted")
    ]
    assert adapter.parse(online) == [quote]
    with pytest.raises(FeedLostError) as lost:
        adapter.parse(online.replace("online", "maintenance"))
    assert lost.value.wait_seconds >= 5


def test_binances_book_is_fetched_again_after_a_missed_change_or_a_long_move():
    bids = [[str(5_000 - n), "1"] for n in range(1_000)]
    asks = [[str(5_001 + n), "1"] for n in range(1_000)]
    book, snapshot = Book(), {"lastUpdateId": 5, "bids": bids, "asks": asks}
    book.apply({"U": 7, "u": 7, "b": [["5000", "9"]], "a": []})
    assert not book.start(snapshot)
    assert book.start(snapshot | {"lastUpdateId": 6})
    assert (book.bids[5_000], book.needs_snapshot()) == (9, False)
    book.apply({"U": 8, "u": 8, "b": [[price, "0"] for price, _ in bids[:600]], "a": []})
    assert (book.last_id, book.needs_snapshot()) == (8, True)
    book.apply({"U": 10, "u": 10, "b": [], "a": []})
    assert (book.last_id, book.needs_snapshot()) == (None, True)


def test_a_market_is_named_in_any_case_and_order():
    assert find_adapter("Kraken:eth/usd, btc/usd,") == (Kraken, ["BTC/USD", "ETH/USD"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("coinbase:BTC-USD", "one of binance, kraken"),
        ("binance:BTC/USDT", "as in binance:BTCUSDT"),
        ("binance:A&limit=1", "not a symbol"),
        ("kraken:BTCUSD", "as in kraken:BTC/USD"),
        ("kraken:", "not a symbol"),
        ("binance:" + ",".join(f"A{n}" for n in range(101)), "up to 100 symbols"),
    ],
)
def test_a_wrong_name_is_explained(name, cause):
    with pytest.raises(InputError, match=cause):
        find_adapter(name)


def ordered(events):
    order, released = CausalOrder(), []
    for number, (at, event) in enumerate(events):
        if number % 10 == 0:
            released += order.release(at - HOLD_NS)
        order.add(at, event)
    return released + order.release(float("inf"))


def trades_after_their_quote(events):
    count, quote = 0, None
    for _, event in events:
        if isinstance(event, Quote):
            quote = event
        elif quote:
            sold = event.aggressor == "sell"
            count += quote.bid < event.price if sold else quote.ask > event.price
    return count


def test_binances_late_trades_are_put_before_their_quotes(binance):
    events = binance[1]
    after = ordered(events)
    assert trades_after_their_quote(events) == 10_032
    assert trades_after_their_quote(after) == 0
    assert Counter(event for _, event in after) == Counter(event for _, event in events)
    assert [at for at, _ in after] == sorted(at for at, _ in after)


def test_a_trade_goes_before_the_shrinking_that_it_caused_and_no_further():
    ten, four = (Quote("X", 100, size, 101, 5) for size in (10, 4))
    six, one, buy = (
        Trade("X", 100, 6, "sell"),
        Trade("X", 100, 1, "sell"),
        Trade("X", 101, 1, "buy"),
    )
    events = list(enumerate([ten, four, six, one, buy]))
    assert ordered(events) == [(0, ten), (1, six), (1, four), (3, one), (4, buy)]


@given(st.lists(st.tuples(st.integers(-5, 5), st.booleans(), st.integers(0, 6)), max_size=40))
def test_however_late_its_trades_a_queue_moves_no_faster_than_it_did(steps):
    """Each step adds to the bid, or takes from it by a cancellation or a trade."""

    def ahead_at_the_end(events):
        ahead = 1_000
        for _, event in events:
            ahead = ahead - event.size if isinstance(event, Trade) else min(ahead, event.bid_size)
        return ahead

    size, due, true, arrived = 1_000, 0, [], [(0, Quote("X", 100, 1_000, 101, 1))]
    for at, (change, is_trade, delay) in enumerate(steps, 1):
        size += change
        if is_trade and change < 0:
            due = max(due, at + delay)
            true.append((at, Trade("X", 100, -change, "sell")))
            arrived.append((due + 0.5, true[-1][1]))
        true.append((at, Quote("X", 100, size, 101, 1)))
        arrived.append(true[-1])
    arrived.sort(key=lambda pair: pair[0])
    assert ahead_at_the_end(ordered(arrived)) >= ahead_at_the_end(true)


def test_the_clock_ignores_the_wall_clock_and_never_starts_before_the_log(monkeypatch):
    clock, wall = Clock(0), time.time_ns()
    times = [clock.now()]
    for jump in (-3600, 86_400, -1):
        monkeypatch.setattr(time, "time_ns", lambda jump=jump: wall + jump * 10**9)
        times.append(clock.now())
    assert times == sorted(times)
    assert abs(times[-1] - wall) < 3000 * 10**9
    assert Clock(wall + 10**12).now() >= wall + 10**12
