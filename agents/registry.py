"""What `--agent` accepts: [NAME=]ALGORITHM, BASELINE, CHECKPOINT or file.py:Class[@CHECKPOINT]."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ..simulator.settings import load_settings
from ..simulator.support.errors import InputError
from ..simulator.support.lazy import import_named
from ..simulator.support.names import check_name
from ..simulator.support.plugins import (
    IN_MEMORY,
    anchored,
    is_class_reference,
    load_class,
    split_reference,
    was_named,
)
from .built_in import BUILT_IN
from .checkpoint import Checkpoint, is_checkpoint, read_checkpoint
from .code import AgentCode
from .contract import Agent

ENTRY_POINT_GROUP = "tickdesk.agents"
# Agents that follow a column of the data, by the word before the column's name.
COLUMN_AGENTS = {"column": ".baselines:Column", "weights": ".baselines:WeightsColumn"}


@dataclass(frozen=True)
class AgentSpec:
    """kind is a built-in or installed name, `column:NAME`, `weights:NAME`, or names a class."""

    name: str
    kind: str
    checkpoint: Path | None = None

    @property
    def column(self) -> str | None:
        return _column_of(self.kind)

    @property
    def is_built_in(self) -> bool:
        return self.kind in BUILT_IN or self.column is not None

    @property
    def package(self) -> str | None:
        """The installed package that offers the agent, if one does."""
        if self.is_built_in or is_class_reference(self.kind):
            return None
        return re.split("[.:]", _offered()[self.kind])[0]

    def agent_class(self) -> type[Agent]:
        """Load a user's class through a Runner, which keeps it apart from all other code."""
        if self.kind in BUILT_IN:
            return import_named(BUILT_IN[self.kind], __package__)
        if self.column:
            base = import_named(COLUMN_AGENTS[self.kind.partition(":")[0]], __package__)
            return type(base.__name__, (base,), {"column": self.column})
        if is_class_reference(self.kind):
            return load_class(self.kind, Agent)
        return import_named(_offered()[self.kind], None)

    def preload(self) -> None:
        """Import the libraries that the agent needs, and refuse code that cannot be loaded."""
        AgentCode(self, load_settings())

    def check_holds(self, path: Path, saved: Checkpoint) -> None:
        if saved.agent != self.kind and not is_class_reference(self.kind):
            raise InputError(f"{path} holds a {saved.agent} agent, not a {self.kind}.")

    def text(self) -> str:
        """Return words that mean the same agent from any folder."""
        is_code = is_class_reference(self.kind) and not self.is_built_in
        kind = anchored(self.kind) if is_code else self.kind
        return f"{self.name}={kind}" + (f"@{self.checkpoint.resolve()}" if self.checkpoint else "")


def parse_agent(text: str) -> AgentSpec:
    name, equals, source = text.partition("=")
    if not equals or os.path.isfile(text.partition(":")[0]):
        name, source = None, text
    kind, checkpoint = _split_source(source)
    if name is None:
        name = re.sub(r"[^A-Za-z0-9_.-]+", "-", _own_name(kind, checkpoint)).strip("-_.")[:64]
    check_name(name)
    return AgentSpec(name, kind, checkpoint)


def parse_agents(texts: Iterable[str]) -> list[AgentSpec]:
    specs = [parse_agent(text) for text in texts]
    names = [spec.name.lower() for spec in specs]
    for spec in specs:
        if names.count(spec.name.lower()) > 1:
            raise InputError(f"Two agents are named {spec.name}. Write NAME=AGENT to rename one.")
    return specs


def _own_name(kind: str, checkpoint: Path | None) -> str:
    if checkpoint:
        return checkpoint.stem
    if kind.startswith(IN_MEMORY):
        return kind.removeprefix(IN_MEMORY).partition("#")[0].lower()
    if is_class_reference(kind):
        return split_reference(kind)[0].stem
    return _column_of(kind) or kind


def _column_of(kind: str) -> str | None:
    word, colon, name = kind.partition(":")
    return name if colon and word in COLUMN_AGENTS else None


def _split_source(source: str) -> tuple[str, Path | None]:
    if _is_kind(source):
        return source, None
    for at in re.finditer("@", source):
        if _is_kind(source[: at.start()]):
            return source[: at.start()], Path(source[at.end() :])
    if not os.path.isfile(source):
        _refuse_mistyped(source)
    elif not source.endswith(".pt") and not is_checkpoint(Path(source)):
        raise InputError(
            f"{source} is damaged or is no tickdesk checkpoint. If it holds prices, give it as "
            "the market."
        )
    kind = read_checkpoint(Path(source)).agent
    if kind.startswith(IN_MEMORY) and not was_named(kind):
        raise InputError(
            f"{source} holds the state of a class from a script or notebook. From Python, give "
            f"tickdesk.load({source!r}, THE_CLASS). A command takes file.py:Class@{source}."
        )
    if (is_class_reference(kind) and not kind.startswith(IN_MEMORY)) or not _is_kind(kind):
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
            f"There is no agent {source!r}. Give a checkpoint, file.py:Class, column:NAME, "
            f"weights:NAME, or one of: {', '.join([*BUILT_IN, *_offered()])}."
        )


def _is_kind(text: str) -> bool:
    if (column := _column_of(text)) is not None:
        return bool(column)
    if is_class_reference(text):
        return "@" not in (text if text.startswith(IN_MEMORY) else split_reference(text)[1])
    return text in BUILT_IN or (not os.path.isfile(text) and text in _offered())


def _offered() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
