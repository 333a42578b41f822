"""A desk on a mock exchange, and on a file that grows."""

import json
import os
import random
import re
import signal
import threading
import time
from contextlib import closing, suppress
from itertools import pairwise
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest
from desk_harness import Desk, fills, free_port
from mock_exchanges import MockBinance, MockKraken
from test_feed_faults import capture, log_rows, story

from tickdesk.research.evaluation import evaluate_run
from tickdesk.services.feeds.events import Gap, Quote, Trade
from tickdesk.services.feeds.events import log_rows as rows_of
from tickdesk.services.feeds.present import FollowedLog
from tickdesk.simulator.core.flow import BREAK
from tickdesk.simulator.core.tape import CLOSED, join
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.markets.recorded import event_log, growing
from tickdesk.simulator.markets.recorded.event_log import LogWriter
from tickdesk.simulator.markets.recorded.followed import FollowedFile
from tickdesk.simulator.markets.recorded.growing import Growing
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.errors import InputError

FAST = ("--set", "market.interval=200ms")


def live(mock):
    return ("--market", mock.market, "--set", f"market.url={mock.url}", *FAST)


def tape_of(market, stop=None, **parameters):
    choices = {f"market.{key}": value for key, value in {"name": str(market), **parameters}.items()}
    return join(list(Feed(load_settings(choices)).tapes(0, stop)))


def assert_same_ticks(one, other):
    for field in ("times_ns", "quotes", "fill_quotes", "features"):
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field), field)
    for ours, theirs in zip(one[1:].flow.compact(), other[1:].flow.compact(), strict=True):
        np.testing.assert_array_equal(ours, theirs)


def assert_made_from_its_log(run):
    traded = tape_of(run)
    assert_same_ticks(traded, tape_of(run / "feed", len(traded), interval="200ms"))
    return traded


@pytest.mark.parametrize("kind", [MockBinance, MockKraken])
def test_a_taker_a_maker_and_a_learner_trade_as_in_a_backtest_of_the_run(shared, cli, kind):
    agents = ("--agent", "momentum", "--agent", "join-best", "--agent", "q-learning")
    with (
        kind(shared, speed=8) as mock,
        Desk(cli.folder, *live(mock), *agents, "--ticks", 60) as desk,
    ):
        status = desk.wait()
    on_time = [name for name, account in status["agents"].items() if not account["refused"]]
    assert status["agents"]["join-best"]["maker_fills"]
    assert status["agents"]["momentum"]["fills"]
    assert_made_from_its_log(desk.run)
    judged = evaluate_run(desk.run)["agents"]["momentum"]
    assert judged["pnl"] == pytest.approx(status["agents"]["momentum"]["pnl"])
    assert judged["verdict"] != "edge"
    cli.json("backtest", "--market", desk.run, *agents, "--run", "again")
    assert on_time
    for name in on_time:
        assert fills(desk.run, name) == fills(cli.folder / "again", name)


def test_kills_and_a_night_off_lose_and_double_nothing(shared, cli):
    agents, chance = ("--agent", "momentum", "--agent", "join-best"), random.Random(17)
    with MockBinance(shared, speed=4, symbols=("BTCUSDT", "ETHUSDT")) as mock:
        with Desk(cli.folder, *live(mock), *agents, "--clock", "lockstep") as desk:
            for name in ("market", "execution", "market", "execution"):
                desk.wait_ticks(desk.ticks + 8)
                time.sleep(chance.uniform(0, 0.3))
                os.kill(desk.pid(name), signal.SIGKILL)
            desk.until(lambda: story(desk.run / "feed")[4:])
            desk.stop()
        last_ns = int(log_rows(desk.run / "feed")[-1]["time_ns"])
        with Desk(cli.folder) as desk:
            desk.until(lambda: desk.ticks and tape_of(desk.run).times_ns[-3] > last_ns)
            desk.stop()
    assert story(desk.run / "feed") == ["data", "restart"] * 3 + ["data"]
    traded = assert_made_from_its_log(desk.run)
    closed = traded.quotes["status"][:, 0] == CLOSED
    assert closed.sum() >= 3
    assert not traded.fill_quotes["cost_scale"][1:, 0][closed[:-1]].any()
    assert np.count_nonzero(traded.flow.compact()[0]["kind"] == BREAK) >= 3 * 2
    assert not {tick for _, tick, *_ in fills(desk.run)} & set(np.flatnonzero(closed))
    assert cli.run("audit", desk.run).returncode == 0
    log = ("--market", desk.run / "feed", *FAST, "--ticks", desk.ticks)
    cli.json("backtest", *log, *agents, "--run", "again")
    assert fills(desk.run) == fills(cli.folder / "again") != []


