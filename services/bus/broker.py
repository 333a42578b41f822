"""The embedded broker: amqtt on the loopback, with a run's passwords and access list."""

import asyncio
import hmac
import socket
from dataclasses import dataclass
from functools import lru_cache

from amqtt.adapters import StreamReaderAdapter, StreamWriterAdapter
from amqtt.broker import Broker
from amqtt.contexts import Action
from amqtt.mqtt.packet import PUBLISH
from amqtt.plugins.base import BaseAuthPlugin, BasePlugin, BaseTopicPlugin
from amqtt.session import Session

from .address import derive
from .messages import Topics

# A packet takes about four reads.
READS_A_DELIVERY, MOST_READS, UNPROMPTED_READS_A_SECOND = 40, 1_000, 1_000
STUCK_SECONDS = 10.0


class PacedReader(StreamReaderAdapter):
    """Holds back a client that sends far more than it is sent.

    amqtt has one queue for all, with no bound, so a flood would delay everybody's messages.
    """

    credit = MOST_READS

    async def read(self, n: int = -1) -> bytes:
        if self.credit <= 0:
            await asyncio.sleep(READS_A_DELIVERY / UNPROMPTED_READS_A_SECOND)
            self.grant()
        self.credit -= 1
        return await super().read(n)

    def grant(self) -> None:
        self.credit = min(self.credit + READS_A_DELIVERY, MOST_READS)


class ImpatientWriter(StreamWriterAdapter):
    """Cuts off a client that has stopped reading, whose messages amqtt would keep for ever."""

    def __init__(self, writer: asyncio.StreamWriter, reader: PacedReader) -> None:
        super().__init__(writer)
        self._transport, self._paced = writer.transport, reader

    def write(self, data: bytes) -> None:
        if data[0] >> 4 == PUBLISH:
            self._paced.grant()
        super().write(data)

    async def drain(self) -> None:
        if not self._transport.get_write_buffer_size():
            return
        try:
            await asyncio.wait_for(super().drain(), STUCK_SECONDS)
        except TimeoutError:
            self._transport.abort()


class Passwords(BaseAuthPlugin):
    """Passwords come from the run's secret, so an agent can join with no file to reload."""

    @dataclass
    class Config(BasePlugin.Config):
        secret: str = ""

    async def authenticate(self, *, session: Session) -> bool:
        # amqtt publishes a client's last will without asking the access list.
        if not session.username or session.will_flag:
            return False
        password = derive(self.config.secret, "password", session.username)
        return hmac.compare_digest(password.encode(), (session.password or "").encode())


class AccessList(BaseTopicPlugin):
    @dataclass
    class Config(BasePlugin.Config):
        desk: str = ""

    async def topic_filtering(
        self,
        *,
        session: Session | None = None,
        topic: str | None = None,
        action: Action | None = None,
    ) -> bool:
        user = session and session.username
        return bool(
            user and topic and _may(self.config.desk, user, topic, action == Action.PUBLISH)
        )


@lru_cache(maxsize=4_096)
def _may(desk: str, user: str, topic: str, write: bool) -> bool:
    allowed = Topics(desk).allowed(user)[write]
    parent, _, last = topic.rpartition("/")
    if last == "#":
        return False
    # `join` looks for desks with + in place of the name, which here can only match this desk.
    return topic.replace("/+/", f"/{desk}/", 1) in allowed or f"{parent}/+" in allowed


async def run_broker(descriptor: int, secret: str, desk: str) -> None:
    """The supervisor keeps the listening socket, so the port stays ours across a restart."""
    broker = Broker(
        {
            "listeners": {"default": {"type": "external"}},
            "session_expiry_interval": 5,
            "plugins": {
                f"{__name__}.Passwords": {"secret": secret},
                f"{__name__}.AccessList": {"desk": desk},
            },
        }
    )
    await broker.start()

    async def connected(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        paced = PacedReader(reader)
        await broker.external_connected(paced, ImpatientWriter(writer, paced), "default")

    await asyncio.start_server(connected, sock=socket.socket(fileno=descriptor))
    await asyncio.Event().wait()
