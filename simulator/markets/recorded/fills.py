"""What the orders of each tick meet in recorded data, and what a holder is paid meanwhile."""

import numpy as np

from ...core.tape import FILL_QUOTE
from ...files.sessions import Session
from ...support.durations import MINUTE
from ...support.kernels import Floats, Records, in_place
from .panel import Columns, Panel
from .series import NEVER

# In this module, `edges` are the time of the tick before a block and those of the block's ticks.
# `seen` is the panel's latest row at each: [edges, instruments].


def closing(panel: Panel, session: Session, edges: Floats, seen: Floats) -> Floats:
    """Return where a decision must leave the account flat for the night: [edges, instruments]."""
    if panel.closes is not None:
        day = panel.closes.after(edges) - 1
        return (day >= panel.closes.starts[:-1]) & (edges[:, None] <= panel.closes.value[day])
    # With rows still to come, only the clock can tell: the last minute, or the last bar.
    margin = np.maximum(panel.known.time[seen] - panel.begun.time[seen], MINUTE)
    left = session.day_end(edges - panel.series[0].quoted) - edges
    return left[:, None] <= margin


def fill_quotes(panel: Panel, session: Session, flat: bool, edges: Floats, seen: Floats) -> Records:
    terms = panel.series[0]  # the kind of data and its timing are the same for all
    arrivals = edges[:-1] + terms.wait
    admitted = np.ones(seen[1:].shape, bool)
    if terms.quoted and session.limited:
        admitted &= session.is_open(arrivals)[:, None]
        admitted |= closing(panel, session, edges, seen)[:-1] if flat else False
    # An order meets the last quote up to its arrival, or the first trade or bar from then on.
    rows = panel.begun.after(arrivals) - 1 if terms.quoted else panel.begun.after(arrivals - 1)
    fills, filled = np.empty(rows.shape, FILL_QUOTE), np.empty(rows.shape, np.int64)
    kind = (terms.quoted, terms.stale)
    _meet(panel.columns, *kind, edges, arrivals, seen, rows, admitted, fills, filled)
    for payments, until in (
        (panel.funding, np.full_like(filled, -NEVER)),
        (panel.dividends, filled),
    ):
        if len(payments.time):
            listed = seen[1:] >= panel.known.starts[:-1]
            _pay(payments.time, payments.value, payments.after(edges), listed, until, fills)
    return fills


@in_place
def _meet(
    columns: Columns,
    quoted: bool,
    stale: int,
    edges: Floats,
    arrivals: Floats,
    seen: Floats,
    rows: Floats,
    admitted: Floats,
    fills: Records,
    filled: Floats,
) -> None:
    """Write the fill quotes, and when each order filled or lapsed."""
    for t in range(rows.shape[0]):
        decided, now = edges[t], edges[t + 1]
        for i in range(rows.shape[1]):
            fill, last, row = fills[t, i], seen[t, i], rows[t, i]
            fill["dividend"] = fill["funding"] = 0.0
            time, price = NEVER, 0.0
            if last < columns.starts[i] or decided == now:
                # The first tick that shows an instrument follows no order for it.
                last = seen[t + 1, i]
            elif quoted:
                cut_off = len(columns.next_outage) and columns.next_outage[last] <= arrivals[t]
                if decided - columns.time[row] <= stale and not cut_off:
                    time, price = arrivals[t], columns.price[row]
            elif row < columns.starts[i + 1]:
                time, price = columns.known[row], columns.price[row]
                if len(columns.open) and not np.isnan(columns.open[row]):
                    # An open comes after a decision taken at the bar's start, however slightly.
                    time, price = columns.time[row] + 1, columns.open[row]
            # An order that has met no price by this tick lapses.
            met = time <= now and admitted[t, i]
            filled[t, i] = time if met else now
            if last < columns.starts[i]:
                fill["mid"] = fill["half_spread"] = fill["cost_scale"] = 0.0
            else:
                fill["mid"] = price if met else columns.price[last]
                fill["half_spread"] = columns.half_spread[row if met and quoted else last]
                fill["cost_scale"] = met or decided == now


@in_place
def _pay(
    due: Floats, value: Floats, firsts: Floats, listed: Floats, until: Floats, fills: Records
) -> None:
    """What falls due by `until` is paid on the holding before the fill, and the rest after it."""
    for t in range(fills.shape[0]):
        for i in range(fills.shape[1]):
            for payment in range(firsts[t, i], firsts[t + 1, i] if listed[t, i] else 0):
                if due[payment] <= until[t, i]:
                    fills[t, i]["dividend"] += value[payment]
                else:
                    fills[t, i]["funding"] += value[payment]
