import signal
import socket
import stat
import subprocess
from contextlib import nullcontext
from pathlib import Path
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from desk_agents import lean
from desk_harness import Desk, Mosquitto, Process, fills, free_port, query

from tickdesk.agents.checkpoint import read_checkpoint
from tickdesk.services.bus.address import Credentials
from tickdesk.simulator import make_env
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.control import command

AGENTS = Path(__file__).with_name("desk_agents.py")
LEARNERS = [f"--agent={name}" for name in ("q-learning", "dqn", "ppo", "sac")]
LEARNING = [*LEARNERS, "--seed", 3, "--ticks", 120, "--set", "rehearsal.steps=30000"]


@pytest.fixture(scope="module")
def learners_backtest(tmp_path_factory):
    folder = tmp_path_factory.mktemp("backtest")
    with Process(folder, "backtest", *LEARNING, "--run", "run", "--json") as backtest:
        return backtest.wait(), fills(folder / "run")


@pytest.mark.parametrize("mosquitto", [False, True])
def test_lockstep_learners_give_a_backtests_fills(tmp_path, program, learners_backtest, mosquitto):
    summary, expected = learners_backtest
    with Mosquitto(tmp_path, program) if mosquitto else nullcontext() as broker:
        words = ["--broker", broker.url] if broker else []
        with Desk(tmp_path, *LEARNING, "--clock", "lockstep", *words) as desk:
            result = desk.wait()
    assert fills(desk.run) == expected
    for name, account in summary["agents"].items():
        assert account["fills"] > 0
        assert result["agents"][name] | {"refused": {}} == account


def test_the_bus_gives_the_environments_observations_and_equity(tmp_path):
    words = ["--agent", f"lean={AGENTS}:Lean", "--ticks", 2_000, "--seed", 4, "--clock", "lockstep"]
    with Desk(tmp_path, *words, "--set=market.instruments=1", "--set=risk.max_loss=1e9") as desk:
        account = desk.wait()["agents"]["lean"]
    env = make_env("stocks", ticks=2_000)
    row, _ = env.reset(seed=4)
    seen = read_checkpoint(desk.run / "agents" / "lean.pt").state["seen"]
    assert len(seen) == 2_000
    for over_the_bus in seen:
        assert np.array_equal(over_the_bus[0], row)
        row, *_ = env.step(lean(row[None]))
    assert account["fills"] == env.account.summary()["fills"] > 1_900
    assert account["pnl"] == pytest.approx(env.account.summary()["pnl"], abs=1e-6)


def test_a_live_desk_from_start_to_ctrl_c(cli, tmp_path):
    agents = ["--agent", "random", "--agent", f"slow={AGENTS}:Slow"]
    with Desk(tmp_path, *agents, "--set", "desk.ticks_per_second=20") as desk:
        desk.wait_ticks(20)
        assert urlopen(f"{desk.url}/targets").status == 200
        services = cli.json("status", desk.run)["services"]
        assert {"broker", "market", "execution", "monitor", "random", "slow"} <= set(services)
        processes = [psutil.Process(service["pid"]) for service in services.values()]
        assert "already running" in cli.refusal("up", "--run", desk.run)
        assert "already running" in cli.refusal("backtest", "--run", desk.run)

        assert cli.json("halt", desk.run, "--agent", "random")["agents"]["random"]["halted"]
        desk.wait_ticks(desk.ticks + 2)
        accounts = desk.status()["agents"]
        assert accounts["random"]["exposure"] == 0 < accounts["slow"]["exposure"]
        assert command(desk.run, "resume", None)
        desk.until(lambda: desk.status()["agents"]["random"]["exposure"] > 0)
        result = desk.stop(signal.SIGINT)

    assert not any(process.is_running() for process in processes)
    # The slow agent skips to the present, and the market has not waited for it.
    assert 0 < result["agents"]["slow"]["refused"]["late"] < result["ticks"] / 2
    assert read_checkpoint(desk.run / "agents" / "random.pt").agent == "random"
    assert audit(desk.run)["ok"]

    credentials, path = Credentials.read(desk.run), desk.run / "private" / "credentials.json"
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    login = credentials.handout("random")
    for file in (file for file in tmp_path.rglob("*") if file.is_file() and file != path):
        for secret in (credentials.secret, login["password"], login["token"]):
            assert secret.encode() not in file.read_bytes(), file


def test_an_agent_joins_leaves_and_comes_back_to_its_account(cli, tmp_path):
    def guest_fills():
        return len(fills(desk.run, "guest"))

    with Desk(tmp_path, "--agent", "flat", "--set=risk.max_loss=1e9", run="runs/one") as desk:
        desk.wait_ticks(1)
        with Process(tmp_path, "join", "guest=random", "--json") as guest:
            guest.until(guest_fills)
            assert "Another copy" in cli.refusal("join", "guest=random")
            before = guest.stop()["agents"]["guest"]
        desk.wait_ticks(desk.ticks + 2)
        left_with = guest_fills()
        with Process(tmp_path, "join", "guest=random", "--run", desk.run, "--json") as guest:
            guest.until(lambda: guest_fills() > left_with)
            desk.stop()
            after = guest.wait()["agents"]["guest"]
    assert after["fees"] > before["fees"] > 0
    assert query(desk.run, "SELECT name FROM accounts ORDER BY id") == [("flat",), ("guest",)]
    assert audit(desk.run)["ok"]
    assert "No desk is running" in cli.refusal("join", "random")


