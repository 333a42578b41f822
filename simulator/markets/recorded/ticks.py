"""Make ticks from rows. They are the same however the rows and the ticks are cut into blocks."""

from functools import partial

import numpy as np

from ...core.flow import Flow
from ...core.tape import CLOSED, ENDED, OPEN, QUOTE, UNLISTED, Tape
from ...files.sessions import Session
from ...support.kernels import Floats, Records, in_place
from ..features import FEATURE_STATE, FEATURES, estimate
from .estimates import STEP_STATE, VOLUME_STATE, price_step, running_volume
from .events import flow_of
from .fills import closing, fill_quotes
from .panel import Columns, Panel
from .series import NEVER, is_closed

# A flow costs some Python calls per instrument, so where they are many it spans several tapes.
FLOW_TICKS, FLOW_SIZE = 4096, 2**19


class TickBuilder:
    """Holds what carries from one block of ticks to the next."""

    def __init__(self, count: int, session: Session, volume: float | None, flat: bool) -> None:
        self.session, self._flat = session, flat
        self.last_time: int | None = None
        self._features, self._steps = np.zeros(count, FEATURE_STATE), np.zeros(count, STEP_STATE)
        self._volumes = np.zeros(count, VOLUME_STATE)
        self._volumes["mean"] = volume or 0.0
        self._flow_ticks = min(FLOW_TICKS, max(FLOW_SIZE // count, 1))

    def load(self, panel: Panel, due: Floats) -> None:
        """Take the rows, and the times of the next ticks."""
        self.panel, self.due = panel, due
        self._flow, self._flow_rows = None, range(0)

    def build(self, ticks: int) -> Tape:
        """Make up to this many of the ticks that are due."""
        panel, terms, ticks = self.panel, self.panel.series[0], min(ticks, len(self.due))
        if self._flow is None or len(self._flow_rows) < ticks:
            edges = self._edges(-(-self._flow_ticks // ticks) * ticks)
            self._flow = Flow(partial(_make_flow, panel, self.session, self._flat, edges))
            self._flow_rows = range(len(edges) - 1)
        flow = self._flow[self._flow_rows.start : self._flow_rows.start + ticks]
        edges = self._edges(ticks)
        self.last_time, self.due = int(edges[-1]), self.due[ticks:]
        self._flow_rows = self._flow_rows[ticks:]

        seen = panel.known.after(edges) - 1
        quotes = np.zeros(seen[1:].shape, QUOTE)
        features = np.zeros(
            (*quotes.shape, len(FEATURES) + len(panel.columns.features)), np.float32
        )
        states = (self._features, self._volumes, self._steps)
        kind = (terms.quoted, panel.has_spreads, terms.stale)
        _show(panel.columns, *kind, edges, seen, *states, quotes, features)
        if self._flat:
            listed = quotes["status"] != UNLISTED
            quotes["closing"] = closing(panel, self.session, edges, seen)[1:] & listed
        fills = fill_quotes(panel, self.session, self._flat, edges, seen)
        return Tape(edges[1:].copy(), quotes, fills, features, flow=flow)

    def _edges(self, ticks: int) -> Floats:
        before = self.due[0] if self.last_time is None else self.last_time
        return np.concatenate([[before], self.due[:ticks]])


def _make_flow(panel: Panel, session: Session, flat: bool, edges: Floats) -> tuple[Records, Floats]:
    fills = fill_quotes(panel, session, flat, edges, panel.known.after(edges) - 1)
    return flow_of(panel.series, edges[1:], edges[:-1], fills["cost_scale"] > 0, session)


@in_place
def _show(
    columns: Columns,
    quoted: bool,
    has_spreads: bool,
    stale: int,
    edges: Floats,
    seen: Floats,
    states: Records,
    volumes: Records,
    steps: Records,
    quotes: Records,
    features: Floats,
) -> None:
    """Fill in the quotes, and the features. fills.py explains `edges` and `seen`."""
    for t in range(quotes.shape[0]):
        now = edges[t + 1]
        for i in range(quotes.shape[1]):
            quote, row = quotes[t, i], int(seen[t + 1, i])
            if row < columns.starts[i]:
                quote["status"], quote["volume"] = UNLISTED, 1.0
                continue
            mid, half_spread = columns.price[row], columns.half_spread[row]
            quote["mid"], quote["half_spread"] = mid, half_spread
            outage = columns.next_outage[row] if len(columns.next_outage) else NEVER
            closed = is_closed(now, columns.time[row], columns.known[row], stale, outage)
            quote["status"] = ENDED if now >= columns.ends[i] else CLOSED if closed else OPEN

            size = imbalance = 0.0
            if len(columns.bid_size):
                bid, ask = columns.bid_size[row], columns.ask_size[row]
                size, imbalance = (bid + ask) / 2, (bid - ask) / max(bid + ask, 1e-300)
                if quoted:
                    quote["bid_size"], quote["ask_size"] = bid, ask
            for place, value in enumerate(estimate(states[i], quote, imbalance)):
                features[t, i, place] = value
            for place in range(len(columns.features)):
                features[t, i, len(FEATURES) + place] = columns.features[place, row]

            if columns.has_volume[i]:
                is_first = seen[t, i] < columns.starts[i] or edges[t] == now
                since = row if is_first else int(seen[t, i]) + 1
                size = columns.traded[row + 1 + i] - columns.traded[since + i]
            quote["volume"] = running_volume(volumes[i], size)
            if not quote["volume"]:  # data without volume says nothing of thin trading
                quote["eta"], quote["volume"] = 0.0, 1.0

            shares = columns.shares[row] if len(columns.shares) else 1.0
            step = price_step(steps[i], mid, half_spread * has_spreads, shares)
            stated = columns.tick_size[row] * shares if len(columns.tick_size) else 0.0
            quote["tick_size"] = stated if stated > 0 else step
