"""Learners that learn as they trade real files: `python -m benchmarks.real_files FILE...`.

Each line is one `tickdesk backtest` with default settings. A cell gives the return and the fills.
"""

import argparse
from pathlib import Path
from typing import Any

from . import histories  # isort: skip  # It limits the threads before NumPy is loaded.

import tickdesk as td


def outcome(account: dict[str, Any]) -> str:
    traded = f"{account['return']:+,.2%} ({account['fills']:,})" if account["fills"] else "0"
    return traded + ", halted" * account["halted"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+")
    parser.add_argument("--agents", nargs="+", default=list(histories.LEARNERS))
    given = parser.parse_args()
    print("| File | Ticks |", " | ".join(given.agents), "|")
    print("|---" * (len(given.agents) + 2) + "|")
    for file in given.files:
        result = td.backtest(given.agents, file)
        cells = map(outcome, result.accounts.to_dicts())
        print(f"| {Path(file).name} | {result.ticks:,} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
