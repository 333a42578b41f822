"""The monitor's memory and its HTTP side, without a desk."""

import asyncio
import itertools
import json
import subprocess
import sys

import aiohttp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_metrics import Execution

from tickdesk.services.bus.messages import Heartbeat
from tickdesk.services.monitor import web
from tickdesk.services.monitor.board import MOST_SERVICES, Board
from tickdesk.services.monitor.curves import MOST_POINTS, Curves
from tickdesk.services.monitor.web import serving
from tickdesk.simulator import InputError


def beat(execution):
    return Heartbeat(pulse=execution.metrics.figures())


def states(board, now):
    return {service["name"]: service["state"] for service in board.view(0, now)["services"]}


@pytest.mark.parametrize("samples", [1, MOST_POINTS, MOST_POINTS + 1, 3_333, 40_000])
def test_history_spans_the_run_evenly_in_bounded_memory(samples):
    history = Curves()
    for tick in range(samples):
        history.add(tick, {("pnl", "early"): -1.0})
        late = {("pnl", "late"): 1.0} if tick >= samples // 2 else {}
        history.add(tick, {("pnl", "early"): 2.0 * tick} | late)
    ticks, curves = history.ticks, dict(history.view()["curves"]["pnl"])
    assert min(samples, MOST_POINTS // 2) <= len(ticks) <= MOST_POINTS
    assert (ticks[0], ticks[-1]) == (0, samples - 1)
    assert len({after - before for before, after in itertools.pairwise(ticks[:-1])}) <= 1
    assert curves["early"] == [2.0 * tick for tick in ticks]
    assert curves["late"] == [1.0 if tick >= samples // 2 else None for tick in ticks]


def test_the_view_stops_growing():
    execution, board, sizes = Execution(), Board(), []
    for second in range(2_400):
        board.hear("execution", beat(execution.run(3)), second)
        if second + 1 in (MOST_POINTS, 2_400):
            sizes.append(len(json.dumps(board.view(0, second))))
    assert sizes[1] < 1.1 * sizes[0]
    assert board.view(0, second)["services"][0]["rate"] == 3


def test_fills_are_drawn_at_their_own_ticks_price():
    board = Board()
    board.hear("execution", beat(Execution().run(10)), 0)
    view = board.view(3, 0)
    mids = dict(view["prices"])
    assert len(view["fills"]) == 9
    for tick, _, quantity, price in view["fills"]:
        assert price == pytest.approx(mids[tick], rel=5e-4)
        assert (price - mids[tick]) * quantity > 0


def test_another_run_starts_a_new_history():
    board = Board()
    board.hear("execution", beat(Execution().run(50)), 0)
    board.hear("execution", beat(Execution().run(2)), 1)
    assert board.curves.ticks == [2]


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


def test_an_agent_cannot_report_the_accounts():
    board = Board()
    board.hear("agent", beat(Execution().run(5)), 0)
    assert board.view(0, 0)["desk"] is None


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
    assert len(json.loads(json.dumps(board.view(0, 4), allow_nan=False))["services"]) == heard


@pytest.fixture
async def client(monkeypatch):
    monkeypatch.setattr(web, "LAST_LOOK_SECONDS", 0)
    async with (
        serving(Board(), "127.0.0.1", 0, ["monitor"]) as port,
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session,
    ):
        yield session


ROUTES = ("/", "/state", "/targets", "/plotly.js")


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
    for route, status in (("/web.py", 404), ("/state?instrument=-1", 400)):
        async with client.get(route) as response:
            assert response.status == status


async def test_an_open_page_gets_a_last_look(monkeypatch):
    monkeypatch.setattr(web, "LAST_LOOK_SECONDS", 2)
    board = Board()
    server = serving(board, "127.0.0.1", 0)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{await server.__aenter__()}") as client:
        await (await client.get("/state")).read()
        board.hear("execution", Heartbeat(state="finished"), 0)
        stopping = asyncio.create_task(server.__aexit__(None, None, None))
        await asyncio.sleep(0.01)
        assert (await (await client.get("/state")).json())["services"][0]["state"] == "finished"
        await stopping


def test_the_monitor_loads_no_numerical_library():
    code = "import sys, tickdesk.services.monitor.service; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


async def test_a_busy_port_is_named():
    async with serving(Board(), "127.0.0.1", 0) as port:
        with pytest.raises(InputError, match="Choose another --port"):
            await serving(Board(), "127.0.0.1", port).__aenter__()
