"""Random numbers: a stream for each purpose, and a seed for agents that reveals none of them."""

import hashlib
import zlib

import numpy as np

from ..settings import Settings


def random_stream(seed: int, *purposes: str | int) -> np.random.Generator:
    """Return a generator of its own for each purpose, the same in every process."""
    key = [zlib.crc32(str(purpose).encode()) for purpose in purposes]
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))


def for_agents(settings: Settings) -> Settings:
    """Hide the run's seed, or an agent that trains with "its" seed would meet the desk's path."""
    digest = hashlib.sha256(f"agents of {settings.seed}".encode()).digest()
    # Six bytes, since JavaScript reads no larger whole number exactly.
    return settings.changed({"seed": int.from_bytes(digest[:6])})
