"""`tickdesk record`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..simulator.markets import is_exchange
from ..simulator.support.errors import InputError
from ..simulator.support.text import counted
from . import options
from .output import notice, print_json

if TYPE_CHECKING:
    from ..services.feeds.capture import Capture


def record(
    market: Annotated[
        str, typer.Argument(metavar="MARKET", help="Such as kraken:BTC/USD or binance:BTCUSDT.")
    ],
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A new folder, or an earlier recording to add to.")
    ],
    seconds: Annotated[
        float | None, typer.Option("--seconds", min=0.001, help="Stop after this long.")
    ] = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Save an exchange's quotes and trades, as files that `--market DIR` reads."""
    import shlex

    import uvloop

    from ..services.feeds.capture import Capture
    from ..services.process import set_up_sentences
    from ..simulator.settings import load_settings

    if not is_exchange(market):
        raise InputError(f"{market} is no live market. Name one such as kraken:BTC/USD.")
    settings = load_settings(options.choices_from(config, pairs, market=market))
    set_up_sentences()
    with Capture(settings, folder) as capture:
        uvloop.run(_until_stopped(capture, seconds, f"Recording {market} to {folder}."))
    figures = {key: int(capture.figures()[key]) for key in ("events", "gaps", "reconnects")}
    if not figures["events"]:
        raise InputError(f"No quote of {market} came, so nothing was recorded.")
    if as_json:
        return print_json({"folder": str(folder), **figures})
    print(
        f"Saved {counted(figures['events'], 'event')}, with {counted(figures['gaps'], 'gap')}. "
        f"`tickdesk train dqn --market {shlex.quote(str(folder))}` learns from them."
    )


async def _until_stopped(capture: "Capture", seconds: float | None, news: str) -> None:
    import asyncio

    from ..services.bus.client import race
    from ..services.process import stop_signal

    stop = stop_signal()

    async def wait() -> None:
        while not capture.connection.events:
            await asyncio.sleep(0.1)
        notice(f"{news} Ctrl-C stops.")
        await stop.wait()

    timer = [asyncio.sleep(seconds)] if seconds else []
    await race(capture.run(), wait(), stop.wait(), *timer)
