"""Every fault of a connection, from a mock exchange to the rows of the log."""

import asyncio
import csv
import gzip
import signal
import time
from itertools import groupby

import pytest
from desk_harness import Process, free_port
from mock_exchanges import MockBinance, MockKraken

from tickdesk.services.feeds import connection
from tickdesk.services.feeds.capture import Capture
from tickdesk.services.feeds.connection import BackOff
from tickdesk.simulator.markets.recorded import event_log
from tickdesk.simulator.markets.recorded.event_log import LogReader, LogWriter
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.errors import InputError


def log_rows(folder):
    rows = []
    for path in sorted(folder.glob("*.csv*")):
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
            rows += csv.DictReader(file)
    return rows


def story(folder):
    """Return the log in brief: "data" for each run of events, and the reason of each gap."""
    rows = log_rows(folder)
    times = [int(row["time_ns"]) for row in rows]
    assert times == sorted(times)
    return [word for word, _ in groupby(row["reason"] or "data" for row in rows)]


def capture(folder, market, url, *steps):
    """Capture while each step, in turn, is called until it returns something true."""

    async def run():
        with Capture(load_settings({"market.name": market, "market.url": url}), folder) as feed:
            running = asyncio.create_task(feed.run())
            async with asyncio.timeout(120):
                for step in steps:
                    while not step(feed.figures()):
                        if (await asyncio.wait([running], timeout=0.01))[0]:
                            running.result()
            running.cancel()
            await asyncio.gather(running, return_exceptions=True)
            return feed.figures()

    return asyncio.run(run())


def is_open(figures):
    return figures["events"] and not figures["stale"]


def survive(folder, mock, fault):
    """Capture until the feed has had this fault, and is open again."""
    with mock:
        steps = is_open, lambda _: not mock.faults.append(fault), lambda seen: seen["gaps"], is_open
        return capture(folder, mock.market, mock.url, *steps)


def without(word):
    """Leave out the second frame that has this word, so that the first sets the count."""
    seen = []
    return lambda frame: [] if word in frame and (seen.append(1) or seen[1:]) else [frame]


def wrong_checksum(frame):
    return [frame.replace('"checksum":', '"checksum":1')]


def shutdown(frame):
    return [frame, '{"stream":"!serverShutdown","data":{"e":"serverShutdown","E":1}}']


@pytest.mark.parametrize(
    ("kind", "fault", "reason", "reconnects"),
    [
        (MockKraken, "drop", "dropped connection", 1),
        (MockKraken, "silence", "silence", 1),
        (MockKraken, wrong_checksum, "bad checksum", 1),
        (MockKraken, lambda _: ["<html>"], "unreadable data", 1),
        (MockBinance, "drop", "dropped connection", 1),
        (MockBinance, "silence", "silence", 1),
        (MockBinance, shutdown, "server shutdown", 1),
        (MockBinance, without("@trade"), "missed trades", 0),
        (MockBinance, without("@depth"), "missed book changes", 0),
    ],
)
def test_a_fault_is_a_gap_and_the_feed_goes_on(shared, tmp_path, kind, fault, reason, reconnects):
    figures = survive(tmp_path, kind(shared, speed=5), fault)
    assert story(tmp_path) == ["data", reason, "data"]
    assert (figures["gaps"], figures["reconnects"]) == (1, reconnects)


def test_a_silence_is_a_gap_from_its_start(shared, tmp_path):
    survive(tmp_path, MockBinance(shared, speed=5), "silence")
    rows = log_rows(tmp_path)
    place = [row["kind"] for row in rows].index("gap")
    gap, after = (int(row["time_ns"]) for row in rows[place : place + 2])
    assert after - gap > connection.SILENCE_SECONDS * 1e9


@pytest.mark.parametrize("kind", [MockKraken, MockBinance])
def test_a_quiet_market_is_no_gap(shared, tmp_path, kind):
    def has_lasted(_):
        return time.monotonic() - mock.connected_at[0] > connection.SILENCE_SECONDS + 2

    with kind(shared) as mock:
        steps = is_open, lambda _: not mock.faults.append("quiet"), has_lasted
        capture(tmp_path, mock.market, mock.url, *steps)
    assert story(tmp_path) == ["data"]
    assert mock.pongs == 1
    # All that ever leaves the desk.
    assert {message["method"] for message in mock.heard} <= {"subscribe", "LIST_SUBSCRIPTIONS"}
    assert {method for _, method, _ in mock.requests} == {"GET"}


