"""`up` and `make down` with Docker present, played by tests/mock_docker.py."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import Cli
from desk_harness import free_port, wait_for
from test_deploy import DEPLOY, copy_deploy, run
from test_deploy_stack import PATIENCE, fetch

from tickdesk.services.supervisor import observability
from tickdesk.services.supervisor.observability import Observability


@pytest.fixture
def calls(tmp_path, program, monkeypatch):
    """Put the mock on the PATH, and return a function that lists its calls."""
    (folder := tmp_path / "docker").mkdir()
    mock = shlex.join([sys.executable, str(Path(__file__).with_name("mock_docker.py"))])
    (folder / "docker").write_text(f'#!/bin/sh\nexec {mock} "$@"\n')
    (folder / "docker").chmod(0o755)
    (folder / "calls").touch()
    variables = {
        "MOCK_FOLDER": folder,
        "MOCK_COMPOSE": program("docker-compose"),
        "MOCK_PROMETHEUS": program("prometheus"),
        "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        "TICKDESK_GRAFANA": 1,
        "GRAFANA_PORT": free_port(),
        "PROMETHEUS_PORT": free_port(),
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return lambda: (folder / "calls").read_text().split()


@pytest.fixture
def desk(calls, tmp_path):
    """Yield a desk's process and what it has printed, once that has Grafana's address."""
    log = tmp_path / "up.log"
    with log.open("w") as file:
        command = [*Cli.command, "up", "--agent", "momentum", "--port", str(free_port())]
        process = subprocess.Popen(command, cwd=tmp_path, stdout=file, stderr=file)
    try:
        wait_for(lambda: "Grafana" in log.read_text() or process.poll() is not None, PATIENCE)
        yield process, log.read_text()
    finally:
        process.kill()
        process.wait()
        wait_for(lambda: "down" in calls(), PATIENCE)


def test_up_starts_both_and_make_down_stops_all(desk, calls, tmp_path, program):
    process, printed = desk
    port = re.search(r"Grafana: http://127\.0\.0\.1:(\d+)", printed)[1]
    prometheus = fetch(port, "/api/source").removeprefix("http://127.0.0.1:")
    assert fetch(prometheus, "/api/v1/query?query=up")["data"]["result"]
    assert calls() == ["info", "pull", "up"]

    copy_deploy(tmp_path)
    (tmp_path / ".venv").symlink_to(sys.prefix)
    said = run(program("make"), "--file", DEPLOY / "stack.mk", "down", cwd=tmp_path)
    assert "Stopped the desk on runs/" in said
    assert process.wait(PATIENCE) == 0
    # One for the desk's own containers, and one for the stack's.
    assert calls().count("down") == 2
    assert not fetch(port, "/api/health")


def test_a_killed_desk_leaves_no_container(desk, calls, tmp_path):
    process, _ = desk
    (config,) = tmp_path.glob("runs/*/prometheus.yml")
    process.kill()
    wait_for(lambda: not config.exists(), PATIENCE)
    assert calls() == ["info", "pull", "up", "down"]


@pytest.mark.parametrize("fault", ["up", "network"])
def test_a_failure_is_one_line_that_points_to_make_stack(calls, monkeypatch, tmp_path, fault):
    monkeypatch.setenv("MOCK_FAULT", fault)
    monkeypatch.setattr(observability, "SCRAPE_SECONDS", 0.6)
    assert re.fullmatch(
        r"No Grafana: .*`make stack`.*", Observability(tmp_path, free_port()).start()
    )
    assert calls() == ["info", "pull", "up", "down"]


def test_without_an_engine_nothing_is_said(calls, monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_FAULT", "engine")
    assert Observability(tmp_path, free_port()).start() is None
    monkeypatch.setenv("PATH", str(tmp_path))
    assert Observability(tmp_path, free_port()).start() is None
    assert calls() == ["info"]


def test_a_stop_does_not_wait_for_a_pull(calls, monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_FAULT", "slow-pull")
    watchers = Observability(tmp_path, free_port())
    with ThreadPoolExecutor() as pool:
        line = pool.submit(watchers.start)
        wait_for(lambda: "pull" in calls(), PATIENCE)
        watchers.stop()
        assert line.result(PATIENCE) is None
    assert calls() == ["info", "pull"]
    assert not (tmp_path / "prometheus.yml").exists()
