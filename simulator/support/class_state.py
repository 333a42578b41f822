"""Where a class from a notebook can keep state, other than on its instances.

Such a class has no file to run again, so each account gets a copy of these values instead.
"""

import copy
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import setitem
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from .plugins import is_library
from .process_state import PACKAGE, State


def states_of(roots: Iterable[Any], with_variables: bool) -> list[State]:
    """Return the classes' attributes and, if asked, the outer variables that the code names."""
    states: dict[object, State] = {}
    waiting = list(roots)
    visited = set()
    while waiting:
        code = waiting.pop()
        if not _is_users(code) or code in visited:
            continue
        visited.add(code)
        if isinstance(code, type):
            states[code] = State(partial(_class_data, code), partial(_set_class_data, code))
            waiting += code.__bases__
            if with_variables:
                waiting += map(_function_of, vars(code).values())
        elif with_variables and isinstance(code, FunctionType):
            for key, state in _variables(code):
                value = state.read()
                if isinstance(value, type | FunctionType):
                    waiting.append(value)
                else:
                    states[key] = state
    return list(states.values())


def copied(values: list[Any]) -> list[Any]:
    """Copy deeply. What cannot be copied, such as a module or an open file, stays shared."""
    memo: dict[int, Any] = {}

    def one(value: Any) -> Any:
        with suppress(Exception):
            return copy.deepcopy(value, memo)
        # The attempt has left half-made copies in the memo.
        memo.clear()
        return {key: one(item) for key, item in value.items()} if type(value) is dict else value

    return list(map(one, values))


def _is_users(code: Any) -> bool:
    if not isinstance(code, type | FunctionType | ModuleType):
        return False
    name = code.__name__ if isinstance(code, ModuleType) else str(code.__module__)
    package = name.partition(".")[0]
    if package == PACKAGE or package in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(name), "__file__", None)
    return name == "__main__" or not is_library(file or "")


def _function_of(member: Any) -> Any:
    return member.fget if isinstance(member, property) else getattr(member, "__func__", member)


def _class_data(kind: type) -> dict[str, Any]:
    return {
        name: value
        for name, value in vars(kind).items()
        if not (name.startswith(("__", "_abc_")) or hasattr(type(value), "__get__"))
    }


def _set_class_data(kind: type, data: dict[str, Any]) -> None:
    for name in _class_data(kind).keys() - data.keys():
        delattr(kind, name)
    for name, value in data.items():
        setattr(kind, name, value)


def _variables(function: FunctionType) -> Iterator[tuple[object, State]]:
    names, outer = set(_names(function.__code__)), function.__globals__
    modules = [outer[name] for name in names & outer.keys() if inspect.ismodule(outer[name])]
    spaces: list[Any] = [outer, *map(vars, filter(_is_users, modules))]
    for space in spaces:
        for name in names & space.keys():
            yield (
                (id(space), name),
                State(partial(space.get, name), partial(setitem, space, name)),
            )
    for cell in function.__closure__ or ():
        # A cell is empty until its variable is first assigned.
        if cell != CellType():
            place = (cell, "cell_contents")
            yield id(cell), State(partial(getattr, *place), partial(setattr, *place))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)
