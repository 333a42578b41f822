"""Turns the objects that a script hands to the API into the text that settings hold."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.contract import Agent
from ..simulator.files.frames import is_frame
from ..simulator.markets.base import Market
from ..simulator.markets.naming import market_choices, market_name
from ..simulator.settings import by_dotted_key, read_choices
from ..simulator.settings.flags import flag_choices
from ..simulator.support.errors import InputError
from ..simulator.support.plugins import reference_to
from ..simulator.support.text import described
from .trained import TrainedAgent

Place = str | os.PathLike[str]
OneAgent = Place | type[Agent] | TrainedAgent
Agents = OneAgent | list[Any] | tuple[Any, ...] | Mapping[str, Any]
# A name, a path, a pandas or polars frame, a Market class, a list of paths and frames,
# or a dictionary of frames by symbol.
AnyMarket = Any
Choices = Mapping[str, Any]


def choices_of(
    agents: Agents | None,
    market: AnyMarket,
    settings: Choices | None,
    config: Place | None,
    **flags: Any,
) -> dict[str, Any]:
    """Return what the user chose, by dotted key. Keywords win over settings, those over config."""
    if not isinstance(settings, Mapping | None) or not all(map(_is_text, settings or ())):
        raise InputError('settings takes a dictionary, such as {"costs.fee_bps": 1}.')
    choices = read_choices(None if config is None else as_path(config, "config"))
    for key, value in (settings or {}).items():
        choices |= {key: value} if "." in key else by_dotted_key({key: value})
    choices = {key: _plain(value) for key, value in choices.items()}
    if market is not None:
        choices |= market_choices(market)
    if agents is not None:
        choices["agents"] = _agent_texts(agents)
    return choices | flag_choices(**{flag: _plain(value) for flag, value in flags.items()})


def as_path(place: Any, what: str) -> Path:
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"{what} takes a path, not {described(place)}.")
    return Path(place).expanduser()


def agent_text(agent: Any) -> str:
    if isinstance(agent, str | os.PathLike):
        return os.fspath(agent)
    if isinstance(agent, TrainedAgent):
        return agent.spec.text()
    if isinstance(agent, type) and issubclass(agent, Agent):
        return reference_to(agent)
    if isinstance(agent, Agent):
        raise InputError(
            f"Give the class {type(agent).__name__}, not an instance: each account, fold and seed "
            "makes its own. For a checkpoint, give its path."
        )
    raise InputError(
        "An agent is a name, a path, a subclass of tickdesk.Agent or a trained agent, "
        f"not {described(agent)}."
    )


def _agent_texts(agents: Agents) -> list[str]:
    if isinstance(agents, Mapping):
        texts = [f"{name}={_unnamed(agent)}" for name, agent in agents.items()]
    else:
        texts = list(map(agent_text, agents if isinstance(agents, list | tuple) else [agents]))
    if not texts:
        raise InputError('Name at least one agent, such as "momentum".')
    return texts


def _unnamed(agent: Any) -> str:
    text = agent_text(agent)
    return text.partition("=")[2] if isinstance(agent, TrainedAgent) else text


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return str(value) if value.dtype.kind == "M" else value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    is_market = isinstance(value, type) and issubclass(value, Market)
    # pandas has times and intervals of its own, which are no tables.
    is_table = is_frame(value) and hasattr(value, "head")
    return market_name(value) if is_market or is_table or isinstance(value, os.PathLike) else value


def _is_text(value: Any) -> bool:
    return isinstance(value, str)
