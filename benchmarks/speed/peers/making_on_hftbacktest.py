"""`join-best` on a folder of Lean's quotes and trades, by hftbacktest. Prints its fills."""

import json
import sys
import zipfile
from pathlib import Path
from typing import Any

import hftbacktest as hft
import numba
import numpy as np
import polars as pl

from ..work import FEE_RATE, MAKER_LOTS, PRICE_STEP, UNITS
from .on_hftbacktest import LATENCY_NS, SECOND_NS, depth_events

DAY_MS = 86_400_000
POST_ONLY, LIMIT = hft.GTX, hft.LIMIT


def read(folder: Path, kind: str, names: list[str]) -> pl.DataFrame:
    days = []
    for day, path in enumerate(sorted(folder.glob(f"*_{kind}.zip"))):
        with zipfile.ZipFile(path) as archive:
            text = archive.read(archive.namelist()[0])
        rows = pl.read_csv(text, has_header=False, new_columns=names, extra_columns="ignore")
        days.append(rows.with_columns(pl.from_epoch(pl.col("time") + day * DAY_MS, "ms")))
    return pl.concat(days)


def events_of(folder: Path) -> Any:
    quotes = read(folder, "quote", ["time", "bid", "bid_size", "ask", "ask_size"])
    # A row gives one side, and has zeros for the other.
    quotes = quotes.with_columns(pl.exclude("time").replace(0, None).forward_fill()).drop_nulls()
    quotes = quotes.with_columns(pl.col("bid", "ask") / 1e4).filter(pl.col("bid") < pl.col("ask"))
    trades = read(folder, "trade", ["time", "price", "size", "exchange"])
    trades = trades.filter(pl.col("exchange") != "D").with_columns(pl.col("price") / 1e4)
    trades = trades.sort("time").join_asof(
        quotes.sort("time"), on="time", allow_exact_matches=False
    )
    sold = (2 * trades["price"] < trades["bid"] + trades["ask"]).fill_null(False).to_numpy()
    prints = np.zeros(len(trades), hft.event_dtype)
    prints["exch_ts"] = prints["local_ts"] = trades["time"].dt.epoch("ns").to_numpy()
    prints["ev"] = np.where(sold, hft.SELL_EVENT, hft.BUY_EVENT)
    prints["ev"] |= hft.TRADE_EVENT | hft.EXCH_EVENT | hft.LOCAL_EVENT
    prints["px"], prints["qty"] = trades["price"].to_numpy(), trades["size"].to_numpy()
    events = np.concatenate([prints, depth_events(quotes)])
    return events[np.argsort(events["exch_ts"], kind="stable")]


@numba.njit
def trade(test: Any) -> None:
    placed = 0
    while test.elapse(SECOND_NS) == 0:
        test.clear_inactive_orders(0)
        depth, position = test.depth(0), test.position(0)
        buys, sells = position < MAKER_LOTS * UNITS, position > -MAKER_LOTS * UNITS
        orders = test.orders(0).values()
        while orders.has_next():
            order = orders.get()
            best = depth.best_bid_tick if order.side > 0 else depth.best_ask_tick
            if order.price_tick == best:
                buys, sells = buys and order.side < 0, sells and order.side > 0
            elif order.cancellable:
                test.cancel(0, order.order_id, False)
        if buys and np.isfinite(depth.best_bid):
            placed += 1
            test.submit_buy_order(0, placed, depth.best_bid, UNITS, POST_ONLY, LIMIT, False)
        if sells and np.isfinite(depth.best_ask):
            placed += 1
            test.submit_sell_order(0, placed, depth.best_ask, UNITS, POST_ONLY, LIMIT, False)


def main(folder: str) -> None:
    # The backtester keeps only a pointer to them.
    events = events_of(Path(folder))
    asset = hft.BacktestAsset().data([events]).linear_asset(1.0)
    asset = asset.tick_size(PRICE_STEP).lot_size(1.0).constant_order_latency(LATENCY_NS, 0)
    asset = asset.risk_adverse_queue_model().no_partial_fill_exchange()
    test = hft.HashMapMarketDepthBacktest([asset.trading_value_fee_model(FEE_RATE, FEE_RATE)])
    trade(test)
    print(json.dumps({"fills": test.state_values(0).num_trades}))


if __name__ == "__main__":
    main(sys.argv[1])
