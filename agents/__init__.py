"""The Agent contract, the learners and the baselines."""

from typing import TYPE_CHECKING

from ..simulator.support.lazy import lazy_exports

if TYPE_CHECKING:
    from .contract import Agent, Decision, Limit, Observation, Step
    from .loading import load

__all__ = ["Agent", "Decision", "Limit", "Observation", "Step", "load"]
__getattr__ = lazy_exports(__name__, **dict.fromkeys(__all__, ".contract") | {"load": ".loading"})
