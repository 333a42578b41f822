"""Starts Prometheus and Grafana beside a desk, where a Docker engine answers."""

import json
import os
import secrets
import shutil
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..bus.address import DOCKER_DESKTOP_HOST
from ..process import free_port

DEPLOY = Path(__file__).parents[2] / "deploy"
MOUNTED = ("grafana/dashboards", "grafana/provisioning", "prometheus")
SHIPPED_MONITOR = "monitor:8400"
ENGINE_SECONDS, REACH_SECONDS, SCRAPE_SECONDS, GRAFANA_SECONDS, STOP_SECONDS = 10, 10, 30, 90, 30
# The shell removes the containers when its input closes, which a killed desk's does too. It works
# in the folder of copies, so that it still finds them if the run is moved.
KEEPER = """trap '' PIPE; "$@" up --detach 2>&1 >/dev/null; echo "status $?"; read -r _
"$@" down --volumes --timeout 2 >/dev/null 2>&1; cd -P .. && rm -rf containers
"""
DESKTOP_TARGETS = f"""\
    relabel_configs:
      - source_labels: [__address__]
        regex: '127\\.0\\.0\\.1:(\\d+)'
        target_label: __address__
        replacement: '{DOCKER_DESKTOP_HOST}:$1'
"""


class Observability:
    """The desk listens on the loopback alone. So the containers share the host's network, except on
    Docker Desktop, which by default cannot do that and has a name for the host's loopback instead.
    """

    def __init__(self, run: Path, monitor_port: int) -> None:
        self._folder, self._monitor_port = run.absolute() / "containers", monitor_port
        self._processes: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def start(self) -> str | None:
        """Block until there is a line to print. Return None where there is no Docker."""
        if os.environ.get("TICKDESK_GRAFANA") == "0":
            return None
        try:
            info = self._spawn(["docker", "info"], stdout=subprocess.PIPE)
            about, _ = info.communicate(timeout=ENGINE_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            return self.stop()
        if info.returncode:
            return None
        try:
            return f"Grafana: http://127.0.0.1:{self._bring_up('Docker Desktop' in about)}"
        except OSError as error:
            if self._stopped.is_set():
                return None
            self.stop()
            return f"No Grafana: {error}. In a clone, `make stack` runs everything in containers."

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
        for process in self._processes:
            if process.stdin:
                process.stdin.close()
            else:
                process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)

    def _bring_up(self, desktop: bool) -> int:
        """Return Grafana's port, once it answers and Prometheus is seen scraping."""
        file = "compose.desktop.yaml" if desktop else "compose.host.yaml"
        project = f"tickdesk-{self._monitor_port}"
        compose = ["docker", "compose", "--project-name", project, "--file"]
        variables = os.environ | {"GRAFANA_PASSWORD": secrets.token_hex(16)}
        # Pulled before `up`, which a stop has to wait for. If it fails, local images may do.
        self._spawn([*compose, str(DEPLOY / file), "pull", "--quiet"], env=variables).wait()
        if self._stopped.is_set():
            raise OSError("the desk has stopped")

        prometheus = _choose_port("PROMETHEUS_PORT", 9090)
        grafana = _choose_port("GRAFANA_PORT", 3000)
        self._copy_files(desktop)
        keeper = self._spawn(
            ["sh", "-c", KEEPER, "sh", *compose, file],
            env=variables | {"PROMETHEUS_PORT": str(prometheus), "GRAFANA_PORT": str(grafana)},
            cwd=self._folder,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # It must outlive a Ctrl-C, to clean up after it.
            start_new_session=True,
        )
        _await_compose(keeper)

        scraping = "/api/v1/query?query=" + quote('up{job="tickdesk"} == 1')
        self._wait(
            lambda: _ask(prometheus, scraping),
            REACH_SECONDS,
            "its containers are out of reach, as on a Docker without host networking",
        )
        self._wait(
            lambda: _ask(prometheus, scraping).get("data", {}).get("result"),
            SCRAPE_SECONDS,
            "Prometheus cannot reach the desk from its container",
        )
        self._wait(
            lambda: _ask(grafana, "/api/health").get("database") == "ok",
            GRAFANA_SECONDS,
            "its container does not answer",
        )
        return grafana

    def _copy_files(self, desktop: bool) -> None:
        """The containers' users can read the copies, whatever umask tickdesk was installed with."""
        for name in MOUNTED:
            shutil.copytree(DEPLOY / name, self._folder / name, dirs_exist_ok=True)
        for path in DEPLOY.glob("compose.*.yaml"):
            shutil.copyfile(path, self._folder / path.name)
        for path in self._folder.rglob("*"):
            path.chmod(0o755 if path.is_dir() else 0o644)
        config = self._folder / "prometheus" / "prometheus.yml"
        monitor = f"{DOCKER_DESKTOP_HOST if desktop else '127.0.0.1'}:{self._monitor_port}"
        text = config.read_text().replace(SHIPPED_MONITOR, monitor)
        config.write_text(text + DESKTOP_TARGETS if desktop else text)

    def _wait(self, condition: Callable[[], object], seconds: float, failure: str) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            if self._stopped.wait(0.5) or time.monotonic() > deadline:
                raise OSError(failure)

    def _spawn(self, command: list[str], **options: Any) -> subprocess.Popen[str]:
        quiet: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with self._lock:
            if self._stopped.is_set():
                raise OSError("the desk has stopped")
            process = subprocess.Popen(command, text=True, errors="replace", **quiet | options)
            self._processes.append(process)
        return process


def _choose_port(variable: str, usual: int) -> int:
    text = os.environ.get(variable, "").strip() or str(usual)
    if not (text.isdecimal() and int(text) < 2**16):
        raise OSError(f"{variable} is {text!r}, which is no port. Set it to a number, or unset it")
    return free_port(int(text), or_another=True)


def _await_compose(keeper: subprocess.Popen[str]) -> None:
    assert keeper.stdout
    said: list[str] = []
    with keeper.stdout as lines:
        for line in filter(None, map(str.strip, lines)):
            if line == "status 0":
                return
            if line.startswith("status "):
                break
            said.append(line)
    # Progress comes before the cause, and sometimes advice after it.
    cause = " ".join(said[-3:]).rstrip(".")
    raise OSError(f"`docker compose up` failed: {cause or 'it gave no reason'}")


def _ask(port: int, path: str) -> dict[str, Any]:
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", path)
        return json.load(connection.getresponse())
    except (OSError, ValueError, HTTPException):
        return {}
    finally:
        connection.close()
