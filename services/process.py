"""What every service's process has in common: its loop, its log and its way of stopping."""

import asyncio
import logging
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import structlog

from .bus.client import Bus, race

LOOPBACK = "127.0.0.1"
GOODBYE_SECONDS = 1.0
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def set_up_log(name: str) -> None:
    """Log to stderr: as text for a person, and otherwise as a JSON object a line."""
    renderer = (
        structlog.dev.ConsoleRenderer if sys.stderr.isatty() else structlog.processors.JSONRenderer
    )
    structlog.configure(
        processors=[
            lambda _logger, _level, entry: {"service": name, **entry},
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            renderer(),
        ],
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )
    quieten_libraries()


def set_up_sentences() -> None:
    """For a person at a terminal: warnings and milestones alone, as plain lines."""

    def sentence(_logger: object, level: str, entry: Any) -> str:
        if level == "info" and not entry.get("milestone"):
            raise structlog.DropEvent
        return entry["event"]

    structlog.configure(
        processors=[sentence], logger_factory=structlog.WriteLoggerFactory(sys.stderr)
    )


def quieten_libraries() -> None:
    """The embedded broker reports each lost connection at length, and the bus reports it once."""
    for library in ("amqtt", "transitions"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def free_port(wanted: int, *, or_another: bool = False) -> int:
    try:
        with socket.create_server((LOOPBACK, wanted)) as probe:
            return probe.getsockname()[1]
    except OSError:
        if not or_another:
            raise
    return free_port(0)


def stop_signal() -> asyncio.Event:
    """Return an event that SIGINT, SIGTERM or SIGHUP sets. A second Ctrl-C ends even a hang."""
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def handle(number: int, _: object) -> None:
        if number == signal.SIGINT:
            signal.signal(number, signal.SIG_DFL)
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(stop.set)

    for number in STOP_SIGNALS:
        # Under nohup, a closed terminal is not to stop the desk.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handle)
    return stop


async def until_stopped(
    bus: Bus, work: Awaitable[Any], goodbye: Callable[[], None] = lambda: None
) -> bool:
    """Return whether the work reached its own end. A signal ends it after a last heartbeat."""
    signalled = stop_signal()

    async def stop() -> None:
        await signalled.wait()
        goodbye()
        bus.state = "stopped"
        bus.beat()
        with suppress(TimeoutError):
            await asyncio.wait_for(bus.flush(), GOODBYE_SECONDS)

    await race(work, stop())
    return not signalled.is_set()
