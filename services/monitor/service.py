"""The monitor service: heartbeats in, the live page and Prometheus's targets out."""

import time
from collections.abc import Sequence

from ..bus.client import Bus
from ..bus.messages import Heartbeat
from .board import Board
from .state import State
from .web import serving


async def run_monitor(bus: Bus, host: str, port: int, allowed_hosts: Sequence[str]) -> None:
    state = State(Board())

    def receive(topic: str, payload: bytes) -> None:
        name = topic.removeprefix(bus.topics.heartbeat)
        try:
            state.board.hear(name, Heartbeat.model_validate_json(payload), time.monotonic())
        except ValueError:
            bus.metrics.errors += 1
        state.follow_run()

    async with serving(state, host, port, allowed_hosts):
        bus.state = "running"
        try:
            await bus.run([bus.topics.heartbeat + "+"], receive)
        finally:
            state.save_curves()
