"""Small data files, and what an account makes of them."""

from itertools import pairwise

import numpy as np

from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.tape import join
from tickdesk.simulator.files import read_history
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.settings.files import FileSettings

FREE = {"costs.fee_bps": 0, "costs.half_spread": 0, "costs.impact": 0, "risk.max_position": 100}
FREE |= {"risk.max_loss": 1e12}


def weekdays(count, first="2024-01-08"):
    return [str(day) for day in np.busday_offset(first, np.arange(count))]


def write(path, header, rows):
    """A row is a line, or its cells."""
    lines = (row if isinstance(row, str) else ",".join(map(str, row)) for row in rows)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *lines] if header else lines) + "\n")
    return path


def daily(path, header, rows):
    """Put a weekday before each row."""
    rows = [row if isinstance(row, tuple) else (row,) for row in rows]
    dated = ((day, *row) for day, row in zip(weekdays(len(rows)), rows, strict=True))
    return write(path, f"date,{header}", dated)


def only(path, **options):
    (one,) = read_history(path, FileSettings(**options)).instruments
    return one


def feed_of(path, choices=None, **parameters):
    market = {f"market.{key}": value for key, value in parameters.items()}
    return Feed(load_settings({"market.name": str(path)} | market | (choices or {})))


def tape_of(path, choices=None, **parameters):
    return join(list(feed_of(path, choices, **parameters).tapes()))


def hold(path, target=1.0, choices=FREE, **parameters):
    """Return the summary of an account that always asks for one target."""
    feed = feed_of(path, choices, **parameters)
    ticks = list(feed.ticks())
    account, order = Account(feed.terms, ticks[0]), np.full(len(feed.terms.instruments), target)
    for tick, following in pairwise(ticks):
        account.settle(tick, following, Order(order))
    return account.summary()


def clock(times_ns, unit="m"):
    return [str(time) for time in np.asarray(times_ns).astype("M8[ns]").astype(f"M8[{unit}]")]
