"""How per-tick kernels are compiled, and the array types that they share."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

Floats = NDArray[Any]
Records = NDArray[Any]
# The files whose kernels and constants are compiled into those of other files.
SHARED_KERNELS = ("costs.py", "ledger.py", "observation.py")
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk."""
    _drop_stale_cache(Path(function.__code__.co_filename))
    return cast(Function, numba.njit(cache=True, error_model="numpy", forceinline=True)(function))


@cache
def _drop_stale_cache(source: Path) -> None:
    """numba watches only a kernel's own file, so it would go on charging yesterday's costs."""
    for index in source.with_name("__pycache__").glob(f"{source.stem}.*.nbi"):
        # Another process may be doing the same.
        with suppress(OSError):
            if index.stat().st_mtime < _shared_kernels_changed():
                index.unlink()


@cache
def _shared_kernels_changed() -> float:
    return max(Path(__file__).with_name(name).stat().st_mtime for name in SHARED_KERNELS)


def record(*fields: str) -> np.dtype[Any]:
    return np.dtype([(field, np.float64) for field in fields])


class _Announcer(event.Listener):
    """Logs the first compilation, which would otherwise be a silent wait."""

    said = False

    def on_start(self, event: Any) -> None:
        ours = event.data["dispatcher"].py_func.__module__.startswith("tickdesk.")
        if ours and not self.said:
            self.said = True
            logging.getLogger("tickdesk").info("Compiling kernels for their first use.")

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def is_cached(function: Any) -> bool:
    return any(Path(function.stats.cache_path).glob(f"*.{function.__name__}-*.nbi"))
