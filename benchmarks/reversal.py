"""An edge that reverses halfway through a replay: `python -m benchmarks.reversal`.

Each learner starts flat and learns as it trades. Halfway, a frozen copy of it starts to trade
beside it. The figures are the P&L of the two over the second half, in volatilities of one unit.
"""

import argparse
import itertools
import tempfile
from pathlib import Path

from . import histories  # isort: skip  # It limits the threads before NumPy is loaded.

import numpy as np

from tickdesk.agents.loop import play
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed

HALF, EDGE = 4_000, 0.1


def second_half(name: str, seed: int, folder: Path) -> tuple[float, float]:
    """Return the P&L of the learner, and that of its frozen twin."""
    slopes = np.repeat([EDGE, -EDGE], HALF)[:, None]
    history = histories.edge(lambda a, _: slopes * a)(np.random.default_rng(seed), 2 * HALF, 1)
    settings = history.write(folder / "history.parquet").changed({"seed": seed})
    feed = Feed(settings)
    learner, ticks = Runner(parse_agent(name), feed.terms, settings), feed.ticks()
    venue = Venue(feed.terms, Limits.of(settings, feed.terms), next(ticks))
    for _ in play(venue, [learner], itertools.islice(ticks, HALF)):
        pass
    learner.save(folder / "half.pt")
    twin = Runner(parse_agent(f"twin={folder / 'half.pt'}"), feed.terms, settings)
    later = list(play(venue, [learner, twin], ticks))
    own, twins = (sum(tick[account]["pnl"].sum() for tick in later) for account in (name, "twin"))
    return own, twins


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=histories.LEARNERS)
    parser.add_argument("--histories", type=int, default=5)
    parser.add_argument("--seed", type=int, default=300, help="of the first history")
    given = parser.parse_args()
    print("| Learner | Learning | Frozen | Smallest lead |\n|---|---|---|---|")
    for name in given.agents:
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(given.seed, given.seed + given.histories)
            own, twins = np.array([second_half(name, seed, Path(folder)) for seed in seeds]).T
        figures = (np.median(own), np.median(twins), (own - twins).min())
        print(f"| `{name}` |", " | ".join(f"{one:+,.0f}" for one in figures), "|", flush=True)


if __name__ == "__main__":
    main()
