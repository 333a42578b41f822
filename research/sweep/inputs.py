"""The user's files that a sweep needs, and what they are called on a worker."""

import hashlib
import os
import shutil
from dataclasses import replace
from pathlib import Path

from ...agents.code import files_of
from ...agents.inheritance import code_settings
from ...agents.registry import AgentSpec, parse_agents
from ...simulator.journal.folder import JOURNAL_FILE, has_journal
from ...simulator.markets.paths import absolute, with_paths
from ...simulator.settings import Settings
from ...simulator.support.plugins import is_class_reference, split_reference


class InputFiles:
    """Collects files as it renames them. Shipped, they keep their whole path under one folder."""

    def __init__(self) -> None:
        self.files: set[Path] = set()
        self.shipped = False
        self._found: set[str] = set()

    def agent(self, spec: AgentSpec) -> AgentSpec:
        kind = self._place(spec.kind) if is_class_reference(spec.kind) else spec.kind
        checkpoint = Path(self._place(str(spec.checkpoint))) if spec.checkpoint else None
        return replace(spec, kind=kind, checkpoint=checkpoint)

    def settings(self, settings: Settings) -> Settings:
        baselines = settings.evaluation.baselines
        if baselines:
            specs = map(self.agent, parse_agents(baselines))
            texts = [
                f"{s.name}={s.kind}" + (f"@{s.checkpoint}" if s.checkpoint else "") for s in specs
            ]
            settings = settings.changed({"evaluation.baselines": texts})
        named = {key: self._place(code) for key, code in code_settings(settings).items()}
        return with_paths(settings.changed(named), self._place)

    def size(self) -> int:
        return sum(file.stat().st_size for file in self.files)

    def digests(self) -> list[str]:
        digests = []
        for file in sorted(self.files):
            with file.open("rb") as stream:
                digests.append(hashlib.file_digest(stream, "sha256").hexdigest())
        return digests

    def pack(self, folder: Path) -> None:
        """Copy the files into the folder in which the workers will run."""
        self.shipped = True
        for file in self.files:
            copy = folder / self._rename(str(file))
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    def _place(self, name: str) -> str:
        name = absolute(name)
        if name not in self._found:
            self._found.add(name)
            self.files.update(_files_behind(name))
        return self._rename(name)

    def _rename(self, path: str) -> str:
        return os.path.join("files", *Path(path).parts[1:]) if self.shipped else path


def _files_behind(name: str) -> list[Path]:
    from ...simulator.files.sources import find_sources

    if is_class_reference(name):
        return [split_reference(name)[0], *files_of(name)]
    if os.path.isfile(name):
        return [Path(name)]
    if has_journal(Path(name)):
        return [one for one in Path(name).glob(f"{JOURNAL_FILE}*") if not one.match("*-shm")]
    return [source.path for source in find_sources(name)]
