"""`evaluate` on daily bars with one telling column: `python -m benchmarks.walk_forward`.

The column is an AR(1) process that correlates 0.1 with the next return. Costs and sizes are the
defaults. Each learner is set against the best, in hindsight, of four no-trade bands on the column.
The first share is of that rule's log growth, and the second of its compounded P&L.
"""

import argparse

import numpy as np
import polars as pl
from scipy.signal import lfilter

import tickdesk as td
from tickdesk.agents import Agent, Decision, Observation

BARS, KEEP, CORRELATION, VOLATILITY = 5_000, 0.8, 0.1, 0.01
CAPITAL = 10_000


class Informed(Agent):
    width = 0.0

    def act(self, obs: Observation) -> Decision:
        signal = obs["signal"]
        return Decision(np.where(np.abs(signal) > self.width, np.sign(signal), obs.position))


BANDS = [type(f"band{n}", (Informed,), {"width": n / 4}) for n in range(4)]


def daily_bars(seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    signal = np.asarray(lfilter([np.sqrt(1 - KEEP**2)], [1, -KEEP], rng.standard_normal(BARS)))
    noise = np.sqrt(1 - CORRELATION**2) * rng.standard_normal(BARS)
    returns = VOLATILITY * (CORRELATION * np.append(0, signal[:-1]) + noise)
    close = 100 * np.cumprod(1 + returns)
    dates = np.busday_offset("2000-01-03", np.arange(BARS))
    bars = {"date": dates, "open": close / (1 + returns), "close": close, "volume": 1e6}
    return pl.DataFrame(bars | {"signal": signal})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", nargs="+", default=["q-learning", "dqn", "ppo", "sac"])
    parser.add_argument("--histories", type=int, default=5)
    parser.add_argument("--seed", type=int, default=200, help="of the first history")
    given = parser.parse_args()
    print("| History |", " | ".join(given.agents), "|")
    print("|---" * (len(given.agents) + 1) + "|")

    def show(title: object, shares: np.ndarray) -> None:
        cells = (f"{growth:.2f}, {pnl:.2f}" for growth, pnl in shares.T)
        print(f"| {title} |", " | ".join(cells), "|", flush=True)

    table = []
    for seed in range(given.seed, given.seed + given.histories):
        agents = td.evaluate([*given.agents, *BANDS], daily_bars(seed), seeds=1).agents
        best = max(agents[band.__name__].pnl for band in BANDS) / CAPITAL
        returns = np.array([agents[name].pnl for name in given.agents]) / CAPITAL
        table.append(np.array([np.log1p(returns) / np.log1p(best), returns / best]))
        show(seed, table[-1])
    show("Median", np.median(table, axis=0))


if __name__ == "__main__":
    main()
