"""Does ten times the job cost at most ten times the time, and no more memory for more ticks?

    python -m benchmarks.scaling [growth] [commands]

Every figure is of a whole `tickdesk` process. `growth` exits with 1 if a limit is passed.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from .speed.processes import ROOT, TICKDESK, call

REPEATS = 3
MOST_TIME_GROWTH = 12.0
MOST_MEMORY_GROWTH = 1.1
OWN_AGENT = shlex.quote(str(ROOT / "examples" / "rule_based.py"))
RULE = "--agent momentum --set risk.max_loss=1e12"
MAKER = "--agent join-best --set risk.max_loss=1e12"
EVERY_ROW = "--set market.interval=tick"
LOCKSTEP = "up --clock lockstep --port 0 --set desk.grafana=false --run {run}"


class Growth(NamedTuple):
    """The command runs at a size of `least`, which is its start-up, at `size` and at ten times."""

    title: str
    command: str
    least: int
    size: int
    flat_memory: bool = False


GROWTHS = (
    Growth("instruments", f"backtest {RULE} --ticks 2000 --set market.instruments={{n}}", 1, 3_000),
    Growth("agents", "backtest {agents} --ticks 100000 --set risk.max_loss=1e12", 1, 6),
    Growth("ticks", f"backtest {RULE} --ticks {{n}}", 10, 500_000, True),
    Growth("ticks of a maker", f"backtest {MAKER} --ticks {{n}}", 10, 50_000, True),
    Growth("ticks, journaled", f"backtest {RULE} --ticks {{n}} --run {{run}}", 10, 50_000, True),
    Growth("ticks, on the desk", f"{LOCKSTEP} {RULE} --ticks {{n}}", 10, 1_000, True),
    Growth("steps of training", "train dqn --steps {n} --out {run}.pt", 10_000, 2_000_000, True),
    Growth("rows of a file", f"backtest {RULE} --market {{quotes}}", 1_000, 500_000),
)
# Each runs at a small and a large size, in this order: `kept` is the run that later ones read.
COMMANDS = (
    ("inspect {quotes}", "rows", 10_000, 1_000_000),
    (f"backtest {RULE} --market {{quotes}}", "rows", 10_000, 1_000_000),
    (f"backtest --agent {OWN_AGENT} --ticks {{n}}", "ticks", 1_000, 100_000),
    (f"backtest {RULE} --ticks {{n}} --run {{kept}}", "ticks", 1_000, 100_000),
    ("status {kept}", "ticks", 1_000, 100_000),
    ("audit {kept}", "ticks", 1_000, 100_000),
    ("export {kept} {run}.parquet", "ticks", 1_000, 100_000),
    ("report {kept} {run}.html", "ticks", 1_000, 100_000),
    ("train cql --from {kept} --out {kept}.pt", "ticks", 1_000, 100_000),
    ("train q-learning --steps {n} --out {run}.pt", "steps", 100_000, 10_000_000),
    ("train dqn --steps {n} --out {run}.pt", "steps", 100_000, 10_000_000),
    ("backtest --agent {kept}.pt --seed 1 --ticks {n}", "ticks", 1_000, 100_000),
    (f"backtest {MAKER} --ticks {{n}}", "ticks", 1_000, 100_000),
    (f"train dqn --market {{quotes}} {EVERY_ROW} --out {{run}}.pt", "rows", 100_000, 1_000_000),
    ("evaluate dqn --market {quotes} --report {run}.html", "rows", 50_000, 1_000_000),
    (f"{LOCKSTEP} {RULE} --ticks {{n}}", "ticks", 100, 3_000),
    (f"check-agent {OWN_AGENT}", "", 1, None),
    ("new-agent {run}.py", "", 1, None),
)


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def cost_of(command: str, size: int, folder: Path) -> Cost:
    """The peak is that of the largest single process."""
    quotes = folder / f"quotes-{size}.csv"
    if "{quotes}" in command and not quotes.exists():
        # In a process of its own: a child's peak memory starts from its parent's.
        call("files:write_quotes", one_core=False, path=str(quotes), rows=size)
    agents = " ".join(f"--agent rule{number}=momentum" for number in range(min(size, 64)))
    names = {"quotes": quotes.name, "run": f"run_{time.monotonic_ns()}", "kept": f"kept-{size}"}
    words = shlex.split(command.format(n=size, agents=agents, **names))
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen([TICKDESK, *words], cwd=folder, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        if status:
            output.seek(0)
            sys.exit(f"tickdesk {shlex.join(words)} failed:\n{output.read()}")
    return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))


def growth(folder: Path) -> bool:
    """Start-up is taken off first, since it would hide a cost that grows too fast."""
    print("| Ten times the | From | Seconds | Time, less start-up | Peak MB | Within limits |")
    print("|---|---|---|---|---|---|")
    verdicts = []
    for case in GROWTHS:
        sizes = (case.least, case.size, 10 * case.size)
        runs = [[cost_of(case.command, size, folder) for size in sizes] for _ in range(REPEATS)]
        least, small, large = (
            Cost(*map(statistics.median, zip(*costs, strict=True)))
            for costs in zip(*runs, strict=True)
        )
        # The least job is a part of each, so the steps from it are not quite ten to one.
        step_ratio = (sizes[2] - sizes[0]) / (sizes[1] - sizes[0])
        ratio = (large.seconds - least.seconds) / (small.seconds - least.seconds) * 10 / step_ratio
        grows = case.flat_memory and large.peak_mb > MOST_MEMORY_GROWTH * small.peak_mb
        verdicts.append(0 < ratio <= MOST_TIME_GROWTH and not grows)
        print(
            f"| {case.title} | {case.size:,} | {small.seconds:.1f} to {large.seconds:.1f} "
            f"| {ratio:.1f}× | {small.peak_mb:.0f} to {large.peak_mb:.0f} "
            f"| {'yes' if verdicts[-1] else '**no**'} |",
            flush=True,
        )
    return all(verdicts)


def commands(folder: Path) -> bool:
    print("| Command, run once | Small | Large |\n|---|---|---|")
    for command, unit, *sizes in COMMANDS:
        cells = []
        for size in sizes:
            cost = size and cost_of(command, size, folder)
            of = f"{size:,} {unit}: " if cost and unit else ""
            cells.append(f"{of}{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" if cost else "")
        shown = command.replace(OWN_AGENT, "rule_based.py").replace(RULE, "--agent momentum")
        print(f"| `{shown}` | {' | '.join(cells)} |", flush=True)
    return True


def main(*parts: str) -> int:
    known = {"growth": growth, "commands": commands}
    if not known.keys() >= set(parts):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        # Untimed, because the first run after an install compiles.
        cost_of(f"backtest {RULE} --market {{quotes}}", 1_000, Path(folder))
        verdicts = [known[part](Path(folder)) for part in parts or known]
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
