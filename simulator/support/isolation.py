"""Keeps agents apart in one process, as separate processes do on the desk.

Each agent's code runs in a Scope, with its own modules, path, environment and global generators.
This guards against accidents, not against code that means harm.
"""

import contextvars
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from .class_state import copied, states_of
from .plugins import is_library
from .process_state import GENERATORS, SURROUNDINGS, State, seed_generators, user_modules

Result = TypeVar("Result")


class _Turns:
    """State that is held by one scope at a time, or by the host (None)."""

    def __init__(self, states: Sequence[State]) -> None:
        self.states = states
        self.holder: Scope | None = None
        self._host_values: list[Any] = []

    def read(self) -> list[Any]:
        return [state.read() for state in self.states]

    def give(self, scope: "Scope | None") -> None:
        if scope is self.holder:
            return
        present = self.read()
        if self.holder:
            self.holder.values[self] = present
            self.holder.swap_class_state(self)
        else:
            self._host_values = present
        self.holder = scope
        wanted = scope.values.get(self, self._host_values) if scope else self._host_values
        for state, old, new in zip(self.states, present, wanted, strict=True):
            if new != old:
                state.write(new)
        if scope:
            scope.swap_class_state(self)


class _Home:
    """The host's working folder. It is held open, since somebody may rename it."""

    def __init__(self) -> None:
        self._path, self._descriptor = "", None

    def note(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._path, self._descriptor = _working_folder(), os.open(".", getattr(os, "O_PATH", 0))

    def come_back(self) -> str | None:
        """Return where the process had gone, if anywhere."""
        there = _working_folder()
        if there == self._path or self._descriptor is None:
            return None
        os.fchdir(self._descriptor)
        self._path = _working_folder()
        return None if there == self._path else there


def _working_folder() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


_surroundings, _generators = _Turns(SURROUNDINGS), _Turns(GENERATORS)
_taking_turns = 0
_in_call = False
_home = _Home()
_private_variables = contextvars.ContextVar("private_variables", default=False)


class Scope:
    """With `folders` or a `package`, the code imports its own modules. Else it has the host's."""

    def __init__(self, seed: int, folders: Sequence[Path], package: str | None) -> None:
        leave()
        self.values: dict[_Turns, list[Any]] = {}
        self._seed = seed
        self._class_states: list[State] = []
        self._class_values: list[Any] = []
        self._moved_to: str | None = None
        self._staying = False
        # NumPy's error handling and the decimal module keep their settings in context variables.
        self._context = contextvars.copy_context()
        if package:
            user_modules.claim(package)
        if not _in_call:
            self.call(self._set_up, folders, bool(folders or package))

    def _set_up(self, folders: Sequence[Path], fresh: bool) -> None:
        seed_generators(self._seed)
        if fresh:
            user_modules.write({})
            # Its neighbours come before any other folder's modules, and after the libraries.
            sys.path[:] = sorted(
                [*map(str, folders), *sys.path], key=lambda entry: not is_library(entry)
            )

    def load(self, loader: Callable[[], Result]) -> Result:
        """Call what imports the code. A torch that this brings in is seeded too."""
        had_torch = "torch" in sys.modules
        loaded = self.call(loader)
        if not had_torch and (torch := sys.modules.get("torch")):
            # A seed that torch draws for itself has 64 bits. One that the code chose is kept.
            self.call(lambda: torch.initial_seed() < 2**32 or torch.manual_seed(self._seed))
        return loaded

    def adopt(self, code: Sequence[Any]) -> None:
        """Take a copy of the state of classes and functions that the host has defined."""
        leave()
        self._class_states = states_of(code, _private_variables.get())
        self._class_values = copied([state.read() for state in self._class_states])

    def swap_class_state(self, turns: _Turns) -> None:
        if turns is _surroundings and self._class_states:
            present = [state.read() for state in self._class_states]
            for state, value in zip(self._class_states, self._class_values, strict=True):
                state.write(value)
            self._class_values = present

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        global _in_call
        if _in_call:
            # An agent that runs other agents keeps them within its own scope.
            return function(*arguments)
        if _surroundings.holder is not self:
            self._take_turn()
        out, errors = sys.stdout, sys.stderr
        _in_call = True
        try:
            if self._moved_to and not self._staying:
                os.chdir(self._moved_to)
            return self._context.run(function, *arguments)
        finally:
            # These go back at once, since the host prints and opens files between calls.
            _in_call, sys.stdout, sys.stderr = False, out, errors
            if not self._staying:
                self._moved_to = _home.come_back()
            if not _taking_turns:
                leave()

    @contextmanager
    def staying(self) -> Iterator[None]:
        """Spare each call the system call that finds the working folder.

        Meanwhile the host must open no file by a relative path, and call no other scope.
        """
        if _in_call:
            yield
            return
        with taking_turns():
            self._take_turn()
            with suppress(OSError):
                os.chdir(self._moved_to or ".")
            self._staying = True
            try:
                yield
            finally:
                self._staying, self._moved_to = False, _home.come_back()

    def _take_turn(self) -> None:
        if not _surroundings.holder:
            _home.note()
        _surroundings.give(self)
        _generators.give(self)

    def random_state(self) -> list[Any]:
        """Return the states of its global generators. torch's is None until that is imported."""
        return self.call(_generators.read)

    def files(self) -> list[Path]:
        """Return the user's files that have been imported here."""
        modules = self.call(user_modules.read).values()
        return [Path(module.__file__) for module in modules if getattr(module, "__file__", None)]


def leave() -> None:
    """Give the process back to the host."""
    if not _in_call:
        _surroundings.give(None)
        _generators.give(None)


def call_as_host(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a built-in learner. It draws from no global generator, so those stay as they are."""
    if _surroundings.holder and not _in_call:
        _surroundings.give(None)
    return function(*arguments)


@contextmanager
def taking_turns() -> Iterator[None]:
    """Let each scope stay until another needs the process, which is far faster than leaving.

    Meanwhile the host must call `leave` before it runs a user's code outside any scope.
    """
    global _taking_turns
    _taking_turns += 1
    try:
        yield
    finally:
        _taking_turns -= 1
        leave()


@contextmanager
def private_variables(wanted: bool = True) -> Iterator[None]:
    """Have a notebook's classes work on copies of the notebook's variables, too."""
    token = _private_variables.set(wanted)
    try:
        yield
    finally:
        _private_variables.reset(token)
