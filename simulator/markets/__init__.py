"""Finds a market by name, data file, run folder or `file.py:Class`. To add one, add its line."""

import os
import re
from typing import TYPE_CHECKING

from ..journal.folder import JOURNAL_FILE
from ..support.errors import InputError
from ..support.lazy import import_named
from ..support.plugins import is_class_reference, load_class

if TYPE_CHECKING:
    from ..settings import Settings
    from .base import Market

# Modules are named, not imported, so that a process loads only the market that it uses.
MARKETS = {
    "stocks": ".synthetic.stocks:Stocks",
    "signal": ".synthetic.signal:Signal",
    "no-edge": ".synthetic.signal:NoEdge",
    "hidden-liquidity": ".synthetic.signal:HiddenLiquidity",
    "mean-reverting": ".synthetic.mean_reverting:MeanReverting",
    "market-making": ".synthetic.market_making:MarketMaking",
    "liquidation": ".liquidation:Liquidation",
    "sp500": ".recorded.replay:Replay",
}


def find_market(name: str) -> type["Market"]:
    if name in MARKETS:
        place = MARKETS[name]
    elif is_exchange(name):
        raise InputError(
            f"{name} is a live market, which only `tickdesk up` can trade. Save some of it with "
            f"`tickdesk record {name} DIR`, and give DIR as the market."
        )
    elif is_class_reference(name):
        return load_class(name, import_named(".base:Market", __package__))
    elif os.path.exists(os.path.join(name, JOURNAL_FILE)):
        place = ".recorded.run:RecordedRun"
    elif is_path(name) or name.startswith("frame#"):
        place = ".recorded.replay:Replay"
    else:
        raise InputError(
            f"There is no market or file named {name!r}. "
            f"Give a data file, a run, file.py:Class, or one of: {', '.join(MARKETS)}."
        )
    return import_named(place, __package__)


def is_path(name: str) -> bool:
    """Whether a market's name is meant as a file, a folder or a pattern."""
    if name in MARKETS or is_exchange(name):
        return False
    return os.path.exists(name) or any(mark in name for mark in "./*")


def is_exchange(name: str) -> bool:
    """Whether a market's name has the form EXCHANGE:SYMBOLS."""
    return bool(re.match(r"[A-Za-z]{2,}:(?!//)", name)) and not os.path.exists(name)


def is_growing(settings: "Settings") -> bool:
    """Whether the market's ticks are still to come: an exchange's, or a followed file's."""
    return is_exchange(settings.market.name) or settings.desk.follow
