"""What comes out of the reader."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..support.errors import InputError
from ..support.text import printable

SHOWN_INSTRUMENTS = 20

Floats = NDArray[np.float64]
Times = NDArray[np.int64]  # nanoseconds since 1970, UTC
Columns = dict[str, NDArray[Any]]  # by role


class NoTableError(InputError):
    """A file has no times and prices at all."""


@dataclass(frozen=True, kw_only=True)
class Rows:
    """Arrays with an entry for each time, oldest first. Rows inside have their own times."""

    time: Times

    def between(self, start: int, stop: int) -> Self:
        """Return the rows stamped from start up to, but without, stop."""
        span = slice(*self.time.searchsorted([start, stop]))

        def cut(part: Any) -> Any:
            if isinstance(part, Rows):
                return part.between(start, stop)
            if isinstance(part, dict):
                return {name: cut(values) for name, values in part.items()}
            return part[span] if isinstance(part, np.ndarray) else part

        return replace(self, **cut(vars(self)))

    def followed_by(self, later: Self) -> Self:
        def joined(one: Any, other: Any) -> Any:
            if one is None or other is None:
                return other if one is None else one
            if isinstance(one, Rows):
                return one.followed_by(other)
            if isinstance(one, dict):
                return {name: joined(values, other[name]) for name, values in one.items()}
            return np.concatenate([one, other]) if isinstance(one, np.ndarray) else other

        if not len(self.time):
            inner = {key: part for key, part in vars(self).items() if isinstance(part, Rows)}
            return replace(later, **joined(inner, vars(later)))
        return replace(self, **joined(vars(self), vars(later)))


@dataclass(frozen=True, kw_only=True)
class Events(Rows):
    value: Floats


@dataclass(frozen=True, kw_only=True)
class Trades(Rows):
    """Trades against the visible book."""

    price: Floats
    size: Floats | None = None
    side: Floats | None = None  # 1 where the buyer took, -1 the seller, 0 unknown
    quotes_before: Times | None = None  # how many quotes of the same time come first
    late_ns: int = 0  # how long after the quote that reflects it a trade may come; -1 if never


@dataclass(frozen=True, kw_only=True)
class Depth(Rows):
    levels: Floats  # [rows, (bid, ask), level, (price, size)]; NaN where there is none


@dataclass(frozen=True, kw_only=True)
class Instrument(Rows):
    """One instrument's usable rows, as priced in the file. A bar's time is that of its start."""

    name: str
    price: Floats  # mid, trade or close
    half_spread: Floats | None = None
    end: Times | None = None  # of a bar
    open: Floats | None = None  # this and the next two are NaN where the file gives none
    high: Floats | None = None
    low: Floats | None = None
    volume: Floats | None = None
    bid_size: Floats | None = None
    ask_size: Floats | None = None
    tick_size: Floats | None = None  # NaN where the file gives none
    features: Mapping[str, Floats] = field(default_factory=dict)
    splits: Events | None = None  # new shares for an old one
    dividends: Events | None = None  # cash for a share held into the row of that time
    funding: Events | None = None  # cash for a unit held when that row has ended
    trades: Trades | None = None
    depth: Depth | None = None
    outages: Rows | None = None  # from each until the next row, the data is stale


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class History:
    kind: str  # quotes, book, trades or bars
    instruments: tuple[Instrument, ...]
    rows: int  # data rows, before any was dropped
    span: tuple[int, int]  # earliest and latest time of those rows
    dropped: Mapping[str, int]
    files: tuple[str, ...]
    layout: str
    columns: Mapping[str, str]
    notes: tuple[str, ...]
    zone: str = "UTC"
    fees: tuple[float, float] | None = None  # of a crypto venue, to take and to make, in bp
    # Only resting orders need a book's deeper levels, so they are read when first asked for.
    with_depth: "Callable[[], History] | None" = None

    def __repr__(self) -> str:
        """Return what `inspect` prints."""
        summary, files = self.summary(), self.files
        lines = [
            ("File", files[0] + (f" and {len(files) - 1:,} more" if files[1:] else "")),
            ("Kind", self.kind),
            ("Layout", self.layout),
            ("Columns", ", ".join(f"{role}={name}" for role, name in self.columns.items())),
            ("Rows", f"{self.rows:,}"),
            ("Dropped", describe_counts(self.dropped) or "none"),
            ("From", summary["first_time"]),
            ("To", summary["last_time"]),
        ]
        for name, one in list(summary["instruments"].items())[:SHOWN_INSTRUMENTS]:
            prices = f"{one['first_price']:.10g} to {one['last_price']:.10g}"
            trades = (
                f", {one['trades']:,} trades" if self.kind != "trades" and "trades" in one else ""
            )
            rows = f"{one['usable_rows']:,} usable rows"
            lines.append(("Instrument", f"{name}: {rows}, {prices}{trades}"))
        if more := self.instruments[SHOWN_INSTRUMENTS:]:
            lines.append(("", f"and {len(more):,} more"))
        lines += [("Note", note) for note in self.notes]
        return "\n".join(f"{label:<11}{printable(text)}" for label, text in lines)

    def summary(self) -> dict[str, Any]:
        """Return what `inspect --json` prints."""
        return {
            "kind": self.kind,
            "rows": self.rows,
            "first_time": iso_time(self.span[0]),
            "last_time": iso_time(self.span[1]),
            "first_price": _tidy(min(self.instruments, key=lambda one: one.time[0]).price[0]),
            "last_price": _tidy(max(self.instruments, key=lambda one: one.time[-1]).price[-1]),
            "dropped": dict(self.dropped),
            "instruments": {
                one.name: {
                    "usable_rows": len(one.time),
                    "first_time": iso_time(one.time[0]),
                    "last_time": iso_time(one.time[-1]),
                    "first_price": _tidy(one.price[0]),
                    "last_price": _tidy(one.price[-1]),
                    **{
                        part: len(rows.time)
                        for part in ("trades", "splits", "dividends", "funding")
                        if (rows := getattr(one, part)) is not None
                    },
                }
                for one in self.instruments
            },
            "files": list(self.files),
            "layout": self.layout,
            "columns": dict(self.columns),
            "notes": list(self.notes),
        }


def describe_counts(dropped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)


def iso_time(nanoseconds: int) -> str:
    text = str(np.datetime64(int(nanoseconds), "ns"))
    while text.endswith("000"):
        text = text[:-3]
    return text.rstrip(".") + "Z"


def _tidy(price: float) -> float:
    """Hide the last-bit error of averaging bid and ask, and nothing else."""
    short = float(f"{price:.12g}")
    return short if abs(short - price) <= 2 * np.spacing(abs(price)) else float(price)
