import os
import resource
import runpy
import signal
import subprocess
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import psutil
import pytest
from desk_harness import Desk, Mosquitto, Process, fills, wait_for
from desk_wire import Wire

from tickdesk.agents import load
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.control import command, read_status

AGENTS = Path(__file__).with_name("desk_agents.py")
CHAOS = Path(__file__).parent.parent / "benchmarks" / "chaos.py"


@pytest.mark.parametrize("mosquitto", [False, True])
def test_random_kills_leave_the_undisturbed_ledger(tmp_path, program, mosquitto):
    disturb = runpy.run_path(str(CHAOS))["disturb"]
    agents = [f"maker={CHAOS}:Maker", f"explorer={CHAOS}:Explorer"]
    with Mosquitto(tmp_path, program) if mosquitto else nullcontext() as broker:
        killed = disturb(tmp_path, agents, 6, int(mosquitto), "lockstep", broker)
    assert set(killed) == {"broker", "market", "execution", "maker", "explorer"}
    assert any(fill[5] != "taken" for fill in fills(tmp_path / "run", "maker"))


def test_an_order_delivered_again_after_a_crash_fills_once(tmp_path):
    words = ["--market", f"{AGENTS}:Still", "--agent", "flat", "--clock", "lockstep"]
    with Desk(tmp_path, *words, "--set=market.instruments=1", "--set=risk.capital=10000") as desk:
        desk.wait_ticks(1)
        with Wire(desk.run, "buyer") as wire:
            wire.hello()
            heard = len(wire.heard)
            desk.until(lambda: len(wire.heard) > heard and wire.round.get("answered"))
            tick = wire.round["tick"]
            wire.order(tick, [1.0])
            wire.wait_round(tick + 1)
            os.kill(desk.pid("execution"), signal.SIGKILL)
            [again] = wire.hello()["rounds"]
            assert again["accounts"]["buyer"]["outcome"]["quantity"] == [10]
            for number in (tick, tick + 1):
                wire.order(number, [1.0])
            assert wire.wait_round(tick + 2)["accounts"]["buyer"]["position"] == [10]
        account = desk.stop()["agents"]["buyer"]
    # Ten at 100, and a fee of 0.1%.
    assert (account["fills"], account["cash"], account["refused"]) == (1, 8_999, {"late": 1})


def test_a_restart_keeps_steps_epsilon_budget_and_values(cli, tmp_path):
    words = ["--market=signal", "--agent=q-learning", "--set=market.instruments=10", "--run=run"]
    words += ["--set=rehearsal.steps=0", "--set=exploration.anneal_steps=10000"]
    words += ["--set=exploration.epsilon_start=1", "--set=exploration.epsilon_end=0.1"]
    # The last decision's outcome is not yet learned, so 501 ticks of 10 are 5,000 steps.
    before = cli.json("backtest", *words, "--ticks", 501)["agents"]["q-learning"]
    checkpoint = tmp_path / "run" / "agents" / "q-learning.pt"
    saved, written = load(checkpoint), checkpoint.stat().st_mtime_ns
    assert (saved.steps, saved.epsilon) == (5_000, pytest.approx(0.55))
    assert 0 < before["exploration_spent"] == pytest.approx(100 - before["budget_left"])

    with Desk(tmp_path, "--ticks", 502, "--clock", "lockstep") as desk:
        after = desk.wait()["agents"]["q-learning"]
    resumed = load(checkpoint)
    assert checkpoint.stat().st_mtime_ns != written
    assert (resumed.steps, resumed.epsilon) == (5_000, pytest.approx(0.55))
    assert np.array_equal(resumed.table, saved.table)
    assert saved.table.any()
    assert before["exploration_spent"] <= after["exploration_spent"] <= 100


def test_a_killed_supervisor_leaves_no_orphans_and_the_run_goes_on(cli, tmp_path):
    words = ["--agent", "momentum", "--agent", "random", "--set", "risk.max_loss=1e9"]
    with Desk(tmp_path, *words, "--clock", "lockstep") as desk:
        desk.wait_ticks(30)
        children = psutil.Process(desk.process.pid).children(recursive=True)
        desk.process.kill()
    assert len(children) == 6
    wait_for(lambda: not any(map(is_alive, children)), 60)
    assert read_status(desk.run)["services"]["execution"]["pid"] is None
    ticks = desk.ticks + 30
    with Desk(tmp_path, "--ticks", ticks) as resumed:
        assert resumed.wait()["ticks"] == ticks
    cli.json("backtest", *words, "--ticks", ticks, "--run", "calm")
    assert fills(desk.run) == fills(tmp_path / "calm")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_halt_outlasts_a_crash_and_a_service_has_only_so_many_restarts(tmp_path):
    with Desk(tmp_path, "--agent", "random", "--set", "desk.max_restarts=1") as desk:
        desk.wait_ticks(2)
        assert command(desk.run, "halt", None)
        os.kill(desk.pid("execution"), signal.SIGKILL)
        desk.wait_ticks(desk.ticks + 3)
        account = desk.status()["agents"]["random"]
        assert (account["halted"], account["exposure"]) == (True, 0)
        os.kill(desk.pid("execution"), signal.SIGKILL)
        assert desk.process.wait(60) == 1
    assert "execution has died 2 times in a row" in desk.stderr
    assert audit(desk.run)["ok"]


def test_a_killed_backtest_resumes_to_the_same_ledger(cli, tmp_path):
    words = ["--agent", "momentum", "--agent", "random", "--set", "risk.max_loss=1e12"]
    words += ["--set", "market.instruments=1", "--set", "desk.checkpoint_seconds=0.3"]
    with Process(tmp_path, "backtest", *words, "--ticks", 10**9, "--run", "run") as backtest:
        backtest.until((tmp_path / "run" / "agents" / "random.pt").exists)
        saved_by = read_status(tmp_path / "run")["ticks"]
        backtest.until(lambda: read_status(tmp_path / "run")["ticks"] > saved_by)
        backtest.process.kill()
    ticks = read_status(tmp_path / "run")["ticks"] + 100
    resumed = cli.json("backtest", "--run", "run", "--ticks", ticks)
    assert resumed == cli.json("backtest", *words, "--ticks", ticks)


@pytest.mark.parametrize("way", [["backtest"], ["up", "--clock=lockstep", "--port=0"]])
def test_a_disk_that_takes_no_more_stops_the_run_and_destroys_nothing(cli, tmp_path, way):
    words = ["--agent", "random", "--set", "risk.max_loss=1e12", "--run", "run"]
    cli.json("backtest", *words, "--ticks", 10)
    done = subprocess.run(
        [*cli.command, *way, *words, "--ticks", "100000"],
        cwd=tmp_path,
        env=os.environ | {"TICKDESK_GRAFANA": "0"},
        capture_output=True,
        text=True,
        timeout=120,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000)),
    )
    assert done.returncode == 2, done.stderr
    assert "Free some disk space" in done.stderr
    kept = audit(tmp_path / "run")
    assert kept["ok"]
    assert kept["ticks"] >= 10
    ticks = ["--ticks", kept["ticks"] + 10]
    assert cli.json("backtest", *words, *ticks) == cli.json("backtest", *words[:-2], *ticks)
