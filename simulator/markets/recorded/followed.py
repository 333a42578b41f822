"""A text file that another program adds rows to, and that must never change what it has said."""

import json
import os
import time
import zlib
from pathlib import Path
from typing import IO

from ...support.durable import replace_file
from ...support.errors import InputError
from .growing import GrowingText

BLOCK_BYTES = 1 << 20
# What was read is checked again at each change, but for no more than this share of the time.
CHECKING_SHARE = 0.05


class FollowedFile(GrowingText):
    """Hands on whole lines. How much it has read is kept in `record`, to check after a restart."""

    def __init__(self, path: Path, record: Path) -> None:
        if not path.is_file():
            raise InputError(f"--follow needs one text file, and {path} is not one.")
        self.path, self._record = path, record
        self._read, self._checksum, self._last_line = 0, 0, b""
        self._checked: object = None
        self._check_at = 0.0
        self._known = tuple(json.loads(record.read_bytes())) if record.exists() else (0, 0)

    def copy_new(self, into: IO[bytes]) -> bool:
        before = self._read
        try:
            file = self.path.open("rb")
        except OSError as error:
            raise InputError(f"{self.path} can no longer be read: {error.strerror}.") from None
        with file:
            self._check(file)
            file.seek(self._read)
            while block := file.read(BLOCK_BYTES):
                if not self._read and b"\0" in block:
                    raise InputError(f"--follow needs plain UTF-8 text, and {self.path} is not.")
                lines = block[: block.rfind(b"\n") + 1]
                if not lines and len(block) == BLOCK_BYTES:
                    raise InputError(
                        f"{self.path} has a line of over 1 MB. Put a row on each line."
                    )
                if not lines:
                    break
                into.write(lines)
                self._read += len(lines)
                self._checksum = zlib.crc32(lines, self._checksum)
                self._last_line = lines[lines.rfind(b"\n", 0, -1) + 1 :]
                file.seek(self._read)
        return self._read > before

    def note_used(self) -> None:
        if self._read > self._known[0]:
            self._known = self._read, self._checksum
            with replace_file(self._record) as file:
                file.write(json.dumps(self._known).encode())

    def _check(self, file: IO[bytes]) -> None:
        status, (length, checksum) = os.fstat(file.fileno()), self._known
        if status.st_size < max(length, self._read):
            raise self._changed(f"shortened to {status.st_size:,} bytes")
        line = self._last_line
        if os.pread(file.fileno(), len(line), self._read - len(line)) != line:
            raise self._changed("rewritten")
        version = status.st_ino, status.st_size, status.st_mtime_ns
        if version == self._checked or (began := time.monotonic()) < self._check_at:
            return
        found = 0
        for start in range(0, length, BLOCK_BYTES):
            found = zlib.crc32(file.read(min(BLOCK_BYTES, length - start)), found)
        if found != checksum:
            raise self._changed("rewritten")
        self._checked = version
        self._check_at = began + (time.monotonic() - began) / CHECKING_SHARE

    def _changed(self, how: str) -> InputError:
        return InputError(
            f"{self.path} has been {how}, so it is no longer what was traded on. A followed file "
            "may only be added to. Restore it to go on with the run, or start a new one."
        )
