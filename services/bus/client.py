"""A connection to the broker that mends itself.

It keeps no backlog, and what could not be sent is dropped. Every exchange is numbered, and is
asked for again until it is answered, so MQTT's own acknowledgements would only cost time.
"""

import asyncio
import os
import socket
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import structlog

from ..metrics import Metrics
from .address import BrokerAddress
from .connection import Connection, NoBrokerError, Receive
from .messages import Heartbeat, Message, Topics

HEARTBEAT_SECONDS = 0.5
RETRY_SECONDS = (0.05, 1.0)

log = structlog.get_logger()


@dataclass(frozen=True)
class MetricsEndpoint:
    """Where a process serves its metrics. Port 0 is any free one."""

    bind: str = "127.0.0.1"
    port: int = 0
    advertise: str | None = None

    def open(self, metrics: Metrics) -> str:
        """Serve them, and return the address that Prometheus is to scrape."""
        port = metrics.serve(self.bind, self.port)
        everywhere = self.bind in ("0.0.0.0", "::")
        return f"{self.advertise or (socket.gethostname() if everywhere else self.bind)}:{port}"


class Bus:
    """Given `endpoint`, it serves the process's metrics, and sends heartbeats with its `state`."""

    def __init__(
        self, address: BrokerAddress, name: str, endpoint: MetricsEndpoint | None = None
    ) -> None:
        self.address, self.name = address, name
        self.topics = Topics(address.desk)
        self.metrics = Metrics(name)
        self.state = "starting"
        self.progress: float | None = None
        self.before_heartbeat: Callable[[], None] = lambda: None
        self._metrics_at = endpoint and endpoint.open(self.metrics)
        self._born = time.monotonic()
        self._connection: Connection | None = None

    @property
    def uptime(self) -> float:
        return time.monotonic() - self._born

    @property
    def connected(self) -> bool:
        return self._connection is not None

    def send(self, topic: str, message: Message | bytes) -> None:
        if self._connection:
            payload = message if isinstance(message, bytes) else message.encode()
            self._connection.publish(topic, payload)

    async def flush(self) -> None:
        """Wait until the broker has all that was sent, or the connection is lost."""
        if self._connection:
            with suppress(NoBrokerError):
                await self._connection.flush()

    def is_own(self, heartbeat: Heartbeat) -> bool:
        return (heartbeat.pid, heartbeat.metrics) == (os.getpid(), self._metrics_at)

    def beat(self) -> None:
        if self._metrics_at is None:
            return
        self.before_heartbeat()
        heartbeat = Heartbeat(
            pid=os.getpid(),
            state=self.state,
            uptime=self.uptime,
            progress=self.progress,
            metrics=self._metrics_at,
            pulse=self.metrics.figures(),
        )
        self.send(self.topics.heartbeat + self.name, heartbeat)

    async def run(
        self,
        subscriptions: Sequence[str],
        receive: Receive,
        connected: Callable[[], None] = lambda: None,
    ) -> None:
        """Call `receive(topic, payload)` until cancelled, and `connected` on each connection.

        What either of them raises ends the run, and so does a refused login.
        """
        pause, connections = RETRY_SECONDS[0], 0
        while True:
            try:
                async with Connection(self.address, self.name, subscriptions, receive) as session:
                    self.metrics.reconnects += connections > 0
                    pause, connections = RETRY_SECONDS[0], connections + 1
                    log.info("connected", broker=self.address.url)
                    self._connection = session
                    connected()
                    await race(session.hold(), self._beat_on())
            except NoBrokerError as error:
                if pause == RETRY_SECONDS[0]:
                    log.info("no broker", cause=str(error))
            finally:
                self._connection = None
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY_SECONDS[1])

    async def _beat_on(self) -> None:
        while True:
            self.beat()
            await asyncio.sleep(HEARTBEAT_SECONDS)


async def race(*work: Any) -> None:
    """Run until the first ends or raises, then cancel the others."""
    tasks = [asyncio.ensure_future(item) for item in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in tasks:
        if task in done:
            task.result()
