"""Names whatever Python may give as a market, since settings carry only text."""

import os
from collections.abc import Mapping
from typing import Any

from ..support.errors import InputError
from ..support.plugins import reference_to
from ..support.text import described
from .base import Market


def market_choices(market: Any) -> dict[str, Any]:
    """Return the settings that name a market."""
    name, *more = market_names(market)
    return {"market.name": name} | ({"market.files": more} if more else {})


def market_names(market: Any) -> list[str]:
    """Take what `market_name` does, or a list of those."""
    several = isinstance(market, list | tuple) and market
    return [market_name(one) for one in (market if several else [market])]


def market_name(market: Any) -> str:
    """Take a name, a path, a Market class, a frame, or a dictionary of frames by symbol."""
    if isinstance(market, str | os.PathLike):
        return str(os.fsdecode(market))
    if isinstance(market, type) and issubclass(market, Market):
        return reference_to(market)
    from ..files.frames import frame_reference, is_frame, stacked

    if isinstance(market, Mapping) and market and all(map(is_frame, market.values())):
        market = stacked(market)
    if not is_frame(market):
        raise InputError(
            "A market is a name, a path, a pandas or polars frame, a dictionary of frames by "
            f"symbol, or a Market class, not {described(market)}."
        )
    return frame_reference(market)
