"""Opens a checkpoint outside any run."""

from pathlib import Path
from typing import Any

from ..simulator.settings import Settings, validate
from ..simulator.support.errors import InputError
from .checkpoint import read_checkpoint
from .contract import Agent
from .registry import AgentSpec, parse_agent
from .runner import Runner


def load(checkpoint: str | Path) -> Agent:
    """Return a checkpoint's agent, frozen, at the costs that it was trained at."""
    spec = parse_agent(f"loaded={checkpoint}")
    if spec.checkpoint is None:
        raise InputError(f"{checkpoint} is no checkpoint. Make one with `tickdesk train`.")
    return frozen_runner(spec, {}).agent


def frozen_runner(spec: AgentSpec, choices: dict[str, Any]) -> Runner:
    """Return the runner of a checkpoint, under the terms that it was trained at."""
    assert spec.checkpoint
    saved = read_checkpoint(spec.checkpoint)
    # The learning settings may name code, so the runner must be the one to judge them.
    settings = validate(Settings, saved.settings | {"learning": {}})
    return Runner(spec, saved.terms, settings.changed(choices))
