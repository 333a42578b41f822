"""`tickdesk show`."""

from pathlib import Path

from ..simulator.journal.folder import find_run, read_processes
from . import options
from .output import notice
from .runs import AnyRun


def show(run: AnyRun = None, port: options.Port = None) -> None:
    """Open the live page on a stored run."""
    run = find_run(run)
    if url := read_processes(run)["url"]:
        print(f"The desk of {run} is running. Its page is at {url}")
    else:
        show_run(run, port)


def show_run(run: Path, port: int | None) -> None:
    """Serve the run's page until Ctrl-C. With no port, take the usual one, or any that is free."""
    import asyncio
    from contextlib import AsyncExitStack

    from ..services.bus.address import DEFAULT_PORT
    from ..services.monitor.stored import stored_state
    from ..services.monitor.web import serving
    from ..services.process import on_stop_signal
    from ..simulator.support.errors import InputError

    async def serve() -> None:
        state, stop = stored_state(run), asyncio.Event()
        on_stop_signal(stop.set)
        async with AsyncExitStack() as stack:
            first = DEFAULT_PORT if port is None else port
            try:
                bound = await stack.enter_async_context(serving(state, "127.0.0.1", first))
            except InputError:
                if port is not None:
                    raise
                bound = await stack.enter_async_context(serving(state, "127.0.0.1", 0))
            notice(f"The page of {run} is at http://127.0.0.1:{bound}/ until Ctrl-C.")
            await stop.wait()

    asyncio.run(serve())
