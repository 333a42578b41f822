"""One supervised process: starting it, keeping its log, and stopping it."""

import asyncio
import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from logging import makeLogRecord
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import Any

from .child_main import REFUSED

LOG_BYTES = 4 << 20
LONGEST_LINE_BYTES = 1 << 16
STOP_SECONDS = 8.0


class _RawLog(RotatingFileHandler):
    terminator = ""

    def handleError(self, record: object) -> None:
        """A full disk is for the journal to report."""


class Child:
    """`tell` gets the lines of its log that are meant for the user."""

    def __init__(self, job: dict[str, Any], run: Path, tell: Callable[[str], None]) -> None:
        self.name: str = job["name"]
        self.job: dict[str, Any] = job | {"run": str(run)}
        self._tell = tell
        self.log_path = run / "logs" / f"{self.name}.log"
        self.refusal: str | None = None
        self.process: asyncio.subprocess.Process | None = None
        self._reading: asyncio.Task[None] | None = None

    @property
    def pid(self) -> int | None:
        return self.process.pid if self.process and self.process.returncode is None else None

    async def start(self) -> None:
        # A pipe of our own, since asyncio would wait for a grandchild that holds one of its open.
        output, into = os.pipe()
        self.refusal = None
        self.log_path.parent.mkdir(exist_ok=True)
        self.process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", f"{__package__}.child_main"),
            stdin=asyncio.subprocess.PIPE,
            stdout=into,
            stderr=into,
            pass_fds=[self.job["descriptor"]] if "descriptor" in self.job else [],
            # Ctrl-C thus reaches the supervisor alone, which stops the others in order.
            process_group=0,
        )
        os.close(into)
        assert self.process.stdin
        # Secrets go by the pipe: arguments and the environment can be seen from outside.
        self.process.stdin.write(json.dumps(self.job).encode() + b"\n")
        self._reading = asyncio.create_task(self._read(output))

    async def wait(self) -> int:
        assert self.process and self.process.stdin and self._reading
        status = await self.process.wait()
        self._kill_group(self.process.pid)
        self.process.stdin.close()
        await asyncio.wait([self._reading], timeout=1)
        self.refusal = self.refusal if status == REFUSED else None
        return status

    async def stop(self) -> None:
        if not self.process or self.pid is None:
            return
        with suppress(ProcessLookupError):
            self.process.terminate()
        try:
            await asyncio.wait_for(self.process.wait(), STOP_SECONDS)
        except TimeoutError:
            self._tell(f"{self.name} did not stop within {STOP_SECONDS:g} s, and was killed.")
            self._kill_group(self.process.pid)
        await self.wait()

    @staticmethod
    def _kill_group(pid: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    async def _read(self, output: int) -> None:
        reader, unfinished = asyncio.StreamReader(), b""
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(output, "rb")
        )
        log = _RawLog(self.log_path, "a", LOG_BYTES, backupCount=1, encoding="latin-1", delay=True)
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
