"""The trials of a whole desk, as `tickdesk up` runs it."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from tickdesk.agents.built_in import LEARNERS
from tickdesk.research.choices import DESK_AGENTS

from .processes import TICKDESK, TrialError, run
from .work import Result

RULES = ("momentum", "mean-reversion", "buy-and-hold", "random")
# The first ticks load compiled code.
SKIPPED_TICKS = 20


def orders_of(probe: Path, agents: Any, ticks: int, clock: str) -> tuple[Any, Any]:
    """Run a desk, and return when each order arrived and how long after its tick."""
    probe.mkdir(exist_ok=True)
    (probe / "orders.txt").unlink(missing_ok=True)
    words = ["--clock", clock, "--ticks", SKIPPED_TICKS + ticks, "--port", 0]
    words += ["--set", "desk.grafana=false", "--set", "risk.max_loss=1e12"]
    words += [f"--agent={agent}" for agent in agents]
    hook = {"PYTHONPATH": str(Path(__file__).with_name("probe")), "TICKDESK_PROBE": str(probe)}
    with tempfile.TemporaryDirectory() as folder:
        run(TICKDESK, "up", *words, "--run", folder, environment=hook)
    orders = np.loadtxt(probe / "orders.txt", ndmin=2)[SKIPPED_TICKS * len(agents) :]
    if len(orders) < 0.9 * ticks * len(agents):
        raise TrialError(f"Only {len(orders)} of {ticks * len(agents)} orders have arrived.")
    return orders[:, 0], orders[:, 1]


def lockstep(probe: Path, rounds: int) -> Result:
    times, _ = orders_of(probe, RULES, rounds, "lockstep")
    return {"value": (len(times) - 1) / len(RULES) / (times[-1] - times[0])}


def latency(scratch: Path, ticks: int, frozen: bool) -> Result:
    agents = [_frozen(scratch, a) if frozen and a in LEARNERS else a for a in DESK_AGENTS]
    _, seconds = orders_of(scratch / "live", agents, ticks, "live")
    return {"value": float(np.percentile(seconds, 99)) * 1e3}


def _frozen(scratch: Path, learner: str) -> Path:
    path = scratch / f"{learner}.pt"
    if not path.exists():
        run(TICKDESK, "train", learner, "--steps", 100_000, "--out", path)
    return path
