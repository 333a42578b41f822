"""Targets in a column, from bars to an equity curve, by vectorbt. Prints its last equity."""

import json
import sys
import time
from typing import Any

import numpy as np
import polars as pl
import vectorbt as vbt

from ..bars import CAPITAL
from ..work import FEE_RATE, Result


def equity(bars: pl.DataFrame) -> Any:
    """The rows are in order of time and symbol, so they need only be reshaped."""
    symbols = bars["symbol"].n_unique()
    close, signal = (bars[name].to_numpy().reshape(-1, symbols) for name in ("close", "signal"))
    # An order only where the target changes, as tickdesk leaves small drift alone.
    changed = np.diff(signal, axis=0, prepend=0) != 0
    return vbt.Portfolio.from_orders(
        close,
        np.where(changed, signal / symbols, np.nan),
        size_type="targetpercent",
        fees=FEE_RATE,
        init_cash=CAPITAL * symbols,
        group_by=True,
        cash_sharing=True,
        call_seq="auto" if symbols > 1 else "default",
    ).value()


def loaded(path: str) -> Result:
    bars = pl.read_parquet(path)
    equity(bars.head(100 * bars["symbol"].n_unique()))
    started = time.perf_counter()
    last = equity(bars).iloc[-1]
    return {"value": time.perf_counter() - started, "equity": float(last)}


if __name__ == "__main__":
    print(json.dumps({"equity": float(equity(pl.read_parquet(sys.argv[1])).iloc[-1])}))
