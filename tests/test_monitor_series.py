"""What the monitor reads from a run's journal, against the ledger's own figures."""

import json
import shutil
from datetime import date, timedelta

import pytest
from conftest import ROOT
from desk_harness import query
from monitor_bench import Bench, at_random, hear, holding, quoting, raising, view

from tickdesk.services.bus.messages import Heartbeat
from tickdesk.services.metrics import MAKER_REASONS
from tickdesk.services.monitor import reader, series
from tickdesk.services.monitor.board import Board
from tickdesk.services.monitor.curves import MOST_POINTS
from tickdesk.services.monitor.state import State
from tickdesk.services.monitor.stored import stored_state
from tickdesk.simulator.core import ledger, tape
from tickdesk.simulator.display import colour, is_daily, time_labels
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.playback import Playback
from tickdesk.simulator.support.durations import DAY

PAIR = {"a": at_random, "b": holding}


def watching(bench):
    return hear(State(Board()), bench.heartbeat())


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    run = tmp_path_factory.mktemp("stored")
    with Bench(run, PAIR, {"market.instruments": 12}) as bench:
        bench.trade(1_400)
    return run


def test_curves_and_prices_are_those_of_a_replay_of_the_journal(stored):
    seen = view(stored_state(stored), instrument=11, start=0, stop=1_400)
    with Journal(stored) as journal:
        playback = Playback(journal)
        truth = {
            venue.tick.number: (venue.accounts["a"].standing.pnl, venue.tick.quotes["mid"][11])
            for venue, _ in playback.rounds(0)
        }
    ticks = seen["history"]["ticks"]
    assert (ticks[0], ticks[-1]) == (0, 1_400)
    assert len(ticks) <= MOST_POINTS
    pnl = dict(seen["history"]["curves"]["pnl"])["a"]
    assert pnl == pytest.approx([truth[tick][0] for tick in ticks])
    assert seen["prices"] == [(tick, truth[tick][1]) for tick in ticks]


def test_no_fill_is_dropped_and_one_agents_can_be_asked_for(stored):
    state = stored_state(stored)
    every = view(state, instrument=9, start=0)["fills"]
    assert [(len(every),)] == query(stored, "SELECT count(*) FROM fills WHERE instrument = 9")
    own = view(state, instrument=9, start=0, agent="b")["fills"]
    assert own == [fill for fill in every if fill[1] == "b"] != []


@pytest.mark.parametrize("limit", [("MOST_FILLS", 300), ("MOST_FILLS_SEARCHED", 24 * 300)])
def test_past_a_limit_the_page_says_which_fills_are_left_out(stored, monkeypatch, limit):
    monkeypatch.setattr(series, *limit)
    seen = view(stored_state(stored), start=0)
    assert [fill[0] for fill in seen["fills"]] == list(range(1_100, 1_400))
    assert "tick 1,100 are left out" in seen["left_out"]


def test_a_choice_that_the_run_cannot_meet_gets_the_nearest(stored):
    seen = view(stored_state(stored), instrument=50, agent="nobody", start=9_000, stop=9_100)
    assert (seen["instrument"], seen["history"]["ticks"]) == (0, [1_400])


def test_looking_at_a_stored_run_changes_no_file(stored):
    before = {path: path.read_bytes() for path in stored.iterdir()}
    view(stored_state(stored))
    assert {path: path.read_bytes() for path in stored.iterdir()} == before


def test_a_run_of_format_1_opens_unchanged(tmp_path):
    run = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "run")
    before = (run / "journal.sqlite").read_bytes()
    seen = view(stored_state(run), start=0)
    ends = {name: curve[-1] for name, curve in seen["history"]["curves"]["pnl"]}
    assert ends == pytest.approx({account["name"]: account["pnl"] for account in seen["accounts"]})
    assert [(len(seen["fills"]),)] == query(run, "SELECT count(*) FROM fills WHERE instrument = 0")
    assert seen["fills"]
    assert (run / "journal.sqlite").read_bytes() == before


def test_the_codes_that_the_monitor_repeats_are_the_cores():
    assert (reader.UNLISTED, reader.ENDED) == (tape.UNLISTED, tape.ENDED)
    assert (*series.TAKING, *MAKER_REASONS) == tuple(series.REASONS) == ledger.REASONS


def test_the_markout_at_the_next_tick_is_the_ledgers(tmp_path):
    with Bench(tmp_path, {"m": quoting}, {"market.instruments": 1}) as bench:
        bench.trade(150).venue.cancel("m")
        bench.agents.clear()
        seen = view(watching(bench.trade(30)), start=0)
    [(_, curve)] = seen["markouts"]["curves"]
    assert curve[seen["markouts"]["ticks"].index(1)] == pytest.approx(
        seen["accounts"][0]["markout_bps"]
    )


