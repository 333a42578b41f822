"""A run's fills, equity and positions as polars frames, a batch at a time."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import polars as pl

from ..support.kernels import Floats
from .database import Journal
from .playback import Playback
from .schema import FILL_FIELDS

BATCH_ROWS = 100_000
STORED_FILL: dict[str, Any] = (
    dict.fromkeys(("tick", "account", "instrument", "place", "time"), pl.Int64)
    | {"reason": pl.String}
    | dict.fromkeys(FILL_FIELDS, pl.Float64)
)
COLUMNS = {
    "fills": ("time", "tick", "account", "instrument", *FILL_FIELDS, "reason"),
    "equity": ("time", "tick", "account", "equity"),
    "positions": ("time", "tick", "account", "instrument", "position", "value"),
}


def read_table(journal: Journal, table: str) -> pl.DataFrame:
    """table is one of COLUMNS."""
    return pl.concat(batches(journal, table))


def batches(
    journal: Journal, table: str, spell: Callable[[str], str] = str
) -> Iterator[pl.DataFrame]:
    """Yield at least one frame, though it be empty. `spell` may rewrite the instruments' names."""
    numbered = {"fills": _fills, "equity": _equity, "positions": _positions}[table](journal)
    for batch in numbered:
        yield named(batch, table, journal.accounts, [*map(spell, journal.terms.instruments)])


def named(
    numbered: pl.DataFrame, table: str, accounts: Sequence[str], instruments: Sequence[str]
) -> pl.DataFrame:
    """Give times their type, and accounts and instruments their names in place of numbers."""
    names = {"account": accounts, "instrument": instruments}
    return numbered.with_columns(
        pl.col("time").cast(pl.Datetime("ns", "UTC")),
        *(
            pl.Series(column, names[column], pl.String).gather(numbered[column])
            for column in names
            if column in numbered.columns
        ),
    ).select(COLUMNS[table])


def _fills(journal: Journal) -> Iterator[pl.DataFrame]:
    """A fill that takes has its decision's time, and one that rested has its own."""
    rows = journal.database.execute("SELECT * FROM fills ORDER BY 1, 2, 3, 4")
    for batch in _in_batches(rows, BATCH_ROWS):
        yield pl.DataFrame(batch, STORED_FILL, orient="row")


def _equity(journal: Journal) -> Iterator[pl.DataFrame]:
    capital, schema = journal.terms.capital, dict.fromkeys(COLUMNS["equity"][:3], pl.Int64)
    rows = (
        (tick.time_ns, tick.number, account, capital + pnl)
        for tick, _, totals in journal.rows(journal.first_tick, journal.last_tick + 1)
        for account, pnl in enumerate(totals["pnl"].tolist())
    )
    for batch in _in_batches(rows, BATCH_ROWS):
        yield pl.DataFrame(batch, {**schema, "equity": pl.Float64}, orient="row")


def _positions(journal: Journal) -> Iterator[pl.DataFrame]:
    count = len(journal.terms.instruments)
    playback, size = Playback(journal), max(BATCH_ROWS // count, 1)
    venue = playback.venue
    rows = (
        (
            (venue.tick.time_ns, venue.tick.number, number),
            account.position.copy(),
            venue.tick.quotes["mid"],
        )
        for _ in playback
        for number, account in enumerate(venue.accounts.values())
    )
    for batch in _in_batches(rows, size):
        keys, units, mids = (np.array([row[part] for row in batch]) for part in range(3))
        yield _position_rows(keys.astype(np.int64).reshape(-1, 3), units.reshape(-1, count), mids)


def _in_batches(rows: Iterator[Any], size: int) -> Iterator[list[Any]]:
    """The first batch may be empty."""
    yield list(islice(rows, size))
    while batch := list(islice(rows, size)):
        yield batch


def _position_rows(keys: Floats, units: Floats, mids: Floats) -> pl.DataFrame:
    time, tick, account = keys.repeat(units.shape[1], axis=0).T
    instrument = np.tile(np.arange(units.shape[1]), len(units))
    columns = (time, tick, account, instrument, units.ravel(), units.ravel() * mids.ravel())
    return pl.DataFrame(dict(zip(COLUMNS["positions"], columns, strict=True)))
