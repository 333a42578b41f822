"""A lockstep desk's own messages, passed round the embedded broker by processes that do no work."""

import asyncio
import multiprocessing
import secrets
import socket
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import uvloop

from tickdesk.services.bus.address import BrokerAddress, Credentials
from tickdesk.services.bus.broker import run_broker
from tickdesk.services.bus.client import Bus, race
from tickdesk.services.bus.messages import DEFAULT_DESK, Topics
from tickdesk.services.process import quieten_libraries

from .desk import RULES, SKIPPED_TICKS
from .work import Result

TOPICS = Topics(DEFAULT_DESK)
LIMIT_SECONDS = 120


def lockstep(probe: str, rounds: int) -> Result:
    def recorded(topic: str) -> bytes:
        return Path(probe, topic.replace("/", ".")).read_bytes()

    def start(work: Callable[..., Any], *arguments: Any) -> None:
        forking.Process(target=lambda: uvloop.run(work(*arguments)), daemon=True).start()

    async def echo(name: str, heard: str, said: str) -> None:
        bus, payload = Bus(credentials.address_for(name), name), recorded(said)
        await bus.run([heard], lambda *_: bus.send(said, payload), ready.release)

    quieten_libraries()
    forking = multiprocessing.get_context("fork")
    ready = forking.Semaphore(0)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        link = BrokerAddress(host="127.0.0.1", port=listener.getsockname()[1])
        credentials = Credentials(secrets.token_hex(32), link, embedded=True)
        start(run_broker, listener.fileno(), credentials.secret, DEFAULT_DESK)
        start(echo, "market", TOPICS.request, TOPICS.market)
        for name in RULES:
            start(echo, name, TOPICS.round, TOPICS.order + name)
        if not all(ready.acquire(timeout=LIMIT_SECONDS) for _ in ("market", *RULES)):
            raise TimeoutError("A process has not reached the broker.")
        link = credentials.address_for("execution")
        times = uvloop.run(_execute(link, recorded(TOPICS.request), recorded(TOPICS.round), rounds))
    return {"value": rounds / (times[-1] - times[-1 - rounds])}


async def _execute(link: BrokerAddress, request: bytes, report: bytes, rounds: int) -> list[float]:
    """Return the time at which each round closed."""
    bus, finished = Bus(link, "execution"), asyncio.Event()
    times: list[float] = []
    orders = 0

    def ask() -> None:
        bus.send(TOPICS.request, request)

    def receive(topic: str, _: bytes) -> None:
        nonlocal orders
        if topic == TOPICS.market:
            return bus.send(TOPICS.round, report)
        orders += 1
        if orders % len(RULES) == 0:
            times.append(time.monotonic())
            (ask if len(times) < SKIPPED_TICKS + rounds else finished.set)()

    async with asyncio.timeout(LIMIT_SECONDS):
        await race(bus.run([TOPICS.market, TOPICS.order + "+"], receive, ask), finished.wait())
    return times
