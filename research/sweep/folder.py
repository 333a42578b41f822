"""A sweep's folder: one small file for each finished piece of work."""

import json
from pathlib import Path
from typing import Any

from ...simulator.support.durable import check_writable, replace_file
from ...simulator.support.errors import InputError


class SweepFolder:
    """fingerprint stands for everything that the results depend on, tickdesk's version too."""

    def __init__(self, path: Path, fingerprint: str) -> None:
        self.path = path
        check_writable(path / "sweep.json")
        wanted = {"fingerprint": fingerprint}
        found = self.read("sweep")
        if found is None:
            if path.exists() and any(not one.name.startswith(".") for one in path.iterdir()):
                raise InputError(
                    f"{path} holds other files, and no sweep. Give a new --run folder."
                )
            self.write("sweep", wanted)
        elif found != wanted:
            raise InputError(
                f"{path} holds a sweep with other trials, settings or file contents, or from "
                "another version. Repeat its command to resume it, or give a new --run folder."
            )

    def read(self, name: str) -> dict[str, Any] | None:
        file = self.path / f"{name}.json"
        try:
            return dict(json.loads(file.read_bytes()))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError):
            raise InputError(f"{file} is damaged. Delete it, or give a new --run folder.") from None

    def write(self, name: str, content: dict[str, Any]) -> None:
        with replace_file(self.path / f"{name}.json") as file:
            file.write(json.dumps(content).encode())
