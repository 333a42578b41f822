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
from pydantic_core import to_json

from ...simulator import display
from ...simulator.support.errors import InputError
from ..bus.address import DEFAULT_PORT
from .series import Choice
from .state import State

PAGE = Path(__file__).parent / "page"
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
# How long an answer is held back for a page that asks again at once. A stored run never changes.
WAIT_SECONDS, STORED_WAIT_SECONDS = 0.5, 3.0
# Time for an open page to ask twice more.
LAST_LOOK_SECONDS = 1.5
HEADERS = {
    # Plotly sets styles inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'; form-action 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def _choice(request: web.Request) -> Choice:
    numbers = {
        key: request.query[key] for key in ("instrument", "start", "stop") if key in request.query
    }
    if not all(text.isascii() and text.isdigit() and len(text) < 19 for text in numbers.values()):
        raise web.HTTPBadRequest(text="instrument, start and stop are whole numbers from 0.\n")
    return Choice(agent=request.query.get("agent"), **{k: int(v) for k, v in numbers.items()})


def _json(value: object) -> web.Response:
    return web.Response(body=to_json(value, inf_nan_mode="null"), content_type="application/json")


def _build_app(
    state: State, host_names: Iterable[str]
) -> tuple[web.Application, Callable[[], Awaitable[None]]]:
    board, looked_at = state.board, -math.inf
    names = {name.lower() for name in (*LOOPBACK_NAMES, *host_names)}
    # Found, not imported: the monitor needs the script and none of the library.
    plotly = find_spec("plotly")
    assert plotly and plotly.origin
    files = {f"/{path.name}": path for path in PAGE.iterdir()} | {
        "/": PAGE / "index.html",
        "/shared/charts.js": display.FOLDER / "charts.js",
        "/shared/tables.css": display.FOLDER / "tables.css",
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

    async def whole(request: web.Request) -> web.Response:
        nonlocal looked_at
        looked_at, choice = time.monotonic(), _choice(request)
        if "wait" in request.query:
            await asyncio.sleep(STORED_WAIT_SECONDS if board.stored else WAIT_SECONDS)
        return _json(await state.whole(choice))

    async def instrument(request: web.Request) -> web.Response:
        return _json(await state.instrument(_choice(request)))

    async def targets(_: web.Request) -> web.Response:
        return _json(board.targets())

    async def last_look() -> None:
        """Stay a moment for an open page, so that it ends on the run's final figures."""
        if not board.stored and time.monotonic() - looked_at < 2 * LAST_LOOK_SECONDS:
            await asyncio.sleep(LAST_LOOK_SECONDS)

    app = web.Application(middlewares=[guard])
    app.add_routes([web.get("/state", whole), web.get("/instrument", instrument)])
    app.router.add_get("/targets", targets)
    app.add_routes(web.get(route, file) for route in files)
    return app, last_look


async def _listen(runner: web.AppRunner, host: str, port: int | None) -> None:
    try:
        await web.TCPSite(runner, host, DEFAULT_PORT if port is None else port).start()
    except OSError as error:
        if port is not None:
            raise InputError(
                f"The monitor cannot listen at {host}:{port}: {error.strerror}. "
                "Choose another --port."
            ) from None
        await _listen(runner, host, 0)


@asynccontextmanager
async def serving(
    state: State, host: str, port: int | None, host_names: Iterable[str] = ()
) -> AsyncIterator[int]:
    """Serve the page for as long as the context lasts. Yield the port.

    With no port given, it is the usual one, or else any that is free.
    """
    app, last_look = _build_app(state, [host, *host_names])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await _listen(runner, host, port)
        yield runner.addresses[0][1]
    finally:
        await last_look()
        await runner.cleanup()
