"""One MQTT session: paho's client, driven by the event loop.

A message is handled as it is read, and written at once. An `async for` over a queue costs a
task a message and several turns of the loop, which shows in the speed of a lockstep desk.
"""

import asyncio
import secrets
import socket
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Self

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from ...simulator.support.errors import InputError
from .address import BrokerAddress

ANSWER_SECONDS = 10.0
KEEP_ALIVE_SECONDS = 30
LOGIN_REFUSALS = ("Bad user name or password", "Not authorized")

Receive = Callable[[str, bytes], None]


class NoBrokerError(InputError):
    """The broker cannot be reached, which may pass."""


class Connection:
    """Open it with `async with`. It calls `receive(topic, payload)` for each message."""

    def __init__(
        self, address: BrokerAddress, name: str, topics: Sequence[str], receive: Receive
    ) -> None:
        self._address, self._topics, self._receive = address, topics, receive
        self._loop = asyncio.get_running_loop()
        self._answered, self._ended = asyncio.Event(), asyncio.Event()
        self._error: Exception | None = None
        self._inbox: deque[tuple[str, bytes]] = deque()
        # Unguessable, because whoever logs in under a client's id displaces it.
        client = self._client = Client(
            CallbackAPIVersion.VERSION2, secrets.token_hex(11), reconnect_on_failure=False
        )
        client.username_pw_set(address.login(name), address.password)
        if address.tls:
            client.tls_set_context(address.tls_context())
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_subscribe = lambda *_: self._answered.set()

    async def __aenter__(self) -> Self:
        client, address = self._client, self._address
        try:
            await asyncio.to_thread(client.connect, address.host, address.port, KEEP_ALIVE_SECONDS)
        except OSError as error:
            raise self._unreachable(error) from None
        stream: Any = client.socket()
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._descriptor = stream.fileno()
        client.on_socket_close = self._on_socket_close
        self._loop.add_reader(self._descriptor, self._read)
        try:
            await self._answer()
            await self.flush()
        except BaseException:
            self._close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        self._close()

    def publish(self, topic: str, payload: bytes) -> None:
        self._client.publish(topic, payload)
        self._write_when_possible()

    async def flush(self) -> None:
        """Wait until the broker has read all that was sent: it answers a subscription in turn."""
        self._answered.clear()
        self._client.subscribe([(topic, 0) for topic in self._topics])
        self._write_when_possible()
        await self._answer()

    async def hold(self) -> None:
        """Keep the session alive. Raise NoBrokerError when it ends, or what `receive` raised."""
        while not self._ended.is_set():
            self._client.loop_misc()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._ended.wait(), 1)
        self._raise_any_error()

    async def _answer(self) -> None:
        self._raise_any_error()
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                await self._answered.wait()
        except TimeoutError:
            self._end(self._unreachable("it does not answer"))
        self._raise_any_error()

    def _read(self) -> None:
        try:
            self._client.loop_read()
            # TLS may have taken more from the socket than paho has read.
            while isinstance(stream := self._client.socket(), ssl.SSLSocket) and stream.pending():
                self._client.loop_read()
        except Exception as error:
            self._end(self._unreachable(error))
        self._write_when_possible()
        # Not in paho's callback, since paho holds back whatever is published from there.
        while self._inbox and not self._error:
            try:
                self._receive(*self._inbox.popleft())
            except Exception as error:
                self._end(error)

    def _write_when_possible(self) -> None:
        if self._client.want_write() and self._client.socket():
            self._loop.add_writer(self._descriptor, self._write)

    def _write(self) -> None:
        self._loop.remove_writer(self._descriptor)
        self._client.loop_write()
        self._write_when_possible()

    def _on_connect(
        self, _client: Client, _: Any, _flags: Any, reason: ReasonCode, *__: Any
    ) -> None:
        if str(reason) in LOGIN_REFUSALS:
            self._end(
                InputError(
                    f"The broker at {self._address.url} refused the login. Give the user and "
                    "password in the URL, or in TICKDESK_USERNAME and TICKDESK_PASSWORD."
                )
            )
        elif reason.is_failure:
            self._end(self._unreachable(reason))
        self._answered.set()

    def _on_message(self, _client: Client, _: Any, message: MQTTMessage) -> None:
        # The desk retains nothing, and the embedded broker does not vet what is retained.
        if not message.retain:
            self._inbox.append((message.topic, bytes(message.payload)))

    def _on_socket_close(self, *_: Any) -> None:
        self._loop.remove_reader(self._descriptor)
        self._loop.remove_writer(self._descriptor)
        self._end(self._unreachable("the connection was closed"))

    def _end(self, error: Exception) -> None:
        self._error = self._error or error
        self._answered.set()
        self._ended.set()

    def _close(self) -> None:
        self._client.disconnect()
        # The socket is still open if a frozen broker has not taken the DISCONNECT.
        if stream := self._client.socket():
            self._on_socket_close()
            self._client.on_socket_close = None
            stream.close()

    def _raise_any_error(self) -> None:
        if self._error:
            raise self._error

    def _unreachable(self, cause: object) -> NoBrokerError:
        remedy = "Start it, or check --broker."
        if "CERTIFICATE" in str(cause):
            remedy = "Set TICKDESK_CA_FILE to the certificate of the authority that signed it."
        return NoBrokerError(f"Cannot reach the broker at {self._address.url}: {cause}. {remedy}")
