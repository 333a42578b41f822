"""Agents that join a desk by hand or from a container, with no supervisor."""

import asyncio
import secrets
import zlib
from dataclasses import replace
from pathlib import Path

import structlog

from ..agents.registry import AgentSpec
from ..simulator.journal.folder import RunFolder, checkpoint_path, is_running
from ..simulator.support.errors import InputError
from .agent_host import AgentHost
from .bus.address import BrokerAddress, Credentials, derive, secret_from_environment
from .bus.client import Bus, MetricsEndpoint, race
from .bus.naming import SILENCE_SECONDS, find_desks
from .process import until_stopped

log = structlog.get_logger()


async def join_run(folder: RunFolder, spec: AgentSpec, endpoint: MetricsEndpoint) -> None:
    """Trade on a desk of this machine until it stops. The checkpoint goes in its folder."""

    async def desk_stops() -> None:
        while is_running(folder.path):
            await asyncio.sleep(0.5)

    credentials = Credentials.read(folder.path)
    bus = Bus(credentials.address_for(spec.name), spec.name, endpoint)
    token, file = credentials.token_for(spec.name), _checkpoint(spec)
    host = AgentHost(
        bus, spec, token, secrets.token_hex(8), lambda _: folder.path.absolute() / file
    )
    await until_stopped(bus, race(host.run(), desk_stops()), host.leave)


async def join_broker(
    address: BrokerAddress,
    spec: AgentSpec,
    endpoint: MetricsEndpoint,
    state: Path,
    *,
    search: bool,
) -> None:
    """Trade through a broker, for as long as the run lasts."""
    if search:
        desks = await find_desks(address, spec.name)
        if len(desks) != 1:
            found = f"these desks: {', '.join(desks)}" if desks else "no desk"
            raise InputError(f"The broker at {address.url} has {found}. Name one with --desk.")
        address = replace(address, desk=desks[0])

    # Absolute, since an agent may change the working folder.
    state, file = state.absolute(), _checkpoint(spec)

    def place(run_id: str) -> Path:
        return state / run_id / file

    token = secret_from_environment("TICKDESK_TOKEN") or address.password or ""
    bus = Bus(address, spec.name, endpoint)
    host = AgentHost(bus, spec, derive(token, "token", spec.name), secrets.token_hex(8), place)

    async def warn_if_unanswered() -> None:
        await asyncio.sleep(SILENCE_SECONDS)
        if not host.answered:
            log.warning(
                f"The desk {address.desk} on {address.url} has not answered {spec.name}. Either it "
                f"is not running yet, or the broker's access list denies "
                f"{address.login(spec.name) or 'anonymous users'} the topic "
                f"{bus.topics.hello}{spec.name}. The shipped list lets a user trade only the "
                "account of its own name."
            )
        await asyncio.Event().wait()

    await until_stopped(bus, race(host.run(), warn_if_unanswered()), host.leave)


def _checkpoint(spec: AgentSpec) -> Path:
    """Return its path within a run's folder.

    An account that is joined with a newly trained file must not go on with the old weights.
    """
    if spec.checkpoint is None or not spec.checkpoint.is_file():
        return checkpoint_path(Path(), spec.name)
    return checkpoint_path(Path(), f"{spec.name}+{zlib.crc32(spec.checkpoint.read_bytes()):08x}")
