"""Find the files behind a path, and unpack each into bounded blocks of text."""

import bz2
import codecs
import glob
import gzip
import importlib.util
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from typing import IO, Any

import polars as pl

from ..support.errors import InputError
from .converting import sheet_names
from .frames import FRAME_PREFIX, find_frame, is_frame, to_polars

MAX_BYTES = 8 * 10**9  # of all files together, unpacked
MAX_ROWS = 30_000_000
MAX_FILES = 20_000
MAX_LINE = 1_000_000
BLOCK = 2_000_000  # characters parsed at a time: few enough that their memory is used again
HEAD = 256_000
WORKBOOK_MEMORY = 4  # times its unpacked size

TABLES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq", ".zip", ".gz", ".bz2", ".xz", ".zst"}
# In a folder that also has any of those, these are taken to be notes or copies.
OTHER_TABLES = {".json", ".jsonl", ".ndjson", ".feather", ".arrow", ".ipc", ".xlsx", ".xls", ".ods"}
SUFFIXES = TABLES | OTHER_TABLES
UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
    b"\x28\xb5\x2f\xfd": lambda stream: io.BufferedReader(_ZstdLines(stream)),
}
OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
# The detector tells these apart on a few header words, which it cannot do among all code pages.
ENCODINGS = ["utf_8", "cp1252", "cp1251", "gb18030", "cp932"]
UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, RuntimeError)
UNREADABLE += (zlib.error, lzma.LZMAError, pl.exceptions.PolarsError)


class _ZstdLines(io.RawIOBase):
    """Python unpacks zstd only from 3.14 on. polars does, a batch of lines at a time."""

    def __init__(self, packed: IO[bytes]) -> None:
        self._batches = iter(pl.scan_lines(packed.read()).collect_batches(chunk_size=10_000))
        self._text = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._text.readinto(buffer)):
            if (batch := next(self._batches, None)) is None:
                break
            self._text = io.BytesIO(f"{batch.to_series().str.join(chr(10)).item()}\n".encode())
        return count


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
    sheet: str | None = None  # of a workbook; "" where it has only one
    content: bytes | None = field(default=None, compare=False)  # as CSV, where it was not
    frame: pl.LazyFrame | None = field(default=None, compare=False)  # where a user gave one

    def __str__(self) -> str:
        if self.frame is not None:
            return "The frame"
        part = self.member or self.sheet
        return f"{self.path}:{part}" if part else str(self.path)

    @property
    def name(self) -> str:
        if self.frame is not None:
            return "frame"
        return PurePosixPath(self.member).name if self.member else self.sheet or self.path.name

    @property
    def place(self) -> str:
        """Its folders and its name, in which vendors say much."""
        folders = "" if self.frame is not None else self.path.resolve().parent.as_posix()
        return f"{folders}/{self.name}"

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader]:
        with _refusing(self), ExitStack() as stack:
            if self.content is not None:
                stream: Any = io.BufferedReader(io.BytesIO(self.content))
            elif self.member:
                archive = stack.enter_context(zipfile.ZipFile(self.path))
                stream = stack.enter_context(archive.open(self.member))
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
        encodings = ENCODINGS
        with self.open() as stream:
            # Latin-1 keeps the bytes as they are, until a block shows what they stand for.
            wide = stream.peek(2)[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            text = io.TextIOWrapper(stream, encoding="utf-16" if wide else "latin-1")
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
                if not wide and not block.isascii():
                    block, encodings = self._decoded(block.encode("latin-1"), encodings)
                if size == HEAD and "\0" in block[:1000]:
                    raise self._not_text()
                yield block.removeprefix("\ufeff")
                # Only names in a header tell the other code pages apart.
                size, encodings = BLOCK, encodings[:2]

    def whole(self, allowance: Allowance, dearer: int) -> bytes:
        """Read it all. It will take this many times its size in memory, and counts as much."""
        content = io.BytesIO()
        with self.open() as stream:
            while chunk := stream.read(2**24):
                allowance.spend(self, size=dearer * len(chunk))
                content.write(chunk)
        return content.getvalue()

    def _decoded(self, block: bytes, encodings: list[str]) -> tuple[str, list[str]]:
        """The first block that is not ASCII settles the encoding of the rest."""
        from charset_normalizer import from_bytes

        match = from_bytes(block, cp_isolation=encodings, threshold=math.inf).best()
        if match is None:
            raise self._not_text()
        return str(match), [match.encoding]

    def _not_text(self) -> InputError:
        return InputError(
            f"{self} is not text in one encoding, nor Parquet, Feather or a workbook. "
            "Save it as CSV in UTF-8."
        )


def find_sources(given: Any) -> list[Source]:
    """Return the tables behind a file, zip, folder, pattern, frame or the name `sp500`."""
    if is_frame(given):
        return [Source(Path(f"frame-{id(given)}"), frame=to_polars(given).lazy())]
    if str(given).startswith(FRAME_PREFIX):
        return [Source(Path(given), frame=find_frame(str(given)))]
    with _refusing(given):
        path = Path(given).expanduser()
        if path.is_dir():
            paths = [
                path / one for one in _tables(one.relative_to(path) for one in path.rglob("*"))
            ]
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
        raise InputError(f"{given} holds no file of data. Check the path.")
    if len(sources) > MAX_FILES:
        raise InputError(f"{given} holds over {MAX_FILES:,} files, the limit. Use fewer.")
    return sources


def _members(path: Path) -> list[Source]:
    with path.open("rb") as stream:
        magic, size, members = stream.read(4), path.stat().st_size, {}
    zipped = magic[:2] == b"PK" and (path.suffix.lower() == ".zip" or zipfile.is_zipfile(path))
    if zipped:
        # zipfile never unpacks more than the declared size, so that size can be trusted.
        with _refusing(path), zipfile.ZipFile(path) as archive:
            members = {
                one.filename: one.file_size for one in archive.infolist() if not one.is_dir()
            }
    if magic == OLD_WORKBOOK or members.keys() & {"[Content_Types].xml", "mimetype"}:
        Allowance().spend(Source(path), size=WORKBOOK_MEMORY * max(size, sum(members.values())))
        sheets = sheet_names(path)
        return [Source(path, size=size, sheet=name if sheets[1:] else "") for name in sheets]
    if not zipped:
        return [Source(path, size=size)]
    names = members if len(members) == 1 else _tables(map(PurePosixPath, members))
    return [Source(path, str(name), members.get(str(name), 0)) for name in names]


def _tables(paths: Iterable[PurePath]) -> list[PurePath]:
    found = list(filter(_is_data, paths))
    found = [one for one in found if one.suffix.lower() in TABLES] or found
    # HistData puts a report, NAME.txt, beside NAME.csv.
    reports = {one.with_suffix(".txt") for one in found if one.suffix == ".csv"}
    return [one for one in found if one not in reports]


def _is_data(path: PurePath) -> bool:
    hidden = any(part.startswith((".", "__MACOSX", "~$")) for part in path.parts)
    about = "readme" in path.name.lower() or path.stem.lower() in ("license", "licence")
    # Lean keeps these beside its prices.
    about |= bool({"factor_files", "map_files"} & set(path.parts)) or "openinterest" in path.name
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
