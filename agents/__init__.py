"""The Agent contract, the learners and the baselines."""

from typing import TYPE_CHECKING

from ..simulator.support.lazy import lazy_exports

if TYPE_CHECKING:
    from ..simulator.core.observation import Observation as Observation
    from .contract import Agent as Agent
    from .contract import Decision as Decision
    from .contract import Limit as Limit
    from .contract import Step as Step
    from .loading import load as load

__all__ = ["Agent", "Decision", "Limit", "Observation", "Step", "load"]
__getattr__ = lazy_exports(
    __name__,
    Agent=".contract",
    Decision=".contract",
    Limit=".contract",
    Observation=".contract",
    Step=".contract",
    load=".loading",
)
