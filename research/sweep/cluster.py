"""Runs attempts on Ray: a private one on this machine's loopback, or the user's cluster."""

import importlib.util
import itertools
import logging
import os
import secrets
import socket
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.metadata import requires
from pathlib import Path
from typing import Any, TypeVar
from unittest import mock
from urllib.parse import urlsplit

from ...simulator.support.errors import InputError
from ..evaluation.attempt import Attempt, attempt
from .cargo import Cargo

Key = TypeVar("Key")

RETRIES = 4
MOST_QUEUED = 2_048
# Ray takes a working folder of up to 512 MiB.
LARGEST_CARGO = 500 * 10**6
OBJECT_STORE_BYTES = 256 << 20
CONNECT_SECONDS = 10
# Ray reads these when it is imported. Despite its name the first holds on Linux too: without
# it, Ray binds to the address that leads to a public name server.
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        pinned = next(text for text in requires("tickdesk") or () if text.startswith("ray"))
        raise InputError(
            "A sweep runs on Ray, which is an optional extra. Add it with: "
            f"pip install '{pinned.partition(';')[0]}'"
        )


@contextmanager
def private_ray() -> Iterator[str]:
    """Confine any Ray that is started within, and yield a temporary folder for it.

    It listens on loopback, under a token of its own. Its API server is not started: even with the
    dashboard and usage statistics off, that process asks clouds' metadata addresses where it is.
    """
    token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
    # Ray's sockets live in the folder, and a socket's path must be short.
    parent = "/tmp" if os.access("/tmp", os.W_OK) else None
    scratch = tempfile.TemporaryDirectory(prefix="ray-", dir=parent, ignore_cleanup_errors=True)
    with (
        scratch as folder,
        mock.patch.dict(os.environ, LOOPBACK | token, RAY_TMPDIR=folder),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        mock.patch("ray._private.node.Node.start_api_server"),
    ):
        yield folder


@contextmanager
def connect(address: str | None, workers: int | None, cargo: Cargo) -> Iterator[None]:
    with ExitStack() as stack:
        # Ray tells of a lost worker on stdout, which is for results.
        stack.enter_context(redirect_stdout(sys.stderr))
        if address is None:
            options = {
                "address": "local",
                "num_cpus": workers,
                "include_dashboard": False,
                "object_store_memory": OBJECT_STORE_BYTES,
                "_temp_dir": stack.enter_context(private_ray()),
            }
        else:
            options = _cluster_options(address, cargo, stack)
        import ray

        stack.callback(ray.shutdown)
        try:
            ray.init(**options, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:
            task = f"join the cluster at {address}" if address else "start"
            raise InputError(f"Ray could not {task}: {_last_line(error)}") from None
        yield


def _cluster_options(address: str, cargo: Cargo, stack: ExitStack) -> dict[str, Any]:
    if address != "auto":
        host = _reach(address)
        if host in ("127.0.0.1", "::1"):
            stack.enter_context(mock.patch.dict(os.environ, LOOPBACK))
    if not cargo.files or cargo.size() > LARGEST_CARGO:
        return {"address": address}
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="tickdesk-"))
    cargo.pack(Path(folder))
    return {"address": address, "runtime_env": {"working_dir": folder}}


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


def run_attempts(
    jobs: Iterable[tuple[Key, tuple[Any, ...]]],
) -> Iterator[tuple[Key, Attempt | str]]:
    """Yield each key with its attempt, or with why it failed, as they finish.

    Ray runs a job again elsewhere when its worker or its node is lost.
    """
    import ray
    from ray.exceptions import RayError, WorkerCrashedError

    remote = ray.remote(num_cpus=1, max_retries=RETRIES)(_attempt_or_refusal).remote
    waiting, running = iter(jobs), {}
    while True:
        for key, arguments in itertools.islice(waiting, MOST_QUEUED - len(running)):
            running[remote(*arguments)] = key
        if not running:
            return
        (finished,), _ = ray.wait(list(running))
        try:
            result: Any = ray.get(finished)
        except WorkerCrashedError:
            result = f"Its worker died {RETRIES + 1} times."
        except RayError as error:
            result = _last_line(error)
        yield running.pop(finished), result


def _attempt_or_refusal(*arguments: Any) -> Attempt | str:
    try:
        return attempt(*arguments)
    except InputError as error:
        return str(error)


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
