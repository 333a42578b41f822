"""What the supervisor loads once, so that the processes forked from it need not."""

import gc
from importlib import import_module
from typing import Any

from ...simulator.support.lazy import importing


@importing()
def preload(job: dict[str, Any]) -> None:
    """None of it may start a thread, or run a user's code."""
    if job["name"] == "market":
        import_module("..execution.service", __package__)
        _load_kernels()
    elif "agent" in job:
        from ...agents.built_in import BUILT_IN
        from ...agents.registry import AgentSpec

        import_module("..agent_host", __package__)
        kind = job["agent"].partition("=")[2].partition("@")[0]
        if kind in BUILT_IN:
            AgentSpec(job["name"], kind).preload()
    # Else the first collection would still walk over all of it.
    gc.freeze()


def _load_kernels() -> None:
    from ...simulator.core.account import Limits
    from ...simulator.core.order import Order
    from ...simulator.core.venue import Venue
    from ...simulator.markets.feed import Feed
    from ...simulator.settings import load_settings

    feed = Feed(load_settings())
    first, second = feed.ticks(0, 2)
    venue = Venue(feed.terms, Limits(), first)
    venue.accept("sample", Order(venue.open("sample").observe(first).position.copy()))
    venue.settle(second)
