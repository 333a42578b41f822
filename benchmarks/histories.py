"""Learners on finite histories, beside a forecaster: `python -m benchmarks.histories`.

Each is trained on one file and scored on a fresh one, by expected moves. A share of 1 is the best
no-trade band that is told the expected move; on noise, it is what the linear edge would pay.
"""

# ruff: noqa: E402
import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

import numpy as np
import polars as pl
from scipy.signal import lfilter

from tickdesk.agents.loop import play
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import Settings, load_settings
from tickdesk.simulator.support.kernels import Floats

from . import forecaster
from .forecaster import COST, band, best_width, earnings

LEARNERS = ("q-learning", "dqn", "ppo", "sac")
COLUMNS, PRICE = 20, 10_000.0
# A unit is the largest position, and the half spread is the only cost.
CHOICES = {
    "market.interval": "tick",
    "market.latency_ms": 0,
    "costs.fee_bps": 0,
    "costs.impact": 0,
    "risk.aversion": 0,
    "risk.max_position": 1,
}
SCORED_SAMPLES = 64_000


@dataclass(frozen=True)
class History:
    """expected[t] is the mean of mid[t + 1] - mid[t]. All are [rows, instruments, ...]."""

    mid: Floats
    expected: Floats
    columns: Floats

    def write(self, path: Path) -> Settings:
        rows, count = self.mid.shape
        seconds = np.arange(rows).repeat(count).astype("timedelta64[s]")
        table = {
            "time": np.datetime64("2024-01-02", "ms") + seconds,
            "symbol": [f"S{number:03}" for number in range(count)] * rows,
            "bid": self.mid.ravel() - COST,
            "ask": self.mid.ravel() + COST,
        }
        extras = {f"x{n}": self.columns[..., n].ravel() for n in range(self.columns.shape[2])}
        pl.DataFrame(table | extras).write_parquet(path)
        return load_settings(CHOICES | {"market.name": str(path), "market.features": [*extras]})


Maker = Callable[[np.random.Generator, int, int], History]


def autoregression(rng: np.random.Generator, half_life: float, *shape: int) -> Floats:
    """Return a stationary AR(1) process of variance 1 along the first axis."""
    keep = 0.5 ** (1 / half_life)
    shocks = rng.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - keep**2)
    return np.asarray(lfilter([1.0], [1.0, -keep], shocks, axis=0))


def walk(moves: Floats) -> Floats:
    return PRICE + moves.cumsum(axis=0) - moves


def edge(move: Callable[[Floats, Floats], Floats], lives: tuple[float, float] = (10, 20)) -> Maker:
    """Two of the columns, a and b, may matter. Each has units and an offset of its own."""

    def make(rng: np.random.Generator, rows: int, count: int) -> History:
        half_lives = (*lives, *np.geomspace(1, 200, COLUMNS - 2))
        columns = np.stack([autoregression(rng, life, rows, count) for life in half_lives], axis=2)
        expected = move(columns[..., 0], columns[..., 1])
        units = np.random.default_rng(0).lognormal(0, 3, COLUMNS)
        mid = walk(expected + rng.standard_normal((rows, count)))
        return History(mid, expected, (columns + np.arange(COLUMNS) - 5) * units)

    return make


def pair(rng: np.random.Generator, rows: int, _count: int) -> History:
    keep, legs = 0.5**0.1, np.array([0.5, -0.5])
    spread = autoregression(rng, 10, rows, 1) / np.sqrt(1 - keep**2)
    mid = walk(rng.normal(0, 0.866, (rows, 1))) + spread * legs
    return History(mid, (keep - 1) * spread * legs, np.empty((rows, 2, 0)))


def cross_section(rng: np.random.Generator, rows: int, count: int) -> History:
    """A score's rank pays. Its level and its scale, which all instruments share, do not."""
    score = autoregression(rng, 10, rows, count)
    expected = 0.1 * 12**0.5 * ((score.argsort(axis=1).argsort(axis=1) + 0.5) / count - 0.5)
    level, scale = (autoregression(rng, 20, rows, 1) for _ in range(2))
    noise = 0.6 * rng.standard_normal((rows, 1)) + 0.8 * rng.standard_normal((rows, count))
    return History(walk(expected + noise), expected, (5 * level + np.exp(scale) * score)[..., None])


