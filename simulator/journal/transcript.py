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


class Transcript:
    """`play_tape` writes it, from a venue's first tick on. Tables are made when asked for."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._market: list[tuple[Floats, Floats, Floats]] = []
        self._accounts: dict[str, list[tuple[Floats, Floats, Records, Floats]]] = defaultdict(list)

    def add_ticks(self, first_number: int, tape: Tape) -> None:
        numbers = first_number + np.arange(len(tape))
        self._market.append((numbers, tape.times_ns, tape.quotes["mid"].copy()))

    def add_account(self, name: str, outcomes: Records, fills: Records, counts: Floats) -> None:
        """Take what the ticks last added came to. counts is how many fills each of them gave."""
        decided = np.repeat(self._market[-1][0] - 1, counts)
        pnl, positions = np.empty(len(outcomes)), np.empty(outcomes.shape)
        _pnl_and_positions(outcomes, pnl, positions)
        self._accounts[name].append((pnl, positions, fills, decided))

    def table(self, table: str) -> pl.DataFrame:
        """Return `fills`, `equity` or `positions`, as `tables.read_table` does of a journal."""
        numbers, times = _joined(self._market, 0, 1)
        accounts = self._accounts.values()
        if table == "fills":
            frames = [_fills(number, *_joined(one, 2, 3)) for number, one in enumerate(accounts)]
            frame = pl.concat(map(pl.DataFrame, frames)).sort("tick", maintain_order=True)
        else:
            count = 1 if table == "equity" else len(self._terms.instruments)
            columns = {"time": times[:, None, None], "tick": numbers[:, None, None]}
            columns["account"] = np.arange(len(accounts), dtype=np.uint32)[:, None]
            if table == "equity":
                pnl = np.stack([_joined(one, 0)[0].cumsum() for one in accounts], axis=1)
                columns["equity"] = self._terms.capital + pnl[..., None]
            else:
                columns["position"] = np.stack([_joined(one, 1)[0] for one in accounts], axis=1)
                columns["value"] = columns["position"] * _joined(self._market, 2)[0][:, None]
                columns["instrument"] = np.arange(count, dtype=np.uint32)
            shape = (len(numbers), len(accounts), count)
            frame = pl.DataFrame(
                {key: np.broadcast_to(v, shape).ravel() for key, v in columns.items()}
            )
        return named(frame, table, list(self._accounts), self._terms.instruments)


def _joined(parts: list[Any], *places: int) -> list[Any]:
    return [concatenated([part[place] for part in parts]) for place in places]


def _fills(account: int, fills: Records, ticks: Floats) -> dict[str, Any]:
    columns = {field: fills[field].copy() for field in ("instrument", *FILL_FIELDS)}
    reason = pl.Series(REASONS).gather(fills["reason"].copy())
    numbers = np.full(len(fills), account)
    return columns | {
        "time": fills["time_ns"].copy(),
        "tick": ticks,
        "account": numbers,
        "reason": reason,
    }


@in_place
def _pnl_and_positions(outcomes: Records, pnl: Floats, positions: Floats) -> None:
    for t in range(len(outcomes)):
        pnl[t] = 0.0
        for i in range(outcomes.shape[1]):
            pnl[t] += outcomes[t, i]["pnl"]
            positions[t, i] = outcomes[t, i]["target"] * outcomes[t, i]["largest"]
