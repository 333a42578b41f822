"""Writes a file so that a crash or a full disk leaves the old one whole."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

# What is left running must not fill the disk. A small disk keeps a hundredth free.
RESERVE_BYTES = 10**9


@contextmanager
def replace_file(path: Path) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("w+b") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error.strerror}. Free some space or choose another place."
        ) from None


def check_room(folder: Path) -> None:
    disk = shutil.disk_usage(folder)
    if disk.free < min(RESERVE_BYTES, disk.total / 100):
        raise InputError(
            f"The disk of {folder} has only {disk.free / 1e6:,.0f} MB left, so the run has "
            "stopped. Free some space, then resume it. All that was written is kept."
        )


def check_writable(path: Path, same_kind: Callable[[Path], bool] = lambda _: True) -> None:
    """Refuse a hopeless place before the work that would be saved there.

    A slip such as `--out prices.csv` must not replace the user's data.
    """
    folder = next(parent for parent in path.absolute().parents if os.path.exists(parent))
    if os.path.isdir(path):
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {path}: {folder} is not a writable folder.")
    if path.is_file() and path.stat().st_size and not same_kind(path):
        raise InputError(
            f"{path} exists, and this command did not write it. It was left as it is: "
            "choose another name."
        )
