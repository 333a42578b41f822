"""The files and folders that a market's settings name."""

import os
from collections.abc import Callable
from typing import Any

from ..settings import Settings
from . import is_path

PATH_KEYS = ("name", "file", "files")


def split_paths(name: str) -> list[str]:
    """Split `a.csv,b.csv`, unless that is itself a file's name."""
    parts = [os.path.expanduser(part.strip()) for part in name.split(",")]
    # A run's settings hold absolute paths, which are gone once its project has been moved.
    are_paths = all(os.path.exists(part) or os.path.isabs(part) for part in parts)
    return parts if are_paths and not os.path.exists(name) else [name]


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def paths_of(settings: Settings) -> list[str]:
    paths: list[str] = []
    with_paths(settings, lambda path: paths.append(path) or path)
    return paths


def with_paths(settings: Settings, place: Callable[[str], str]) -> Settings:
    """Return the settings with each of the market's paths replaced by `place(path)`."""

    def placed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(placed, value))
        if not isinstance(value, str):
            return value
        return ",".join(place(part) if is_path(part) else part for part in split_paths(value))

    market = settings.market.model_dump()
    return settings.changed({f"market.{k}": placed(market[k]) for k in PATH_KEYS if k in market})
