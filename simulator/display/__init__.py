"""What the live page and the report have in common. It loads nothing heavy."""

import colorsys
from collections.abc import Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

from ..support.durations import HOUR
from ..support.text import money

FOLDER = Path(__file__).parent
# Each pair is one hue, on a light page and on a dark one.
PALETTE = (
    ("#2563eb", "#4cc9f0"),
    ("#d97706", "#ffc857"),
    ("#9333ea", "#b794ff"),
    ("#059669", "#3ddc97"),
    ("#c2410c", "#ff8a5c"),
    ("#db2777", "#f472b6"),
    ("#65a30d", "#a3e635"),
    ("#3730a3", "#5b7cfa"),
    ("#78350f", "#c9a27e"),
    ("#0891b2", "#b5f5ec"),
    ("#dc2626", "#ef4444"),
    ("#475569", "#94a3b8"),
    ("#86198f", "#d926d9"),
    ("#14532d", "#16a34a"),
    ("#fb7185", "#fecdd3"),
    ("#38bdf8", "#0e86a8"),
    ("#a39200", "#fff200"),
    ("#a78bfa", "#7c3aed"),
    ("#0f172a", "#ffffff"),
    ("#2dd4bf", "#a67c00"),
)
GOLDEN_TURN = 0.381966
COST_COLOURS = {"spread": "#4f5fd9", "fees": "#7fa2f5", "impact": "#bcc8e0"}
EPOCH = datetime(1970, 1, 1)
LIMITS = {"max_loss": "lost", "max_costs": "paid costs of"}


def colour(index: int, *, dark: bool = False) -> str:
    """Give each account a colour of its own, however many there are."""
    if index < len(PALETTE):
        return PALETTE[index][dark]
    lightness = (0.42, 0.82)[index % 2] if dark else (0.28, 0.55)[index % 2]
    channels = colorsys.hls_to_rgb(index * GOLDEN_TURN % 1, lightness, 0.75)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def is_daily(times_ns: Sequence[int]) -> bool:
    """Say whether consecutive ticks are a day or more apart. A clock change costs an hour."""
    gaps = [after - before for before, after in pairwise(times_ns)]
    return bool(gaps) and min(gaps) >= 23 * HOUR


def time_labels(times_ns: Sequence[int], daily: bool) -> list[str]:
    """Spell ticks' times in UTC, or as dates on daily bars.

    A daily bar is seen at the midnight that ends it. Twelve hours earlier it is the bar's own
    date in UTC, whatever the file's zone.
    """
    moments = [EPOCH + timedelta(microseconds=int(time) // 1_000) for time in times_ns]
    if daily:
        return [(moment - timedelta(hours=12)).date().isoformat() for moment in moments]
    return [moment.isoformat(" ", "milliseconds").removesuffix(".000") for moment in moments]


def describe_halt(reason: str, limit: float | None = None) -> str:
    """Put a halt's code into words that can follow "halted: "."""
    if reason not in LIMITS:
        return "`tickdesk halt` was run" if reason == "operator" else reason.replace("_", " ")
    amount = "its limit" if limit is None else money(limit)
    return f"it {LIMITS[reason]} more than {amount} (risk.{reason})"


def shared_text(name: str) -> str:
    """Return charts.js or tables.css, for a page that holds everything in one file."""
    return (FOLDER / name).read_text("utf-8")
