"""How per-tick kernels are compiled and cached, and the array types that they share."""

import hashlib
import logging
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self, TypeVar, cast

import numba
import numpy as np
from numba.core import config, event
from numba.core.caching import FunctionCache, InTreeCacheLocator
from numba.core.runtime.nrt import rtsys
from numba.extending import is_jitted
from numpy.typing import NDArray

Floats = NDArray[Any]
Records = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])
PACKAGE = __name__.partition(".")[0]


def kernel(function: Function, counted: bool = True) -> Function:
    """Compile on first use, and cache on disk where there is a place to write."""
    options: Any = {"error_model": "numpy", "forceinline": True, "_nrt": counted}
    compiled: Any = numba.njit(**options)(function)
    if _cache_folder():
        # Only for this call, so that a user's own numba code is cached as they have set it.
        settings: Any = vars(config)
        theirs = settings["CACHE_LOCATOR_CLASSES"]
        settings["CACHE_LOCATOR_CLASSES"] = f"{__name__}.CacheLocator"
        try:
            compiled._cache = _Cache(function)
        finally:
            settings["CACHE_LOCATOR_CLASSES"] = theirs
    return cast(Function, compiled)


def in_place(function: Function) -> Function:
    """Compile a kernel that makes no array, and takes none back from a kernel that does.

    It need not count references to arrays, which would cost more than a small tick's own sums.
    """
    return kernel(function, counted=False)


class _Cache(FunctionCache):
    """numba would set up its whole compiler to load a kernel: a third of a process's start."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


class CacheLocator(InTreeCacheLocator):
    """numba watches only a kernel's own file, so it would go on charging yesterday's costs.

    Here the folder is named after all the code that is compiled into the kernel.
    """

    module: str

    @classmethod
    def from_function(cls, py_func: Any, py_file: str) -> Self:
        locator = cls(py_func, py_file)
        locator.module = py_func.__module__
        return locator

    def get_cache_path(self) -> str:
        return os.path.join(_cache_folder(), _fingerprint(self.module))

    def get_source_stamp(self) -> Any:
        return _fingerprint(self.module)


@cache
def _fingerprint(name: str) -> str:
    """Hash a module's source, the constants that it imports, and the modules of its kernels."""
    module = sys.modules[name]
    digest = hashlib.sha256(Path(module.__file__ or "").read_bytes())
    for key, value in vars(module).items():
        source = value.py_func.__module__ if is_jitted(value) else None
        source = value.__name__ if isinstance(value, ModuleType) else source
        if source and source != name and source.startswith(f"{PACKAGE}."):
            digest.update(_fingerprint(source).encode())
        elif key.isupper() and isinstance(value, int | float | tuple | np.dtype):
            digest.update(repr(value).encode())
    return digest.hexdigest()[:16]


@cache
def _cache_folder() -> str:
    """Return the first place that can be written to, or nothing on a read-only machine."""
    personal = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    beside = str(Path(__file__).with_name("__pycache__"))
    for place in filter(None, (os.environ.get("NUMBA_CACHE_DIR"), beside, personal)):
        folder = os.path.abspath(os.path.join(place, "tickdesk-kernels"))
        with suppress(OSError):
            os.makedirs(folder, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return ""


def record(*fields: str) -> np.dtype[Any]:
    return np.dtype([(field, np.float64) for field in fields])


def blank(count: int, dtype: np.dtype[Any]) -> Records:
    """Return zeroed records. NumPy's own ways go field by field, which is slow for a tick's few."""
    return np.ndarray(count, dtype, bytearray(count * dtype.itemsize))


def copy_of(records: Records) -> Records:
    return np.ndarray(records.shape, records.dtype, bytearray(records.tobytes()))


def concatenated(parts: Sequence[Records]) -> Records:
    """Join arrays of one dtype along their first axis, moving each record whole."""
    whole = np.dtype((np.void, parts[0].itemsize))
    return np.concatenate([part.view(whole) for part in parts]).view(parts[0].dtype)


def direct(compiled: Function, first: Any = None) -> Function:
    """Call a kernel without numba's choice of a signature, which costs more than a small tick.

    It is compiled for arrays of any layout. Every call must give the dtypes that the first gave.
    `first` is the type of the first argument, where that is another kernel.
    """
    entry: Any = None

    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None:
            kinds = (first or loose_type(arguments[0]), *map(loose_type, arguments[1:]))
            entry = cast(Any, compiled).compile(kinds)
        return entry(*arguments)

    return cast(Function, call)


def loose_type(value: Any) -> Any:
    if isinstance(value, tuple):
        return numba.types.Tuple([loose_type(part) for part in value])
    kind: Any = numba.typeof(value)
    return kind.copy(layout="A", readonly=False) if isinstance(value, np.ndarray) else kind


class _Announcer(event.Listener):
    """Logs the first compilation, which would otherwise be a silent wait."""

    said = False

    def on_start(self, event: Any) -> None:
        ours = event.data["dispatcher"].py_func.__module__.startswith(f"{PACKAGE}.")
        if ours and not self.said:
            self.said = True
            logging.getLogger("tickdesk").info("Compiling kernels for their first use.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def is_cached(function: Any) -> bool:
    folder = function.stats.cache_path
    return bool(folder) and any(Path(folder).glob(f"*.{function.__name__}-*.nbi"))
