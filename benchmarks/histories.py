"""Learners on finite histories, beside a forecaster: `python -m benchmarks.histories`.

Each is trained on one file and scored on a fresh one, by expected moves. A share of 1 is the best
no-trade band that is told the expected move; on noise, it is what the linear edge would pay.
"""

# ruff: noqa: E402
import argparse
import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

for pool in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(pool, "1")

import numpy as np
import polars as pl
from numba import njit
from scipy.signal import lfilter

from tickdesk.agents.loop import play
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.training import train, warm_up
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import Settings, load_settings
from tickdesk.simulator.support.kernels import Floats

LEARNERS = ("q-learning", "dqn", "ppo", "sac")
COLUMNS, COST, PRICE = 20, 0.15, 10_000.0
# A unit is the largest position, and the half spread is the only cost.
CHOICES = {
    "market.interval": "tick",
    "market.latency_ms": 0,
    "costs.fee_bps": 0,
    "costs.impact": 0,
    "risk.aversion": 0,
    "risk.max_position": 1,
}
SCORED_SAMPLES, SETTLING_ROWS = 64_000, 100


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


@njit
def band(forecast: Floats, width: float) -> Floats:
    """Go fully long above the band and fully short below it, and hold within it."""
    positions = np.zeros(forecast.shape)
    for t in range(len(forecast)):
        for i in range(forecast.shape[1]):
            outside = abs(forecast[t, i]) > width
            positions[t, i] = np.sign(forecast[t, i]) if outside else positions[t - 1, i] * (t > 0)
    return positions


def earnings(positions: Floats, expected: Floats) -> float:
    costs = COST * np.abs(np.diff(positions, axis=0, prepend=0))
    return float((positions * expected[: len(positions)] - costs)[SETTLING_ROWS:].mean())


def best_width(forecast: Floats) -> float:
    widths = np.linspace(0, 3 * forecast.std(), 61)
    return float(max(widths, key=lambda width: earnings(band(forecast, width), forecast)))


def forecaster(past: History, fresh: History) -> tuple[Floats, float]:
    """Return the positions of the best of three models on the fresh history, and its CPU time."""
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.linear_model import Lasso, LassoCV
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.preprocessing import PolynomialFeatures, StandardScaler

    started, folds = time.process_time(), KFold(5)
    scaler, products = StandardScaler(), PolynomialFeatures(2, include_bias=False)
    plain, moves = scaler.fit_transform(past.columns[:-1, 0]), np.diff(past.mid[:, 0])
    trees = HistGradientBoostingRegressor(
        max_depth=3, learning_rate=0.05, min_samples_leaf=200, early_stopping=False, random_state=0
    )
    tried = []
    for expand, model in ((np.asarray, None), (products.fit_transform, None), (np.asarray, trees)):
        inputs = expand(plain)
        if model is None:
            alpha = (
                LassoCV(alphas=20, eps=0.01, cv=folds, max_iter=10_000).fit(inputs, moves).alpha_
            )
            model = Lasso(alpha, precompute=True)
        held_out = cross_val_predict(model, inputs, moves, cv=folds)
        tried.append((np.mean((held_out - moves) ** 2), expand, model, held_out * moves))
    _, expand, model, gains = min(tried, key=lambda one: one[0])
    if gains.sum() <= 2 * np.linalg.norm(gains):
        return np.zeros(fresh.mid.shape), time.process_time() - started
    width = best_width(model.fit(expand(plain), moves).predict(expand(plain))[:, None])
    seconds = time.process_time() - started
    forecast = model.predict(expand(scaler.transform(fresh.columns.reshape(-1, COLUMNS))))
    return band(forecast.reshape(fresh.mid.shape), width), seconds


def trained(name: str, settings: Settings, path: Path) -> float:
    """Train with default settings, save to the path, and return the CPU time."""
    spec = parse_agent(name)
    warm_up(spec, settings)
    started = time.process_time()
    runner = Runner(spec, Feed(settings).terms, settings)
    train(runner)
    runner.save(path)
    return time.process_time() - started


def positions_of(checkpoint: Path, settings: Settings) -> Floats:
    feed = Feed(settings)
    runner, ticks = Runner(parse_agent(f"agent={checkpoint}"), feed.terms, settings), feed.ticks()
    venue = Venue(feed.terms, Limits(), next(ticks))
    return np.array([outcomes["agent"]["target"] for outcomes in play(venue, [runner], ticks)])


def trial(case: Case, seed: int, names: list[str], folder: Path) -> dict[str, tuple[float, ...]]:
    """Return each one's share, whether it ever traded, and the CPU time of its training."""
    rng = np.random.default_rng([seed, case.rows])
    past = case.make(rng, case.rows, case.instruments)
    # One instrument's policy is scored on many at once, which is quicker.
    count = case.instruments if case.instruments > 1 else 64
    fresh = case.make(rng, min(SCORED_SAMPLES // count, 16_000), count)
    told = (LINEAR(rng, *fresh.mid.shape) if case.make is NOISE else fresh).expected
    best = earnings(band(told, best_width(told)), told)
    settings = past.write(folder / "past.parquet").changed({"seed": seed})
    seconds = {n: trained(n, settings, folder / f"{n}.pt") for n in names if n != "forecaster"}
    later = fresh.write(folder / "fresh.parquet")
    positions = {name: positions_of(folder / f"{name}.pt", later) for name in seconds}
    if "forecaster" in names and case.instruments == 1:
        positions["forecaster"], seconds["forecaster"] = forecaster(past, fresh)
    return {
        name: (earnings(held, fresh.expected) / best, held.any(), seconds[name])
        for name, held in positions.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--agents", nargs="+", default=["forecaster", *LEARNERS])
    parser.add_argument("--histories", type=int, default=5)
    parser.add_argument("--seed", type=int, default=100, help="of the first history")
    given = parser.parse_args()
    print("Median share (lowest; runs that traded; CPU seconds to train)\n")
    print("| Expected move | Rows |", " | ".join(given.agents), "|")
    print("|---" * (len(given.agents) + 2) + "|")
    for case in map(CASES.__getitem__, given.cases):
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(given.seed, given.seed + given.histories)
            trials = [trial(case, seed, given.agents, Path(folder)) for seed in seeds]
        cells = dict.fromkeys(given.agents, "")
        for name in trials[0]:
            shares, traded, seconds = np.array([one[name] for one in trials]).T
            cells[name] = (
                f"{np.median(shares):z.2f} ({shares.min():z.2f}; {traded.sum():.0f}; "
                f"{np.median(seconds):.1f})"
            )
        print(f"| {case.title} | {case.rows:,} |", " | ".join(cells.values()), "|", flush=True)


if __name__ == "__main__":
    main()
