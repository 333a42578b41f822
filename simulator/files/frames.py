"""A pandas or polars frame as data, under a name that settings can carry to other processes."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
import threading
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from ..support.errors import InputError
from .words import first_turn

FRAME_PREFIX = "frame#"
FOLDER_VARIABLE = "TICKDESK_FRAMES"  # child processes inherit it
HELD_BYTES = 5 * 10**8  # past this, all but the newest frame are moved to disk

_held: dict[str, pl.DataFrame] = {}
_saving = threading.Lock()


def is_frame(value: object) -> bool:
    """Whether this is a frame or a series. pandas is not imported to find out."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint({"pandas", "polars"})


def frame_reference(frame: Any) -> str:
    """Keep a frame until this process ends, and return its name. Equal frames get one name."""
    table = pl.DataFrame(map(_copied, to_polars(frame)))
    content = (table.schema, table.height, *map(_checksums, table))
    name = FRAME_PREFIX + hashlib.sha256(repr(content).encode()).hexdigest()[:12]
    if name not in _held and sum(one.estimated_size() for one in _held.values()) > HELD_BYTES:
        share_frames()
        _held.clear()
    _held.setdefault(name, table)
    return name


def _copied(column: pl.Series) -> pl.Series:
    """A column may share its memory with an array that the user goes on to change."""
    if column.dtype == pl.String:
        return column
    if not _is_plain(column):
        return pl.concat([column[:1], column[1:]], rechunk=True)
    # NumPy gets large arrays from the system much faster than polars does.
    values = np.concatenate([part.to_numpy() for part in column.to_physical().get_chunks()])
    return pl.Series(column.name, values).cast(column.dtype)


def _checksums(column: pl.Series) -> tuple[int, int]:
    column = first_turn(column) if column.dtype == pl.String else column
    numbers = (column.to_physical() if _is_plain(column) else column.hash()).to_numpy()
    return zlib.crc32(numbers.data), int(numbers.view(np.uint64).sum())


def _is_plain(column: pl.Series) -> bool:
    return column.dtype in (pl.Float64, pl.Int64, pl.Datetime) and not column.has_nulls()


def share_frames() -> None:
    """Save the frames where processes that are started from now on will find them."""
    with _saving:
        if _held and not os.path.isdir(os.environ.get(FOLDER_VARIABLE, "")):
            os.environ[FOLDER_VARIABLE] = folder = tempfile.mkdtemp(prefix="tickdesk-frames-")
            owner = os.getpid()
            atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, True))
        for name, table in list(_held.items()):
            if not (path := _place(name)).exists():
                with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
                    table.write_parquet(partial.name, compression="lz4")
                os.replace(partial.name, path)


def find_frame(name: str) -> pl.LazyFrame:
    if name in _held:
        return _held[name].lazy()
    if FOLDER_VARIABLE not in os.environ or not _place(name).exists():
        raise InputError(
            f"{name} was a data frame, which lasted as long as the Python process that had it. "
            "Give the frame, or a file of it, as the market."
        )
    return pl.scan_parquet(_place(name), glob=False, hive_partitioning=False)


def _place(name: str) -> Path:
    return Path(os.environ[FOLDER_VARIABLE], name.removeprefix(FRAME_PREFIX))


def to_polars(frame: Any) -> pl.DataFrame:
    """Return the frame's plain columns, with a pandas index among them."""
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    elif hasattr(frame, "to_frame"):
        frame = frame.to_frame()
    if not hasattr(frame, "columns"):
        raise InputError(f"A {type(frame).__name__} is no table of prices. Give a DataFrame.")
    if not isinstance(frame, pl.DataFrame):
        frame = _from_pandas(frame)
    if frame.is_empty():
        raise InputError("The frame has no rows. Check how it was filtered.")
    return frame.drop(pl.selectors.object(), pl.selectors.nested())


def stacked(frames: Mapping[Any, Any]) -> pl.DataFrame:
    """Join frames that are given by symbol."""
    tables = [to_polars(one).with_columns(symbol=pl.lit(str(key))) for key, one in frames.items()]
    everywhere = {column for one in tables for column in one.columns}
    for key, one in zip(frames, tables, strict=True):
        if missing := everywhere.difference(one.columns):
            raise InputError(
                f"The frame of {key} lacks the column {min(missing)!r}, which another has. "
                "Give all frames the same columns."
            )
    try:
        return pl.concat((one.select(tables[0].columns) for one in tables), how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        raise InputError("The frames of a dictionary must have times in the same zone.") from None


def _from_pandas(frame: Any) -> pl.DataFrame:
    """polars' own conversion needs pyarrow for text and for times with a zone."""
    columns = [(_label(name), frame.iloc[:, at]) for at, name in enumerate(frame.columns)]
    for level, name in reversed(list(enumerate(frame.index.names))):
        values = frame.index.get_level_values(level).to_series()
        counts_rows = name is None and values.dtype.kind in "iu" and not values.min() > 10**7
        if name is None and not counts_rows:
            # Of (ticker, date), neither need have a name.
            is_word = values.dtype.kind == "O" and str(values.iloc[0])[:1].isalpha()
            name = "symbol" if is_word else "time"
        if not counts_rows and _label(name) not in dict(columns):
            columns.insert(0, (_label(name), values))
    names = [name for name, _ in columns]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"The frame has two columns named {twice!r}. Rename or drop one.")
    return pl.DataFrame([_column(values).alias(name) for name, values in columns])


def _label(name: Any) -> str:
    """Join the levels of yfinance's ("Close", "AAPL")."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _column(values: Any) -> pl.Series:
    if str(values.dtype).startswith("period"):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "M":
        zone = getattr(values.dtype, "tz", None)
        if zone is None:
            return pl.Series(values.to_numpy("datetime64[ns]"))
        times = pl.Series(values.dt.tz_convert(None).to_numpy("datetime64[ns]"))
        named = str(zone) if re.fullmatch(r"\w+(/[-+\w]+)+", str(zone)) else "UTC"
        return times.dt.replace_time_zone("UTC").dt.convert_time_zone(named)
    if values.dtype.kind in "iub" and not values.hasnans:
        return pl.Series(values.to_numpy(bool if values.dtype.kind == "b" else "int64"))
    if values.dtype.kind in "iubf":
        return pl.Series(values.to_numpy("float64", na_value=float("nan")), nan_to_null=True)
    return pl.Series(
        values.astype("string").to_numpy(object, na_value="").tolist(), dtype=pl.String
    )
