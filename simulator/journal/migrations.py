"""Shows a journal of format 1 as one of today's, and rewrites it so when it is to be resumed.

Readers get temporary views that hide the old tables, so reading changes no file.
"""

import json
import math
import sqlite3
import struct
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..core.order import Order
from ..core.tape import FILL_QUOTE, QUOTE
from ..core.terms import Terms
from ..support.kernels import Records, record
from .packing import TIME, TOTAL, describe_records, pack_order, pack_tick, unpack_tick
from .schema import FILL_FIELDS, FORMAT, TABLES, checksum

OLD_RECORDS = {
    "quote": record("mid", "half_spread", "variance", "eta", "volume", "closing"),
    "fill_quote": record("mid", "half_spread", "cost_scale"),
}
# For each account: how many arrays of its order follow, then its P&L and exploration spent.
OLD_ENTRY = struct.Struct("<Bdd")
_ROW = "number, market, entries, checksum"
VIEWS = {
    "facts": "SELECT key, upgraded_fact(key, value) AS value FROM main.facts "
    "UNION ALL SELECT 'records', upgraded_fact('records', NULL)",
    "ticks": f"SELECT number, upgraded_row(0, {_ROW}) AS market, "
    f"upgraded_row(1, {_ROW}) AS orders, upgraded_row(2, {_ROW}) AS totals, "
    f"upgraded_row(3, {_ROW}) AS checksum, 0 AS deflated FROM main.ticks",
    "fills": "SELECT tick, account, instrument, 0 AS place, time_ns, 'taken' AS reason, "
    f"{', '.join(FILL_FIELDS)} FROM main.fills",
    "snapshots": "SELECT tick, upgraded_snapshot(state) AS state FROM main.snapshots",
    "events": "SELECT *, NULL AS time_ns, NULL AS reason, NULL AS amount FROM main.events",
}


def show_as_current(database: sqlite3.Connection) -> None:
    [(stored,)] = database.execute("SELECT value FROM facts WHERE key = 'terms'")
    [(first,)] = database.execute("SELECT market FROM ticks ORDER BY number LIMIT 1")
    terms, (first_ns,) = Terms.model_validate_json(stored), TIME.unpack_from(first)
    row = lru_cache(maxsize=1)(lambda *old: _row(terms, *old))
    database.create_function("upgraded_row", 5, lambda column, *old: row(*old)[column])
    database.create_function("upgraded_fact", 2, partial(_fact, terms))
    database.create_function("upgraded_snapshot", 1, lambda state: _snapshot(state, first_ns))
    database.execute("PRAGMA temp_store = MEMORY")
    for table, select in VIEWS.items():
        database.execute(f"CREATE TEMP VIEW {table} AS {select}")


def rewrite(database: sqlite3.Connection) -> None:
    """Turn the views into the tables, whole or not at all."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        for table in VIEWS:
            database.execute(f"CREATE TABLE main.new_{table} {TABLES[table]}")
            database.execute(f"INSERT INTO new_{table} SELECT * FROM temp.{table}")
            database.execute(f"DROP VIEW temp.{table}")
            database.execute(f"DROP TABLE main.{table}")
            database.execute(f"ALTER TABLE new_{table} RENAME TO {table}")
        database.execute(f"PRAGMA user_version = {FORMAT}")


def _fact(terms: Terms, key: str, value: str) -> str:
    if key == "records":
        return json.dumps(describe_records())
    if key != "settings":
        return value
    settings = json.loads(value)
    settings.setdefault("risk", {})["sizing"] = "fixed"
    if not terms.synthetic:
        # Format 1 knew one default fee, whatever a file held.
        settings.setdefault("costs", {})["fee_bps"] = terms.fee_bps
    return json.dumps(settings)


def _snapshot(text: str, first_ns: int) -> str:
    """Format 1 did not note when an account was opened. The first tick kept stands in."""
    state = json.loads(text)
    for account in state["accounts"].values():
        account["opened_ns"] = first_ns
    return json.dumps(state)


def _row(terms: Terms, number: int, market: bytes, entries: bytes, written: int) -> tuple[Any, ...]:
    if checksum(number, market, entries) != written:
        # Passed on with no checksum, so that the reader reports the damage.
        return market, entries, b"", None
    tick = unpack_tick(terms, number, market, OLD_RECORDS)
    quotes, fill_quotes = _widened(tick.quotes, QUOTE), _widened(tick.fill_quotes, FILL_QUOTE)
    count, place, orders, totals = len(terms.instruments), 0, [], []
    while place < len(entries):
        arrays, pnl, spent = OLD_ENTRY.unpack_from(entries, place)
        values = np.frombuffer(entries, np.float64, arrays * count, place + OLD_ENTRY.size)
        order = Order(values[:count], greedy=Order(values[-count:])) if arrays else None
        orders.append(pack_order(order))
        totals.append((pnl, spent, math.nan))
        place += OLD_ENTRY.size + values.nbytes
    market = pack_tick(tick._replace(quotes=quotes, fill_quotes=fill_quotes))
    blobs = market, b"".join(orders), np.array(totals, TOTAL).tobytes()
    return *blobs, checksum(number, *blobs)


def _widened(old: Records, dtype: np.dtype[Any]) -> Records:
    new = np.zeros(old.shape, dtype)
    new[list(old.dtype.names or ())] = old
    return new
