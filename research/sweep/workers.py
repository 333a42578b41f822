"""Runs a sweep's jobs in processes on this machine."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, wait
from contextlib import ExitStack, contextmanager
from typing import Any

from ..processes import WAKE_SECONDS, process_pool, usable_cores

Job = tuple[Any, Callable[[], Any]]
# Takes jobs, each a key and a call. Yields each key with its result, or with why there is none.
Workers = Callable[[Iterable[Job]], Iterator[tuple[Any, Any]]]

RETRIES = 4
DIED = f"Its worker died {RETRIES + 1} times."


@contextmanager
def local_workers(count: int | None) -> Iterator[Workers]:
    """Each worker is a pool of its own, since a death fails every job in its pool."""
    with ExitStack() as stack:
        idle = [
            stack.enter_context(process_pool(1, "spawn")) for _ in range(count or usable_cores())
        ]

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
                        pool = stack.enter_context(process_pool(1, "spawn"))
                    if died and deaths < RETRIES:
                        running[pool.submit(call)] = key, call, pool, deaths + 1
                    else:
                        idle.append(pool)
                        yield key, DIED if died else done.result()

        yield run
