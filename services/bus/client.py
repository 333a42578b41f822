"""A connection to the broker that mends itself.

It keeps no backlog. A message is handled as it is read, and what could not be sent is dropped:
every exchange is numbered, and is asked for again until it is answered.
"""

import asyncio
import math
import os
import secrets
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiomqtt
import structlog
from aiomqtt.exceptions import MqttConnectError

from ...simulator.support.errors import InputError
from ..metrics import Metrics
from .address import Link
from .messages import Heartbeat, Message, Topics

HEARTBEAT_SECONDS = 0.5
RETRY_SECONDS = (0.05, 1.0)
MOST_UNSENT = 1_000
# MQTT 3.1.1's two refusals of a login, as paho numbers them.
LOGIN_REFUSED = (134, 135)

Receive = Callable[[str, bytes], None]
log = structlog.get_logger()


@dataclass(frozen=True)
class Scrape:
    """Where a process serves its metrics. Port 0 is any free one."""

    bind: str = "127.0.0.1"
    port: int = 0
    advertise: str | None = None

    def address(self, port: int) -> str:
        everywhere = self.bind in ("0.0.0.0", "::")
        return f"{self.advertise or (socket.gethostname() if everywhere else self.bind)}:{port}"


class Bus:
    """Given `scrape`, it serves the process's metrics, and sends heartbeats with its `state`."""

    def __init__(self, link: Link, name: str, scrape: Scrape | None = None) -> None:
        self.link, self.name = link, name
        self.topics = Topics(link.desk)
        self.metrics = Metrics(name)
        self.state = "starting"
        self.progress: float | None = None
        self.connected = False
        self.before_heartbeat: Callable[[], None] = lambda: None
        self._address = scrape and scrape.address(self.metrics.serve(scrape.bind, scrape.port))
        self._born = time.monotonic()
        self._outbox: deque[tuple[str, bytes, int]] = deque(maxlen=MOST_UNSENT)
        self._has_mail, self._drained = asyncio.Event(), asyncio.Event()
        self._drained.set()

    @property
    def uptime(self) -> float:
        return time.monotonic() - self._born

    def send(self, topic: str, message: Message | bytes, qos: int = 1) -> None:
        if self.connected:
            payload = message if isinstance(message, bytes) else message.encode()
            self._outbox.append((topic, payload, qos))
            self._drained.clear()
            self._has_mail.set()

    async def flush(self) -> None:
        """Wait until the broker has all that was sent, or the connection is lost."""
        await self._drained.wait()

    def beat(self) -> None:
        if self._address is None:
            return
        self.before_heartbeat()
        heartbeat = Heartbeat(
            pid=os.getpid(),
            state=self.state,
            uptime=self.uptime,
            progress=self.progress,
            metrics=self._address,
            pulse=self.metrics.pulse(),
        )
        self.send(self.topics.heartbeat + self.name, heartbeat, qos=0)

    async def run(
        self,
        subscriptions: Sequence[str],
        receive: Receive,
        connected: Callable[[], None] = lambda: None,
    ) -> None:
        """Call `receive(topic, payload)` until cancelled, and `connected` on each connection.

        What either of them raises ends the run, and so does a refused login.
        """
        pause, connections, complained = RETRY_SECONDS[0], 0, False
        while True:
            failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            try:
                async with open_client(self.link, self.name, _inbox(receive, failure)) as client:
                    await client.subscribe([(topic, 1) for topic in subscriptions])
                    _raise_lost(failure)
                    self.metrics.reconnects += connections > 0
                    pause, connections, complained = RETRY_SECONDS[0], connections + 1, False
                    log.info("connected", broker=self.link.url)
                    self.connected = True
                    connected()
                    await race(failure, _until_lost(client), self._post(client), self._beat_on())
            except aiomqtt.MqttError as error:
                _raise_lost(failure)
                if _login_refused(error):
                    raise explain(self.link, error) from None
                if not complained:
                    log.info("no broker", broker=self.link.url, cause=str(error))
                complained = True
            finally:
                self.connected = False
                self._outbox.clear()
                self._drained.set()
            await asyncio.sleep(pause)
            pause = min(2 * pause, RETRY_SECONDS[1])

    async def _post(self, client: aiomqtt.Client) -> None:
        while True:
            await self._has_mail.wait()
            while self._outbox:
                # No timer for each message: the keep-alive ends a dead connection.
                await client.publish(*self._outbox.popleft(), timeout=math.inf)
            self._has_mail.clear()
            self._drained.set()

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


def open_client(link: Link, name: str, inbox: Any = None) -> aiomqtt.Client:
    return aiomqtt.Client(
        link.host,
        link.port,
        username=link.login(name),
        password=link.password,
        # Unguessable, because whoever logs in under a client's id displaces it.
        identifier=secrets.token_hex(11),
        tls_context=link.tls_context(),
        socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
        queue_type=inbox,
        keepalive=30,
        timeout=5,
    )


async def check_broker(link: Link, name: str) -> None:
    try:
        async with open_client(link, name):
            pass
    except aiomqtt.MqttError as error:
        raise explain(link, error) from None


async def find_desks(link: Link, name: str) -> list[str]:
    """Name the desks whose execution service is heard on this broker."""
    desks: set[str] = set()
    try:
        async with open_client(link, name) as client:
            await client.subscribe(Topics("+").heartbeat + "execution")
            with suppress(TimeoutError):
                async with asyncio.timeout(3 * HEARTBEAT_SECONDS):
                    async for message in client.messages:
                        desks.add(message.topic.value.split("/")[1])
    except aiomqtt.MqttError as error:
        raise explain(link, error) from None
    return sorted(desks)


def explain(link: Link, error: aiomqtt.MqttError) -> InputError:
    if _login_refused(error):
        return InputError(
            f"The broker at {link.url} refused the login. Give the user and password in the "
            "URL, or in TICKDESK_USERNAME and TICKDESK_PASSWORD."
        )
    remedy = "Start it, or check --broker."
    if "CERTIFICATE" in str(error):
        remedy = "Set TICKDESK_CA_FILE to the certificate of the authority that signed it."
    return InputError(f"Cannot reach the broker at {link.url}: {error}. {remedy}")


def _raise_lost(failure: asyncio.Future[None]) -> None:
    """aiomqtt's own timeouts can take the place of a cancellation, or of a handler's error."""
    task = asyncio.current_task()
    if task and task.cancelling():
        raise asyncio.CancelledError
    if failure.done() and not failure.cancelled():
        failure.result()


def _login_refused(error: aiomqtt.MqttError) -> bool:
    return isinstance(error, MqttConnectError) and getattr(error.rc, "value", 0) in LOGIN_REFUSED


def _inbox(receive: Receive, failure: asyncio.Future[None]) -> type[asyncio.Queue[Any]]:
    class Inbox(asyncio.Queue[aiomqtt.Message]):
        """Hands each message on at once, so a slow reader holds back the socket, not memory."""

        def put_nowait(self, item: aiomqtt.Message) -> None:
            # The desk retains nothing, and the embedded broker does not vet what is retained.
            if item.retain or failure.done():
                return
            try:
                receive(item.topic.value, item.payload)
            except Exception as error:
                failure.set_exception(error)

    return Inbox


async def _until_lost(client: aiomqtt.Client) -> None:
    # The inbox keeps nothing, so this only ever raises.
    await anext(client.messages)
