"""Bars with their targets in a column, the same for both sides. It needs only numpy and polars."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl

CAPITAL = 10_000.0
# Below 1, so that vectorbt always has the cash for its fees.
INVESTED = 0.9
SIGNAL_TICKS = 50


def make_bars(rows: int, symbols: int, step: timedelta) -> pl.DataFrame:
    """One instrument changes sides now and then. Many have weights that change on every bar."""
    rng = np.random.default_rng(0)
    volatility = 0.01 * (step / timedelta(days=1)) ** 0.5
    close = 100 * np.exp(rng.normal(0, volatility, (rows, symbols)).cumsum(axis=0))
    if symbols == 1:
        signal = rng.choice([-1.0, 0.0, 1.0], rows // SIGNAL_TICKS + 1).repeat(SIGNAL_TICKS)[:rows]
    else:
        signal = rng.uniform(0, 1, close.size)
    times = np.datetime64(datetime(2005, 1, 3), "us") + np.arange(rows) * np.timedelta64(step)
    columns = {
        "time": times.repeat(symbols),
        "symbol": pl.Series([f"S{n}" for n in range(symbols)]).gather(
            np.tile(np.arange(symbols), rows)
        ),
        "open": np.vstack([close[:1], close[:-1]]).ravel(),
        "close": close.ravel(),
        "signal": INVESTED * signal,
    }
    return pl.DataFrame(columns)


def minute_bars(rows: int) -> pl.DataFrame:
    return make_bars(rows, 1, timedelta(minutes=1))


def daily_bars(rows: int, symbols: int) -> pl.DataFrame:
    return make_bars(rows, symbols, timedelta(days=1))
