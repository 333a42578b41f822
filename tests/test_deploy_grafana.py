"""`up` and `make down` with Docker present, played by tests/mock_docker.py."""

import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from conftest import Cli
from desk_harness import Desk, free_port, wait_for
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
    query = f"http://127.0.0.1:{prometheus}/api/v1/query?query=up"
    with urlopen(Request(query, headers={"Origin": "https://site.example"})) as answer:
        assert "Access-Control-Allow-Origin" not in answer.headers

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
    (config,) = tmp_path.glob("runs/*/containers")
    process.kill()
    wait_for(lambda: not config.exists(), PATIENCE)
    assert calls() == ["info", "pull", "up", "down"]


def test_docker_desktop_gets_containers_that_need_no_host_network(calls, monkeypatch, tmp_path):
    monkeypatch.setenv("MOCK_DESKTOP", "1")
    with Desk(tmp_path, "--agent", "flat", TICKDESK_GRAFANA="1") as desk:
        desk.until(lambda: "Grafana" in desk.stderr, PATIENCE)
        assert "Grafana: http" in desk.stderr
        targets = fetch(os.environ["PROMETHEUS_PORT"], "/api/v1/targets")["data"]["activeTargets"]
        assert {urlsplit(target["scrapeUrl"]).hostname for target in targets} == {"localhost"}
        named = Request(f"{desk.url}/targets", headers={"Host": "host.docker.internal:8400"})
        assert urlopen(named).status == 200
    assert calls()[-1] == "down"


def test_an_install_that_only_its_owner_can_read_is_mounted_readably(calls, monkeypatch, tmp_path):
    deploy = copy_deploy(tmp_path)
    run("chmod", "-R", "go-rwx", deploy)
    monkeypatch.setattr(observability, "DEPLOY", deploy)
    monkeypatch.setattr(observability, "SCRAPE_SECONDS", 0)
    # The containers have started. There is no desk here for them to find.
    assert "cannot reach the desk" in Observability(tmp_path, free_port()).start()


@pytest.mark.parametrize(
    ("fault", "cause"), [("up", "no space left on device"), ("network", "host networking")]
)
def test_a_failure_is_one_line_with_its_cause(calls, monkeypatch, tmp_path, fault, cause):
    monkeypatch.setenv("MOCK_FAULT", fault)
    monkeypatch.setattr(observability, "REACH_SECONDS", 0)
    line = Observability(tmp_path, free_port()).start()
    assert re.fullmatch(f"No Grafana: .*{cause}.*`make stack`.*", line)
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
    assert not (tmp_path / "containers").exists()


@pytest.mark.parametrize("text", ["tcp://10.0.0.7:9090", "70000"])
def test_a_variable_that_holds_no_port_is_named(calls, monkeypatch, tmp_path, text):
    monkeypatch.setenv("PROMETHEUS_PORT", text)
    line = Observability(tmp_path, free_port()).start()
    assert line.startswith(f"No Grafana: PROMETHEUS_PORT is {text!r}")
    assert "up" not in calls()
