"""What a desk refuses or says as it starts, and what it leaves up when it ends."""

import asyncio
import os
import pty
import re
import shutil
import signal
import subprocess
import sys
from urllib.request import urlopen

import pytest
from conftest import ROOT
from desk_harness import TICKDESK, Desk, Mosquitto, fills
from structlog.testing import capture_logs

from tickdesk.agents.registry import parse_agent
from tickdesk.services import standalone
from tickdesk.services.bus.address import BrokerAddress
from tickdesk.services.bus.client import Bus, MetricsEndpoint, race
from tickdesk.services.execution import service
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.folder import RunFolder, is_running
from tickdesk.simulator.settings import load_settings


def test_a_finished_runs_page_stays_up_at_a_terminal_until_ctrl_c(tmp_path):
    screen, terminal = pty.openpty()
    command = [*TICKDESK, "up", "--agent=flat", "--clock=lockstep", "--ticks=5", "--run=run"]
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen([*command, "--port=0"], cwd=tmp_path, **streams) as desk:
        os.close(terminal)
        shown = ""
        try:
            while not (page := re.search(r"is at (\S+) until Ctrl-C", shown)):
                shown += os.read(screen, 4096).decode(errors="replace")
            assert "After 5 ticks" in shown
            assert urlopen(f"{page[1]}state").status == 200
            assert not is_running(tmp_path / "run")
        finally:
            desk.send_signal(signal.SIGINT)
    os.close(screen)
    assert desk.returncode == 0


def test_an_older_journal_beside_newer_checkpoints_is_refused(cli, tmp_path):
    words = ["up", "--agent=random", "--clock=lockstep", "--port=0", "--run=run"]
    cli.json(*words, "--ticks", 5)
    shutil.copy(tmp_path / "run" / "journal.sqlite", tmp_path / "older")
    cli.json(*words, "--ticks", 30)
    shutil.copy(tmp_path / "older", tmp_path / "run" / "journal.sqlite")
    assert "random.pt" in cli.refusal(*words, "--ticks", 30)


def test_a_checkpoint_trades_on_the_desk_only_what_it_has_not_learned(cli, tmp_path):
    market = ["--market=sp500", "--set=market.end=2000-06-01"]
    cli.json("train", "q-learning", *market, "--steps=2000", "--out=agent.pt")
    assert "learn" in cli.refusal("up", *market, "--agent=agent.pt")
    later = ["--market=sp500", "--agent=agent.pt", "--ticks=420"]
    cli.json("backtest", *later, "--run=calm")
    with Desk(tmp_path, *later, "--clock=lockstep") as desk:
        desk.wait()
    assert fills(desk.run) == fills(tmp_path / "calm")
    assert all(tick > 300 for _, tick, *_ in fills(desk.run))


def test_a_run_of_format_1_goes_on_at_the_desk(tmp_path):
    run = shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "run")
    ticks = audit(run)["ticks"] + 10
    with Desk(tmp_path, "--ticks", ticks, "--clock=lockstep") as desk:
        assert desk.wait()["ticks"] == ticks
    assert audit(run)["ok"]


@pytest.mark.parametrize("who", ["execution", "agent"])
async def test_a_process_that_the_broker_silences_names_the_cause(
    tmp_path, program, monkeypatch, who
):
    for module in (service, standalone):
        monkeypatch.setattr(module, "SILENCE_SECONDS", 0.1)
    monkeypatch.setattr("tickdesk.services.process.stop_signal", asyncio.Event)
    lines = ["allow_anonymous true", f"acl_file {ROOT / 'deploy' / 'mosquitto' / 'acl'}"]

    async def warned():
        while not any("access list denies" in entry["event"] for entry in log):
            await asyncio.sleep(0.05)

    with Mosquitto(tmp_path, program, *lines) as broker, capture_logs() as log:
        address = BrokerAddress.parse(broker.url)
        if who == "agent":
            spec = parse_agent("flat")
            work = standalone.join_broker(address, spec, MetricsEndpoint(), tmp_path, search=False)
        else:
            bus, folder = Bus(address, who, MetricsEndpoint()), RunFolder(tmp_path)
            work = service.Execution(bus, folder, load_settings(), {}, "").run(shared=True)
        await asyncio.wait_for(race(work, warned()), 60)
    assert log[-1]["log_level"] == "warning"


def test_windows_is_told_at_once_what_needs_unix(tmp_path):
    script = (
        "import sys, subprocess, zoneinfo, typer, tickdesk.cli.main as cli\n"
        "sys.platform, sys.modules['fcntl'] = 'win32', None\n"
        "cli.main()"
    )
    command = [sys.executable, "-c", script, "up"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "WSL" in done.stderr) == (2, True), done.stderr
