import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Where Docker runs, a test's desk would otherwise start containers.
os.environ.setdefault("TICKDESK_GRAFANA", "0")
# As the command does: threads only contend on networks this small.
os.environ.setdefault("OMP_NUM_THREADS", "1")

# A shell's background job ignores Ctrl-C, and so would every process that a test interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent

# These train learners to convergence, or kill and restart whole desks. `make test-slow` runs them.
SLOW_FILES = (
    "deploy_stack",
    "examples",
    "learners",
    "live_desk",
    "monitor_desk",
    "recovery",
    "sweep",
)


def pytest_itemcollected(item):
    if item.path.stem.removeprefix("test_") in SLOW_FILES:
        item.add_marker("slow")


def absent(reason):
    """Skip on a user's machine, but fail in CI, which must run everything."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data: `cases`, `market-data`, `order-flow` and `feeds`."""
    folder = Path(os.environ.get("TICKDESK_DATA", ROOT.parent / "shared"))
    if not (folder / "order-flow").exists():
        absent("no outside data: set TICKDESK_DATA to the folder that holds order-flow and feeds")
    return folder


@pytest.fixture(scope="session")
def market_data():
    folder = Path(os.environ.get("TICKDESK_MARKET_DATA", ROOT.parent / "shared" / "market-data"))
    if not (folder / "manifest.json").exists():
        absent("no vendor files: set TICKDESK_MARKET_DATA to a folder with a manifest.json")
    return folder


@pytest.fixture(scope="session")
def program():
    """Return a function that gives an outside program's path."""

    def find(name):
        path = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        return path or absent(f"{name} is not installed")

    return find


class Cli:
    """Runs the real command in a scratch folder."""

    command = (str(Path(sys.executable).with_name("tickdesk")),)

    def __init__(self, folder):
        self.folder = folder

    def run(self, *words, **environment):
        return subprocess.run(
            [*self.command, *map(str, words)],
            cwd=self.folder,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )

    def json(self, *words, **environment):
        done = self.run(*words, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def refusal(self, *words):
        """Return the message of a command that must be refused cleanly."""
        done = self.run(*words)
        assert done.returncode == 2, done.stderr
        assert "Traceback" not in done.stderr
        return " ".join(done.stderr.split())


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path)
