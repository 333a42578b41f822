"""Loads a user's class from `file.py:Class`."""

import importlib.util
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from .errors import InputError

Base = TypeVar("Base")
PREFIX = "tickdesk_user_"


def is_class_reference(text: str) -> bool:
    return text.endswith(".py") or text.rpartition(":")[0].endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    """Return the file and the class name, which is empty where none was given."""
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    return Path(file), name


def load_class(reference: str, base: type[Base]) -> type[Base]:
    """The class name may be left out where the file defines just one."""
    path, name = split_reference(reference)
    module = _import(path)
    offered = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base)
        if key == name or value.__module__ == module.__name__
    }
    if name in offered:
        return offered[name]
    if not name and len(offered) == 1:
        return next(iter(offered.values()))
    choices = ", ".join(f"{path}:{key}" for key in offered)
    remedy = f"Write one of: {choices}." if offered else f"Define a subclass of {base.__name__}."
    raise InputError(f"{reference} does not name one {base.__name__} class. {remedy}")


def forget(kind: type) -> None:
    """If the class is from a user's file, have the next `load_class` run that file anew."""
    if kind.__module__.startswith(PREFIX):
        del sys.modules[kind.__module__]


def describe_failure(error: BaseException) -> str:
    """Say in a line what a user's code raised, and where in that code."""
    ours = str(Path(__file__).parents[2])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
    loaded = {m.__file__ for name, m in sys.modules.items() if name.startswith(PREFIX)}
    theirs = [frame for frame in frames if frame.filename in loaded]
    theirs = theirs or [frame for frame in frames if not frame.filename.startswith(ours)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{str(error).rstrip('.')}{place}"


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    path = path.resolve()
    name = f"{PREFIX}{zlib.crc32(bytes(path) + path.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Last on the path: the file finds its neighbours, and they shadow nothing.
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        message = f"{path.name} cannot be loaded: {describe_failure(error)}."
        del sys.modules[name]
        raise InputError(message) from error
    return module
