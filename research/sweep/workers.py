"""Runs a sweep's jobs in processes on this machine."""

import itertools
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, ProcessPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from multiprocessing import connection
from typing import Any

from ..shared_work import usable_cores

Job = tuple[Any, Callable[[], Any]]
# Takes jobs, each a key and a call. Yields each key with its result, or with why there is none.
Workers = Callable[[Iterable[Job]], Iterator[tuple[Any, Any]]]

# Ctrl-C may reach a pool's thread, and is then handled only when the main one wakes.
WAKE_SECONDS = 0.5
RETRIES = 4
DIED = f"Its worker died {RETRIES + 1} times."


@contextmanager
def local_workers(count: int | None) -> Iterator[Workers]:
    """Each worker is a pool of its own, since a death fails every job in its pool."""
    with ExitStack() as stack:
        idle = [stack.enter_context(_worker()) for _ in range(count or usable_cores())]

        def run(jobs: Iterable[Job]) -> Iterator[tuple[Any, Any]]:
            waiting, running = iter(jobs), {}
            while True:
                for key, call in itertools.islice(waiting, len(idle)):
                    pool = idle.pop()
                    running[pool.submit(call)] = key, call, pool, 0
                if not running:
                    return
                for done in wait(running, WAKE_SECONDS, FIRST_COMPLETED).done:
                    key, call, pool, deaths = running.pop(done)
                    if died := isinstance(done.exception(), BrokenExecutor):
                        pool = stack.enter_context(_worker())
                    if died and deaths < RETRIES:
                        running[pool.submit(call)] = key, call, pool, deaths + 1
                    else:
                        idle.append(pool)
                        yield key, DIED if died else done.result()

        yield run


@contextmanager
def _worker() -> Iterator[ProcessPoolExecutor]:
    """Leaving the block ends the process at once, even in the middle of a job."""
    context = multiprocessing.get_context("spawn")
    listener, stop = context.Pipe(duplex=False)
    with ProcessPoolExecutor(1, context, _set_up, (listener,)) as pool, listener, stop:
        yield pool


def _set_up(listener: connection.Connection) -> None:
    # Ctrl-C is the parent's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    def end_with_parent() -> None:
        # The pipe closes when the parent leaves the block, or dies.
        listener.poll(None)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
