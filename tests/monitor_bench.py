"""A desk for the monitor's tests, with a real journal and a real server but no processes."""

import asyncio
import time
from contextlib import AsyncExitStack, ExitStack
from threading import Thread

import numpy as np

from tickdesk.services.bus.messages import Heartbeat
from tickdesk.services.metrics import Metrics
from tickdesk.services.monitor.board import Board
from tickdesk.services.monitor.series import Choice
from tickdesk.services.monitor.state import State
from tickdesk.services.monitor.web import serving
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.folder import has_journal
from tickdesk.simulator.journal.recorder import Recorder, start_journal
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings


def at_random(obs, rng):
    return Order(rng.uniform(-1, 1, len(obs.position)))


def holding(obs, rng):
    return Order(obs.position if obs.position.any() else np.ones(len(obs.position)))


def quoting(obs, rng):
    """Joins the best bid and the best ask with a fifth of the largest position."""
    ladders = np.full((len(obs.position), 2, 1, 2), 0.2)
    ladders[:, 0, 0, 0], ladders[:, 1, 0, 0] = obs.bid, obs.ask
    return Order(ladders=ladders)


def raising(obs, rng):
    return None


class Bench:
    """agents maps each account to a function from an observation and a generator to an order."""

    def __init__(self, run, agents, settings=()):
        self.run, self.agents, self.rng = run, agents, np.random.default_rng(0)
        settings = load_settings(dict(settings))
        feed = Feed(settings)
        if not has_journal(run):
            start_journal(run, settings, feed.terms, next(feed.ticks()))
        self._files = ExitStack()
        self.venue = Recorder(self._files.enter_context(Journal(run)), settings)
        self._ticks = feed.ticks(self.venue.tick.number + 1)
        self.metrics = Metrics("execution")
        self.metrics.venue = self.venue
        for name in agents:
            self.venue.open(name)
        self.venue.commit()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._files.close()

    def trade(self, ticks):
        venue = self.venue
        for _, tick in zip(range(ticks), self._ticks, strict=False):
            for name, agent in self.agents.items():
                venue.accept(name, agent(venue.accounts[name].observe(venue.tick), self.rng))
                self.metrics.note_order(name, 0.003)
            venue.settle(tick)
            self.metrics.ticks += 1
        venue.commit()
        return self

    def heartbeat(self, state="trading", **fields):
        """As it comes off the wire."""
        self.venue.commit()
        sent = Heartbeat(state=state, pulse=self.metrics.figures(), **fields)
        return Heartbeat.model_validate_json(sent.encode())


def hear(state, heartbeat, name="execution"):
    state.board.hear(name, heartbeat, time.monotonic())
    state.follow_run()
    return state


def view(state, **choice):
    """Return what the page would be sent."""
    return asyncio.run(state.whole(Choice(**choice)))


class Monitor:
    """Serves the page from a thread, since Playwright has this thread's event loop."""

    def __init__(self, state=None, port=0):
        self.state, self._stack = state or State(Board()), AsyncExitStack()
        self._loop = asyncio.new_event_loop()
        Thread(target=self._loop.run_forever, daemon=True).start()
        self.port = self._do(
            self._stack.enter_async_context(serving(self.state, "127.0.0.1", port))
        )
        self.url = f"http://127.0.0.1:{self.port}/"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        self._loop.call_soon_threadsafe(self._loop.stop)

    def stop(self):
        self._do(self._stack.aclose())

    def hear(self, heartbeat, name="execution"):
        async def work():
            hear(self.state, heartbeat, name)

        self._do(work())

    def _do(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
