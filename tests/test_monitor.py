"""The monitor's memory and its HTTP side, without a desk."""

import itertools
import json
import subprocess
import sys

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from monitor_bench import Bench, at_random

from tickdesk.services.bus.messages import Heartbeat
from tickdesk.services.monitor import web
from tickdesk.services.monitor.board import MOST_SERVICES, Board
from tickdesk.services.monitor.curves import MOST_POINTS, Curves, Point, by_curve, even_ticks
from tickdesk.services.monitor.state import State
from tickdesk.services.monitor.web import serving
from tickdesk.simulator import InputError


def states(board, now):
    return {service["name"]: service["state"] for service in board.view(now)["services"]}


@pytest.mark.parametrize("samples", [1, MOST_POINTS, MOST_POINTS + 1, 3_333])
def test_curves_span_the_run_evenly_in_bounded_memory(samples):
    kept = Curves()
    for tick in range(samples):
        kept.add(Point(tick, 0, {"pnl": {"early": -1.0}}))
        late = {"late": 1.0} if tick >= samples // 2 else {}
        kept.add(Point(tick, 0, {"pnl": {"early": 2.0 * tick} | late}))
    ticks, curves = [p.tick for p in kept.points], dict(by_curve(kept.points, ["pnl"])["pnl"])
    assert min(samples, MOST_POINTS // 2) <= len(ticks) <= MOST_POINTS
    assert (ticks[0], ticks[-1]) == (0, samples - 1)
    assert len({after - before for before, after in itertools.pairwise(ticks[:-1])}) <= 1
    assert curves["early"] == [2.0 * tick for tick in ticks]
    assert curves["late"] == [1.0 if tick >= samples // 2 else None for tick in ticks]


@given(st.integers(0, 10**9), st.integers(0, 2_000) | st.integers(0, 10**9))
def test_chosen_ticks_reach_both_ends_and_are_bounded(start, length):
    ticks = even_ticks(start, start + length)
    assert (ticks[0], ticks[-1]) == (start, start + length)
    assert min(length + 1, MOST_POINTS // 2 - 1) <= len(ticks) <= MOST_POINTS


def test_a_stale_feed_is_not_live():
    board = Board()
    feed = {"stale": 2, "gaps": 1, "reconnects": 0, "lag_seconds": 7.2}
    board.hear("market", Heartbeat(pulse={"feed": feed}), 0)
    assert board.view(0)["status"]["word"] == "Stale data"
    assert board.view(0)["services"][0]["troubles"] == ["1 feed gap", "feed 7 s behind"]


def test_the_dead_stay_targets_and_agents_that_left_do_not():
    board = Board()
    for name, state in (("market", "stopped"), ("died", "trading"), ("left", "stopped")):
        board.hear(name, Heartbeat(state=state, metrics="127.0.0.1:9100"), 0)
    board.hear("js", Heartbeat(), 58)
    assert [group["labels"]["service"] for group in board.targets()] == ["market", "died"]
    expected = {"market": "stopped", "died": "silent", "left": "stopped", "js": "running"}
    assert states(board, 60) == expected


def test_containers_are_not_sent_to_the_hosts_loopback():
    board = Board()
    board.hear("monitor", Heartbeat(metrics="monitor:9100"), 0)
    board.hear("guest", Heartbeat(metrics="127.0.0.1:40000"), 0)
    assert [group["targets"] for group in board.targets()] == [["monitor:9100"]]


def test_an_agent_cannot_report_the_accounts(tmp_path):
    board = Board()
    with Bench(tmp_path, {"a": at_random}) as bench:
        board.hear("agent", bench.trade(5).heartbeat(), 0)
    assert board.desk is None


def test_names_are_bounded_and_the_longest_silent_goes():
    board = Board()
    for number in range(MOST_SERVICES + 5):
        board.hear("execution", Heartbeat(), number)
        board.hear(f"agent-{number}", Heartbeat(), number)
    assert len(board.services) == MOST_SERVICES
    assert "execution" in board.services
    assert "agent-0" not in board.services


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("<b>bold", {}),
        ("agent\n", {}),
        ("agent", {"metrics": "127.0.0.1:9100/path"}),
        ("agent", {"pulse": {"learner": {"loss": float("nan")}}}),
        ("agent", {"pulse": {"counts": {"ticks": 10**400}}}),
    ],
)
def test_a_malformed_heartbeat_changes_nothing(name, fields):
    board = Board()
    with pytest.raises(ValueError):
        board.hear(name, Heartbeat(**fields), 0)
    assert not board.services


KEYS = st.sampled_from(["counts", "learner", "desk", "ticks", "loss", "errors"])
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.dictionaries(KEYS, inner) | st.lists(inner, max_size=2),
    max_leaves=5,
)


@given(st.lists(st.dictionaries(KEYS, VALUES), max_size=4))
def test_whatever_is_heard_the_view_is_strict_json(pulses):
    board, heard = Board(), 0
    for now, pulse in enumerate(pulses):
        try:
            board.hear("execution", Heartbeat(pulse=pulse), now)
            heard = 1
        except ValueError:
            pass
    assert len(json.loads(json.dumps(board.view(4), allow_nan=False))["services"]) == heard


@pytest.fixture
async def client(monkeypatch):
    monkeypatch.setattr(web, "LAST_LOOK_SECONDS", 0)
    async with (
        serving(State(Board()), "127.0.0.1", 0, ["monitor"]) as port,
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session,
    ):
        yield session


ROUTES = ("/", "/state", "/instrument", "/targets", "/plotly.js")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((own, 200) for own in ("127.0.0.1:8400", "LOCALHOST", "[::1]:1", "monitor:8400")),
        *((other, 403) for other in ("other.test", "localhost.other.test", "monitor2:80", "[")),
    ],
)
async def test_it_answers_only_to_its_own_names(client, host, status):
    for route in ROUTES:
        async with client.head(route, headers={"Host": host}) as response:
            assert response.status == status


async def test_it_only_reads(client):
    for method, route in itertools.product(("POST", "PUT", "DELETE", "PATCH"), ROUTES):
        async with client.request(method, route) as response:
            assert response.status == 405
    for route, status in (
        ("/web.py", 404),
        ("/state?instrument=-1", 400),
        ("/instrument?stop=1e99", 400),
    ):
        async with client.get(route) as response:
            assert response.status == status


def test_the_monitor_loads_no_numerical_library():
    code = "import sys, tickdesk.services.monitor.service; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_busy_port_is_named_if_it_was_chosen_and_else_passed_over(monkeypatch):
    async with serving(State(Board()), "127.0.0.1", 0) as port:
        monkeypatch.setattr(web, "DEFAULT_PORT", port)
        async with serving(State(Board()), "127.0.0.1", None) as other:
            assert other != port
        with pytest.raises(InputError, match="Choose another --port"):
            await serving(State(Board()), "127.0.0.1", port).__aenter__()
