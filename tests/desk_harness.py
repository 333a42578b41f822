"""Starts and stops real desks and brokers, for tests and benchmarks."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

from tickdesk.simulator.journal.folder import JOURNAL_FILE, read_processes

TICKDESK = (sys.executable, "-P", "-m", "tickdesk.cli.main")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(condition, seconds=180):
    """Return the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {condition}"
        time.sleep(0.05)
    return value


def query(run, statement, *values):
    with closing(sqlite3.connect(Path(run) / JOURNAL_FILE, timeout=30)) as database, database:
        return database.execute(statement, values).fetchall()


def fills(run, account=None):
    """Return the journal's fills by account name, so that two runs can be compared."""
    rows = query(
        run,
        "SELECT name, tick, instrument, place, time_ns, reason, quantity, price, mid, spread, fee, "
        "impact, charge FROM fills JOIN accounts ON account = id ORDER BY 1, 2, 3, 4",
    )
    return [row for row in rows if account in (None, row[0])]


class Process:
    """Any tickdesk command in the background. Leaving the `with` block stops it."""

    def __init__(self, folder, *words, **environment):
        self.folder = Path(folder)
        stem = f"{words[0]}-{time.monotonic_ns()}"
        self._output, self._errors = (self.folder / f"{stem}.{end}" for end in ("out", "err"))
        with self._output.open("wb") as output, self._errors.open("wb") as errors:
            self.process = subprocess.Popen(
                [*TICKDESK, *map(str, words)],
                cwd=folder,
                env=os.environ | {"TICKDESK_GRAFANA": "0"} | environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(30)
        self.process.kill()
        self.process.wait()

    @property
    def stderr(self):
        return self._errors.read_text()

    def wait(self, seconds=300):
        """Wait for a clean end, and return the JSON that was printed, if any."""
        assert self.process.wait(seconds) == 0, self.stderr
        output = self._output.read_text()
        return json.loads(output) if output.startswith("{") else None

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.wait()

    def until(self, condition, seconds=180):
        """Like wait_for, but fail at once if the process ends first."""

        def check():
            ended = self.process.poll() is not None
            value = condition()
            assert value or not ended, self.stderr
            return value

        return wait_for(check, seconds)


class Desk(Process):
    """`Desk(folder, "up", "--agent", "flat")`. Its run is folder/run unless one is given."""

    def __init__(self, folder, *words, run="run", **environment):
        self.run = Path(folder) / run
        if not words or str(words[0]).startswith("-"):
            words = ("up", *words)
        port = () if "--port" in words else ("--port", 0)
        super().__init__(folder, *words, *port, "--run", self.run, "--json", **environment)

    @property
    def url(self):
        return self.until(lambda: read_processes(self.run)["url"]).rstrip("/")

    @property
    def ticks(self):
        if not (self.run / JOURNAL_FILE).exists():
            return 0
        return query(self.run, "SELECT max(number) FROM ticks")[0][0]

    def wait_ticks(self, count):
        """Wait until the run has made that many decisions in all."""
        self.until(lambda: self.ticks >= count)

    def pid(self, name):
        return self.until(lambda: read_processes(self.run)["services"].get(name, {}).get("pid"))

    def status(self):
        from tickdesk.simulator.journal.control import read_status

        return read_status(self.run)


class Mosquitto:
    """A broker on a free port of the loopback. With no lines of configuration it is open to all."""

    def __init__(self, folder, program, *lines):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        config = Path(folder) / f"mosquitto-{self.port}.conf"
        usual = [f"listener {self.port} 127.0.0.1", "set_tcp_nodelay true", "log_dest none"]
        # Started by root it would become another user, who cannot read the test's folder.
        usual += ["max_queued_messages 100000", *(["user root"] if os.getuid() == 0 else [])]
        config.write_text("\n".join([*usual, *(lines or ["allow_anonymous true"]), ""]))
        self._command = [program("mosquitto"), "-c", config]
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command)
        wait_for(self._answers, 30)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _answers(self):
        assert self.process.poll() is None, "mosquitto did not start"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
