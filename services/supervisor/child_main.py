"""The program of each process that the supervisor starts. Its job is the first line of stdin."""

import asyncio
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any, NoReturn

import structlog
import uvloop

from ...simulator.journal.folder import RunFolder, checkpoint_path
from ...simulator.support.errors import InputError
from ...simulator.support.lazy import importing
from ..bus.address import DOCKER_DESKTOP_HOST, BrokerAddress
from ..bus.client import Bus, MetricsEndpoint
from ..process import set_up_log, until_stopped

FINISHED, REFUSED, STOPPED = 0, 2, 3
ORPHAN_SECONDS = 5.0


async def work(job: dict[str, Any]) -> bool:
    """Each role imports only what it uses."""
    name, folder = job["name"], RunFolder(Path(job["run"]), job["folder"])
    if name == "broker":
        with importing():
            from ..bus.broker import run_broker

        await run_broker(job["listener"], job["secret"], job["desk"])
    bus = Bus(BrokerAddress(**job["address"]), name, MetricsEndpoint())
    if name == "market":
        from ..market import MarketService

        service = MarketService(bus, folder.path, {}).run()
    elif name == "execution":
        from ...simulator.settings import Settings, validate
        from ..execution.service import Execution

        settings = validate(Settings, job["settings"])
        service = Execution(bus, folder, settings, job["tokens"], job["launch"]).run(job["shared"])
    elif name == "monitor":
        with importing():
            from ..monitor.service import run_monitor

        service = run_monitor(bus, "127.0.0.1", job["port"], [DOCKER_DESKTOP_HOST])
    else:
        from ...agents.registry import parse_agent
        from ..agent_host import AgentHost

        def place(_run_id: str) -> Path:
            return checkpoint_path(folder.path.absolute(), name)

        host = AgentHost(bus, parse_agent(job["agent"]), job["token"], job["launch"], place)
        service = _then_idle(host.run())
    return await until_stopped(bus, service)


async def _then_idle(service: Any) -> None:
    from ...simulator.support.isolation import taking_turns

    with taking_turns():
        await service
    # To the supervisor, an agent that exits unasked has crashed.
    await asyncio.Event().wait()


def _follow_supervisor(pipe: int) -> None:
    """The pipe closes when the supervisor dies, however it dies. Then save, and follow it."""
    os.read(pipe, 1)
    for output in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), output)
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(ORPHAN_SECONDS)
    os.killpg(0, signal.SIGKILL)


def main() -> NoReturn:
    with open(0, "rb", closefd=False) as pipe:
        job = json.loads(pipe.readline())
    threading.Thread(target=_follow_supervisor, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    set_up_log(job["name"])
    try:
        status = FINISHED if uvloop.run(work(job)) else STOPPED
    except InputError as error:
        # On a line of its own, whatever an agent has printed.
        print(file=sys.stderr)
        structlog.get_logger().critical(str(error))
        status = REFUSED
    sys.stdout.flush()
    # All is saved, and an agent's stray thread must not keep the process alive.
    os._exit(status)


if __name__ == "__main__":
    main()
