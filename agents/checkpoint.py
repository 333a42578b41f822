"""One-file checkpoints: a zip of NumPy arrays and one JSON document. Loading runs no code."""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from ..simulator.core.order import Order
from ..simulator.core.terms import Terms
from ..simulator.settings import Section, Settings
from ..simulator.support.durable import replace_file
from ..simulator.support.errors import InputError
from ..simulator.support.lazy import import_named
from .contract import AgentError

FORMAT = 2
LARGEST_BYTES = 2 << 30

# The first and the last time, in nanoseconds.
Period = tuple[int, int]


class Span(Section):
    """Ticks that an agent has learned from. Rehearsal's synthetic paths never recur."""

    market: str
    synthetic: bool
    seed: int
    first_time_ns: int
    last_time_ns: int


class Place(Section):
    """Where an agent stands in the run that keeps it: the last tick decided, and its order.

    It trades no tick numbered below flat_until, and none in the avoided periods.
    """

    decided: int | None = None
    order: dict[str, Any] | None = None
    midway: bool = False
    flat_until: int = 0
    avoided: list[Period] = Field(default=[])


class Checkpoint(Section):
    """agent is an algorithm's name or `file.py:Class`. settings holds only what was chosen."""

    agent: str
    terms: Terms
    settings: dict[str, Any]
    trained_on: list[Span]
    rehearsed_steps: int
    prepared: bool
    place: Place | None
    random_state: Any
    state: Any


def chosen_settings(settings: Settings) -> dict[str, Any]:
    """Return the settings that an agent learned under, and none of the desk's own."""
    kept = (
        "market",
        "costs",
        "risk",
        "matching",
        "exploration",
        "rehearsal",
        "forecast",
        "learning",
    )
    values = settings.model_dump(mode="json", include={"seed", *kept})
    del values["learning"]["keep_learning"], values["learning"]["overrides"]
    return values


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays: dict[str, Any] = {}
    document = checkpoint.model_dump(exclude={"state", "random_state"}) | {
        "format": FORMAT,
        "random_state": _pack(checkpoint.random_state, arrays),
        "state": _pack(checkpoint.state, arrays),
    }
    arrays["document"] = np.frombuffer(json.dumps(document).encode(), np.uint8)
    with replace_file(path) as file:
        np.savez(file, **arrays)


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"There is no checkpoint {path}. Check the path, or train one.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > LARGEST_BYTES:
                raise InputError(f"{path} unpacks to more than 2 GB, the limit for a checkpoint.")
        with np.load(path, allow_pickle=False) as arrays:
            document = json.loads(arrays["document"].tobytes())
            version = document.pop("format")
            if version > FORMAT:
                raise InputError(
                    f"{path} has checkpoint format {version}, and this tickdesk reads up to "
                    f"{FORMAT}. Upgrade tickdesk."
                )
            if version == 1:
                _migrate_from_1(document, arrays)
            for key in ("state", "random_state"):
                document[key] = _unpack(document[key], arrays)
        return Checkpoint.model_validate(document)
    except InputError:
        raise
    except Exception as error:
        # Damage shows as any of a dozen errors of zipfile, zlib, NumPy, json and pydantic.
        raise InputError(
            f"{path} is damaged or is no tickdesk checkpoint ({type(error).__name__}). "
            "It was left as it is: restore a copy, or train again."
        ) from None


def read_kept(path: Path) -> tuple[Checkpoint, Place]:
    saved = read_checkpoint(path)
    if saved.place is None:
        raise InputError(
            f"{path} was not written by this run. It was left as it is: restore a copy, or move "
            "it away to let the agent start afresh."
        )
    return saved, saved.place


def check_not_ahead(path: Path, place: Place, journal_tick: int) -> None:
    """An agent that was saved at a clean stop can be past its journal only if that is older."""
    if place.decided is not None and place.decided > journal_tick and not place.midway:
        raise InputError(
            f"{path} dates from tick {place.decided:,}, but the journal ends at tick "
            f"{journal_tick:,}, so the agent would trade ticks that it has already learned. "
            "Restore the checkpoints from the same copy as the journal, or move them away to "
            "let the agents learn anew from the journal."
        )


def is_checkpoint(path: Path) -> bool:
    try:
        read_checkpoint(path)
    except InputError:
        return False
    return True


def _migrate_from_1(document: dict[str, Any], members: Any) -> None:
    """Format 1 knew only positions of a fixed size, and kept the place in a member of its own."""
    if not document["terms"]["synthetic"]:
        document["settings"]["risk"]["sizing"] = "fixed"
        # A file's default fee now depends on what it holds.
        document["settings"]["costs"]["fee_bps"] = document["terms"]["fee_bps"]
    document["place"] = None
    if "place.json" in members:
        decided, target, greedy = json.loads(members["place.json"])
        order = target and Order(np.array(target), greedy=Order(np.array(greedy))).to_json()
        document["place"] = {"decided": decided, "order": order}


def _pack(value: Any, arrays: dict[str, Any]) -> Any:
    """Return JSON in which every object is a tag that says what it stands for."""
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list):
        return [_pack(item, arrays) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [_pack(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[_pack(key, arrays), _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return value.item()
    tag = "tensor" if hasattr(value, "detach") else "array"
    array = value.detach().numpy() if tag == "tensor" else value
    if not isinstance(array, np.ndarray) or array.dtype.hasobject:
        raise AgentError(
            f"A checkpoint cannot hold a {type(value).__name__}. Have save_state() return "
            "numbers, text, arrays and tensors, in lists and dictionaries."
        )
    name = f"array_{len(arrays)}"
    arrays[name] = array
    return {tag: name}


def _unpack(value: Any, arrays: Any) -> Any:
    match value:
        case list():
            return [_unpack(item, arrays) for item in value]
        case {"tuple": items}:
            return tuple(_unpack(items, arrays))
        case {"dict": pairs}:
            return dict(_unpack(pairs, arrays))
        case {"array": name}:
            return arrays[name]
        case {"tensor": name}:
            return import_named("torch:from_numpy", None)(arrays[name])
    return value
