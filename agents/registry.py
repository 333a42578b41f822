"""What `--agent` accepts: [NAME=]ALGORITHM, BASELINE, CHECKPOINT or file.py:Class[@CHECKPOINT]."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..simulator.settings import by_dotted_key
from ..simulator.support.errors import InputError
from ..simulator.support.lazy import import_named
from ..simulator.support.names import check_name
from ..simulator.support.plugins import is_class_reference, load_class, split_reference
from .built_in import BUILT_IN
from .checkpoint import read_checkpoint
from .contract import Agent

ENTRY_POINT_GROUP = "tickdesk.agents"


@dataclass(frozen=True)
class AgentSpec:
    """kind is an algorithm's name or `file.py:Class`."""

    name: str
    kind: str
    checkpoint: Path | None = None

    def agent_class(self) -> type[Agent]:
        if self.kind in BUILT_IN:
            return import_named(BUILT_IN[self.kind], __package__)
        if is_class_reference(self.kind):
            return load_class(self.kind, Agent)
        return import_named(_offered()[self.kind], None)

    def text(self) -> str:
        """Return words that mean the same agent from any folder."""
        kind = self.kind
        if is_class_reference(kind):
            path, class_name = split_reference(kind)
            kind = f"{path.resolve()}:{class_name}".removesuffix(":")
        return f"{self.name}={kind}" + (f"@{self.checkpoint.resolve()}" if self.checkpoint else "")


def parse_agent(text: str) -> AgentSpec:
    name, equals, source = text.partition("=")
    if not equals or os.path.isfile(text.partition(":")[0]):
        name, source = None, text
    kind, checkpoint = _split_source(source)
    if name is None:
        file = checkpoint or (split_reference(kind)[0] if is_class_reference(kind) else None)
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", file.stem).strip("-_.")[:64] if file else kind
    check_name(name)
    return AgentSpec(name, kind, checkpoint)


def parse_agents(texts: Iterable[str]) -> list[AgentSpec]:
    specs = [parse_agent(text) for text in texts]
    names = [spec.name.lower() for spec in specs]
    for spec in specs:
        if names.count(spec.name.lower()) > 1:
            raise InputError(f"Two agents are named {spec.name}. Write NAME=AGENT to rename one.")
    return specs


def _split_source(source: str) -> tuple[str, Path | None]:
    if _is_kind(source):
        return source, None
    for at in re.finditer("@", source):
        if _is_kind(source[: at.start()]):
            return source[: at.start()], Path(source[at.end() :])
    if not os.path.isfile(source):
        _refuse_mistyped(source)
    kind = read_checkpoint(Path(source)).agent
    if is_class_reference(kind) or not _is_kind(kind):
        raise InputError(
            f"{source} holds the state of {kind}, and a checkpoint never chooses code to run. "
            f"Name the code too: {kind}@{source}"
        )
    return kind, Path(source)


def _refuse_mistyped(source: str) -> None:
    if file := next(filter(os.path.isfile, (f"{source}.py", f"{source}.pt")), None):
        raise InputError(f"There is no agent {source!r}. Name its file in full: {file}")
    if not any(mark in source for mark in "./"):
        raise InputError(
            f"There is no agent {source!r}. Give a checkpoint, file.py:Class, or one of: "
            f"{', '.join([*BUILT_IN, *_offered()])}."
        )


def _is_kind(text: str) -> bool:
    if is_class_reference(text):
        return "@" not in split_reference(text)[1]
    return text in BUILT_IN or (not os.path.isfile(text) and text in _offered())


def _offered() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}


def own_settings(
    specs: Iterable[AgentSpec], choices: Mapping[str, Any], sections: Iterable[str] = ("market",)
) -> dict[str, Any]:
    """Where no market is chosen, return the one that all the checkpoints were trained on."""
    paths = [] if "market.name" in choices else [s.checkpoint for s in specs if s.checkpoint]
    saved = [read_checkpoint(path).settings for path in paths]
    # A checkpoint never chooses code to run, and a market may be code.
    if not saved or any(is_class_reference(str(value)) for value in saved[0]["market"].values()):
        return {}
    if any(one["market"] != saved[0]["market"] for one in saved):
        return {}
    return by_dotted_key({section: saved[0][section] for section in sections})