def test_a_real_day_is_replayed_and_then_its_run(cli, tmp_path, market_data):
    words = [market_data / "CADJPY_tick.csv", "--set", "market.interval=10min", "--agent=momentum"]
    with Desk(tmp_path, "replay", *words) as desk:
        first = desk.wait()
    assert first["agents"] == cli.json("backtest", "--market", *words)["agents"]
    with Desk(tmp_path, "replay", desk.run, "--agent", "momentum", run="again") as again:
        assert again.wait()["ticks"] == first["ticks"] > 50
    assert fills(again.run) == fills(desk.run) != []


def test_a_refused_start_says_why_and_leaves_no_run(cli, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "--port" in cli.refusal("up", "--port", busy.getsockname()[1])
    message = cli.refusal("up", "--broker", f"mqtt://me:hunter2@127.0.0.1:{free_port()}")
    assert "Cannot reach the broker" in message
    assert "hunter2" not in message
    assert "desk.clock" in cli.refusal("up", "--clock", "fast")
    assert "nowhere.csv" in cli.refusal("replay", "nowhere.csv", "--agent", "flat")
    assert list(tmp_path.glob("runs/*")) == []

    cli.json("backtest", "--market", "signal", "--agent", "random", "--ticks", 1, "--run", "old")
    (tmp_path / "new").mkdir()
    message = cli.refusal(
        "up", "--agent", "old/agents/random.pt", "--market", "stocks", "--run", "new"
    )
    assert "Use --market signal" in message
    assert "return_1" in message
    assert cli.json("backtest", "--agent", "flat", "--ticks", 1, "--run", "new")["ticks"] == 1


def test_a_remote_broker_with_a_password_and_tls(cli, tmp_path, program):
    key, certificate, passwords = (tmp_path / name for name in ("key", "cert.pem", "passwords"))
    making = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=b"]
    making += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(making, check=True, capture_output=True)
    subprocess.run(
        [program("mosquitto_passwd"), "-c", "-b", passwords, "me", "p@ss/word"], check=True
    )
    lines = [f"certfile {certificate}", f"keyfile {key}", f"password_file {passwords}"]
    trust = {"TICKDESK_CA_FILE": str(certificate)}
    with Mosquitto(tmp_path, program, *lines) as broker:
        url = f"mqtts://me:p%40ss%2Fword@127.0.0.1:{broker.port}"
        assert "TICKDESK_CA_FILE" in cli.refusal("up", "--broker", url)
        wrong = cli.run("up", "--broker", url.replace("word", "wrong"), **trust)
        assert wrong.returncode == 2
        assert "refused the login" in wrong.stderr
        with Desk(tmp_path, "--agent", "flat", "--broker", url, **trust) as desk:
            desk.wait_ticks(1)
            with Process(tmp_path, "join", "random", "--broker", url, **trust) as guest:
                guest.until(lambda: fills(desk.run, "random"))
    assert list(tmp_path.glob("runs/joined/*/agents/random.pt"))
    assert "p@ss" not in desk.stderr + guest.stderr


def test_a_slow_agent_in_lockstep_is_not_counted_late(cli):
    (cli.folder / "slow.py").write_text(
        "import time\n"
        "from tickdesk.agents import Agent, Decision\n"
        "class Slow(Agent):\n"
        "    def act(self, obs):\n"
        "        time.sleep(1.5 * (obs.tick == 1))\n"
        "        return Decision(1)\n"
        "    def learn(self, step): time.sleep(1.0 * (step.obs.tick == 0))\n"
        "class Slower(Agent):\n"
        "    def act(self, obs):\n"
        "        time.sleep(1.8 * (obs.tick == 1))\n"
        "        return Decision(1)\n"
    )
    words = ("--clock", "lockstep", "--ticks", 5, "--port", 0)
    words += ("--agent", "slow.py:Slow", "--agent", "slower=slow.py:Slower")
    assert cli.json("up", *words)["agents"]["slow"]["refused"] == {}


@pytest.mark.parametrize("way", [["backtest"], ["up", "--clock", "lockstep", "--port", 0]])
def test_an_agents_seed_does_not_give_the_desks_path(cli, way):
    words = ["--market", "no-edge", "--ticks", 200, "--agent", f"seer={AGENTS}:Seer"]
    # 1,600 moves of deviation 1: foresight makes about 1,280, and luck about ±40.
    assert abs(cli.json(*way, *words)["agents"]["seer"]["gross_pnl"]) < 200
