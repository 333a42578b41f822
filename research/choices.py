"""From what a user chose, by dotted key, to the settings of a run."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..agents.inheritance import TERMS_OF_TRADE, brought_choices
from ..agents.registry import AgentSpec, parse_agents
from ..simulator.markets import MARKETS
from ..simulator.settings import Section, Settings, load_settings, validate
from ..simulator.settings.section import Names
from ..simulator.support.names import NAME_PATTERN, check_name
from ..simulator.support.plugins import is_class_reference

DESK_AGENTS = ("q-learning", "dqn", "ppo", "sac", "buy-and-hold", "momentum", "join-best")


class _Shown(Section):
    features: Names


def research_settings(
    choices: Mapping[str, Any], inherited: Iterable[str] = TERMS_OF_TRADE
) -> Settings:
    """With no market chosen, the agents' checkpoints bring the inherited sections."""
    specs = parse_agents(load_settings(choices).agents)
    return load_settings(_with_columns(specs, _brought(specs, choices, inherited) | {**choices}))


def trading_settings(
    run: Path | None,
    choices: Mapping[str, Any],
    tell: Callable[[str], None],
    *,
    guests: bool = False,
) -> Settings:
    """Return the settings for trading: a new run's, or those of the one that `run` holds.

    Guests are agents that others start, so here they need be no more than names.
    """
    texts = load_settings({"agents": choices.get("agents", [])}).agents
    names = [t for t in texts if guests and re.fullmatch(NAME_PATTERN, t) and "." not in t]
    for name in names:
        check_name(name)
    specs = parse_agents(text for text in texts if text not in names)
    choices = {key: value for key, value in choices.items() if key != "agents"}
    if texts:
        choices["agents"] = [*(f"{name}={name}" for name in names), *(s.text() for s in specs)]
    defaults = {} if guests else {"agents": [f"{name}={name}" for name in DESK_AGENTS]}
    if run is None:
        return load_settings(_with_columns(specs, defaults | _brought(specs, choices) | choices))

    from ..simulator.journal.folder import has_journal
    from ..simulator.journal.resuming import settle_settings

    if not has_journal(run):
        choices = _with_columns(specs, _brought(specs, choices) | choices)
    elif "market.features" in choices:
        choices = _with_columns(specs, choices)
    return settle_settings(run, choices, defaults, tell)


def _brought(
    specs: Sequence[AgentSpec], choices: Mapping[str, Any], sections: Iterable[str] = TERMS_OF_TRADE
) -> dict[str, Any]:
    return brought_choices(
        [spec.checkpoint for spec in specs if spec.checkpoint], choices, sections
    )


def _with_columns(specs: Sequence[AgentSpec], choices: dict[str, Any]) -> dict[str, Any]:
    """A column that an agent trades must be read from the file."""
    columns = [spec.column for spec in specs if spec.column]
    market = str(choices.get("market.file") or load_settings(choices).market.name)
    if not columns or market in MARKETS or is_class_reference(market):
        return choices
    # A frame shows all its own columns unless some are chosen.
    given = choices.get("market.features", ["*"] if market.startswith("frame#") else [])
    shown = validate(_Shown, {"features": given}, "market.").features
    return choices | {"market.features": list(dict.fromkeys([*shown, *columns]))}
