"""Finds a run's data and agents again after its project has been moved."""

import filecmp
import glob
import os
import re
from collections.abc import Callable
from pathlib import Path

from ..markets.paths import paths_of, with_paths
from ..settings import Settings
from ..support.plugins import is_class_reference, split_reference
from .folder import RUNS

# A run's settings hold an agent as NAME=KIND[@CHECKPOINT], with absolute paths.
AGENT_PATH = re.compile(r"(?<=[=@])/.*?(?=@/|$)")


def follow_move(
    earlier: Settings, asked: Settings, run: Path, tell: Callable[[str], None]
) -> tuple[Settings, Settings]:
    """Return the run's settings and those asked for, with the paths that have moved mended.

    A path that the user gives stands in for one that is gone, or for a copy of itself. Whether
    the data is the same is checked against the journal afterwards.
    """
    given = _paths(asked)
    moves: dict[str, str] = {}
    for role, old in _paths(earlier).items():
        new = given.get(role, old)
        if new == old and not _exists(old):
            new = _look_in_project(old, run) or old
        if new != old and _stands_in(old, new):
            moves[old] = new
    for old, new in moves.items():
        tell(f"{_file(old)} is now read from {_file(new)}.")
    return _moved(earlier, moves), _moved(asked, moves)


def _paths(settings: Settings) -> dict[tuple[str, int], str]:
    """Return each path by its owner, which is an account or the market, and its place there."""
    owners = {text.partition("=")[0]: AGENT_PATH.findall(text) for text in settings.agents}
    owners["market"] = paths_of(settings)
    return {(owner, i): path for owner, paths in owners.items() for i, path in enumerate(paths)}


def _moved(settings: Settings, moves: dict[str, str]) -> Settings:
    agents = [AGENT_PATH.sub(lambda old: moves.get(old[0], old[0]), one) for one in settings.agents]
    return with_paths(settings, lambda old: moves.get(old, old)).changed({"agents": agents})


def _look_in_project(old: str, run: Path) -> str | None:
    """Try the longest tail of the old path first, in the run's project and in this folder."""
    beside = Path(os.path.abspath(run)).parent
    project = beside.parent if beside.name == RUNS.name else beside
    parts = Path(old).parts
    places = (
        str(folder.joinpath(*parts[start:]))
        for start in range(1, len(parts))
        for folder in (project, Path.cwd())
    )
    return next(filter(_exists, places), None)


def _stands_in(old: str, new: str) -> bool:
    if old.removeprefix(_file(old)) != new.removeprefix(_file(new)):
        return False
    if not _exists(old):
        return _exists(new)
    files = _file(old), _file(new)
    return all(map(os.path.isfile, files)) and filecmp.cmp(*files, shallow=False)


def _file(path: str) -> str:
    return str(split_reference(path)[0]) if is_class_reference(path) else path


def _exists(path: str) -> bool:
    return os.path.exists(file := _file(path)) or bool(glob.glob(file))
