"""Turns a venue into a Round, and a Round back into what one agent observes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from pydantic import create_model
from pydantic_core import to_json
from typing_extensions import TypedDict

from ...simulator.core.ledger import OUTCOME
from ...simulator.core.observation import Observation, observe
from ...simulator.core.tape import FILL_QUOTE, QUOTE, Tick
from ...simulator.core.terms import Terms
from ...simulator.core.venue import Venue
from ...simulator.support.kernels import Records, record
from .messages import Columns, Report, Round

NO_FILL_QUOTES = np.empty(0, FILL_QUOTE)
HOLDING = record("position", "shift")


def describe_round(
    run: str,
    venue: Venue,
    outcomes: Mapping[str, Records],
    refused: Mapping[str, str | None],
    names: Iterable[str],
) -> dict[str, Any]:
    """Return a Round's fields, unchecked for speed. The tick's fill quotes are left out."""
    tick = venue.tick
    reports = {}
    for name in names:
        account, outcome = venue.accounts[name], outcomes.get(name)
        reports[name] = {
            "position": account.position.tolist(),
            "shift": account.shift.tolist(),
            "budget_left": account.budget_left,
            "halted": account.standing.halt_reason is not None,
            "outcome": None if outcome is None else _columns(outcome),
            "refused": refused.get(name),
        }
    return {
        "run": run,
        "tick": tick.number,
        "time_ns": tick.time_ns,
        "quotes": _columns(tick.quotes),
        "features": dict(zip(venue.terms.market_features, tick.features.T.tolist(), strict=True)),
        "accounts": reports,
        "final": False,
    }


def encode_round(fields: dict[str, Any]) -> bytes:
    return to_json(fields, inf_nan_mode="null")


def own_round(name: str) -> type[Round]:
    """Return a Round that skips the other accounts' reports, which are most of the message."""
    own = TypedDict("Own", {name: Report}, total=False)  # pyright: ignore[reportGeneralTypeIssues]
    return create_model("OwnRound", __base__=Round, accounts=(own, ...))


def observe_round(terms: Terms, message: Round, name: str) -> tuple[Observation, Records | None]:
    """Return exactly what the account would be handed in a backtest.

    Raise ValueError or KeyError for a wrong shape, which the kernels would not notice.
    """
    report, count = message.accounts[name], len(terms.instruments)
    columns = [message.features[feature] for feature in terms.market_features]
    features = np.array(columns, np.float32).reshape(len(columns), count).T.copy()
    quotes = _records(message.quotes, QUOTE, count)
    tick = Tick(message.tick, message.time_ns, quotes, NO_FILL_QUOTES, features)
    held = _records(vars(report), HOLDING, count)
    obs = observe(terms, tick, held["position"], held["shift"], report.budget_left)
    return obs, None if report.outcome is None else _records(report.outcome, OUTCOME, count)


def load_kernels(terms: Terms) -> None:
    """Observe a blank tick, since the first call takes longer than a live tick lasts."""
    count = len(terms.instruments)
    features = np.zeros((count, len(terms.market_features)), np.float32)
    held = np.zeros(count, HOLDING)
    tick = Tick(0, 0, np.ones(count, QUOTE), NO_FILL_QUOTES, features)
    observe(terms, tick, held["position"], held["shift"], 0.0)


def _columns(records: Records) -> dict[str, list[float]]:
    table = records.view(np.float64).reshape(len(records), -1)
    return dict(zip(records.dtype.names or (), table.T.tolist(), strict=True))


def _records(columns: Columns, dtype: Any, count: int) -> Records:
    return np.fromiter(zip(*map(columns.__getitem__, dtype.names), strict=True), dtype, count)
