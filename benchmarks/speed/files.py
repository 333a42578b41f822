"""The trials that time a whole process."""

import json
import time
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..histories import CHOICES, COLUMNS
from .processes import PEERS_PYTHON, TICKDESK, run
from .work import FEE_ONLY, MAKER_LOTS, NO_LOSS_LIMIT, PRICE_STEP, UNITS, Result, random_prices

# A million quotes fill a day.
MEAN_GAP_MS = 86.4


def write_quotes(path: Path | str, rows: int) -> None:
    rng = np.random.default_rng(1)
    elapsed_ms = rng.geometric(1 / MEAN_GAP_MS, rows).cumsum()
    bid = np.rint(random_prices(rows, 5e-5) / PRICE_STEP) * PRICE_STEP
    quotes = {
        "time": np.datetime64(datetime(2024, 1, 2), "ms") + elapsed_ms,
        "bid": bid,
        "ask": bid + PRICE_STEP * rng.integers(1, 3, rows),
        "bid_size": rng.integers(1_000, 5_000, rows),
        "ask_size": rng.integers(1_000, 5_000, rows),
    }
    pl.DataFrame(quotes).write_csv(path, float_precision=2, datetime_format="%F %T%.3f")


def timed(*command: Any) -> tuple[float, str]:
    started = time.perf_counter()
    output = run(*command)
    return time.perf_counter() - started, output


def start_up(*command: Any) -> Result:
    return {"value": timed(*command)[0]}


def our_backtest(market: Path, agent: str, settings: dict[str, Any], *figures: str) -> Result:
    chosen = [f"--set={key}={value}" for key, value in (NO_LOSS_LIMIT | settings).items()]
    words = ("--market", market, "--agent", f"timed={agent}", *chosen, "--json")
    seconds, output = timed(TICKDESK, "backtest", *words)
    return {"value": seconds} | {key: json.loads(output)["agents"]["timed"][key] for key in figures}


def python_rule(quotes: Path) -> Result:
    agent = str(Path(__file__).with_name("python_agent.py"))
    return our_backtest(quotes, agent, {"risk.max_position": UNITS}, "fills")


def column_rule(bars: Path) -> Result:
    return our_backtest(bars, "column:signal", FEE_ONLY, "equity")


def making(folder: Path) -> Result:
    sizes = {"risk.max_position": MAKER_LOTS * UNITS, "risk.lot_size": UNITS}
    return our_backtest(folder, "join-best", sizes, "fills")


def evaluation(bars: Path) -> Result:
    return start_up(TICKDESK, "evaluate", "momentum", "--market", bars)


def training(history: Path) -> Result:
    chosen = CHOICES | {"market.features": ",".join(f"x{n}" for n in range(COLUMNS))}
    words = ["--market", history, *(f"--set={key}={value}" for key, value in chosen.items())]
    out = history.with_suffix(".pt")
    seconds, output = timed(TICKDESK, "train", "dqn", *words, "--out", out, "--json")
    return {"value": seconds, "found": json.loads(output)["findings"]["found"]}


def forecasting(history: Path) -> Result:
    seconds, output = timed(PEERS_PYTHON, "-m", "benchmarks.forecaster", history)
    return {"value": seconds} | json.loads(output)


def peer_backtest(module: str, path: Path) -> Result:
    seconds, output = timed(PEERS_PYTHON, "-m", f"{__package__}.peers.{module}", path)
    return {"value": seconds} | json.loads(output.splitlines()[-1])
