"""Ordinary mishaps that must neither lose a run nor strand it."""

import asyncio
import os
import shutil
import signal
import subprocess

import numpy as np
import pytest
from conftest import ROOT
from desk_harness import TICKDESK, Desk, Mosquitto, Process, fills, free_port

from tickdesk.services.bus import connection
from tickdesk.services.bus.address import BrokerAddress
from tickdesk.services.bus.connection import Connection, NoBrokerError
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.recorder import Recorder, start_journal
from tickdesk.simulator.journal.resuming import settle_settings
from tickdesk.simulator.journal.same_market import check_market
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.support.errors import InputError

BRISK = ["--agent", "random", "--set", "desk.ticks_per_second=30", "--set", "risk.max_loss=1e9"]
OWN_AGENT = """
from tickdesk.agents import Agent, Decision
class Mine(Agent):
    def act(self, obs): return Decision(obs.tick % 2)
"""


def write_bars(path, count=60, **changed):
    closes = 100 + np.random.default_rng(0).normal(size=count).cumsum()
    days = np.datetime64("2024-01-01") + np.arange(count)
    closes[changed.get("row", 0)] += changed.get("by", 0)
    rows = [f"{day},{close:.2f}" for day, close in zip(days, closes, strict=True)]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(["date,close", *rows]))


def record(run, choices, ticks=40):
    """Journal a run of a market, with no trades."""
    settings = settle_settings(run, choices, {}, print)
    feed = Feed(settings)
    first, *later = feed.ticks(0, ticks + 1)
    start_journal(run, settings, feed.terms, first)
    with Journal(run) as journal:
        venue = Recorder(journal, settings)
        for tick in later:
            venue.settle(tick)
        venue.commit()


def reopen(run, choices=None):
    settings = settle_settings(run, choices or {}, {}, print)
    with Journal(run) as journal:
        check_market(journal, Feed(settings))
    return settings


def test_a_desk_follows_its_renamed_folder_and_stops_when_that_is_deleted(tmp_path):
    with Desk(tmp_path, *BRISK) as desk:
        desk.wait_ticks(5)
        old, before, execution = desk.run, fills(desk.run), desk.pid("execution")
        desk.run = old.rename(tmp_path / "renamed")
        os.kill(execution, signal.SIGKILL)
        desk.until(lambda: "The desk goes on there" in desk.stderr)
        traded = len(fills(desk.run))
        desk.until(lambda: len(fills(desk.run)) > traded)
        assert not old.exists()
        assert (desk.run / "agents" / "random.pt").exists()
        assert set(before) < set(fills(desk.run))
        assert audit(desk.run)["ok"]

        shutil.rmtree(desk.run)
        assert desk.process.wait(60) == 2
    assert "renamed was deleted" in desk.stderr
    assert not desk.run.exists()


def test_a_second_desk_of_one_name_is_refused_and_the_first_trades_on(cli, tmp_path, program):
    with Mosquitto(tmp_path, program) as broker:
        named = ["--broker", broker.url, "--desk", "one"]
        with Desk(tmp_path, *BRISK, *named) as desk:
            desk.wait_ticks(1)
            for second in (["up", "--agent", "flat"], ["serve", "execution", "--run", "other"]):
                assert "Another desk named one" in cli.refusal(*second, *named, "--seed", 7)
            desk.wait_ticks(desk.ticks + 5)
            assert list(desk.stop()["agents"]) == ["random"]
    assert "has died" not in desk.stderr
    reopen(desk.run)


def test_the_shipped_access_list_lets_a_user_run_a_desk_and_another_join(cli, tmp_path, program):
    (passwords := tmp_path / "passwords").write_text("me:one\nguest:two\n")
    subprocess.run([program("mosquitto_passwd"), "-U", passwords], check=True)
    lines = [f"password_file {passwords}", f"acl_file {ROOT / 'deploy' / 'mosquitto' / 'acl'}"]
    with Mosquitto(tmp_path, program, *lines) as broker:
        mine, guests = (broker.url.replace("//", f"//{who}@") for who in ("me:one", "guest:two"))
        refusal = cli.refusal("up", "--agent", "flat", "--broker", mine, "--desk", "main")
        assert "its access list denies me" in refusal
        with Desk(tmp_path, *BRISK, "--broker", mine) as desk:
            desk.wait_ticks(1)
            with Process(tmp_path, "join", "guest=random", "--broker", guests) as guest:
                guest.until(lambda: fills(desk.run, "guest"))
    assert "as the desk me on" in desk.stderr


