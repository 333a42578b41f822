"""Scores each queue model against real orders, given only the best quotes and the trades.

    python -m benchmarks.queues FOLDER

FOLDER holds an hour of one contract as top_and_trades.csv.gz, and in real_orders.csv.gz the
one-lot orders that joined the best price in that hour, with how and when each ended.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from tickdesk.agents import Decision, Limit
from tickdesk.simulator import make_quotes
from tickdesk.simulator.core import flow
from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.tape import FILL_QUOTE, Tick
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.matching.queues import MODELS
from tickdesk.simulator.settings import load_settings

# A size of 0 would mean that the queue is unknown.
NOBODY = 1e-9


def read_events(folder: Path) -> Any:
    """Return two events for each row: a quote's sides, or a trade and one of no size."""
    rows = pl.read_csv(folder / "top_and_trades.csv.gz", infer_schema_length=None)
    quoted = (rows["kind"] == "Q").to_numpy()
    kind = np.where(rows["aggressor"].fill_null("") == "sell", flow.SELL, flow.BUY)

    def either(quote: str, trade: str) -> Any:
        return rows[quote].fill_null(rows[trade]).to_numpy()[:, None]

    first = (
        np.where(quoted, flow.BEST_BID, kind)[:, None],
        either("bid", "price"),
        either("bid_size", "size"),
    )
    second = (
        np.where(quoted, flow.BEST_ASK, flow.TRADE)[:, None],
        either("ask", "price"),
        either("ask_size", "size") * quoted[:, None],
    )
    return flow.regular_events(rows["time_ns"].to_numpy(), first, second)[0]


def life_of(order: dict[str, Any], events: Any) -> Any:
    """Return what an order lived through, as the market would have shown it without that order."""
    stop = np.searchsorted(events["time_ns"], order["ended_ns"] or np.iinfo(np.int64).max, "right")
    life = events[2 * order["rows_before"] : stop]
    life = life[(life["kind"] >= flow.SELL) | (life["time_ns"] != order["ended_ns"])]
    own_side = flow.BEST_BID if order["side"] == "buy" else flow.BEST_ASK
    shows_it = (life["kind"] == own_side) & (life["price"] == order["price"])
    life["size"][shows_it] = np.maximum(life["size"][shows_it] - 1, NOBODY)
    return np.concatenate([np.array([(0, flow.ARRIVAL, 0, 0)], flow.EVENT), life])


def score(folder: Path, model: str) -> dict[str, int]:
    """Each real order is an instrument of its own, and its whole life is one tick."""
    orders, events = pl.read_csv(folder / "real_orders.csv.gz"), read_events(folder)
    lives = [life_of(order, events) for order in orders.iter_rows(named=True)]
    spans = flow.spans_of(np.array([[len(life) for life in lives]]))
    choices = {"market.name": "signal", "market.instruments": len(orders), "matching.queue": model}
    terms = Feed(load_settings(choices | {"risk.lot_size": 1})).terms

    buys, price = (orders["side"] == "buy").to_numpy(), orders["price"].to_numpy()
    ahead = orders["size_ahead"].to_numpy()
    mid = price + np.where(buys, 0.125, -0.125)
    quotes = make_quotes(mid, variance=1, half_spread=0.125, bid_size=ahead, ask_size=ahead)
    met = np.zeros(len(orders), FILL_QUOTE)
    met["mid"], met["half_spread"], met["cost_scale"] = mid, 0.125, 1
    tick = Tick(0, 0, quotes, met, np.empty(0))
    account = Account(terms, tick)
    order = Decision(bid=Limit(price, buys), ask=Limit(price, ~buys)).order([""] * len(orders))
    account.settle(
        tick, tick._replace(flow=flow.Flow(lambda: (np.concatenate(lives), spans))), order
    )

    filled = orders[account.fills["instrument"].copy()]
    true = (filled["outcome"] == "filled").to_numpy()
    early = true & (account.fills["time_ns"] < filled["ended_ns"].fill_null(0).to_numpy())
    return {"true": int(true.sum()), "too early": int(early.sum()), "false": int((~true).sum())}


if __name__ == "__main__":
    for name in MODELS:
        print(name, score(Path(sys.argv[1]), name))
