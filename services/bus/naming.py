"""Finds a desk's name on a shared broker: one that the broker lets through, and that is free."""

import asyncio
import secrets
from contextlib import suppress
from dataclasses import replace

from ...simulator.support.errors import InputError
from .address import BrokerAddress
from .client import HEARTBEAT_SECONDS
from .connection import Connection
from .messages import Heartbeat, Topics, decode

LISTEN_SECONDS = 3 * HEARTBEAT_SECONDS
ECHO_SECONDS = 2.0
# A process that has had no answer for this long names the likely causes.
SILENCE_SECONDS = 15.0


async def name_desk(address: BrokerAddress, desk: str | None) -> BrokerAddress:
    """Return the address of a desk that may start.

    With no name given, one is made up. The shipped access list passes only the user's own.
    """
    made_up = f"desk-{secrets.token_hex(4)}"
    for name in [desk] if desk else filter(None, (made_up, address.username)):
        if name != made_up:
            await _refuse_if_taken(replace(address, desk=name))
        if await _echoes(replace(address, desk=name)):
            return replace(address, desk=name)
    user = address.login("execution")
    remedy = f" The shipped list lets {user} run the desk of that name: leave out --desk."
    raise InputError(
        f"The broker at {address.url} takes messages under tickdesk/{desk or made_up}/ and "
        f"delivers none, so its access list denies {user or 'anonymous users'} those topics."
        + (remedy if desk and address.username not in (None, desk) else " Have it allow them.")
    )


async def find_desks(address: BrokerAddress, name: str) -> list[str]:
    """Name the desks whose execution service is heard on this broker."""
    topics = await _listen(address, name, [Topics("+").heartbeat + "execution"])
    return sorted({topic.split("/")[1] for topic in topics})


def name_taken(address: BrokerAddress) -> InputError:
    return InputError(
        f"Another desk named {address.desk} is running on {address.url}. Stop it, join it with "
        "`tickdesk join`, or name this one otherwise with --desk."
    )


async def _refuse_if_taken(address: BrokerAddress) -> None:
    # Either may be down for a moment, while it is restarted.
    heartbeats = [Topics(address.desk).heartbeat + name for name in ("execution", "market")]
    if await _listen(address, "execution", heartbeats):
        raise name_taken(address)


async def _listen(address: BrokerAddress, name: str, heartbeats: list[str]) -> set[str]:
    """Return the topics on which a process that is not stopping has been heard."""
    heard: set[str] = set()

    def hear(topic: str, payload: bytes) -> None:
        heartbeat = decode(Heartbeat, payload)
        (heard.discard if not heartbeat or heartbeat.is_last else heard.add)(topic)

    async with Connection(address, name, heartbeats, hear):
        await asyncio.sleep(LISTEN_SECONDS)
    return heard


async def _echoes(address: BrokerAddress) -> bool:
    """MQTT 3.1.1 does not report a publish that is denied, so listen for one's own."""
    topic, echo = Topics(address.desk).heartbeat + "execution", asyncio.Event()
    async with Connection(address, "execution", [topic], lambda *_: echo.set()) as connection:
        connection.publish(topic, Heartbeat(state="starting").encode())
        await connection.flush()
        with suppress(TimeoutError):
            await asyncio.wait_for(echo.wait(), ECHO_SECONDS)
    return echo.is_set()
