import csv
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from unittest import mock

import numpy as np
import psutil
import pytest

from tickdesk.agents.registry import parse_agents
from tickdesk.research.sweep.cluster import LOOPBACK, require_ray
from tickdesk.research.sweep.results import write_table
from tickdesk.research.sweep.search import Sweep
from tickdesk.research.sweep.space import make_trials, parse_axes
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.errors import InputError

# On a worker it logs where it runs, and does what marker files beside the log ask for.
AGENT = """
import os, pathlib, signal, time
import numpy as np
from tickdesk.agents import Agent, Decision
from neighbour import FEATURE

HOME = pathlib.Path({home!r})

class Trend(Agent):
    def act(self, obs):
        if obs.tick == 0:
            self.misbehave()
        return Decision(np.sign(obs[FEATURE]))

    def misbehave(self):
        fee = self.terms.fee_bps
        with open(HOME / "log", "a") as log:
            print(fee, __file__, os.path.abspath(self.terms.market), file=log)
        while fee == 2 and (HOME / "stall").exists():
            time.sleep(0.1)
        if fee == 3:
            raise ValueError("three is unlucky")
        try:
            (HOME / "die").unlink()
        except FileNotFoundError:
            return
        os.kill(os.getpid(), signal.SIGKILL)
"""
SWEEP = ("sweep", "trend.py", "q-learning", "--market", "q.csv", "--seeds", "2", "--steps", "20000")
SWEEP += ("--vary", "costs.fee_bps=0,1,2,3")


def trials(*axes, count=None, agents=("flat",), markets=("signal",)):
    return make_trials(load_settings(), parse_agents(agents), markets, parse_axes(axes), count)


def test_a_grid_has_every_combination_once():
    axes = ("learning.rate=0.5, 2, 2", "learning.menu=[-1,1],[-1,0,1]")
    grid = trials(*axes, agents=("flat", "random"), markets=("signal", "stocks"))
    assert len(grid) == len({(one.spec, one.settings.model_dump_json()) for one in grid}) == 16
    assert grid[-1].settings.learning.menu == [-1, 0, 1]
    assert parse_axes(["market.interval=1s,5s,tick"]) == {"market.interval": ["1s", "5s", "tick"]}


def test_a_random_search_repeats_itself_and_spreads_over_magnitudes():
    axes = ("learning.rate=1e-3..1e3", "learning.workers=1..3")
    drawn = [one.choices for one in trials(*axes, count=200)]
    assert drawn == [one.choices for one in trials(*axes, count=200)]
    assert 70 < sum(one["learning.rate"] < 1 for one in drawn) < 130
    assert {one["learning.workers"] for one in drawn} == {1, 2, 3}
    assert len(trials("learning.workers=1..3", count=10)) == 3


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        (["learning.rate"], "KEY=A,B,C"),
        (["learning.rat=1,2"], "no setting learning.rat"),
        (["learning.rate=1,-2"], "cannot be -2"),
        (["learning.rate=1..2"], "--trials"),
        (["learning.rate=2..1"], "lower number"),
        (["seed=1,2"], "--seeds"),
        ([f"market.k{n}=1,2,3,4,5,6,7,8,9,10" for n in range(30)], "10,000 trials"),
    ],
)
def test_a_wrong_search_is_refused(axes, cause):
    with pytest.raises(InputError, match=cause):
        trials(*axes)


def test_a_folder_serves_only_its_own_sweep(tmp_path):
    Sweep(trials("costs.fee_bps=1,2"), tmp_path / "one")
    Sweep(trials("costs.fee_bps=1,2"), tmp_path / "one")
    with pytest.raises(InputError, match="other trials"):
        Sweep(trials("costs.fee_bps=1,3"), tmp_path / "one")
    with pytest.raises(InputError, match="other files"):
        Sweep(trials(), tmp_path)


def test_without_ray_the_message_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"pip install .ray.*2\.61"):
        require_ray()


def test_an_address_where_nothing_listens_is_refused(cli):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        message = cli.refusal("sweep", "flat", "--market", "signal", "--address", address)
    assert "No Ray cluster answers" in message


def test_the_table_holds_no_formula(tmp_path):
    row = {"trial": 1, "market": "=1+1.csv", "agent": "a", "settings": {"k": "@x"}, "pnl": -2.0}
    write_table(tmp_path / "table.csv", [row])
    (read,) = csv.DictReader((tmp_path / "table.csv").read_text().splitlines())
    assert (read["market"], read["k"], read["pnl"]) == ("'=1+1.csv", "'@x", "-2.0")


def hosts_used_by(processes):
    pids = {process.pid for process in processes}
    sockets = [one for one in psutil.net_connections() if one.pid in pids]
    return {end.ip for one in sockets for end in (one.laddr, one.raddr) if end}


