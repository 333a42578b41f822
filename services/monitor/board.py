"""What the monitor knows from heartbeats. A faster desk sends no more of them."""

import re
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ...simulator.display import colour
from ...simulator.support.names import NAME_PATTERN, SERVICE_NAMES
from ..bus.messages import ENDED, Heartbeat
from ..metrics import FEED, LEARNER
from .curves import Curves, Point, short
from .figures import DeskFigures, Figures
from .wording import TONES, account_state, desk_status, refusal_notes, troubles

SILENT_SECONDS = 4.0
RECENT_BEATS = 6
MOST_SERVICES = 1_024
ADDRESS = re.compile(r"(\[[0-9A-Fa-f:]{2,45}\]|[A-Za-z0-9_.-]{1,253}):\d{1,5}")


@dataclass
class Service:
    state: str = ""
    address: str | None = None
    figures: Figures = field(default_factory=Figures)
    # When each of the last beats was heard, and the ticks handled by then.
    beats: deque[tuple[float, int]] = field(default_factory=lambda: deque(maxlen=RECENT_BEATS))

    @property
    def on_loopback(self) -> bool:
        return (self.address or "").startswith(("127.", "localhost:", "[::1]"))

    def view(self, now: float) -> dict[str, Any]:
        (first_time, first_ticks), (last_time, last_ticks) = self.beats[0], self.beats[-1]
        silent = self.state not in ENDED and now - last_time > SILENT_SECONDS
        running = not silent and self.state not in ENDED and last_time > first_time
        rate = max(last_ticks - first_ticks, 0) / (last_time - first_time) if running else 0.0
        state, counts = "silent" if silent else self.state, self.figures.counts.model_dump()
        return counts | {
            "state": state,
            "tone": TONES.get(state, "good"),
            "rate": rate,
            "feed": self.figures.feed,
            "troubles": troubles(counts, self.figures.feed),
        }


class Board:
    """Times are seconds on any one steady clock. A `stored` run has no processes."""

    def __init__(self, *, stored: bool = False) -> None:
        self.stored = stored
        self.services: dict[str, Service] = {}
        self.curves = Curves()
        self.desk: DeskFigures | None = None
        self.progress: float | None = None
        # Execution's figures at its last few beats that came at different ticks.
        self._recent: deque[DeskFigures] = deque(maxlen=RECENT_BEATS)

    def hear(self, name: str, heartbeat: Heartbeat, now: float) -> None:
        """Raise ValueError, and change nothing, if the heartbeat is malformed."""
        figures, address = Figures.model_validate(heartbeat.pulse or {}), heartbeat.metrics
        if not re.fullmatch(NAME_PATTERN, name) or (address and not ADDRESS.fullmatch(address)):
            raise ValueError("a heartbeat needs a plain name, and an address as HOST:PORT")
        if name not in self.services and len(self.services) >= MOST_SERVICES:
            del self.services[min(self.services, key=lambda key: self.services[key].beats[-1])]
        service = self.services.setdefault(name, Service())
        service.state, service.address = heartbeat.state, address
        service.figures = Figures(
            counts=figures.counts,
            learner={f.key: figures.learner[f.key] for f in LEARNER if f.key in figures.learner},
            feed={f.key: figures.feed[f.key] for f in FEED if f.key in figures.feed},
        )
        service.beats.append((now, figures.counts.ticks))
        if name == "execution" and figures.desk:
            self.progress = 1.0 if heartbeat.state == "finished" else heartbeat.progress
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

    def view(self, now: float) -> dict[str, Any]:
        """Return the state of the desk, of each process and of each account."""
        services = {
            name: {"name": name, "agent": name not in SERVICE_NAMES} | service.view(now)
            for name, service in self.services.items()
        }
        status = desk_status(self.desk, services)
        if status.ended:
            # An agent's last heartbeat may come after the page's last look.
            ending = services["execution"]["state"]
            states = dict.fromkeys(self.desk.accounts if self.desk else (), ending)
        else:
            states = {name: service["state"] for name, service in services.items()}
        return {
            "status": status._asdict(),
            "services": list(services.values()),
            "desk": None,
            "accounts": self._accounts(states),
        }

    def _accounts(self, states: Mapping[str, Any]) -> list[dict[str, Any]]:
        desk, rows = self.desk, []
        if desk is None:
            return rows
        # With nothing earlier to compare with, as in a stored run, the whole run counts.
        before = self._recent[0] if len(self._recent) > 1 else None
        ticks = desk.tick - (before.tick if before else 0)
        for index, (name, account) in enumerate(desk.accounts.items()):
            earlier = before.accounts.get(name) if before else None
            state, tone = account_state(account, earlier, ticks, states.get(name))
            orders, seconds = desk.latencies.get(name, (0, 0.0))
            earlier_orders, earlier_seconds = (before or desk).latencies.get(name, (0, 0.0))
            orders, seconds = orders - earlier_orders, seconds - earlier_seconds
            rows.append(
                account.model_dump()
                | {"name": name, "colour": colour(index, dark=True), "state": state, "tone": tone}
                | {"latency": seconds / orders if orders > 0 else None}
                | {"notes": list(refusal_notes(name, account.refused))}
            )
        return rows

    def _take(self, desk: DeskFigures) -> None:
        if self.desk and desk.run != self.desk.run:
            # Another run has begun on this broker.
            self.curves = Curves()
            self._recent.clear()
        self.desk = desk
        while self._recent and self._recent[-1].tick >= desk.tick:
            self._recent.pop()
        self._recent.append(desk)
        values: dict[str, dict[str, float]] = {}
        for name, account in desk.accounts.items():
            figures = account.model_dump(include={"pnl", "budget_left", "leverage"})
            if name in self.services:
                figures |= self.services[name].figures.learner
            for key, value in figures.items():
                if isinstance(value, float):
                    values.setdefault(key, {})[name] = short(value)
        self.curves.add(Point(desk.tick, desk.time_ns, values))
