"""Starts Prometheus and Grafana beside a desk, where a Docker engine answers."""

import json
import os
import secrets
import socket
import subprocess
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

DEPLOY = Path(__file__).parents[2] / "deploy"
SHIPPED_MONITOR = "monitor:8400"
ENGINE_SECONDS, SCRAPE_SECONDS, STOP_SECONDS = 10, 90, 30
# The shell removes the containers when its input closes, which a killed desk's does too.
KEEPER = """trap '' PIPE; "$@" up --detach >/dev/null; echo $?; read -r _
"$@" down --volumes --timeout 2 >/dev/null; rm -f "$PROMETHEUS_CONFIG"
"""


class Observability:
    """The containers share the host's network, since a bridged one cannot reach its loopback."""

    def __init__(self, run: Path, monitor_port: int) -> None:
        self._run, self._monitor_port = run, monitor_port
        self._processes: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def start(self) -> str | None:
        """Block until there is a line to print. Return None where there is no Docker."""
        if os.environ.get("TICKDESK_GRAFANA") == "0":
            return None
        try:
            if self._spawn(["docker", "info"]).wait(ENGINE_SECONDS):
                return None
        except (OSError, subprocess.TimeoutExpired):
            self.stop()
            return None
        try:
            return f"Grafana: http://127.0.0.1:{self._bring_up()}"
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

    def _bring_up(self) -> int:
        """Return Grafana's port, once it answers and Prometheus is seen scraping."""
        project, compose_file = f"tickdesk-{self._monitor_port}", DEPLOY / "compose.host.yaml"
        compose = ["docker", "compose", "--project-name", project, "--file", str(compose_file)]
        config = self._run.absolute() / "prometheus.yml"
        variables = {"PROMETHEUS_CONFIG": str(config), "GRAFANA_PASSWORD": secrets.token_hex(16)}
        # Apart from `up`, so that a stop need not wait for it. Offline, images at hand will do.
        self._spawn([*compose, "pull", "--quiet"], variables).wait()
        if self._stopped.is_set():
            raise OSError("the desk has stopped")

        shipped = (DEPLOY / "prometheus" / "prometheus.yml").read_text()
        config.write_text(shipped.replace(SHIPPED_MONITOR, f"127.0.0.1:{self._monitor_port}"))
        config.chmod(0o644)
        prometheus = _free_port(int(os.environ.get("PROMETHEUS_PORT") or 9090))
        grafana = _free_port(int(os.environ.get("GRAFANA_PORT") or 3000))
        variables |= {"PROMETHEUS_PORT": str(prometheus), "GRAFANA_PORT": str(grafana)}
        keeper = self._spawn(["sh", "-c", KEEPER, "sh", *compose], variables, piped=True)
        assert keeper.stdout
        with keeper.stdout as status:
            if status.readline().strip() != "0":
                raise OSError("`docker compose up` failed")

        scraping = "/api/v1/query?query=" + quote('up{job="tickdesk"} == 1')
        deadline = time.monotonic() + SCRAPE_SECONDS
        while not self._stopped.wait(0.5) and time.monotonic() < deadline:
            scraped = _ask(prometheus, scraping).get("data", {}).get("result")
            if scraped and _ask(grafana, "/api/health").get("database") == "ok":
                return grafana
        raise OSError("its containers are out of reach, as on a Docker without host networking")

    def _spawn(
        self, command: list[str], variables: dict[str, str] | None = None, *, piped: bool = False
    ) -> subprocess.Popen[str]:
        pipe = subprocess.PIPE if piped else subprocess.DEVNULL
        with self._lock:
            if self._stopped.is_set():
                raise OSError("the desk has stopped")
            process = subprocess.Popen(
                command,
                env=os.environ | (variables or {}),
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.DEVNULL,
                text=True,
                # The keeper must outlive a Ctrl-C, to clean up after it.
                start_new_session=piped,
            )
            self._processes.append(process)
        return process


def _free_port(preferred: int) -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", preferred))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _ask(port: int, path: str) -> dict[str, Any]:
    connection = HTTPConnection("127.0.0.1", port, timeout=2)
    try:
        connection.request("GET", path)
        return json.load(connection.getresponse())
    except (OSError, ValueError, HTTPException):
        return {}
    finally:
        connection.close()
