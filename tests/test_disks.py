"""Read-only and full disks, and a kernel cache that outlives an upgrade."""

import os
import shlex
import shutil
import subprocess
import sys

import pytest
from conftest import ROOT, Cli, absent

# Compiles two small kernels: one from risk.py, and one that it calls from costs.py.
CHARGE = (
    "from desk.simulator.core.risk import quote_charges as charges;"
    "from desk.simulator.core import tape, terms; from numpy import array, ones;"
    "rules, quotes = ones(1, terms.RULE), tape.make_quotes(ones(1), variance=1);"
    "rules['opening'] = 0; print(charges(rules, quotes, *array([[0.], [1.], [0.]]))[0])"
)


@pytest.fixture
def mounted(program, tmp_path):
    """Return a way to run a shell script with mounts of its own, which bind even root."""
    unshare = [program("unshare"), "--map-root-user", "--mount", "sh", "-ec"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        absent("this user may not make a mount namespace")

    def run(script, **environment):
        options = {"cwd": tmp_path, "env": os.environ | environment, "text": True}
        return subprocess.run([*unshare, script], capture_output=True, **options)

    return run


def read_only(folder):
    return f"mount --bind {folder} {folder}; mount -o remount,ro,bind {folder}"


@pytest.fixture
def installed(tmp_path):
    copy = tmp_path / "desk" / "simulator"
    shutil.copytree(ROOT / "simulator", copy, ignore=shutil.ignore_patterns("__pycache__"))
    return copy


def test_a_cached_kernel_follows_an_upgrade_of_one_that_it_calls(installed, tmp_path):
    def charge():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        return float(
            subprocess.check_output([sys.executable, "-c", CHARGE], cwd=tmp_path, env=environment)
        )

    before, costs = charge(), installed / "core" / "costs.py"
    assert any((tmp_path / "cache").rglob("*quote_charges*.nbi"))
    costs.write_text(costs.read_text().replace("max(0.0, detour)", "max(0.0, detour) + 7"))
    assert charge() == before + 7


def test_a_read_only_install_with_no_home_runs(installed, mounted):
    home = str(installed.parent)
    script = f"{read_only('desk')}; {shlex.join([sys.executable, '-c', CHARGE])}"
    done = mounted(script, NUMBA_CACHE_DIR="", HOME=home, XDG_CACHE_HOME=home)
    assert done.returncode == 0, done.stderr
    assert float(done.stdout) > 0


def test_a_run_is_read_from_a_read_only_disk_and_export_to_a_full_one_says_so(
    cli, mounted, tmp_path
):
    cli.json("backtest", "--agent", "random", "--ticks", 300, "--run", "run")
    shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "old")
    tickdesk = shlex.join(Cli.command)
    done = mounted(
        f"{read_only('run')}; {read_only('old')}; {tickdesk} audit run; {tickdesk} audit old; "
        "mkdir small; mount -t tmpfs -o size=128k tmpfs small; "
        f"{tickdesk} export run small/fills.csv"
    )
    assert done.stdout.count("adds up") == 2, done.stderr
    assert done.returncode == 2
    assert done.stderr.startswith("tickdesk: Cannot write small/fills.csv: No space left on device")