def feed_metrics(desk):
    groups = json.load(urlopen(f"{desk.url}/targets"))
    pages = (urlopen(f"http://{group['targets'][0]}").read().decode() for group in groups)
    found = re.findall(r"^tickdesk_feed_(\w+) (.*)", "".join(pages), re.MULTILINE)
    return {name: float(value) for name, value in found}


def test_stale_data_closes_the_instrument_cancels_orders_and_shows_in_the_metrics(shared, cli):
    def resting():
        return desk.ticks and desk.status()["agents"]["join-best"]["resting_orders"]

    with MockKraken(shared) as mock, Desk(cli.folder, *live(mock), "--agent", "join-best") as desk:
        desk.until(resting)
        mock.refusals.extend([429] * 1_000)
        mock.faults.append("silence")
        desk.until(lambda: tape_of(desk.run).quotes["status"][-1] == CLOSED)
        assert not resting()
        desk.until(lambda: feed_metrics(desk).get("stale_instruments") == 1)
        mock.refusals.clear()
        desk.until(resting)
        desk.until(lambda: feed_metrics(desk)["stale_instruments"] == 0)
        metrics = feed_metrics(desk)
        assert min(metrics["gaps_total"], metrics["reconnects_total"], metrics["events_total"]) >= 1
        desk.stop()
    assert "Kraken's feed is lost (silence)" in desk.stderr


def test_an_agent_trained_on_a_recording_trades_the_present_at_the_venues_terms(shared, cli):
    with MockKraken(shared, speed=8) as mock:
        capture(cli.folder / "btc", mock.market, mock.url, lambda seen: seen["events"] > 250)
        cli.json("train", "q-learning", "--market", "btc", *FAST, "--steps", 2_000, "--out", "q.pt")
        with Desk(cli.folder, *live(mock), "--agent", "q.pt", "--ticks", 5) as desk:
            assert desk.wait()["ticks"] == 5
    for market in (desk.run, cli.folder / "btc"):
        feed = Feed(load_settings({"market.name": str(market)}))
        assert (feed.terms.fee_bps, feed.terms.maker_fee_bps) == (80, 40)
        assert next(feed.ticks()).quotes["tick_size"] == 0.1


def test_a_desk_that_cannot_reach_its_exchange_says_so_and_leaves_no_run(cli):
    nowhere = ("--market", "kraken:BTC/USD", "--set", f"market.url=http://127.0.0.1:{free_port()}")
    assert "Cannot reach Kraken" in cli.refusal("up", *nowhere, "--agent", "flat", "--run", "run")
    assert not (cli.folder / "run").exists()
    assert "tickdesk record kraken:BTC/USD DIR" in cli.refusal(
        "backtest", *nowhere, "--agent", "flat"
    )


def lines_of(kind, count):
    """Two instruments' rows, a third of a second apart, or a minute for bars."""
    rng = np.random.default_rng(5)
    prices = (100 + rng.normal(0, 0.02, (count, 2)).cumsum(axis=0)).round(2)
    header, cells = {
        "quotes": ("bid,ask,bid_size,ask_size", "{0:.2f},{1:.2f},{2},7"),
        "trades": ("price,size", "{0:.2f},{2}"),
        "bars": ("open,high,low,close,volume", "{0:.2f},{1:.2f},{0:.2f},{1:.2f},{2}"),
    }[kind]
    lines = ["Saved by my recorder\n", f"time,symbol,{header}\n"]
    for row in range(count):
        stamp = np.datetime64("2026-03-02", "ms") + row * (60_000 if kind == "bars" else 333)
        for symbol, price in zip("AB", prices[row], strict=True):
            lines.append(f"{stamp},{symbol},{cells.format(price, price + 0.02, 1 + row % 9)}\n")
    return lines


class Trickle(FollowedFile):
    """Adds the next piece to the file each time that it is looked at."""

    def copy_new(self, into):
        if not self.pieces:
            raise growing.StoppedError
        with self.path.open("a") as file:
            file.write(self.pieces.pop(0))
        return super().copy_new(into)


def follow(path, pieces, told, names=()):
    """Return the ticks that have been made once all the pieces are written."""
    path.touch()
    text, tapes = Trickle(path, path.with_name("followed.json")), []
    text.pieces = pieces
    settings = load_settings({"market.name": str(path)})
    with suppress(growing.StoppedError):
        market = Growing(
            settings, text, path.with_name(".window"), threading.Event(), told.append, names
        )
        for tape in Feed(settings, market=market).tapes():
            tapes.append(tape)
    return tapes and join(tapes)


@pytest.fixture
def hurried(monkeypatch):
    monkeypatch.setattr(growing, "POLL_SECONDS", 0)
    monkeypatch.setattr(growing, "CONTEXT_BYTES", 10_000)


