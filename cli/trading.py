"""What comes before trading: the settings of a new or resumed run, and compiled kernels."""

import re
from pathlib import Path
from typing import Any

from ..agents.registry import own_settings, parse_agents
from ..simulator.core.risk import quote_charges
from ..simulator.journal.folder import has_journal
from ..simulator.journal.resuming import settle_settings
from ..simulator.settings import Settings, load_settings
from ..simulator.support.kernels import is_cached
from ..simulator.support.names import NAME_PATTERN, check_name
from .output import notice

DESK_AGENTS = ("q-learning", "dqn", "ppo", "sac", "buy-and-hold", "momentum")


def run_settings(run: Path | None, choices: dict[str, Any], *, guests: bool = False) -> Settings:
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
    if not (run and has_journal(run)):
        defaults |= own_settings(specs, choices)
    if run is None:
        return load_settings(defaults | choices)
    return settle_settings(run, choices, defaults, notice)


def compile_kernels() -> None:
    """Else each of a desk's processes would compile them at once, and miss its first tick."""
    if not is_cached(quote_charges):
        from ..research.backtest import Backtest

        brief = {"agents": ["q-learning", "momentum"], "ticks": 20, "rehearsal.steps": 40_000}
        Backtest(load_settings(brief), None, notice).trade(lambda *_: None)
