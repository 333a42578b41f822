"""Starts a desk's processes, restarts those that die, and stops them all in order."""

import asyncio
import os
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...simulator.journal.folder import RunFolder, has_journal, write_processes
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ..bus.address import DEFAULT_PORT, BrokerAddress, Credentials
from ..bus.client import Bus, race
from ..bus.messages import DEFAULT_DESK, Heartbeat, decode
from ..process import LOOPBACK, free_port, stop_signal
from .child import POLL_SECONDS, Child
from .child_main import FINISHED
from .preloading import preload
from .spawning import CAN_FORK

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
        folder: RunFolder,
        settings: Settings,
        address: BrokerAddress | None,
        port: int | None,
        *,
        tell: Callable[[str], None],
        show: Callable[[dict[str, Any]], None],
        listening: Callable[[int], None],
    ) -> None:
        self._folder, self._settings = folder, settings
        self._address, self._chosen_port = address, port
        self._tell, self._show, self._listening = tell, show, listening
        self._children: dict[str, Child] = {}
        self._url: str | None = None
        self._trading = self._finished = False

    async def run(self) -> bool:
        """Return True when the run has reached its end, and False at a signal."""
        self._stop = stop_signal()
        port, run = self._choose_port(), self._folder.path
        with socket.create_server((LOOPBACK, 0)) as listener:
            address = self._address or BrokerAddress(host=LOOPBACK, port=listener.getsockname()[1])
            if self._address:
                listener.close()
            credentials = Credentials.issue(run, address, embedded=not self._address)
            shared = f", as the desk {address.desk} on {address.url}" if self._address else ""
            self._tell(f"Starting {run}{shared}. Learners rehearse before the first tick.")
            for job in self._jobs(credentials, port, listener.fileno()):
                self._children[job["name"]] = Child(job, self._folder, self._tell)
            bus = Bus(credentials.address_for("supervisor"), "supervisor")
            await self._run_in(run, bus, fork=CAN_FORK)
            while not (self._finished or self._stop.is_set()):
                old, run = run, self._folder.path
                self._tell(f"{old} has been moved to {run}. The desk goes on there.")
                await self._run_in(run, bus, fork=False)
        return self._finished

    async def _run_in(self, run: Path, bus: Bus, *, fork: bool) -> None:
        """Run the processes until the run's end, a signal, or a move of the folder."""
        heartbeats = [bus.topics.heartbeat + name for name in ("execution", "monitor")]
        try:
            for child in self._children.values():
                if fork:
                    preload(child.job)
                child.start(fork=fork)
                # A signal may have come during an import.
                await asyncio.sleep(0.001)
                if self._stop.is_set():
                    return
            self._list_processes()
            tending = map(self._tend, self._children.values())
            listening = bus.run(heartbeats, self._hear)
            await race(self._stop.wait(), self._until_moved(run), listening, *tending)
        finally:
            await self._stop_all()
        for child in self._children.values():
            if child.refusal:
                raise InputError(child.refusal)

    async def _until_moved(self, run: Path) -> None:
        while self._folder.path == run:
            await asyncio.sleep(POLL_SECONDS)

    def _jobs(self, credentials: Credentials, port: int, listener: int) -> list[dict[str, Any]]:
        launch = secrets.token_hex(8)
        agents = {text.partition("=")[0]: text for text in self._settings.agents}
        tokens = {name: credentials.token_for(name) for name in agents}
        settings, shared = self._settings.model_dump(mode="json"), not credentials.embedded
        jobs: dict[str, dict[str, Any]] = {
            "monitor": {"port": port},
            "market": {},
            "execution": {
                "settings": settings,
                "tokens": tokens,
                "launch": launch,
                "shared": shared,
            },
        }
        for name, text in agents.items():
            jobs[name] = {"agent": text, "token": tokens[name], "launch": launch}
        clients = [
            job | {"name": name, "address": asdict(credentials.address_for(name))}
            for name, job in jobs.items()
        ]
        if not credentials.embedded:
            return clients
        broker = {"listener": listener, "secret": credentials.secret, "desk": DEFAULT_DESK}
        return [broker | {"name": "broker"}, *clients]

    @property
    def page_port(self) -> int:
        return self._children["monitor"].job["port"]

    def _choose_port(self) -> int:
        if self._chosen_port is None:
            return free_port(DEFAULT_PORT, or_another=True)
        try:
            return free_port(self._chosen_port)
        except OSError as error:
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
                self._finished = True
                return
            deaths = 1 if time.monotonic() - began > STEADY_SECONDS else deaths + 1
            self._list_processes()
            refusal, child.refusal = child.refusal, None
            if refusal and child.name == "monitor" and not self._chosen_port and deaths == 1:
                # Another desk has taken the port since it was chosen.
                child.job["port"], self._url = free_port(0), None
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
            child.start()
            self._list_processes()

    async def _give_up(self, child: Child, news: str) -> None:
        from ...simulator.journal.database import Journal

        if child.name in ESSENTIAL:
            raise ServiceFailedError(f"{news} The desk has stopped, and the run can be resumed.")
        self._tell(f"{news} The desk goes on without {child.name}.")
        while not has_journal(self._folder.path):
            await asyncio.sleep(0.1)
        with Journal(self._folder.path) as journal:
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
            self._url = f"http://{LOOPBACK}:{self.page_port}/"
            self._list_processes()
            self._tell(f"Live page: {self._url}")
            self._listening(self.page_port)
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
        write_processes(self._folder.path, {"services": services, "url": self._url})


def _cause(status: int) -> str:
    return f"signal {-status}" if status < 0 else f"exit status {status}"