@pytest.mark.parametrize("kind", ["quotes", "trades", "bars"])
def test_a_file_cut_anywhere_gives_the_ticks_of_the_whole(tmp_path, hurried, kind):
    text = "".join(lines_of(kind, 2_000))
    cuts = [0, 30, *sorted(random.Random(kind).sample(range(500, len(text)), 40)), len(text)]
    path, told = tmp_path / "prices.csv", []
    followed = follow(path, [text[start:stop] for start, stop in pairwise(cuts)], told)
    whole = tape_of(path)
    # Only a bar is known to be the last of its time.
    assert len(followed) == len(whole) - (kind != "bars")
    assert_same_ticks(followed, whole[: len(followed)])
    assert [line.partition(".")[0] for line in told] == ["Waiting for more rows"]
    assert next(tmp_path.glob(".window/*/*")).stat().st_size < len(text) / 2 or kind == "bars"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:-50], "shortened"),
        (lambda text: text.replace(",7\n", ",8\n", 1), "rewritten"),
        (lambda text: text.replace("\n2026", "\n2025") + text[-100:], "rewritten"),
    ],
)
def test_a_changed_file_is_refused_even_after_a_restart(tmp_path, hurried, change, cause):
    path, text = tmp_path / "prices.csv", "".join(lines_of("quotes", 50))
    follow(path, [text], [])
    path.write_text(change(text))
    with pytest.raises(InputError, match=f"prices.csv has been {cause}"):
        follow(path, [""], [])


def test_rows_that_cannot_be_used_are_named(tmp_path, hurried):
    lines, told = lines_of("quotes", 50), []
    first, second = ("".join(line for line in lines[40:] if f",{one}," in line) for one in "AB")
    pieces = ["".join(lines[:40]), first, second, lines[-1].replace(",B,", ",C,")]
    follow(tmp_path / "prices.csv", pieces, told)
    assert "rows of B that are older" in told[0]
    assert "C came after the start" in told[1]
    resumed = follow(tmp_path / "prices.csv", [""], told, names=["A", "B"])
    assert resumed.quotes.shape[1] == 2


def test_a_quiet_symbols_gap_counts_in_a_log_of_many_segments(tmp_path, hurried, monkeypatch):
    monkeypatch.setattr(event_log, "SEGMENT_BYTES", 30_000)
    monkeypatch.setattr(event_log, "READ_BYTES", 7_000)
    start, log = 1_800_000_000 * 10**9, LogWriter(tmp_path)
    quiet = {0: Quote("Q", 9, 1, 10, 1), 1_500: Trade("Q", 9, 1, "sell"), 2_500: Gap("Q", "halt")}
    for row in range(3_000):
        event = quiet.get(row) or Quote("BUSY", 100 + row % 3, 1, 103, 1 + row % 7)
        log.append(rows_of(start + row * 10**7, "kraken", event, {"Q": 1, "BUSY": 1}).encode())
        if row % 100 == 0:
            log.settle()
    log.close()
    monkeypatch.setattr(event_log, "SEGMENT_BYTES", 1)
    log = LogWriter(tmp_path)
    log.append(rows_of(start + 30 * 10**9 + 1, "kraken", Gap("BUSY", "restart"), {}).encode())
    log.close()
    whole = tape_of(tmp_path)
    capture = SimpleNamespace(folder=tmp_path, symbols=["BUSY", "Q"], logged_until=start + 10**11)
    settings, stop = load_settings({"market.name": str(tmp_path)}), threading.Event()
    with closing(FollowedLog(capture, 0, 10**9)) as text:
        market = Growing(settings, text, tmp_path / ".window", stop, pytest.fail)
        followed = join(list(Feed(settings, market=market).tapes(0, len(whole))))
    # What is closed at the end of a whole file has ended.
    assert_same_ticks(followed[:-1], whole[:-1])
    assert followed.quotes["status"][[24, 25, -1]].tolist() == [[0, 0], [0, CLOSED], [CLOSED] * 2]


def test_replay_follows_a_file_across_a_restart_and_stops_when_it_is_rewritten(cli):
    path, lines = cli.folder / "bars.csv", lines_of("bars", 60)
    text, half = "".join(lines), len("".join(lines[:42])) + 30
    path.write_text(text[:half])
    with Desk(cli.folder, "replay", path, "--follow", "--agent", "momentum") as desk:
        desk.wait_ticks(19)
        os.kill(desk.pid("market"), signal.SIGKILL)
        with path.open("a") as file:
            file.write(text[half:])
        desk.wait_ticks(59)
        cli.json("backtest", "--market", path, "--agent", "momentum", "--run", "again")
        assert fills(desk.run) == fills(cli.folder / "again") != []
        path.write_text(text.replace("2026", "2025"))
        assert desk.process.wait(120) == 2
        assert "bars.csv has been" in desk.stderr
