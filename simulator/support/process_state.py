"""What a process has only one of, and a user's code may change. Each can be read and put back."""

import ctypes
import os
import random
import sys
import warnings
from collections.abc import Callable, Iterable
from importlib.machinery import ExtensionFileLoader
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.random import mtrand

from .plugins import MODULE_PREFIX, is_library

PACKAGE = __name__.partition(".")[0]
# 624 words, and the place in them.
MERSENNE_BYTES = 625 * 4


class State(NamedTuple):
    """`read` returns a value that can be compared, and that later changes leave alone."""

    read: Callable[[], Any]
    write: Callable[[Any], object]


class UserModules:
    """The modules in sys.modules that belong to no library."""

    def __init__(self) -> None:
        # Installed packages that offer agents count as users' code.
        self.claimed: set[str] = set()
        self._libraries: set[str] = set()
        self._names: list[str] = []

    def claim(self, package: str) -> None:
        self.claimed.add(package)
        self._libraries.clear()

    def read(self) -> dict[str, Any]:
        if len(sys.modules) != len(self._libraries) + len(self._names):
            self._libraries &= sys.modules.keys()
            self._sort(sys.modules.keys() - self._libraries)
        return {name: sys.modules[name] for name in self._names if name in sys.modules}

    def write(self, modules: dict[str, Any]) -> None:
        for name in self._names:
            sys.modules.pop(name, None)
        sys.modules.update(modules)
        self._names = list(modules)

    def _sort(self, names: Iterable[str]) -> None:
        packages = {name: name.partition(".")[0] for name in names}
        # Compiled code cannot be loaded twice, so a package that has any is shared.
        compiled = {
            package
            for name, package in packages.items()
            if isinstance(_attributes(name).get("__loader__"), ExtensionFileLoader)
        }
        own = set(filter(self._is_users, set(packages.values()) - compiled - self._libraries))
        self._names = [name for name, package in packages.items() if package in own]
        self._libraries |= packages.keys() - self._names

    def _is_users(self, package: str) -> bool:
        if package in self.claimed or package.startswith(MODULE_PREFIX):
            return True
        found = _attributes(package)
        place = found.get("__file__") or next(iter(found.get("__path__", ())), None)
        shared = package in (PACKAGE, "__main__", "__mp_main__")
        return isinstance(place, str) and not (shared or is_library(place))


class NumpyGenerator:
    """NumPy takes 40 µs to hand over its state, so ask only when the raw bytes have changed."""

    def __init__(self) -> None:
        self._raw, self._state = b"", {}

    def read(self) -> Any:
        source = mtrand.get_bit_generator()
        if not isinstance(source, np.random.MT19937):
            return source, np.random.get_state(legacy=False)
        raw = ctypes.string_at(source.ctypes.state_address, MERSENNE_BYTES)
        if raw != self._raw or self._state["has_gauss"]:
            state: Any = np.random.get_state(legacy=False)
            state["state"]["key"] = state["state"]["key"].tolist()
            self._raw, self._state = raw, state
        return source, self._state

    def write(self, value: Any) -> None:
        mtrand.set_bit_generator(value[0])
        np.random.set_state(value[1])
        self._raw = b""


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)


def _attributes(module: str) -> dict[str, Any]:
    # Not getattr, which would set a lazy module importing.
    return getattr(sys.modules.get(module), "__dict__", {})


def _write_path(path: list[str]) -> None:
    sys.path[:] = path


def _write_environment(values: dict[bytes, bytes]) -> None:
    for key in os.environb.keys() - values.keys():
        del os.environb[key]
    os.environb.update(values)


def _write_filters(filters: list[Any]) -> None:
    warnings.resetwarnings()
    cast(list[Any], warnings.filters).extend(filters)


def _read_torch_modes() -> Any:
    torch = sys.modules.get("torch")
    return torch and (torch.is_grad_enabled(), torch.get_default_dtype(), torch.get_num_threads())


def _write_torch_modes(modes: Any) -> None:
    torch = sys.modules["torch"]
    gradients, dtype, threads = modes or (True, torch.float32, 1)
    torch.set_grad_enabled(gradients)
    torch.set_default_dtype(dtype)
    if threads != torch.get_num_threads():
        torch.set_num_threads(threads)


def _read_torch_generator() -> bytes | None:
    torch = sys.modules.get("torch")
    return torch and torch.get_rng_state().numpy().tobytes()


def _write_torch_generator(state: bytes | None) -> None:
    torch = sys.modules["torch"]
    if state is None:
        torch.default_generator.seed()
    else:
        torch.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))


user_modules, _numpy = UserModules(), NumpyGenerator()
SURROUNDINGS = (
    State(user_modules.read, user_modules.write),
    State(lambda: sys.path.copy(), _write_path),
    # The mapping's own copy() decodes every entry, and takes a hundred times as long.
    State(vars(os.environ)["_data"].copy, _write_environment),
    State(lambda: list(warnings.filters), _write_filters),
    State(_read_torch_modes, _write_torch_modes),
)
GENERATORS = (
    State(random.getstate, random.setstate),
    State(_numpy.read, _numpy.write),
    State(_read_torch_generator, _write_torch_generator),
)
