"""Turns a venue into a Round, and a Round back into what one agent observes."""

from collections.abc import Iterable, Mapping
from itertools import repeat
from typing import Any

import numpy as np
from pydantic import create_model
from pydantic_core import to_json
from typing_extensions import TypedDict

from ...simulator.core.account import Account
from ...simulator.core.ledger import OUTCOME
from ...simulator.core.observation import OWN_ORDER, Observation, observe
from ...simulator.core.tape import FILL_QUOTE, QUOTE, Tick
from ...simulator.core.terms import Terms
from ...simulator.core.venue import Venue
from ...simulator.support.kernels import Records
from .messages import Report, Round

NO_FILL_QUOTES = np.empty(0, FILL_QUOTE)
# A round always has these. Any other column is left out while it is all zeros.
ALWAYS_SENT = {
    *("mid", "half_spread", "variance", "eta", "volume", "closing"),
    *("target", "quantity", "price", "spread", "fee", "impact", "charge", "denied"),
    *("pnl", "penalty"),
}


def describe_round(
    run: str,
    venue: Venue,
    outcomes: Mapping[str, Records],
    refused: Mapping[str, str | None],
    names: Iterable[str],
) -> dict[str, Any]:
    """Return a Round's fields, unchecked for speed. What is hidden from agents is left out."""
    tick = venue.tick
    return {
        "run": run,
        "tick": tick.number,
        "time_ns": tick.time_ns,
        "quotes": _columns(tick.quotes),
        "features": dict(zip(venue.terms.market_features, tick.features.T.tolist(), strict=True)),
        "accounts": {
            name: _report(venue.accounts[name], outcomes.get(name), refused.get(name))
            for name in names
        },
        "final": False,
    }


def _report(account: Account, outcome: Records | None, refused: str | None) -> dict[str, Any]:
    report = {
        "position": account.position.tolist(),
        "shift": account.shift.tolist(),
        "equity": account.equity,
        "budget_left": account.budget_left,
        "halted": account.standing.halt_reason is not None,
        "outcome": None if outcome is None else _columns(outcome),
        "refused": refused,
    }
    if account.terms.follows_equity:
        report["max_position"] = account.rules["max_position"].tolist()
    elif outcome is not None:
        report["outcome"].pop("largest", None)
    if (orders := account.own_orders) is not None:
        report["bids"], report["asks"] = orders.swapaxes(0, 1).tolist()
    return report


def encode_round(fields: dict[str, Any]) -> bytes:
    return to_json(fields, inf_nan_mode="null")


def own_round(name: str) -> type[Round]:
    """Return a Round that skips the other accounts' reports, which are most of the message."""
    own = TypedDict("Own", {name: Report}, total=False)  # pyright: ignore[reportGeneralTypeIssues]
    return create_model("OwnRound", __base__=Round, accounts=(own, ...))


def observe_round(
    terms: Terms, message: Round, name: str, learns: bool = True
) -> tuple[Observation, Records | None]:
    """Return exactly what the account would be handed in a backtest. Only a learner needs outcomes.

    Raise ValueError or KeyError for a wrong shape, which the kernels would not notice.
    """
    report, count = message.accounts[name], len(terms.instruments)
    columns = [message.features[feature] for feature in terms.market_features]
    features = np.array(columns, np.float32).reshape(len(columns), count).T.copy()
    quotes = _records(message.quotes, QUOTE, count)
    tick = Tick(message.tick, message.time_ns, quotes, NO_FILL_QUOTES, features)
    held = np.array([report.position, report.shift]).reshape(2, count)
    holdings = (held[0], held[1], report.budget_left, report.equity)
    obs = observe(terms, tick, *holdings, _own_orders(report, count))
    if report.outcome is None or not learns:
        return obs, None
    return obs, _records({"largest": terms.max_position} | report.outcome, OUTCOME, count)


def load_kernels(terms: Terms) -> None:
    """Observe a blank tick, since the first call takes longer than a live tick lasts."""
    count = len(terms.instruments)
    features = np.zeros((count, len(terms.market_features)), np.float32)
    tick = Tick(0, 0, np.ones(count, QUOTE), NO_FILL_QUOTES, features)
    observe(terms, tick, np.zeros(count), np.zeros(count), 0.0)


def _own_orders(report: Report, count: int) -> Records | None:
    if report.bids is None:
        return None
    table = np.array([report.bids, report.asks], np.float64).reshape(2, count, -1, 3)
    # An unknown queue is infinite, which JSON writes as null.
    table[np.isnan(table)] = np.inf
    return table.swapaxes(0, 1).copy().view(OWN_ORDER)[..., 0]


def _columns(records: Records) -> dict[str, list[float]]:
    names = records.dtype.names or ()
    table = np.ndarray((len(records), len(names)), np.float64, records)
    columns = zip(names, table.T.tolist(), strict=True)
    return {name: column for name, column in columns if name in ALWAYS_SENT or any(column)}


def _records(columns: Mapping[str, Any], dtype: Any, count: int) -> Records:
    table = [columns.get(name) or repeat(0.0, count) for name in dtype.names]
    return np.fromiter(zip(*table, strict=True), dtype, count)