@dataclass(frozen=True)
class Case:
    title: str
    make: Maker
    rows: int
    instruments: int = 1


NOISE, LINEAR = edge(lambda a, _: 0 * a), edge(lambda a, _: 0.1 * a)
TAILS = edge(lambda a, _: 0.25 * np.sign(a) * (np.abs(a) > 1.2))
HORIZONS = edge(lambda fast, slow: 0.1 * fast + 0.04 * slow, (0.3, 40))
CASES = {
    "noise-500": Case("0", NOISE, 500),
    "noise-5000": Case("0", NOISE, 5_000),
    "noise-50000": Case("0", NOISE, 50_000),
    "linear-5000": Case("0.1·a", LINEAR, 5_000),
    "linear-50000": Case("0.1·a", LINEAR, 50_000),
    "product": Case("0.15·a·b", edge(lambda a, b: 0.15 * a * b), 50_000),
    "tails": Case("0.25·sign(a) in a's tails", TAILS, 20_000),
    "horizons": Case("0.1·fast + 0.04·slow", HORIZONS, 100_000),
    "pair": Case("A pair's spread", pair, 30_000, 2),
    "cross-section": Case("A rank among 100", cross_section, 1_000, 100),
}


def positions_of(name: str, past: Settings, fresh: Settings, checkpoint: Path) -> Floats:
    """Train with default settings on one file, and trade the other from the checkpoint."""
    runner = Runner(parse_agent(name), Feed(past).terms, past)
    train(runner)
    runner.save(checkpoint)
    feed = Feed(fresh)
    runner, ticks = Runner(parse_agent(f"agent={checkpoint}"), feed.terms, fresh), feed.ticks()
    venue = Venue(feed.terms, Limits(), next(ticks))
    return np.array([outcomes["agent"]["target"] for outcomes in play(venue, [runner], ticks)])


def trial(case: Case, seed: int, names: list[str], folder: Path) -> dict[str, tuple[float, ...]]:
    """Return each one's share, and whether it ever traded."""
    rng = np.random.default_rng([seed, case.rows])
    past = case.make(rng, case.rows, case.instruments)
    # One instrument's policy is scored on many at once, which is quicker.
    count = case.instruments if case.instruments > 1 else 64
    fresh = case.make(rng, min(SCORED_SAMPLES // count, 16_000), count)
    told = (LINEAR(rng, *fresh.mid.shape) if case.make is NOISE else fresh).expected
    best = earnings(band(told, best_width(told)), told)
    settings = past.write(folder / "past.parquet").changed({"seed": seed})
    later = fresh.write(folder / "fresh.parquet")
    learners = [name for name in names if name != "forecaster"]
    positions = {n: positions_of(n, settings, later, folder / f"{n}.pt") for n in learners}
    if "forecaster" in names and case.instruments == 1:
        policy = forecaster.fit(past.columns[:, 0], past.mid[:, 0])
        positions["forecaster"] = policy(fresh.columns) if policy else np.zeros(fresh.mid.shape)
    return {
        name: (earnings(held, fresh.expected) / best, held.any())
        for name, held in positions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--agents", nargs="+", default=["forecaster", *LEARNERS])
    parser.add_argument("--histories", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="of the first history")
    given = parser.parse_args()
    print("Median share (lowest; runs that traded)\n")
    print("| Expected move | Rows |", " | ".join(given.agents), "|")
    print("|---" * (len(given.agents) + 2) + "|")
    for case in map(CASES.__getitem__, given.cases):
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(given.seed, given.seed + given.histories)
            trials = [trial(case, seed, given.agents, Path(folder)) for seed in seeds]
        cells = dict.fromkeys(given.agents, "")
        for name in trials[0]:
            shares, traded = np.array([one[name] for one in trials]).T
            cells[name] = f"{np.median(shares):z.2f} ({shares.min():z.2f}; {traded.sum():.0f})"
        print(f"| {case.title} | {case.rows:,} |", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    main()
