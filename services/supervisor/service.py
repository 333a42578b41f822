"""Starts a desk's processes, restarts those that die, and stops them all in order."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...simulator.journal.folder import has_journal, write_processes
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ..bus.address import DEFAULT_PORT, BrokerAddress, Credentials
from ..bus.client import Bus, race
from ..bus.connection import Connection
from ..bus.messages import DEFAULT_DESK, Heartbeat, decode
from ..process import on_stop_signal
from .child import Child
from .child_main import FINISHED

LOOPBACK = "127.0.0.1"
BACK_OFF_SECONDS = (0.05, 2.0)
STEADY_SECONDS = 60.0
ESSENTIAL = ("broker", "market", "execution")


class ServiceFailedError(Exception):
    """A service that the desk cannot do without keeps dying."""


class Supervisor:
    """Hold the run's desk lock meanwhile. With no `address`, the broker is the embedded one.

    `tell` gets lines for the user, `show` execution's figures, and `listening` the page's port.
    """

    def __init__(
        self,
        run: Path,
        settings: Settings,
        address: BrokerAddress | None,
        port: int | None,
        *,
        tell: Callable[[str], None],
        show: Callable[[dict[str, Any]], None],
        listening: Callable[[int], None],
    ) -> None:
        self._run, self._settings, self._address, self._chosen_port = run, settings, address, port
        self._tell, self._show, self._listening = tell, show, listening
        self._children: dict[str, Child] = {}
        self._url: str | None = None
        self._trading = False

    async def run(self) -> bool:
        """Return True when the run has reached its end, and False at a signal."""
        stop = asyncio.Event()
        on_stop_signal(stop.set)
        port = self._page_port()
        if self._address:
            async with Connection(self._address, "supervisor", ["check"], print):
                pass
        with socket.create_server((LOOPBACK, 0)) as listener:
            address = self._address or BrokerAddress(host=LOOPBACK, port=listener.getsockname()[1])
            if self._address:
                listener.close()
            credentials = Credentials.issue(self._run, address, embedded=not self._address)
            shared = f", as the desk {address.desk} on {address.url}" if self._address else ""
            self._tell(f"Starting {self._run}{shared}. Learners rehearse before the first tick.")
            for job in self._jobs(credentials, port, listener.fileno()):
                self._children[job["name"]] = Child(job, self._run, self._tell)
            bus = Bus(credentials.address_for("supervisor"), "supervisor")
            heartbeats = [bus.topics.heartbeat + name for name in ("execution", "monitor")]
            try:
                for child in self._children.values():
                    await child.start()
                self._list_processes()
                tending = map(self._tend, self._children.values())
                await race(stop.wait(), bus.run(heartbeats, self._hear), *tending)
            finally:
                await self._stop_all()
        for child in self._children.values():
            if child.refusal:
                raise InputError(child.refusal)
        return not stop.is_set()

    def _jobs(self, credentials: Credentials, port: int, descriptor: int) -> list[dict[str, Any]]:
        launch = secrets.token_hex(8)
        agents = {text.partition("=")[0]: text for text in self._settings.agents}
        tokens = {name: credentials.token_for(name) for name in agents}
        settings = self._settings.model_dump(mode="json")
        jobs: dict[str, dict[str, Any]] = {
            "market": {},
            "execution": {"settings": settings, "tokens": tokens, "launch": launch},
            "monitor": {"port": port},
        }
        for name, text in agents.items():
            jobs[name] = {"agent": text, "token": tokens[name], "launch": launch}
        clients = [
            job | {"name": name, "address": asdict(credentials.address_for(name))}
            for name, job in jobs.items()
        ]
        if not credentials.embedded:
            return clients
        broker = {"descriptor": descriptor, "secret": credentials.secret, "desk": DEFAULT_DESK}
        return [broker | {"name": "broker"}, *clients]

    def _page_port(self) -> int:
        try:
            return _claim(DEFAULT_PORT if self._chosen_port is None else self._chosen_port)
        except OSError as error:
            if self._chosen_port is None:
                return _claim(0)
            raise InputError(
                f"Cannot serve the live page on port {self._chosen_port}: "
                f"{os.strerror(error.errno or 0)}. Choose another with --port."
            ) from None

    async def _tend(self, child: Child) -> None:
        """Return only when execution has finished the run."""
        deaths = 0
        while True:
            began = time.monotonic()
            status = await child.wait()
            if child.name == "execution" and status == FINISHED:
                return
            deaths = 1 if time.monotonic() - began > STEADY_SECONDS else deaths + 1
            self._list_processes()
            refusal, child.refusal = child.refusal, None
            if refusal and child.name == "monitor" and not self._chosen_port and deaths == 1:
                # Another desk has taken the port since it was chosen.
                child.job["port"], self._url = _claim(0), None
            elif refusal and (child.name in ESSENTIAL or not self._trading):
                raise InputError(refusal)
            elif refusal:
                await self._give_up(child, refusal)
            elif deaths > self._settings.desk.max_restarts:
                news = f"{child.name} has died {deaths} times in a row. See {child.log_path}."
                await self._give_up(child, news)
            else:
                self._tell(f"{child.name} has died ({_cause(status)}), and is started again.")
            await asyncio.sleep(min(BACK_OFF_SECONDS[0] * 2 ** min(deaths, 9), BACK_OFF_SECONDS[1]))
            # Cancelled half-way, a start would leave a process that nobody stops.
            starting = asyncio.ensure_future(child.start())
            try:
                await asyncio.shield(starting)
            finally:
                await starting
            self._list_processes()

    async def _give_up(self, child: Child, news: str) -> None:
        from ...simulator.journal.database import Journal

        if child.name in ESSENTIAL:
            raise ServiceFailedError(f"{news} The desk has stopped, and the run can be resumed.")
        self._tell(f"{news} The desk goes on without {child.name}.")
        while not has_journal(self._run):
            await asyncio.sleep(0.1)
        with Journal(self._run) as journal:
            journal.ask("leave", child.name)
        await asyncio.Event().wait()

    async def _stop_all(self) -> None:
        """Execution first, so that agents save at the run's last tick. The broker last."""
        children = dict(self._children)
        first, last = children.pop("execution"), children.pop("broker", None)
        await first.stop()
        await asyncio.gather(*(child.stop() for child in children.values()))
        if last:
            await last.stop()

    def _hear(self, topic: str, payload: bytes) -> None:
        heartbeat = decode(Heartbeat, payload)
        if heartbeat is None:
            return
        if topic.endswith("/monitor") and self._url is None and heartbeat.state == "running":
            port = self._children["monitor"].job["port"]
            self._url = f"http://{LOOPBACK}:{port}/"
            self._list_processes()
            self._tell(f"Live page: {self._url}")
            self._listening(port)
        elif heartbeat.pulse and "desk" in heartbeat.pulse:
            if heartbeat.state == "trading" and not self._trading:
                self._trading = True
                self._tell("Trading. Ctrl-C saves the agents and stops the desk.")
            self._show(heartbeat.pulse["desk"] | {"progress": heartbeat.progress})

    def _list_processes(self) -> None:
        pids = {name: child.pid for name, child in self._children.items()}
        services = {
            name: {"pid": pid} for name, pid in (pids | {"supervisor": os.getpid()}).items()
        }
        write_processes(self._run, {"services": services, "url": self._url})


def own_desk(address: BrokerAddress, desk: str | None) -> BrokerAddress:
    """On a shared broker, a desk with no name takes one that no other has."""
    return replace(address, desk=desk or f"desk-{secrets.token_hex(4)}")


def _claim(port: int) -> int:
    with socket.create_server((LOOPBACK, port)) as probe:
        return probe.getsockname()[1]


def _cause(status: int) -> str:
    return f"signal {-status}" if status < 0 else f"exit status {status}"
