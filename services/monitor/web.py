"""The monitor's HTTP side. It only ever reads, and answers only to its own host names."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from ...simulator.support.errors import InputError
from .board import Board
from .ticker import PULSE_INSTRUMENTS

PAGE = Path(__file__).parent / "page"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# Longer than the page waits between two requests.
LAST_LOOK_SECONDS = 1.2
HEADERS = {
    # Plotly sets styles inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _build_app(
    board: Board, host_names: Iterable[str]
) -> tuple[web.Application, Callable[[], Awaitable[None]]]:
    looked_at = -math.inf
    names = {name.lower() for name in (*LOOPBACK_NAMES, *host_names)}
    # Found, not imported: the monitor needs the script and none of the library.
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    files = {f"/{path.name}": path for path in PAGE.iterdir()} | {
        "/": PAGE / "index.html",
        "/plotly.js": Path(plotly.origin).parent / "package_data" / "plotly.min.js",
    }

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # Another site can point a name of its own at this address, and so read the page.
        name = request.headers.get("Host", "").lower()
        name = name[1:].partition("]")[0] if name.startswith("[") else name.partition(":")[0]
        if name not in names and name != (request.get_extra_info("sockname") or [None])[0]:
            raise web.HTTPForbidden(text="The monitor answers only to its own host name.\n")
        response = await handler(request)
        response.headers.update(HEADERS)
        return response

    async def file(request: web.Request) -> web.FileResponse:
        return web.FileResponse(files[request.path])

    async def state(request: web.Request) -> web.Response:
        nonlocal looked_at
        looked_at = time.monotonic()
        instrument = request.query.get("instrument", "0")
        if instrument not in map(str, range(PULSE_INSTRUMENTS)):
            raise web.HTTPBadRequest(text=f"instrument is from 0 to {PULSE_INSTRUMENTS - 1}.\n")
        return web.json_response(board.view(int(instrument), time.monotonic()))

    async def targets(_: web.Request) -> web.Response:
        return web.json_response(board.targets())

    async def last_look() -> None:
        """Stay a moment for an open page, so that it ends on the run's final figures."""
        if time.monotonic() - looked_at < LAST_LOOK_SECONDS:
            await asyncio.sleep(LAST_LOOK_SECONDS)

    app = web.Application(middlewares=[guard])
    app.add_routes([web.get("/state", state), web.get("/targets", targets)])
    app.add_routes(web.get(route, file) for route in files)
    return app, last_look


@asynccontextmanager
async def serving(
    board: Board, host: str, port: int, host_names: Iterable[str] = ()
) -> AsyncIterator[int]:
    """Serve the page for as long as the context lasts. Yield the port."""
    app, last_look = _build_app(board, [host, *host_names])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            raise InputError(
                f"The monitor cannot listen at {host}:{port}: {error.strerror}. "
                "Choose another --port."
            ) from None
        yield runner.addresses[0][1]
    finally:
        await last_look()
        await runner.cleanup()
