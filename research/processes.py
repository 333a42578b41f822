"""Worker processes that never outlive the one that started them."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import Connection, wait

from threadpoolctl import threadpool_limits

# Ctrl-C may reach a pool's thread, and is then handled only when the main one wakes.
WAKE_SECONDS = 0.5


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def process_pool(workers: int, start_method: str) -> Iterator[ProcessPoolExecutor]:
    """Leaving the block ends the workers at once, even in the middle of a job."""
    context = multiprocessing.get_context(start_method)
    listener, stop = context.Pipe(duplex=False)
    with ProcessPoolExecutor(workers, context, _start_worker, (listener,)) as pool, listener, stop:
        try:
            yield pool
        finally:
            stop.send(None)


def _start_worker(listener: Connection) -> None:
    # Ctrl-C is the parent's to handle, and stdout is for its results.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = sys.__stderr__
    # Each worker has one core, and a fork has none of the threads of its parent's pools.
    threadpool_limits(1)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
    parent = multiprocessing.parent_process()
    assert parent

    def exit_with_parent() -> None:
        wait([listener, parent.sentinel])
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
