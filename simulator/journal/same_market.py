"""Refuses to go on with a run whose market no longer gives what the run was traded on."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from ..core.tape import Tick
from ..core.terms import Terms
from ..support.errors import InputError
from .database import Journal

if TYPE_CHECKING:
    from ..markets.feed import Feed


def check_market(journal: Journal, feed: "Feed") -> None:
    """Compare the terms and every tick kept. A synthetic path is judged by its last tick."""
    check_terms(journal, feed.terms)
    last = journal.last_tick
    first = last if feed.terms.synthetic else journal.first_tick
    ticks = feed.ticks(first, last + 1)
    for traded, *_ in journal.rows(first, last + 1):
        check_tick(journal, traded, next(ticks, None))


def check_terms(journal: Journal, terms: Terms) -> None:
    # A market's name is its path, which changes when the project is moved. Format 1 lacks the rest.
    traded, now = (
        one.model_dump(exclude={"market", "has_trades", "zone"}) for one in (journal.terms, terms)
    )
    for key, value in traded.items():
        if now[key] != value:
            raise _refusal(journal, f"{key} was {_brief(value)}, and is now {_brief(now[key])}")


def check_tick(journal: Journal, traded: Tick, tick: Tick | None) -> None:
    if tick is None:
        raise _refusal(journal, f"it is now too short for the run's {journal.last_tick:,} ticks")
    if difference := next(_differences(journal.terms, traded, tick), None):
        raise _refusal(journal, f"at tick {traded.number:,}, {difference}")


def _differences(terms: Terms, traded: Tick, tick: Tick) -> Iterator[str]:
    if tick.time_ns != traded.time_ns:
        yield f"the time was {_moment(traded)}, and is now {_moment(tick)}"
    for label, before, after in _changed_columns(terms, traded, tick):
        for i in np.flatnonzero(before != after):
            name = terms.instruments[i]
            yield f"the {label} of {name} was {before[i]:.12g}, and is now {after[i]:.12g}"


def _changed_columns(
    terms: Terms, traded: Tick, tick: Tick
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for before, after, label in (
        (traded.quotes, tick.quotes, "{}"),
        (traded.fill_quotes, tick.fill_quotes, "{} at the fill"),
    ):
        if before.tobytes() != after.tobytes():
            for field in before.dtype.names or ():
                # Journal format 1 did not keep these.
                if field not in ("bid_size", "ask_size", "tick_size") or before[field].any():
                    yield label.format(field), before[field], after[field]
    if traded.features.tobytes() != tick.features.tobytes():
        yield from zip(terms.market_features, traded.features.T, tick.features.T, strict=True)


def _refusal(journal: Journal, reason: str) -> InputError:
    return InputError(
        f"{journal.terms.market} no longer gives what {journal.run} was traded on: {reason}. "
        "Restore its data, or start a new run."
    )


def _moment(tick: Tick) -> str:
    return str(datetime.fromtimestamp(tick.time_ns / 1e9, UTC))


def _brief(value: object) -> str:
    text = str(value)
    return text if len(text) <= 60 else f"{text[:59]}…"