def test_the_daily_disconnect_loses_no_frame_and_the_book_is_fetched_again(shared, tmp_path):
    mock = MockBinance(shared, speed=4)
    mock.frames = mock.frames[:1_500]
    with mock:
        capture(tmp_path, mock.market, mock.url, lambda _: mock.laps > 1, lambda s: s["gaps"] > 1)
    assert story(tmp_path) == ["data", "dropped connection"] * 2
    kinds = [row["kind"] for row in log_rows(tmp_path)]
    assert kinds.count("trade") == 2 * sum("@trade" in text for _, text in mock.frames)
    # A connection's first quote may come from the book.
    assert kinds.count("quote") - 2 * sum("@bookTicker" in t for _, t in mock.frames) in (0, 1, 2)
    assert "bid_level" in kinds[kinds.index("gap") :]
    assert {row["tick_size"] for row in log_rows(tmp_path) if row["bid"]} == {"0.01"}


@pytest.mark.parametrize(("kind", "status"), [(MockBinance, 418), (MockKraken, 429)])
def test_a_rate_limit_is_waited_out(shared, tmp_path, kind, status):
    with kind(shared) as mock:
        mock.refusals.append(status)
        capture(tmp_path, mock.market, mock.url, is_open)
    assert mock.requests[1][0] - mock.requests[0][0] > 1.9


def test_a_rate_limit_on_the_book_stops_no_quote(shared, tmp_path):
    def asked():
        return [at for at, _, path in mock.requests if path.endswith("depth")]

    with MockBinance(shared) as mock:
        answer = mock.greet

        async def greet(*given):
            mock.refusals.append(429)
            await answer(*given)

        mock.greet = greet
        capture(tmp_path, mock.market, mock.url, lambda _: asked()[1:])
    assert asked()[1] - asked()[0] > 1.9
    assert story(tmp_path) == ["data"]


def test_a_refused_subscription_is_tried_again_once_the_feed_has_worked(shared, tmp_path):
    mock = MockKraken(shared, speed=5)

    def refuse_next(frame):
        mock.errors.append("Subscription failed")
        return wrong_checksum(frame)

    assert survive(tmp_path, mock, refuse_next)["reconnects"] == 2


@pytest.mark.parametrize(
    ("kind", "market", "status", "cause"),
    [
        (MockKraken, "kraken:XBT/USD", None, "refused the subscription.*not supported XBT/USD"),
        (MockBinance, "binance:BTCUSDX", None, "does not know the symbol BTCUSDX"),
        (MockBinance, None, 451, "does not serve your region.*451"),
        (MockKraken, None, 403, "does not serve your region.*403"),
        (MockKraken, "binance:BTCUSDT", None, "HTTP 404.*market.url"),
    ],
)
def test_a_feed_that_cannot_start_says_why(shared, tmp_path, kind, market, status, cause):
    with kind(shared) as mock, pytest.raises(InputError, match=cause):
        mock.refusals.extend([status] if status else [])
        capture(tmp_path, market or mock.market, mock.url, is_open)
    assert len(mock.requests) == 1


@pytest.mark.parametrize("market", ["kraken:BTC/USD", "binance:BTCUSDT"])
def test_no_network_says_so(tmp_path, market):
    with pytest.raises(InputError, match=r"Cannot reach .* at 127.0.0.1: Connection refused"):
        capture(tmp_path, market, f"http://127.0.0.1:{free_port()}", is_open)


def test_a_feed_that_has_worked_waits_for_the_network(shared, tmp_path):
    with MockKraken(shared) as mock:
        capture(tmp_path, mock.market, mock.url, is_open)
    figures = capture(tmp_path, mock.market, mock.url, lambda seen: seen["reconnects"] > 1)
    assert figures["stale"] == 1
    assert story(tmp_path) == ["data", "restart"]


