"""Loads a user's code: `file.py:Name`, or `in-memory:Name` for an object from a script."""

import importlib.util
import os
import sys
import sysconfig
import traceback
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from .errors import InputError

Base = TypeVar("Base")
MODULE_PREFIX = "tickdesk_user_"
IN_MEMORY = "in-memory:"

_objects: dict[str, Any] = {}
_files: set[str] = set()


def reference_to(code: Any) -> str:
    """Return text that stands for a class or a function, in this process and its forks."""
    name = getattr(code, "__name__", type(code).__name__).strip("<>")
    reference, number = IN_MEMORY + name, 1
    while _objects.setdefault(reference, code) is not code:
        number += 1
        reference = f"{IN_MEMORY}{name}#{number}"
    return reference


def is_class_reference(text: str) -> bool:
    return text.startswith(IN_MEMORY) or ".py" in (text[-3:], text.rpartition(":")[0][-3:])


def split_reference(reference: str) -> tuple[Path, str]:
    """Return the file and the name in it, which is empty where none was given."""
    file, _, name = (reference, "", "") if reference.endswith(".py") else reference.rpartition(":")
    return Path(file), name


def anchored(reference: str) -> str:
    """Return a reference that means the same from any folder."""
    if reference.startswith(IN_MEMORY):
        return reference
    path, name = split_reference(reference)
    return f"{path.resolve()}:{name}".removesuffix(":")


def was_named(reference: str) -> bool:
    """Whether the user has had this process run that code already."""
    return reference in _objects or str(split_reference(reference)[0].resolve()) in _files


def load_class(reference: str, base: type[Base]) -> type[Base]:
    """The class name may be left out where the file defines just one."""
    return _load(
        reference,
        f"{base.__name__} class",
        lambda value: isinstance(value, type) and issubclass(value, base),
    )


def load_function(reference: str) -> Callable[..., Any]:
    return _load(reference, "function", callable)


def is_library(path: str) -> bool:
    """Whether a file or folder is part of Python or of an installed package."""
    parts = path.split(os.sep)
    installed = "site-packages" in parts or "dist-packages" in parts
    return installed or f"{path}{os.sep}".startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    """Return the standard library's and NumPy's, which `pip --target` may give any name."""
    numpy = importlib.util.find_spec("numpy")
    assert numpy and numpy.origin
    return sysconfig.get_path("stdlib") + os.sep, f"{Path(numpy.origin).parents[1]}{os.sep}"


def describe_failure(error: BaseException) -> str:
    """Say in a line what a user's code raised, and where in that code."""
    ours = str(Path(__file__).parents[2])
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename[0] != "<"]
    theirs = [frame for frame in frames if frame.filename in _files]
    theirs = theirs or [frame for frame in frames if not frame.filename.startswith(ours)]
    place = f" ({Path(theirs[-1].filename).name}, line {theirs[-1].lineno})" if theirs else ""
    if isinstance(error, SystemExit):
        return f"it called exit(), which raises SystemExit{place}"
    kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
    return f"{kind}{str(error).rstrip('.')}{place}"


def _load(reference: str, wanted: str, fits: Callable[[Any], bool]) -> Any:
    if reference.startswith(IN_MEMORY):
        name = reference.removeprefix(IN_MEMORY)
        if reference not in _objects:
            raise InputError(
                f"{name} was defined in a script or notebook, and this process does not have it. "
                "Go on from Python, and pass it again."
            )
        if not fits(_objects[reference]):
            raise InputError(f"{name} is no {wanted}.")
        return _objects[reference]
    path, name = split_reference(reference)
    module = load_module(path)
    offered = {
        key: value
        for key, value in vars(module).items()
        if fits(value) and (key == name or getattr(value, "__module__", "") == module.__name__)
    }
    if name in offered:
        return offered[name]
    if not name and len(offered) == 1:
        return next(iter(offered.values()))
    choices = ", ".join(f"{path}:{key}" for key in offered)
    remedy = f"Write one of: {choices}." if offered else "The file defines none."
    raise InputError(f"{reference} does not name one {wanted}. {remedy}")


def load_module(path: Path) -> ModuleType:
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    path = path.resolve()
    name = f"{MODULE_PREFIX}{zlib.crc32(bytes(path) + path.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    _files.add(str(path))
    # Last on the path: the file finds its neighbours, and they shadow no library.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[name]
        raise InputError(f"{path.name} cannot be loaded: {describe_failure(error)}.") from error
    return module
