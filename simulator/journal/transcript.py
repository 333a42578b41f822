"""What was traded, kept in memory: the journal's tables for a backtest that has no run."""

from collections import defaultdict
from typing import Any

import numpy as np
import polars as pl

from ..core.ledger import REASONS
from ..core.tape import Tape
from ..core.terms import Terms
from ..support.kernels import Floats, Records, concatenated, in_place
from .schema import FILL_FIELDS
from .tables import named

# Arrays by name, for each tape that was played.
Parts = list[dict[str, Any]]


class Transcript:
    """`play_tape` writes it, from a venue's first tick on. Tables are made when asked for."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._market: Parts = []
        self._accounts: dict[str, Parts] = defaultdict(list)

    def add_ticks(self, first_number: int, tape: Tape) -> None:
        numbers = first_number + np.arange(len(tape))
        mids = tape.quotes["mid"].copy()
        self._market.append({"tick": numbers, "time": tape.times_ns, "mid": mids})

    def add_account(self, name: str, outcomes: Records, fills: Records, counts: Floats) -> None:
        """Take the outcomes of the ticks last added. counts is how many fills each tick gave."""
        decided = np.repeat(self._market[-1]["tick"] - 1, counts)
        pnl, positions = np.empty(len(outcomes)), np.empty(outcomes.shape)
        _pnl_and_positions(outcomes, pnl, positions)
        part = {"pnl": pnl, "held": positions, "fills": fills, "decided": decided}
        self._accounts[name].append(part)

    def table(self, table: str) -> pl.DataFrame:
        """Return `fills`, `equity` or `positions`, as `tables.read_table` does of a journal."""
        accounts = self._accounts.values()
        if table == "fills":
            frames = [_fills(number, parts) for number, parts in enumerate(accounts)]
            frame = pl.concat(frames).sort("tick", maintain_order=True)
        else:
            # Each column broadcasts to [ticks, accounts, instruments].
            columns = {key: _joined(self._market, key)[:, None, None] for key in ("time", "tick")}
            columns["account"] = np.arange(len(accounts), dtype=np.uint32)[:, None]
            if table == "equity":
                pnl = np.stack([_joined(one, "pnl").cumsum() for one in accounts], axis=1)
                columns["equity"] = self._terms.capital + pnl[..., None]
            else:
                columns["position"] = np.stack([_joined(one, "held") for one in accounts], axis=1)
                columns["value"] = columns["position"] * _joined(self._market, "mid")[:, None]
                columns["instrument"] = np.arange(len(self._terms.instruments), dtype=np.uint32)
            cells = map(np.ravel, np.broadcast_arrays(*columns.values()))
            frame = pl.DataFrame(dict(zip(columns, cells, strict=True)))
        return named(frame, table, list(self._accounts), self._terms.instruments)


def _joined(parts: Parts, key: str) -> Any:
    return concatenated([part[key] for part in parts])


def _fills(account: int, parts: Parts) -> pl.DataFrame:
    fills = _joined(parts, "fills")
    columns = {field: fills[field].copy() for field in ("instrument", *FILL_FIELDS)}
    return pl.DataFrame(columns).with_columns(
        time=fills["time_ns"].copy(),
        tick=_joined(parts, "decided"),
        account=np.full(len(fills), account),
        reason=pl.Series(REASONS).gather(fills["reason"].copy()),
    )


@in_place
def _pnl_and_positions(outcomes: Records, pnl: Floats, positions: Floats) -> None:
    for t in range(len(outcomes)):
        pnl[t] = 0.0
        for i in range(outcomes.shape[1]):
            pnl[t] += outcomes[t, i]["pnl"]
            positions[t, i] = outcomes[t, i]["target"] * outcomes[t, i]["largest"]
