"""`tickdesk show`."""

from pathlib import Path

from ..simulator.journal.folder import find_run, is_running, read_processes
from ..simulator.support.errors import InputError
from . import options
from .output import notice
from .runs import AnyRun


def show(run: AnyRun = None, port: options.Port = None) -> None:
    """Open the live page on a stored run."""
    run = find_run(run)
    if url := read_processes(run)["url"]:
        print(f"The desk of {run} is running. Its page is at {url}")
    elif is_running(run):
        raise InputError(f"{run} is being traded, and has no page yet. Try again in a moment.")
    else:
        show_run(run, port)


def show_run(run: Path, port: int | None) -> None:
    """Serve the run's page until Ctrl-C."""
    import asyncio

    from ..services.monitor.stored import stored_state
    from ..services.monitor.web import serving
    from ..services.process import stop_signal

    async def serve() -> None:
        state, stop = stored_state(run), stop_signal()
        async with serving(state, "127.0.0.1", port) as bound:
            notice(f"The page of {run} is at http://127.0.0.1:{bound}/ until Ctrl-C.")
            await stop.wait()

    asyncio.run(serve())
