"""A simulated trading desk for reinforcement-learning agents. docs/python.md describes this API."""

from typing import TYPE_CHECKING

from .simulator.support.lazy import lazy_exports

if TYPE_CHECKING:
    from .agents import Agent, Decision, Limit, Observation, Step
    from .research.api import backtest, evaluate, inspect, load, open_run, train
    from .research.evaluated import AgentResult, Evaluation
    from .research.results import BacktestResult
    from .research.trained import TrainedAgent
    from .simulator import InputError, Market, make_env

__all__ = [
    "Agent",
    "AgentResult",
    "BacktestResult",
    "Decision",
    "Evaluation",
    "InputError",
    "Limit",
    "Market",
    "Observation",
    "Step",
    "TrainedAgent",
    "backtest",
    "evaluate",
    "inspect",
    "load",
    "make_env",
    "open_run",
    "train",
]
__getattr__ = lazy_exports(
    __name__,
    **dict.fromkeys(("Agent", "Decision", "Limit", "Observation", "Step"), ".agents"),
    **dict.fromkeys(
        ("backtest", "evaluate", "inspect", "load", "open_run", "train"), ".research.api"
    ),
    **dict.fromkeys(("AgentResult", "Evaluation"), ".research.evaluated"),
    **dict.fromkeys(("InputError", "Market", "make_env"), ".simulator"),
    BacktestResult=".research.results",
    TrainedAgent=".research.trained",
)


def __dir__() -> list[str]:
    return __all__
