"""Puts together what the page is sent: the board's figures, and the journal's series."""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...simulator.display import COST_COLOURS, is_daily, time_labels
from ...simulator.support.durable import replace_file
from ...simulator.support.errors import InputError
from ..metrics import LEARNER
from .board import Board
from .curves import Curves, Point
from .figures import DeskFigures
from .reader import Reader, connect_read_only
from .series import Choice, Series, account_figures, curves_of

# The journal holds no learner's figures, so the monitor keeps their curves beside it.
CURVES_FILE = "curves.json"
SAVED_CURVES = TypeAdapter(dict[str, list[Point]])
NO_INSTRUMENT = {
    "instrument": 0,
    "prices": [],
    "fills": [],
    "resting": [],
    "markouts": {"ticks": [], "curves": []},
}
NO_JOURNAL = "Prices and fills are in the run's journal,<br>which this monitor cannot read."

SeriesPart = Callable[[Series], dict[str, Any]]


class State:
    """`connect` opens the journal in a run's folder."""

    def __init__(
        self, board: Board, connect: Callable[[Path], sqlite3.Connection] = connect_read_only
    ) -> None:
        self.board, self._connect = board, connect
        self._reader: Reader | None = None
        self._run: str | None = None
        self._turn = asyncio.Lock()

    def follow_run(self) -> None:
        """Call it after a heartbeat, which may be the first of a run."""
        desk = self.board.desk
        if desk is None or desk.run == self._run:
            return
        self._run, self._reader = desk.run, self._reader_of(desk)
        with suppress(OSError, ValueError, KeyError):
            saved = SAVED_CURVES.validate_json(Path(desk.folder, CURVES_FILE).read_bytes())
            earlier = [point for point in saved[desk.run] if point.tick <= desk.tick]
            self.board.curves = Curves(earlier)

    def save_curves(self) -> None:
        """A folder that is read-only, or on another machine, goes without."""
        desk, points = self.board.desk, self.board.curves.points
        if desk and any(figure.key in point.values for point in points for figure in LEARNER):
            with (
                suppress(LookupError, InputError),
                self._reader_of(desk).opened(),
                replace_file(Path(desk.folder, CURVES_FILE)) as file,
            ):
                file.write(SAVED_CURVES.dump_json({desk.run: points}))

    def _reader_of(self, desk: DeskFigures) -> Reader:
        return Reader(partial(self._connect, Path(desk.folder)), desk.run)

    async def instrument(self, choice: Choice) -> dict[str, Any]:
        return await self._read(choice, Series.instrument) or NO_INSTRUMENT

    async def whole(self, choice: Choice) -> dict[str, Any]:
        board = self.board
        view, desk, points = board.view(time.monotonic()), board.desk, list(board.curves.points)
        if desk is None:
            return view
        progress = board.progress
        series = await self._read(choice, Series.whole) or _from_heartbeats(desk, points)
        about = series.pop("desk")
        # One tick does not tell whether its time is a day's end.
        [now] = time_labels([desk.time_ns], about["daily"]) if desk.tick else [None]
        # An exchange's symbol, such as BTC/USD, is no path.
        name = Path(desk.market).name if Path(desk.market).is_absolute() else desk.market
        view["desk"] = desk.model_dump(exclude={"accounts", "latencies", "resting"}) | about
        view["desk"] |= {"name": name, "time": now, "progress": progress}
        view["desk"] |= {"stored": board.stored, "time_ms": desk.time_ns // 10**6}
        for account in view["accounts"]:
            account["notes"][:0] = _halt_notes(account, series["halts"], desk, about["daily"])
        learning = curves_of(points, [figure.key for figure in LEARNER], desk, about["daily"])
        return view | series | {"learning": learning, "cost_colours": COST_COLOURS}

    async def _read(self, choice: Choice, part: SeriesPart) -> dict[str, Any] | None:
        """Read in a thread, so that a slow disk does not hold up heartbeats."""
        reader, desk = self._reader, self.board.desk
        if reader and desk:
            async with self._turn:
                with suppress(LookupError):
                    return await asyncio.to_thread(_from_journal, reader, desk, choice, part)
        return None


def _from_journal(reader: Reader, desk: DeskFigures, choice: Choice, part: SeriesPart) -> Any:
    with reader.opened():
        return part(Series(reader, desk, choice))


def _from_heartbeats(desk: DeskFigures, points: list[Point]) -> dict[str, Any]:
    """Without the journal, curves begin where the monitor did."""
    steps = [(b.time_ns - a.time_ns) // (b.tick - a.tick) for a, b in pairwise(points)]
    daily = bool(steps) and is_daily([0, min(steps)])
    first = points[0].tick if points else desk.tick
    about = {"instruments": [], "first_tick": first, "daily": daily, "no_prices": NO_JOURNAL}
    history = curves_of(points, account_figures(desk), desk, daily)
    return NO_INSTRUMENT | {"desk": about, "history": history, "halts": []}


def _halt_notes(
    account: dict[str, Any], halts: list[dict[str, Any]], desk: DeskFigures, daily: bool
) -> list[str]:
    own = [halt for halt in halts if halt["account"] == account["name"]]
    notes = [halt["text"] + halt["lifted"] for halt in own]
    if (reason := account["halt_reason"]) and all(halt["lifted"] for halt in own):
        # The journal is out of reach, or of format 1, which did not list a limit's halts.
        time_ns = account["halt_time_ns"]
        when = f" on {time_labels([time_ns], daily)[0]}" if time_ns else ""
        notes.append(f"{account['name']} was halted{when}: {desk.describe_halt(reason)}.")
    return notes
