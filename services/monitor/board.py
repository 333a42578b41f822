"""All that the monitor knows. It hears heartbeats alone, so a faster desk costs it no more."""

import re
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ...simulator.support.names import NAME_PATTERN, SERVICE_NAMES
from ..bus.messages import Heartbeat
from ..metrics import LEARNER
from .curves import Curves
from .figures import Counts, DeskFigures, Figures

SILENT_SECONDS = 4.0
RATE_BEATS = 6
MOST_SERVICES = 1_024
RECENT_PRICES = 160
RECENT_FILLS = 1_000
ADDRESS = re.compile(r"(\[[0-9A-Fa-f:]{2,45}\]|[A-Za-z0-9_.-]{1,253}):\d{1,5}")
ENDED = ("stopped", "finished")


@dataclass
class Service:
    state: str = ""
    address: str | None = None
    counts: Counts = field(default_factory=Counts)
    learner: dict[str, float] = field(default_factory=dict)
    # When each of the last beats was heard, and the ticks handled by then.
    beats: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=RATE_BEATS))

    @property
    def on_loopback(self) -> bool:
        return (self.address or "").startswith(("127.", "localhost:", "[::1]"))

    def view(self, now: float) -> dict[str, Any]:
        (first_time, first_ticks), (last_time, last_ticks) = self.beats[0], self.beats[-1]
        silent = self.state not in ENDED and now - last_time > SILENT_SECONDS
        running = not silent and self.state not in ENDED and last_time > first_time
        rate = max(last_ticks - first_ticks, 0) / (last_time - first_time) if running else 0.0
        return self.counts.model_dump() | {
            "state": "silent" if silent else self.state,
            "rate": rate,
        }


class Board:
    """Times are seconds on any one steady clock."""

    def __init__(self) -> None:
        self.services: dict[str, Service] = {}
        self.curves = Curves()
        self.desk: DeskFigures | None = None
        self._latencies: deque[dict[str, tuple[int, float]]] = deque(maxlen=RATE_BEATS)
        self._prices: deque[tuple[int, list[float]]] = deque(maxlen=RECENT_PRICES)
        self._fills: dict[int, deque[tuple[int, str, float, float]]] = {}

    def hear(self, name: str, heartbeat: Heartbeat, now: float) -> None:
        """Raise ValueError, and change nothing, if the heartbeat is malformed."""
        figures, address = Figures.model_validate(heartbeat.pulse or {}), heartbeat.metrics
        if not re.fullmatch(NAME_PATTERN, name) or (address and not ADDRESS.fullmatch(address)):
            raise ValueError("a heartbeat needs a plain name, and an address as HOST:PORT")
        if name not in self.services and len(self.services) >= MOST_SERVICES:
            del self.services[min(self.services, key=lambda key: self.services[key].beats[-1])]
        service = self.services.setdefault(name, Service())
        service.state, service.address, service.counts = heartbeat.state, address, figures.counts
        service.learner = {
            f.key: figures.learner[f.key] for f in LEARNER if f.key in figures.learner
        }
        service.beats.append((now, figures.counts.ticks))
        if name == "execution" and figures.desk:
            self._take(figures.desk)

    def targets(self) -> list[dict[str, Any]]:
        """List what Prometheus should scrape. One that died stays, to be seen as down."""
        monitor = self.services.get("monitor")
        # An agent that joins containers from outside serves its metrics where they cannot reach.
        local = monitor is None or monitor.on_loopback
        # With the name as its instance, a service keeps its series when it restarts on a new port.
        return [
            {"targets": [service.address], "labels": {"service": name, "instance": name}}
            for name, service in self.services.items()
            if service.address and (local or not service.on_loopback)
            if name in SERVICE_NAMES or service.state not in ENDED
        ]

    def view(self, instrument: int, now: float) -> dict[str, Any]:
        """Return what the page draws, with the prices and fills of one instrument."""
        services = [
            {"name": name, "agent": name not in SERVICE_NAMES} | service.view(now)
            for name, service in self.services.items()
        ]
        if self.desk is None:
            return {"services": services, "desk": None}
        prices = [(tick, mids[instrument]) for tick, mids in self._prices if instrument < len(mids)]
        since = prices[0][0] if prices else 0
        return {
            "services": services,
            "desk": self.desk.model_dump(exclude={"prices", "fills", "latencies", "accounts"}),
            "accounts": [
                {"name": name, "latency": self._latency(name)} | account.model_dump()
                for name, account in self.desk.accounts.items()
            ],
            "history": self.curves.view(),
            "prices": prices,
            "fills": [fill for fill in self._fills.get(instrument, ()) if fill[0] >= since],
        }

    def _take(self, desk: DeskFigures) -> None:
        if self.desk and desk.tick < self.desk.tick:
            # Another run has begun on this broker.
            self.curves, self._fills = Curves(), {}
            self._prices.clear()
        self.desk = desk
        self._latencies.append(desk.latencies)
        self._prices.extend(desk.prices)
        for tick, name, instrument, quantity, price in desk.fills:
            fills = self._fills.setdefault(instrument, deque(maxlen=RECENT_FILLS))
            fills.append((tick, name, quantity, price))
        values: dict[tuple[str, str], float | None] = {}
        for name, account in desk.accounts.items():
            values["pnl", name], values["budget_left", name] = account.pnl, account.budget_left
            if name in self.services:
                values |= {(key, name): v for key, v in self.services[name].learner.items()}
        self.curves.add(desk.tick, values)

    def _latency(self, name: str) -> float | None:
        """Return the mean time from tick to order over the last few beats."""
        before, now = (self._latencies[end].get(name, (0, 0.0)) for end in (0, -1))
        orders = now[0] - before[0]
        return (now[1] - before[1]) / orders if orders > 0 else None
