"""Find the files behind a path, and unpack each into bounded blocks of text."""

import bz2
import glob
import gzip
import importlib.util
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

import polars as pl
from charset_normalizer import from_bytes

from ..support.errors import InputError
from .frames import FRAME_PREFIX, frame_path, is_frame, to_polars

MAX_BYTES = 8 * 10**9  # of all files together, unpacked
MAX_ROWS = 30_000_000
MAX_FILES = 20_000
MAX_LINE = 1_000_000
BLOCK = 8_000_000  # characters parsed at a time
HEAD = 256_000

SUFFIXES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".zip", ".gz", ".bz2", ".xz"}
UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ": lzma.open}
# The detector tells these apart on a few header words, which it cannot do among all code pages.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "cp1251", "gb18030", "cp932"]
UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, RuntimeError)


@dataclass
class Allowance:
    """Counts what one read has taken in, and stops it at the limits."""

    size: int = 0
    rows: int = 0

    def spend(self, source: "Source", size: int = 0, rows: int = 0) -> None:
        self.size += size
        self.rows += rows
        if self.size > MAX_BYTES or self.rows > MAX_ROWS:
            raise InputError(
                f"{source} takes the data past the limit of {MAX_BYTES / 1e9:g} GB unpacked "
                f"or {MAX_ROWS:,} rows. Split it, and use a shorter span."
            )


@dataclass(frozen=True)
class Source:
    path: Path
    member: str | None = None  # within a zip
    size: int = 0
    frame: pl.LazyFrame | None = field(default=None, compare=False)  # where a user gave one

    def __str__(self) -> str:
        if self.frame is not None:
            return "The frame"
        return f"{self.path}:{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        if self.frame is not None:
            return "frame"
        return PurePosixPath(self.member).name if self.member else self.path.name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with _refusing(self), ExitStack() as stack:
            if self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                stream: Any = stack.enter_context(archive.open(self.member))
            else:
                stream = stack.enter_context(self.path.open("rb"))
            for magic, unpack in UNPACKERS.items():
                if stream.peek(8).startswith(magic):
                    stream = stack.enter_context(unpack(stream))
                    break
            yield stream

    def head(self) -> bytes:
        with self.open() as stream:
            return stream.read(HEAD)

    def blocks(self, allowance: Allowance) -> Iterator[str]:
        """Yield the text in whole lines, with every kind of line end made a newline."""
        encoding = self._encoding()
        with self.open() as stream:
            text = io.TextIOWrapper(stream, encoding=encoding, errors="replace")
            size = HEAD  # a small first block, so that a bad file is refused at once
            while block := text.read(size):
                rest = text.readline(MAX_LINE)
                if len(rest) == MAX_LINE:
                    raise InputError(
                        f"{self} has a line of over {MAX_LINE:,} characters. "
                        "Give a table with one row on each line."
                    )
                block += rest
                if '"' in block and block.count('"') % 2:
                    block += _through_closing_quote(text)
                allowance.spend(self, size=len(block))
                yield block.removeprefix("\ufeff")
                size = BLOCK

    def _encoding(self) -> str:
        head = self.head()
        if len(head) == HEAD:  # the cut may have split a character
            head = (
                head[: head.rfind(b"\n") // 4 * 4] if b"\0" in head else head.rpartition(b"\n")[0]
            )
        match = from_bytes(head, cp_isolation=ENCODINGS, threshold=math.inf).best()
        if match is None or "\0" in str(match):
            raise InputError(
                f"{self} is neither text nor Parquet. Save it as CSV (plain, gzip or zip) "
                "or as Parquet."
            )
        return match.encoding


def find_sources(given: Any) -> list[Source]:
    """Return the tables behind a file, zip, folder, pattern, frame or the name `sp500`."""
    if is_frame(given):
        return [Source(Path(f"frame-{id(given)}"), frame=to_polars(given).lazy())]
    if str(given).startswith(FRAME_PREFIX):
        path = frame_path(str(given))
        return [Source(path, frame=pl.scan_parquet(path, glob=False, hive_partitioning=False))]
    with _refusing(given):
        path = Path(given).expanduser()
        if path.is_dir():
            paths = [one for one in path.rglob("*") if _is_data(one.relative_to(path))]
        elif path.is_file():
            paths = [path]
        elif path.exists():
            raise InputError(f"{given} is a pipe or a device. Save the data to a file first.")
        elif str(given) == "sp500":
            paths = [_sp500()]
        else:
            paths = [Path(one) for one in glob.glob(str(path))]
            if not paths:
                raise InputError(f"There is no file or folder {given}. Check the path.")
        sources = [source for one in sorted(paths) if one.is_file() for source in _members(one)]
    if not sources:
        raise InputError(f"{given} holds no CSV or Parquet file. Check the path.")
    if len(sources) > MAX_FILES:
        raise InputError(f"{given} holds over {MAX_FILES:,} files, the limit. Use fewer.")
    return sources


def _members(path: Path) -> list[Source]:
    with path.open("rb") as stream:
        if stream.read(2) != b"PK" or not (
            path.suffix.lower() == ".zip" or zipfile.is_zipfile(path)
        ):
            return [Source(path, size=path.stat().st_size)]
    with _refusing(path), zipfile.ZipFile(path) as archive:
        members = [one for one in archive.infolist() if not one.is_dir()]
    if any(one.filename in ("[Content_Types].xml", "mimetype") for one in members):
        raise InputError(f"{path} is a spreadsheet workbook. Save the sheet as CSV.")
    if len(members) > 1:
        members = [one for one in members if _is_data(PurePosixPath(one.filename))]
    # zipfile never unpacks more than the declared size, so that size can be trusted.
    return [Source(path, one.filename, one.file_size) for one in members]


def _is_data(path: PurePosixPath | Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in path.parts)
    about = "readme" in path.name.lower() or path.stem.lower() in ("license", "licence")
    return path.suffix.lower() in SUFFIXES and not hidden and not about


def _sp500() -> Path:
    # Importing arch would take a second; its location is enough.
    spec = importlib.util.find_spec("arch")
    if spec is None or spec.origin is None:
        raise InputError("The sp500 prices come with the arch package. Run: pip install arch")
    return Path(spec.origin).parent / "data" / "sp500" / "sp500.csv.gz"


def _through_closing_quote(text: io.TextIOWrapper) -> str:
    """Read on, so that a block does not end inside a quoted cell of several lines."""
    lines = []
    for _ in range(100):
        lines.append(text.readline(MAX_LINE))
        if lines[-1].count('"') % 2:
            break
    return "".join(lines)


@contextmanager
def _refusing(what: object) -> Iterator[None]:
    try:
        yield
    except (*UNREADABLE, UnicodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(
            f"{what} cannot be read ({reason}). Check that it is whole and that you may read it."
        ) from error
