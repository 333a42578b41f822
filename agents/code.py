"""One account's own copy of an agent's code, and the one way to call it."""

import operator
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from ..simulator.settings import Settings
from ..simulator.support.isolation import Scope, call_as_host
from ..simulator.support.plugins import (
    IN_MEMORY,
    describe_failure,
    is_class_reference,
    load_function,
    load_module,
    split_reference,
)
from .built_in import LEARNERS
from .contract import AgentError
from .inheritance import code_settings

if TYPE_CHECKING:
    from .registry import AgentSpec

Result = TypeVar("Result")


class AgentCode:
    """`run` calls the code where it belongs. `call` also turns any failure into an AgentError."""

    def __init__(self, spec: "AgentSpec", settings: Settings) -> None:
        self.name = spec.name
        self.scope: Scope | None = None
        self.run: Callable[..., Any] = call_as_host if spec.kind in LEARNERS else operator.call
        if not spec.is_built_in:
            references = [spec.kind] if is_class_reference(spec.kind) else []
            self.scope = _scope(settings.seed, references, spec.package)
            self.kind = self.scope.load(spec.agent_class)
        else:
            self.kind = spec.agent_class()
            if spec.kind in LEARNERS and (named := code_settings(settings)):
                self.scope = _scope(settings.seed, list(named.values()), None)
        if self.scope:
            self.run = self.scope.call

    def call(self, task: str, method: Callable[..., Result], *arguments: Any) -> Result:
        try:
            return self.run(method, *arguments)
        except (Exception, SystemExit) as error:
            raise self.failure(task, error) from error

    def failure(self, task: str, error: BaseException) -> AgentError:
        verb = "cannot" if task in ("start", "save") else "failed to"
        return AgentError(f"Agent {self.name} {verb} {task}: {describe_failure(error)}.")


def files_of(reference: str) -> list[Path]:
    """Return a user's file, and the other files of theirs that it imports as it loads."""
    scope = _scope(0, [reference], None)
    scope.call(load_module, split_reference(reference)[0])
    return scope.files()


def _scope(seed: int, references: list[str], package: str | None) -> Scope:
    in_memory = [text for text in references if text.startswith(IN_MEMORY)]
    files = [split_reference(text)[0] for text in references if text not in in_memory]
    scope = Scope(seed, [file.resolve().parent for file in files], package)
    scope.adopt([load_function(text) for text in in_memory])
    return scope
