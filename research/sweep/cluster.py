"""Runs a sweep's jobs on the user's Ray cluster."""

import importlib.util
import itertools
import logging
import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import requires
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...simulator.support.errors import InputError
from .inputs import InputFiles
from .workers import DIED, RETRIES, Job, Workers

MOST_QUEUED = 2_048
# Ray takes a working folder of up to 512 MiB.
LARGEST_SHIPMENT = 500 * 10**6
CONNECT_SECONDS = 10
# Ray reads these when it is imported. Despite its name the first holds on Linux too: without
# it, Ray binds to the address that leads to a public name server.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        pinned = next(text for text in requires("tickdesk") or () if text.startswith("ray"))
        raise InputError(
            "--address needs Ray, which is an optional extra. Add it with: "
            f"pip install '{pinned.partition(';')[0]}'"
        )


@contextmanager
def cluster_workers(address: str, inputs: InputFiles) -> Iterator[Workers]:
    if address != "auto" and _reach(address) in ("127.0.0.1", "::1"):
        os.environ.update(LOOPBACK)
    import ray

    with tempfile.TemporaryDirectory(prefix="tickdesk-") as folder:
        if inputs.files and inputs.size() <= LARGEST_SHIPMENT:
            inputs.pack(Path(folder))
        files = {"working_dir": folder} if inputs.shipped else None
        try:
            ray.init(address, runtime_env=files, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            raise InputError(f"Ray could not join {address}: {_last_line(error)}") from None
        try:
            yield _run
        finally:
            ray.shutdown()


def _reach(address: str) -> str:
    """Return the host that answers there. Ray itself would go on trying for minutes."""
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if not place.hostname or not place.port:
            raise ValueError("it needs the form HOST:PORT")
        with socket.create_connection((place.hostname, place.port), CONNECT_SECONDS) as connection:
            return connection.getpeername()[0]
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Ray cluster answers at {address} ({error}). Check --address, or leave it out "
            "to use this machine's cores."
        ) from None


def _run(jobs: Iterable[Job]) -> Iterator[tuple[Any, Any]]:
    """Ray runs a job again elsewhere when its worker or its node is lost."""
    import ray
    from ray.exceptions import RayError, WorkerCrashedError

    remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_call).remote
    waiting, running = iter(jobs), {}
    while True:
        for key, call in itertools.islice(waiting, MOST_QUEUED - len(running)):
            running[remote(call)] = key
        if not running:
            return
        (finished,), _ = ray.wait(list(running))
        try:
            result: Any = ray.get(finished)
        except WorkerCrashedError:
            result = DIED
        except RayError as error:
            result = _last_line(error)
        yield running.pop(finished), result


def _call(job: Callable[[], Any]) -> Any:
    return job()


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