def test_an_instrument_has_prices_only_while_it_is_listed(tmp_path):
    days = [date(2024, 1, 1) + timedelta(day) for day in range(90)]
    rows = [f"{day},A,100" for day in days] + [f"{day},B,50" for day in days[20:40]]
    (file := tmp_path / "two.csv").write_text("\n".join(["date,symbol,close", *rows]))
    with Bench(tmp_path / "run", PAIR, {"market.name": str(file)}) as bench:
        seen = view(watching(bench.trade(100)), instrument=1)
    prices = [price for _, price in seen["prices"]]
    assert prices[:40] == [None] * 20 + [50] * 20
    assert prices[-1] is None
    assert seen["price_times"] == list(map(str, days))


def test_expired_ticks_keep_their_numbers(tmp_path):
    with Bench(tmp_path, PAIR, {"market.instruments": 1, "journal.keep_ticks": 1_000}) as bench:
        bench.venue.halt("b")
        seen = view(watching(bench.trade(3_100)))
    assert seen["history"]["ticks"][0] == seen["desk"]["first_tick"] == 2_000
    assert seen["accounts"][1]["notes"] == ["b was halted at tick 0: `tickdesk halt` was run."]


def test_learning_curves_outlast_a_restart_and_not_a_new_run(tmp_path):
    with Bench(tmp_path / "one", PAIR) as bench:
        state = watching(bench)
        for loss in (3.0, 2.0):
            hear(state, Heartbeat(pulse={"learner": {"loss": loss}}), "a")
            hear(state, bench.trade(5).heartbeat())
        state.save_curves()
        state = hear(watching(bench), bench.trade(5).heartbeat())
        assert view(state)["learning"]["curves"] == {"loss": [["a", [None, 3.0, 2.0, None]]]}
    with Bench(tmp_path / "two", {"c": holding}) as bench:
        seen = view(hear(state, bench.trade(50).heartbeat()))
    assert seen["learning"] == {"ticks": [50], "times": None, "curves": {}}
    assert [name for name, _ in seen["history"]["curves"]["pnl"]] == ["c"]


@pytest.mark.parametrize("found", ["nothing", "another run", "rubbish"])
def test_without_its_journal_the_monitor_draws_what_heartbeats_give(tmp_path, stored, found):
    state, elsewhere = State(Board()), tmp_path / "elsewhere"
    if found != "nothing":
        shutil.copytree(stored, elsewhere)
    if found == "rubbish":
        (elsewhere / "journal.sqlite").write_text("rubbish")
    with Bench(tmp_path / "run", PAIR) as bench:
        for _ in range(3):
            heartbeat = bench.trade(10).heartbeat()
            heartbeat.pulse["desk"]["folder"] = str(elsewhere)
            hear(state, heartbeat)
            hear(state, Heartbeat(pulse={"learner": {"loss": 1.0}}), "a")
    seen = view(state)
    assert seen["history"]["ticks"] == [10, 20, 30]
    pnl = dict(seen["history"]["curves"]["pnl"])["a"]
    assert pnl[-1] == pytest.approx(seen["accounts"][0]["pnl"])
    assert "cannot read" in seen["desk"]["no_prices"]
    json.dumps(seen, allow_nan=False)
    state.save_curves()
    assert not (elsewhere / "curves.json").exists()


@pytest.mark.parametrize(("market", "name"), [("/a/b.csv", "b.csv"), ("kraken:BTC/USD",) * 2])
def test_only_a_path_is_shortened_to_name_the_market(stored, market, name):
    state = stored_state(stored)
    state.board.desk.market = market
    assert view(state)["desk"]["name"] == name


def test_an_agent_is_failing_only_while_it_fails(tmp_path):
    with Bench(tmp_path, {"a": raising}) as bench:
        state = watching(bench.trade(100))
        assert view(state)["accounts"][0]["state"] == "failing"
        bench.agents["a"] = holding
        hear(state, Heartbeat(state="trading"), "a")
        assert view(hear(state, bench.trade(5).heartbeat()))["accounts"][0]["state"] == "trading"


def test_every_halt_is_listed_with_its_end(tmp_path):
    with Bench(tmp_path, dict(PAIR)) as bench:
        bench.trade(5).venue.halt()
        bench.trade(5).venue.open("late")
        bench.trade(5).venue.resume("a")
        notes = {one["name"]: one["notes"] for one in view(watching(bench.trade(1)))["accounts"]}
    assert notes == {
        "a": ["a was halted at tick 5: `tickdesk halt` was run. It was resumed at tick 15."],
        "b": ["b was halted at tick 5: `tickdesk halt` was run."],
        "late": ["late was halted at tick 10: `tickdesk halt` was run."],
    }


@pytest.mark.parametrize("zone_hours", [-10, -5, 0, 1, 9, 12])
def test_a_daily_bar_has_its_own_date_in_any_zone(zone_hours):
    # The bars of 1 and 2 January 1970, each seen at the next local midnight.
    times = [days * DAY - zone_hours * DAY // 24 for days in (1, 2)]
    assert time_labels(times, is_daily(times)) == ["1970-01-01", "1970-01-02"]


@pytest.mark.parametrize("dark", [False, True])
def test_no_colour_repeats(dark):
    assert len({colour(index, dark=dark) for index in range(256)}) == 256
