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
    return parts if not os.path.exists(name) and all(map(os.path.exists, parts)) else [name]


def absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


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