@pytest.mark.parametrize("repeated", [False, True])
def test_a_moved_project_finds_its_data_and_agents(tmp_path, monkeypatch, repeated):
    write_bars(tmp_path / "old" / "data" / "a.csv")
    write_bars(tmp_path / "old" / "data" / "b.csv")
    (tmp_path / "old" / "mine.py").write_text(OWN_AGENT)

    def choices(project):
        market = f"{project}/data/a.csv,{project}/data/b.csv"
        return {"market.name": market, "agents": [f"mine={project}/mine.py:Mine", "flat=flat"]}

    record(tmp_path / "old" / "runs" / "one", choices(tmp_path / "old"))
    new = (tmp_path / "old").rename(tmp_path / "new")
    monkeypatch.chdir(tmp_path)
    settings = reopen(new / "runs" / "one", choices(new) if repeated else {})
    assert {"market.name": settings.market.name, "agents": settings.agents} == choices(new)


def test_a_file_may_be_named_anew_only_in_place_of_the_same_data(tmp_path):
    data, run = tmp_path / "one" / "a.csv", tmp_path / "run"
    write_bars(data)
    write_bars(other := tmp_path / "two" / "a.csv", row=7, by=1)
    record(run, {"market.name": str(data)})
    with pytest.raises(InputError, match=r"was started with market\.name"):
        reopen(run, {"market.name": str(other)})
    moved = data.parent.rename(tmp_path / "three") / "a.csv"
    with pytest.raises(InputError, match="no longer gives"):
        reopen(run, {"market.name": str(other)})
    assert reopen(run, {"market.name": str(moved)}).market.name == str(moved)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"count": 30}, "too short for the run's 40 ticks"),
        ({"row": 7, "by": 1}, "the mid of a was"),
    ],
)
def test_a_file_that_reads_otherwise_is_refused_with_the_reason(tmp_path, change, reason):
    write_bars(data := tmp_path / "a.csv")
    record(tmp_path / "run", {"market.name": str(data)})
    write_bars(data, count=80)
    reopen(tmp_path / "run")
    write_bars(data, **change)
    with pytest.raises(InputError, match=reason):
        reopen(tmp_path / "run")


def test_the_desk_resumes_a_moved_project_and_refuses_a_file_cut_short(cli, tmp_path):
    write_bars(tmp_path / "old" / "a.csv")
    (tmp_path / "old" / "mine.py").write_text(OWN_AGENT)
    words = ["old/a.csv", "--agent", "old/mine.py", "--ticks", 30, "--port", 0]
    cli.json("replay", *words, "--run", "old/runs/one")
    (tmp_path / "old").rename(tmp_path / "new")
    again = ["up", "--run", "new/runs/one", "--port", 0]
    assert cli.json(*again, "--ticks", 40)["agents"]["mine"]["fills"] == 39
    write_bars(tmp_path / "new" / "a.csv", count=20)
    assert "too short" in cli.refusal(*again)


@pytest.mark.parametrize("seconds", [0.0, 0.05, 0.3])
def test_ctrl_c_just_after_the_start_is_quiet(tmp_path, seconds):
    command = [*TICKDESK, "up", "--agent", "flat", "--port", "0"]
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as desk:
        next(line for line in desk.stderr if line.startswith("Starting"))
        with pytest.raises(subprocess.TimeoutExpired):
            desk.wait(seconds)
        os.killpg(desk.pid, signal.SIGINT)
        said = desk.stderr.read()
    assert (desk.returncode, "Stopped" in said, "Traceback" in said) == (0, True, False), said


async def test_a_login_that_times_out_leaves_no_connection_behind(monkeypatch):
    """Left open, it would be reported as a lost exception when the broker stops."""
    monkeypatch.setattr(connection, "ANSWER_SECONDS", 0.05)
    accepted, port = asyncio.Queue(), free_port()
    async with await asyncio.start_server(lambda *s: accepted.put_nowait(s), "127.0.0.1", port):
        slow = Connection(BrokerAddress(host="127.0.0.1", port=port), "me", ["topic"], print)
        with pytest.raises(NoBrokerError, match="does not answer"):
            await slow.__aenter__()
        reader, writer = await accepted.get()
        await asyncio.wait_for(reader.read(), 10)
        assert reader.at_eof()
        writer.close()