@contextmanager
def two_nodes():
    """Start Ray on loopback, under a token of its own, and without its API server.

    Even with the dashboard and usage statistics off, that server asks clouds' metadata addresses
    where it runs.
    """
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    with (
        # Ray's sockets live in the folder, and a socket's path must be short.
        tempfile.TemporaryDirectory(
            prefix="ray-", dir="/tmp", ignore_cleanup_errors=True
        ) as folder,
        mock.patch.dict(os.environ, LOOPBACK | token, RAY_TMPDIR=folder),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        from ray.cluster_utils import Cluster

        cluster = Cluster(shutdown_at_exit=False)
        try:
            cluster.add_node(include_dashboard=False, temp_dir=f"{folder}/ray")
            cluster.add_node(temp_dir=f"{folder}/ray")
            family = psutil.Process().children(recursive=True)
            commands = " ".join(word for process in family for word in process.cmdline())
            assert "gcs_server" in commands
            assert "dashboard/dashboard.py" not in commands
            assert hosts_used_by(family) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
            yield cluster
        finally:
            cluster.shutdown()


def lay_out(folder):
    """Write prices that trend for three quarters of the file, and then are a random walk."""
    shocks = np.random.default_rng(0).normal(0, 0.02, 2_009)
    moves = np.append(np.convolve(shocks, np.ones(10), "valid")[:1_500], shocks[1_500:2_000] / 10)
    start = np.datetime64("2023-03-01T00:00:00")
    rows = [f"{start + n},{m - 0.01},{m + 0.01}" for n, m in enumerate(100 + moves.cumsum())]
    (folder / "q.csv").write_text("\n".join(["time,bid,ask", *rows]))
    (folder / "trend.py").write_text(AGENT.format(home=str(folder)))
    (folder / "neighbour.py").write_text("FEATURE = 'return_1'")


def interrupt_a_sweep(cli):
    """Stop it once two trials are saved, having checked what it has open meanwhile."""
    (cli.folder / "stall").touch()
    words = [*cli.command, *SWEEP, "--run", "local", "--workers", "2"]
    with subprocess.Popen(words, cwd=cli.folder, stderr=subprocess.PIPE, text=True) as sweep:
        try:
            deadline = time.monotonic() + 240
            while not all((cli.folder / f"local/trials/{n}.json").exists() for n in (1, 2)):
                assert sweep.poll() is None, sweep.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.1)
            family = psutil.Process(sweep.pid).children(recursive=True)
            assert not hosts_used_by([psutil.Process(sweep.pid), *family])
        finally:
            sweep.send_signal(signal.SIGINT)
        assert "repeat the command" in sweep.communicate(timeout=120)[1]
    assert sweep.returncode == 130
    alive = psutil.wait_procs(family, timeout=1)[1]
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    (cli.folder / "stall").unlink()


def test_a_resumed_local_sweep_equals_one_on_two_nodes_though_both_lose_a_worker(cli, tmp_path):
    lay_out(tmp_path)
    interrupt_a_sweep(cli)
    log = tmp_path / "log"
    log.unlink()
    (tmp_path / "die").touch()
    local = cli.json(*SWEEP, "--run", "local")
    assert not (tmp_path / "die").exists()
    rows = {row["trial"]: row for row in local["trials"]}
    assert len(rows) == 8
    assert "three is unlucky (trend.py, line" in rows[4]["error"]
    assert not any(line.startswith("1.0") for line in log.read_text().splitlines())

    # The edge that the search found is gone in the ticks that it never saw.
    (winner,), best = local["winners"], local["trials"][0]
    assert (winner["trial"], best["verdict"]) == (best["trial"], "edge")
    assert winner["verdict"] != "edge"
    assert winner["confirmation"]["compared"] == 8
    assert (tmp_path / local["report"]).read_text().count("Search on q.csv") == 1

    log.unlink()
    (tmp_path / "die").touch()
    with two_nodes() as cluster:
        assert cluster.address.startswith("127.0.0.1:")
        remote = cli.json(*SWEEP, "--run", "remote", "--address", cluster.address)
    assert not (tmp_path / "die").exists()
    assert remote["winners"] == local["winners"]
    assert (tmp_path / remote["table"]).read_text() == (tmp_path / local["table"]).read_text()
    paths = [path for line in log.read_text().splitlines() for path in line.split()[1:]]
    assert paths
    assert all("runtime_resources" in path for path in paths)

    with (tmp_path / "q.csv").open("a") as file:
        file.write("\n2023-03-01T01:00:00,99,101")
    assert "file contents" in cli.refusal(*SWEEP, "--run", "local")
