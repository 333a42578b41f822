"""Puts together what the page is sent: the board's figures, and the journal's series."""

import asyncio
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path, PurePath
from typing import Any

from pydantic import TypeAdapter

from ...simulator.display import COST_COLOURS, describe_halt, is_daily, time_labels
from ...simulator.journal.folder import JOURNAL_FILE
from ...simulator.support.durable import replace_file
from ...simulator.support.errors import InputError
from ..metrics import LEARNER
from .board import Board
from .curves import Curves, Point
from .figures import DeskFigures
from .reader import Reader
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


class State:
    def __init__(self, board: Board) -> None:
        self.board = board
        self._reader: Reader | None = None
        self._run: str | None = None
        self._turn = asyncio.Lock()

    def follow_run(self) -> None:
        """Call it after a heartbeat, which may be the first of a run."""
        desk = self.board.desk
        if desk is None or desk.run == self._run:
            return
        self._run, self._reader = desk.run, None
        if desk.folder:
            self._reader = Reader(Path(desk.folder, JOURNAL_FILE).absolute(), desk.run)
            with suppress(OSError, ValueError, KeyError):
                saved = SAVED_CURVES.validate_json(Path(desk.folder, CURVES_FILE).read_bytes())
                self.board.curves = Curves(p for p in saved[desk.run] if p.tick <= desk.tick)

    def save_curves(self) -> None:
        """A folder that is read-only, or on another machine, goes without."""
        if self._reader and self._run and self.board.curves.points[1:]:
            with (
                suppress(LookupError, OSError, InputError),
                Reader(self._reader.path, self._run).opened(),
                replace_file(self._reader.path.with_name(CURVES_FILE)) as file,
            ):
                file.write(SAVED_CURVES.dump_json({self._run: self.board.curves.points}))

    async def instrument(self, choice: Choice) -> dict[str, Any]:
        return await self._read(choice, whole=False) or NO_INSTRUMENT

    async def whole(self, choice: Choice) -> dict[str, Any]:
        board = self.board
        view, desk, points = board.view(time.monotonic()), board.desk, list(board.curves.points)
        if desk is None:
            return view
        progress = board.progress
        series = await self._read(choice, whole=True) or _from_heartbeats(desk, points)
        about = series.pop("desk")
        # One tick does not tell whether its time is a day's end.
        [now] = time_labels([desk.time_ns], about["daily"]) if desk.tick else [None]
        view["desk"] = desk.model_dump(exclude={"accounts", "latencies", "resting"}) | about
        view["desk"] |= {"name": PurePath(desk.market).name, "time": now, "progress": progress}
        view["desk"] |= {"stored": board.stored, "time_ms": desk.time_ns // 10**6}
        for account in view["accounts"]:
            account["notes"][:0] = _halt_notes(account, series["halts"], desk)
        learning = curves_of(points, [figure.key for figure in LEARNER], desk, about["daily"])
        return view | series | {"learning": learning, "cost_colours": COST_COLOURS}

    async def _read(self, choice: Choice, *, whole: bool) -> dict[str, Any] | None:
        """Read in a thread, so that a slow disk does not hold up heartbeats."""
        reader, desk = self._reader, self.board.desk
        if reader and desk:
            async with self._turn:
                with suppress(LookupError):
                    return await asyncio.to_thread(_from_journal, reader, desk, choice, whole)
        return None


def _from_journal(reader: Reader, desk: DeskFigures, choice: Choice, whole: bool) -> dict[str, Any]:
    with reader.opened():
        series = Series(reader, desk, choice)
        if not whole:
            return series.instrument()
        about = {
            "instruments": reader.instruments,
            "first_tick": series.first,
            "daily": series.daily,
        }
        return series.instrument() | {
            "desk": about,
            "history": series.history(),
            "halts": series.halts(),
        }


def _from_heartbeats(desk: DeskFigures, points: list[Point]) -> dict[str, Any]:
    """Without the journal, curves begin where the monitor did."""
    steps = [(b.time_ns - a.time_ns) // (b.tick - a.tick) for a, b in pairwise(points)]
    daily = bool(steps) and is_daily([0, min(steps)])
    first = points[0].tick if points else desk.tick
    about = {"instruments": [], "first_tick": first, "daily": daily, "no_prices": NO_JOURNAL}
    history = curves_of(points, account_figures(desk), desk, daily)
    return NO_INSTRUMENT | {"desk": about, "history": history, "halts": []}


def _halt_notes(
    account: dict[str, Any], halts: list[dict[str, Any]], desk: DeskFigures
) -> list[str]:
    own = [halt for halt in halts if halt["account"] == account["name"]]
    notes = [halt["text"] + halt["lifted"] for halt in own]
    if (reason := account["halt_reason"]) and all(halt["lifted"] for halt in own):
        notes.append(
            f"{account['name']} is halted: {describe_halt(reason, desk.limits.get(reason))}."
        )
    return notes
