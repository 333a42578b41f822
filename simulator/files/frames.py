"""A pandas or polars frame as data, under a name that settings can carry to other processes."""

import atexit
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import polars as pl

from ..support.errors import InputError

FRAME_PREFIX = "frame#"
FOLDER_VARIABLE = "TICKDESK_FRAMES"  # child processes inherit it


def is_frame(value: object) -> bool:
    """Whether this is a frame or a series. pandas is not imported to find out."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return not libraries.isdisjoint({"pandas", "polars"})


def frame_reference(frame: Any) -> str:
    """Save a frame until this process ends, and return its name. Equal frames get one name."""
    table = to_polars(frame)
    digest = hashlib.sha256(repr(table.schema).encode())
    digest.update(table.hash_rows().to_numpy().tobytes())
    name = FRAME_PREFIX + digest.hexdigest()[:12]
    if not os.path.isdir(os.environ.get(FOLDER_VARIABLE, "")):
        os.environ[FOLDER_VARIABLE] = folder = tempfile.mkdtemp(prefix="tickdesk-frames-")
        owner = os.getpid()
        atexit.register(lambda: os.getpid() == owner and shutil.rmtree(folder, ignore_errors=True))
    if not (path := _place(name)).exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
            table.write_parquet(partial.name, compression="lz4")
        os.replace(partial.name, path)
    return name


def frame_path(name: str) -> Path:
    if FOLDER_VARIABLE not in os.environ or not _place(name).exists():
        raise InputError(
            f"{name} was a data frame, which lasted as long as the Python process that had it. "
            "Give the frame, or a file of it, as the market."
        )
    return _place(name)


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
