"""Resting orders on real days: `python -m benchmarks.real_days {patience,making} FOLDER...`.

Each folder holds one stock's quotes and trades. Learners are trained on the days before --split
with their default settings, and every agent is scored frozen on the days from then on.
"""

# ruff: noqa: E402
import argparse
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

import numpy as np

from tickdesk.agents.loop import play
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.tape import Tape, join
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import Settings, load_settings
from tickdesk.simulator.support.kernels import Floats, Records

COMMON = {"market.interval": "1s", "market.session": "09:35-15:55", "costs.impact": 0}
SHARES = 100
PATIENCE = {
    "market.name": "liquidation",
    "market.trades": 60,
    "market.shares": SHARES,
    "market.side": "both",
    "costs.fee_bps": 0,
}
MAKING = {"learning.orders": "resting", "risk.max_position": 500, "risk.flat_at_close": True}
# In dollars a share, as US exchanges pay it.
REBATE = 0.002
# A maker's P&L is summed over so many ticks before its spread is taken.
BLOCK_TICKS = 900


class Days:
    """One stock under some settings, cut in two."""

    def __init__(self, choices: dict[str, Any], split: str) -> None:
        self.settings: Settings = load_settings(COMMON | choices)
        feed = Feed(self.settings)
        self.terms, tape = feed.terms, join(list(feed.tapes()))
        first = int(tape.times_ns.searchsorted(np.datetime64(split, "ns").astype(np.int64)))
        order = self.terms.order_ticks or 1
        self.first = -(-first // order) * order
        self.later: Tape = tape[self.first :]

    def outcomes(self, name: str, seed: int = 0) -> Records:
        runner = Runner(parse_agent(name), self.terms, self.settings.changed({"seed": seed}))
        if runner.learning:
            train(runner, span=(0, self.first))
            runner.freeze()
        ticks = self.later.ticks(0)
        venue = Venue(self.terms, Limits(), next(ticks))
        return np.array([outcomes[name][0] for outcomes in play(venue, [runner], ticks)])

    def shortfalls(self, name: str, seed: int = 0) -> Floats:
        """Return each parent order's loss against the mid at its arrival, in basis points."""
        quotes = self.later.quotes[:-1, 0]
        (ends,) = quotes["closing"].nonzero()
        starts = np.append(0, ends[:-1] + 1)
        losses = -np.add.reduceat(self.outcomes(name, seed)["pnl"][: ends[-1] + 1], starts)
        return losses / SHARES / quotes["mid"][starts] * 1e4


def with_interval(values: Floats, scale: float = 1.0, digits: int = 2) -> str:
    """Give the mean, times the scale, and half of its 95% interval."""
    half = 1.96 * values.std(ddof=1) / np.sqrt(len(values))
    return f"{values.mean() * scale:z,.{digits}f} ± {half * scale:,.{digits}f}"


def patience(folder: Path, learners: list[str], seeds: int, split: str) -> Iterator[list[str]]:
    days = Days(PATIENCE | {"market.file": str(folder)}, split)
    baselines = {name: days.shortfalls(name) for name in ("at-once", "post-and-wait")}
    for name, shortfalls in baselines.items():
        yield [name, with_interval(shortfalls), "", "", f"{len(shortfalls)} orders"]
    for name in learners:
        runs = np.array([days.shortfalls(name, seed) for seed in range(seeds)])
        own = runs.mean(axis=0)
        gains = [with_interval(one - own, 100 / one.mean(), 0) + "%" for one in baselines.values()]
        yield [name, with_interval(own), *gains, ", ".join(f"{run.mean():.2f}" for run in runs)]


def making(folder: Path, learners: list[str], seeds: int, split: str) -> Iterator[list[str]]:
    choices = MAKING | {"market.name": str(folder)}
    plain = Days(choices | {"costs.maker_fee_bps": 0}, split)
    price = float(np.median(plain.later.quotes["mid"]))
    paid = Days(choices | {"costs.maker_fee_bps": -REBATE / price * 1e4}, split)
    for name in ["join-best", "avellaneda-stoikov", *learners]:
        cells = [name]
        for days in (plain, paid):
            runs = np.array(
                [days.outcomes(name, s) for s in range(seeds if name in learners else 1)]
            )
            pnl = runs["pnl"].mean(axis=0)
            blocks = np.add.reduceat(pnl, np.arange(0, len(pnl), BLOCK_TICKS))
            fills = runs["maker_fills"].sum() / len(runs)
            cells += [with_interval(blocks, len(blocks), 0), f"{fills:,.0f}"]
        yield cells


TABLES = {
    "patience": (
        patience,
        ["Shortfall, bp", "Below `at-once`", "Below `post-and-wait`", "By seed"],
    ),
    "making": (making, ["P&L, no rebate", "Fills", "P&L, with a rebate", "Fills"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--agents", nargs="+", default=["dqn", "ppo"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--split", default="2013-10-10")
    given = parser.parse_args()
    rows, headings = TABLES[given.table]
    print("| Stock | Agent |", " | ".join(headings), "|")
    print("|---" * (len(headings) + 2) + "|")
    for folder in given.folders:
        for name, *cells in rows(folder, given.agents, given.seeds, given.split):
            print(f"| {folder.name} | `{name}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
