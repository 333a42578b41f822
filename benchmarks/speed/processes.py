"""Starts the trials' processes, and makes the peers' environment."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "benchmarks" / ".peers"
PEERS_PYTHON = PEERS / "bin" / "python"
RELEASED, RELEASED_COMMIT = PEERS / "tickdesk-0.1.0", "8e5396f"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")
TORCH_INDEX = os.environ.get("TORCH_INDEX", "https://download.pytorch.org/whl/cpu")
TICKDESK = Path(sys.executable).with_name("tickdesk")
ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    # An installed peer has its bytecode, so a checkout may keep its own too.
    "PYTHONDONTWRITEBYTECODE": "",
}


class TrialError(Exception):
    """A trial has failed, or has not done the work that it was timed for."""


def install_peers() -> None:
    wanted, installed = REQUIREMENTS.read_text(), PEERS / "installed.txt"
    if installed.exists() and installed.read_text() == wanted:
        return
    print(f"Installing the peers in {PEERS.relative_to(ROOT)}.", flush=True)
    venv.create(PEERS, symlinks=True, with_pip=True)
    install = [PEERS_PYTHON, "-m", "pip", "install", "--quiet"]
    torch = next(line for line in wanted.split() if line.startswith("torch=="))
    # The default build brings gigabytes of CUDA. It serves if the CPU one is out of reach.
    cpu_build = ["--no-deps", "--retries=0", "--timeout=10", "--index-url", TORCH_INDEX, torch]
    subprocess.run([*install, *cpu_build], capture_output=True)
    subprocess.run([*install, torch], check=True)
    subprocess.run([*install, "--requirement", REQUIREMENTS], check=True)
    installed.write_text(wanted)


def install_released() -> Path:
    """Return the command of 0.1.0. It borrows this environment's libraries."""
    command = RELEASED / "bin" / "tickdesk"
    if not command.exists():
        venv.create(RELEASED, symlinks=True, with_pip=True)
        source = f"git+{ROOT.as_uri()}@{RELEASED_COMMIT}"
        run(RELEASED / "bin" / "python", "-m", "pip", "install", "--no-deps", source)
        libraries = sysconfig.get_path("purelib", vars={"base": RELEASED})
        borrowed = (place for place in sys.path if place.endswith("site-packages"))
        Path(libraries, "borrowed.pth").write_text("\n".join(borrowed))
    return command


def run(
    *command: Any,
    one_core: bool = False,
    environment: dict[str, str] | None = None,
    cwd: Path | str = ROOT,
) -> str:
    """Return what the command printed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | ONE_THREAD | (environment or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        preexec_fn=_keep_to_one_core if one_core and sys.platform == "linux" else None,
    )
    if done.returncode:
        raise TrialError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2_000:]}")
    return done.stdout


def call(function: str, *, one_core: bool = True, **arguments: Any) -> Any:
    """Call MODULE:FUNCTION of this package in a new process, the peers' own if it is theirs."""
    python = PEERS_PYTHON if function.startswith("peers.") else sys.executable
    words = ("-m", f"{__package__}.trial", function, json.dumps(arguments))
    return json.loads(run(python, *words, one_core=one_core).splitlines()[-1])


def _keep_to_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
