"""Read vendors' market data: any supported file becomes a clean, time-ordered `History`."""

from .history import History, Instrument
from .reader import read_history

__all__ = ["History", "Instrument", "read_history"]
