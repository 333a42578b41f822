"""What comes out of the reader."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.text import printable

SHOWN_INSTRUMENTS = 20

Floats = NDArray[np.float64]
Times = NDArray[np.int64]  # nanoseconds since 1970, UTC


def option(name: str, value: str) -> str:
    """Spell the setting that a message recommends."""
    return f"--set market.{name}{'.' if name == 'columns' else '='}{value}"


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """One instrument's usable rows, oldest first. Arrays are [rows], and finite but for `open`."""

    name: str
    time: Times
    price: Floats  # mid, trade or close
    half_spread: Floats | None = None
    open: Floats | None = None  # a bar's first price; NaN where the file gives none
    shares: Floats | None = None  # what one share of the first row has been split into
    volume: Floats | None = None
    bid_size: Floats | None = None
    ask_size: Floats | None = None
    features: Mapping[str, Floats] = field(default_factory=dict)

    def unsplit(self) -> "Instrument":
        """Restate it in the first row's shares, so that a split is no gain or loss."""
        if (shares := self.shares) is None:
            return self
        opens = None if self.open is None else self.open * shares
        volume = None if self.volume is None else self.volume / shares
        return replace(self, price=self.price * shares, open=opens, volume=volume, shares=None)


@dataclass(frozen=True, kw_only=True)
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

    def describe_dropped(self) -> str:
        return describe_counts(self.dropped)

    def __repr__(self) -> str:
        """Return what `inspect` prints."""
        summary, files = self.summary(), self.files
        lines = [
            ("File", files[0] + (f" and {len(files) - 1:,} more" if files[1:] else "")),
            ("Kind", self.kind),
            ("Layout", self.layout),
            ("Columns", ", ".join(f"{role}={name}" for role, name in self.columns.items())),
            ("Rows", f"{self.rows:,}"),
            ("Dropped", self.describe_dropped() or "none"),
            ("From", summary["first_time"]),
            ("To", summary["last_time"]),
        ]
        for name, one in list(summary["instruments"].items())[:SHOWN_INSTRUMENTS]:
            prices = f"{one['first_price']:.10g} to {one['last_price']:.10g}"
            lines.append(("Instrument", f"{name}: {one['usable_rows']:,} usable rows, {prices}"))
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
    return short if abs(short - price) <= 2 * np.spacing(price) else float(price)
