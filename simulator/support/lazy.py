"""Lets a process import only what it uses."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any


@contextmanager
def importing() -> Iterator[None]:
    """Pause the garbage collector, which would walk again and again over objects that all stay."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@importing()
def import_named(place: str, package: str | None) -> Any:
    """Return what `module:attribute` names."""
    module, _, attribute = place.partition(":")
    return getattr(import_module(module, package), attribute)


def lazy_exports(package: str, **modules: str) -> Callable[[str], Any]:
    """Return a package's `__getattr__`, which imports each name from its module on first use."""

    def export(name: str) -> Any:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_named(f"{modules[name]}:{name}", package)

    return export