@pytest.mark.parametrize("failures", range(12))
def test_no_pattern_of_failures_reaches_krakens_limit_on_connections(failures):
    back_off, seconds, connections = BackOff(), 0.0, 0
    while seconds < 600:
        # The worst: a connection that lasts just long enough to shorten the pause.
        lasted = 0 if connections % (failures + 1) else connection.STEADY_SECONDS
        seconds, connections = seconds + lasted + back_off.pause_after(lasted), connections + 1
    assert connections < 150


def test_a_folder_is_one_markets_and_one_writers(shared, tmp_path):
    with MockKraken(shared) as mock:
        settings = load_settings({"market.name": mock.market, "market.url": mock.url})
        capture(tmp_path / "log", mock.market, mock.url, is_open)
        with Capture(settings, tmp_path / "log"), pytest.raises(InputError, match="Another"):
            Capture(settings, tmp_path / "log")
        with pytest.raises(InputError, match="holds kraken:BTC/USD, not kraken:ETH/USD"):
            capture(tmp_path / "log", "kraken:ETH/USD", mock.url)
        with pytest.raises(InputError, match="holds other files"):
            Capture(settings, tmp_path)


def quotes(start, stop):
    return "".join(
        f"{n},kraken,X,quote,{n % 977},1,999,1,1,,,,\n" for n in range(start, stop)
    ).encode()


def read_all(reader):
    rows, at_end = reader.read()
    return rows if at_end else rows + read_all(reader)


@pytest.mark.parametrize("cut", [0, 1, 9, len(quotes(100, 105)) + 3])
def test_a_row_that_a_crash_cut_short_is_dropped(tmp_path, cut):
    log = LogWriter(tmp_path)
    log.append(quotes(100, 105))
    log.close()
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[: -cut or None])
    log, kept = LogWriter(tmp_path), {0: 105, 1: 104, 9: 104}.get(cut, 100)
    assert log.last_ns == (kept - 1 if kept > 100 else None)
    log.append(quotes(200, 202))
    log.close()
    assert [int(row["time_ns"]) for row in log_rows(tmp_path)] == [*range(100, kept), 200, 201]


def test_a_reader_follows_the_log_across_segments(tmp_path, monkeypatch):
    monkeypatch.setattr(event_log, "SEGMENT_BYTES", 3_000)
    monkeypatch.setattr(event_log, "READ_BYTES", 700)
    log, early, seen = LogWriter(tmp_path), LogReader(tmp_path), b""
    for start in range(0, 2_000, 50):
        log.append(quotes(start, start + 50))
        log.settle()
        seen += read_all(early) if start % 150 else b""
    log.close()
    # As a crash between compressing and deleting leaves it.
    packed = max(tmp_path.glob("*.gz"))
    packed.with_suffix("").write_bytes(gzip.decompress(packed.read_bytes()))
    late = LogReader(tmp_path)
    assert seen + read_all(early) == read_all(late) == quotes(0, 2_000)
    early.close(), late.close()
    LogWriter(tmp_path).close()
    assert len(log_rows(tmp_path)) == 2_000


def test_a_bounded_log_keeps_its_newest_rows(tmp_path):
    log = LogWriter(tmp_path, keep_bytes=40_000)
    for start in range(0, 30_000, 100):
        log.append(quotes(start, start + 100))
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 40_000
        log.settle()
    log.close()
    times = [int(row["time_ns"]) for row in log_rows(tmp_path)]
    assert times == list(range(times[0], 30_000))
    assert 2_000 < len(times) < 30_000


def test_record_saves_until_it_is_stopped_and_a_kill_doubles_nothing(shared, tmp_path):
    folder = tmp_path / "btc"
    with MockBinance(shared, speed=5) as mock:
        words = ("record", mock.market, folder, "--set", f"market.url={mock.url}", "--json")
        with Process(tmp_path, *words) as first:
            first.until(lambda: folder.exists() and len(log_rows(folder)) > 500)
            first.process.kill()
        with Process(tmp_path, *words) as second:
            second.until(
                lambda: log_rows(folder)[-1]["kind"] != "gap" and "restart" in story(folder)
            )
            assert second.stop(signal.SIGINT)["gaps"] == 1
    assert story(folder) == ["data", "restart", "data"]
    quotes = [row["bid_size"] + row["ask_size"] for row in log_rows(folder) if row["bid"]]
    assert len(quotes) <= sum("@bookTicker" in text for _, text in mock.frames[: mock.sent])
