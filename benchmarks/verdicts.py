"""How often `evaluate` says `edge` where there is none, and where there is one.

    python benchmarks/verdicts.py [false-alarms] [last-quarter] [bounce] [signal] [FILE ...]

With no arguments it runs the four checks. A FILE gets the four main learners' verdicts.
"""

import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from tickdesk.agents import Agent, Decision, Observation
from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.registry import parse_agents
from tickdesk.research.evaluation import evaluate
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.text import money

MAIN_LEARNERS = ("q-learning", "dqn", "ppo", "sac")
NO_COSTS = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0}
Draw = Callable[[np.random.Generator], np.ndarray]


class Coin(Agent):
    """Flips a coin for its side on a share of the ticks, and otherwise holds."""

    share, long = 1.0, 0.5

    def act(self, obs: Observation) -> Decision:
        if self.rng.random() >= self.share:
            return Decision(obs.position)
        return Decision(1.0 if self.rng.random() < self.long else -1.0)


class SlowCoin(Coin):
    share = 0.005


class Bull(Coin):
    share, long = 0.05, 0.9


class RareCoin(Agent):
    """Is in the market for one tick in two hundred."""

    def act(self, obs: Observation) -> Decision:
        return Decision(self.rng.choice([-1.0, 1.0]) if self.rng.random() < 0.005 else 0.0)


class DipBuyer(Agent):
    """Wins a little often and loses much rarely, which fools many a test."""

    def __init__(self) -> None:
        self.first: np.ndarray | None = None

    def act(self, obs: Observation) -> Decision:
        self.first = obs.mid.copy() if self.first is None else self.first
        return Decision(np.clip(100 * (1 - obs.mid / self.first), -1, 1))


def wild(rng: np.random.Generator) -> np.ndarray:
    """Infinite variance, in calm and stormy spells."""
    return (rng.standard_t(2, 2_000) * np.repeat(rng.lognormal(0, 1, 20), 100)).clip(-300, 300)


def own(agent: type[Agent]) -> str:
    return f"{__file__}:{agent.__name__}"


CASES: dict[str, tuple[str, Draw]] = {
    "coin": (own(Coin), lambda rng: rng.normal(size=2_000)),
    "coin, 120 bars": (own(Coin), lambda rng: rng.normal(size=120)),
    "coin, heavy tails": (own(Coin), wild),
    "coin, about 10 flips": (own(SlowCoin), lambda rng: rng.normal(size=2_000)),
    "coin, about 10 ticks in the market, heavy tails": (own(RareCoin), wild),
    "mostly long coin, rising market": (own(Bull), lambda rng: rng.normal(0.2, size=2_000)),
    "dip buyer": (own(DipBuyer), lambda rng: rng.normal(size=2_000)),
    "mean-reversion, 120 bars": ("mean-reversion", lambda rng: rng.normal(size=120)),
}
PLANTED = {
    "a steady edge, correlation 0.1": (0.1, 1.0),
    "a steady edge, correlation 0.2": (0.2, 1.0),
    "fitted to the first 70%, correlation 0.2": (0.2, 0.7),
    "fitted to the first 70%, correlation 0.5": (0.5, 0.7),
}


def write_prices(path: Path, prices: np.ndarray, trades: bool = False) -> Path:
    """Write bars of a minute that open at the last close, or a trade a second."""
    times = np.datetime64("2023-03-01T00:00:00") + np.arange(len(prices)) * (1 if trades else 60)
    others = np.full(len(prices), 100.0) if trades else np.append(prices[0], prices[:-1])
    rows = [f"{t},{a:.8f},{b:.8f}" for t, a, b in zip(times, others, prices, strict=True)]
    path.write_text("\n".join(["time,size,price" if trades else "time,open,close", *rows]))
    return path


def evaluated(agents: Iterable[str], market: object, choices: dict[str, Any]) -> dict[str, Any]:
    settings = load_settings({"market.name": str(market), "evaluation.baselines": []} | choices)
    return evaluate(parse_agents(agents), settings, curves=False)["agents"]


def false_alarms(case: str, files: int, folder: Path) -> Counter[str]:
    agent, draw = CASES[case]
    verdicts: Counter[str] = Counter()
    for seed in range(files):
        prices = 100 * np.cumprod(1 + 1e-3 * draw(np.random.default_rng(seed)))
        market = write_prices(folder / f"walk-{seed}.csv", prices)
        (figures,) = evaluated([agent], market, NO_COSTS | {"seed": seed}).values()
        verdicts[figures["verdict"]] += 1
    return verdicts


def planted_edges(correlation: float, share: float, files: int, folder: Path) -> int:
    """A column of targets correlates with the next move, in the first share of 1,000 bars."""
    edges, known = 0, correlation * (np.arange(1_000) < share * 1_000)
    for seed in range(files):
        side, noise = np.random.default_rng(seed).normal(size=(2, 1_000))
        moves = known * np.sign(side) + np.sqrt(1 - known**2) * noise
        path = write_prices(folder / f"planted-{seed}.csv", 100 * np.cumprod(1 + 1e-3 * moves))
        targets = ["target", *np.sign(side[1:]), 0]
        rows = zip(path.read_text().splitlines(), targets, strict=True)
        path.write_text("\n".join(f"{row},{target}" for row, target in rows))
        choices = NO_COSTS | {"market.features": ["target"]}
        edges += evaluated(["column:target"], path, choices)["target"]["verdict"] == "edge"
    return edges


def bouncing_trades(path: Path, trades: int, alternating: bool) -> Path:
    sides = (
        np.arange(trades) % 2 if alternating else np.random.default_rng(0).integers(0, 2, trades)
    )
    return write_prices(path, np.where(sides, 100.05, 99.95), trades=True)


def main(checks: list[str], folder: Path) -> None:
    for check in checks:
        if check == "false-alarms":
            for case in CASES:
                edges = false_alarms(case, 400, folder)["edge"]
                print(f"{case}: edge on {edges} of 400 files", flush=True)
        elif check == "last-quarter":
            for label, (correlation, share) in PLANTED.items():
                edges = planted_edges(correlation, share, 200, folder)
                print(f"{label}: edge on {edges} of 200 files", flush=True)
        elif check == "bounce":
            for alternating in (False, True):
                market = bouncing_trades(folder / f"bounce-{alternating}.csv", 10_000, alternating)
                # Each alone, so that no correction for their number helps.
                for name in LEARNERS:
                    show(f"{'alternating' if alternating else 'random'} bounce", [name], market)
        elif check == "signal":
            runs = [
                evaluated(
                    ["dqn"],
                    "signal",
                    {"seed": n, "evaluation.seeds": 1, "evaluation.steps": 200_000},
                )
                for n in range(20)
            ]
            edges = sum(run["dqn"]["verdict"] == "edge" for run in runs)
            print(f"dqn on signal: edge on {edges} of 20 seeds", flush=True)
        else:
            show(check, MAIN_LEARNERS, check)


def show(label: str, agents: Iterable[str], market: object) -> None:
    for name, one in evaluated(agents, market, {}).items():
        pnl, gross, low, high = map(money, (one["pnl"], one["gross_pnl"], *one["pnl_interval"]))
        figures = f"P&L {pnl} ({low} to {high}), gross {gross}, {one['fills']:,.0f} fills"
        print(f"{label}, {name}: {one['verdict']}; {figures}", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:] or ["false-alarms", "last-quarter", "bounce", "signal"], Path(scratch))
