"""One supervised process: starting it, keeping its log, and stopping it."""

import asyncio
import json
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from logging import makeLogRecord
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from ...simulator.journal.folder import RunFolder
from .child_main import REFUSED
from .spawning import spawn

LOG_BYTES = 4 << 20
LONGEST_LINE_BYTES = 1 << 16
STOP_SECONDS = 8.0
POLL_SECONDS = 0.05
# The keys of a job that hold descriptors.
SHARED = ("folder", "listener")


class _RawLog(RotatingFileHandler):
    terminator = ""

    def handleError(self, record: object) -> None:
        """A full disk is for the journal to report."""


class Child:
    """`tell` gets the lines of its log that are meant for the user."""

    def __init__(self, job: dict[str, Any], folder: RunFolder, tell: Callable[[str], None]) -> None:
        self.name: str = job["name"]
        self.job, self._folder, self._tell = job, folder, tell
        self.refusal: str | None = None
        self.pid: int | None = None

    @property
    def log_path(self) -> Path:
        return self._folder.path / "logs" / f"{self.name}.log"

    def start(self, *, fork: bool = False) -> None:
        log_path, self.refusal = self.log_path, None
        with suppress(OSError):
            log_path.parent.mkdir(exist_ok=True)
        job = self.job | {"run": str(self._folder.path), "folder": self._folder.descriptor}
        (stdin, self._lifeline), (output, into) = os.pipe(), os.pipe()
        self.pid = spawn(stdin, into, [job[key] for key in SHARED if key in job], fork=fork)
        os.close(stdin)
        os.close(into)
        # Secrets go by the pipe: arguments and the environment can be seen from outside.
        with suppress(BrokenPipeError), open(self._lifeline, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(job).encode() + b"\n")
        self._ending = asyncio.create_task(self._follow(self.pid, output, log_path))

    async def wait(self) -> int:
        """Return its exit status, which is negative for a signal."""
        return await asyncio.shield(self._ending)

    async def stop(self) -> None:
        if self.pid:
            os.kill(self.pid, signal.SIGTERM)
            await asyncio.wait([self._ending], timeout=STOP_SECONDS)
        if self.pid:
            self._tell(f"{self.name} did not stop within {STOP_SECONDS:g} s, and was killed.")
            self._kill_group(self.pid)
            await self.wait()

    async def _follow(self, pid: int, output: int, log_path: Path) -> int:
        reading = asyncio.create_task(self._read(output, log_path))
        # Polled, because a thread that waited would make the next fork unsafe.
        while not (ended := os.waitpid(pid, os.WNOHANG))[0]:
            await asyncio.sleep(POLL_SECONDS)
        self.pid = None
        self._kill_group(pid)
        os.close(self._lifeline)
        # A grandchild may hold the pipe open.
        await asyncio.wait([reading], timeout=1)
        status = os.waitstatus_to_exitcode(ended[1])
        self.refusal = self.refusal if status == REFUSED else None
        return status

    @staticmethod
    def _kill_group(pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    async def _read(self, output: int, log_path: Path) -> None:
        reader, unfinished = asyncio.StreamReader(), b""
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(output, "rb")
        )
        log = _RawLog(log_path, "a", LOG_BYTES, backupCount=1, encoding="latin-1", delay=True)
        try:
            while chunk := await reader.read(LONGEST_LINE_BYTES):
                log.emit(makeLogRecord({"msg": chunk.decode("latin-1")}))
                *lines, unfinished = (unfinished[-LONGEST_LINE_BYTES:] + chunk).split(b"\n")
                for line in lines:
                    self._pass_on(line)
        finally:
            transport.close()
            with suppress(OSError):
                log.close()

    def _pass_on(self, line: bytes) -> None:
        if not line.startswith(b"{"):
            return
        with suppress(ValueError, KeyError, RecursionError):
            entry = json.loads(line)
            if entry["level"] == "critical":
                self.refusal = str(entry["event"])
            elif entry["level"] in ("warning", "error") or entry.get("notice"):
                self._tell(str(entry["event"]))
