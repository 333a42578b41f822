"""Names whatever Python may give as a market, since settings carry only text."""

import os
from typing import Any

from ..support.plugins import reference_to


def market_name(market: Any) -> str:
    """Take a name, a path, a Market class, or a pandas or polars frame."""
    if isinstance(market, str | os.PathLike):
        return os.fsdecode(market)
    if isinstance(market, type):
        return reference_to(market)
    from ..files.frames import frame_reference

    return frame_reference(market)
