"""Tests an agent against the contract, on the desk's own code, and says how to mend it."""

import math
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ...simulator.core import advice
from ...simulator.core.account import Account, Limits
from ...simulator.core.risk import DUST
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats, Records
from ...simulator.support.plugins import describe_failure
from ..checkpoint import Place
from ..registry import AgentSpec
from ..runner import Runner

TICKS = 200
FEWEST_TICKS = 6
TRIAL_SECONDS = 3.0
REHEARSAL_STEPS = 4_096
HANG_SECONDS = 60

REMEDIES = {
    "runs": "Mend what this names. On the desk, an agent that raises gives no order.",
    "shapes": advice.REMEDIES["wrong_shape"],
    "finite": advice.REMEDIES["not_finite"],
    "range": advice.REMEDIES["position_limit"],
    "speed": "Do less on each tick, lower desk.ticks_per_second, or set desk.clock=lockstep.",
    "repeatability": "Draw random numbers from self.rng, read no clock, and keep state on self.",
    "saved state": "Have save_state() return all that act() depends on, and load_state() set it.",
    "metrics": 'Return a dictionary of finite numbers, such as {"loss": 0.1}.',
}


@dataclass(frozen=True)
class Finding:
    check: str
    passed: bool
    detail: str

    @property
    def remedy(self) -> str | None:
        return None if self.passed else REMEDIES[self.check]


class _Breach(Exception):
    """The agent broke the contract in the way that the text says."""


class _Trial:
    """One agent on one account. orders holds the target and the greedy target of each tick."""

    def __init__(self, spec: AgentSpec, settings: Settings) -> None:
        feed = Feed(settings)
        self.settings, self.terms = settings, feed.terms
        self._ticks = feed.ticks()
        self.tick = next(self._ticks)
        self.account = Account(self.terms, self.tick, Limits.of(settings, self.terms, desk=False))
        self.orders: list[tuple[Floats, Floats]] = []
        self.seconds: list[float] = []
        self._outcome: Records | None = None
        with _deadline():
            self.runner = Runner(spec, self.terms, settings)
            self.runner.rehearsal.due = min(self.runner.rehearsal.due, REHEARSAL_STEPS)
            self.runner.prepare()

    def play(self, ticks: int, seconds: float = math.inf) -> "_Trial":
        for _, next_tick in zip(range(ticks), self._ticks, strict=False):
            obs = self.account.observe(self.tick)
            with _deadline():
                started = time.perf_counter()
                order = self.runner.decide(obs, self._outcome)
                self.runner.learn()
                self.seconds.append(time.perf_counter() - started)
            self.orders.append(_targets(order))
            accepted = None if not order or self.account.refusal(order, self.tick) else order
            self._outcome = self.account.settle(self.tick, next_tick, accepted)
            self.tick = next_tick
            if len(self.orders) >= FEWEST_TICKS and sum(self.seconds[1:]) > seconds:
                break
        return self

    def values(self) -> Iterator[tuple[str, Floats]]:
        for tick, order in enumerate(self.orders):
            for name, values in zip(("target", "greedy"), order, strict=True):
                yield f"{name} at tick {tick}", values


def check_agent(spec: AgentSpec, settings: Settings) -> Iterator[Finding]:
    """Yield a finding for each check. An agent that does not run gets no further ones."""
    spec.preload()
    # A file has as many instruments as it has, often one, so an agent must take any number.
    single = settings.changed({"market.instruments": 1})
    market = Feed(settings).terms.market
    trials: list[_Trial] = []

    def runs() -> str:
        trials.append(_Trial(spec, settings).play(TICKS, TRIAL_SECONDS))
        if trials[0].terms.synthetic and not settings.market.instruments:
            try:
                trials.append(_Trial(spec, single).play(FEWEST_TICKS))
            except InputError as error:
                raise _Breach(f"With one instrument: {error}") from None
        return f"{len(trials[0].orders)} ticks of {market}"

    yield (first := _find("runs", runs))
    if not first.passed:
        return
    trial = trials[0]
    yield _find("shapes", lambda: _shapes(trials))
    yield _find("finite", lambda: _finite(trials))
    yield _find("range", lambda: _range(trials))
    yield _find("speed", lambda: _speed(trial))
    yield _find("repeatability", lambda: _repeatability(trial))
    yield _find("saved state", lambda: _saved_state(spec, settings, len(trial.orders)))
    yield _find("metrics", lambda: _metrics(trial))


def _find(check: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(check, True, test())
    except (_Breach, InputError) as error:
        return Finding(check, False, str(error))
    except (Exception, SystemExit) as error:
        return Finding(check, False, f"{describe_failure(error)}.")


def _shapes(trials: list[_Trial]) -> str:
    for trial in trials:
        count = len(trial.terms.instruments)
        for place, values in trial.values():
            if len(values) != count:
                raise _Breach(f"The {place} has {len(values)} values for {count} instrument(s).")
    return "one target for each instrument"


def _finite(trials: list[_Trial]) -> str:
    for place, values in (pair for trial in trials for pair in trial.values()):
        for value in values[~np.isfinite(values)][:1]:
            raise _Breach(f"The {place} is {value}.")
    return "no NaN or infinity"


def _range(trials: list[_Trial]) -> str:
    for place, values in (pair for trial in trials for pair in trial.values()):
        for value in values[np.abs(values) > 1 + DUST][:1]:
            raise _Breach(f"The {place} is {value:g}.")
    return "from -1 to 1"


def _speed(trial: _Trial) -> str:
    # The median, because a first call may compile and a busy machine may stall any one.
    usual = statistics.median(trial.seconds)
    tick = 1 / trial.settings.desk.ticks_per_second
    text = f"{usual * 1e3:.3g} ms to act and learn, of a live tick's {tick * 1e3:g} ms"
    if usual > tick and trial.settings.desk.clock == "live":
        raise _Breach(f"It takes {text}, so its orders would be late.")
    return text


def _repeatability(trial: _Trial) -> str:
    if not trial.runner.agent.repeatable:
        return "not promised"
    again = _Trial(trial.runner.spec, trial.settings).play(len(trial.orders))
    if (tick := _first_difference(trial, again)) is not None:
        raise _Breach(f"Two runs with one seed gave different orders at tick {tick}.")
    return "the same seed gives the same orders"


def _saved_state(spec: AgentSpec, settings: Settings, ticks: int) -> str:
    """Save halfway. From there, the agent and its restored copy must want the same."""
    trial, half = _Trial(spec, settings), ticks // 2
    trial.play(half)
    with tempfile.TemporaryDirectory() as folder, _deadline():
        path = Path(folder, "agent.pt")
        trial.runner.save(path, Place())
        restored = Runner(spec, trial.terms, settings, path)
    # Frozen, because the step in flight at a restart is lost to learning by design.
    trial.runner.freeze()
    restored.freeze()
    for _ in range(ticks - half):
        obs = trial.account.observe(trial.tick)
        with _deadline():
            order = _targets(restored.decide(obs, None))
        if trial.play(1).tick.number == obs.tick:
            break
        if not _same(order, trial.orders[-1]):
            raise _Breach(f"Restored at tick {half}, it gave a different order at tick {obs.tick}.")
    return "a restored agent goes on as it was"


def _metrics(trial: _Trial) -> str:
    figures = trial.runner.metrics()
    for key, value in figures.items():
        if not math.isfinite(value):
            raise _Breach(f"metrics() gives {value} for {key}.")
    return ", ".join(figures) or "none reported"


def _targets(order: Any) -> tuple[Floats, Floats]:
    return order.target, (order.greedy or order).target


def _first_difference(one: _Trial, other: _Trial) -> int | None:
    pairs = enumerate(zip(one.orders, other.orders, strict=True))
    return next((tick for tick, orders in pairs if not _same(*orders)), None)


def _same(one: tuple[Floats, Floats], other: tuple[Floats, Floats]) -> bool:
    return all(np.array_equal(a, b, equal_nan=True) for a, b in zip(one, other, strict=True))


@contextmanager
def _deadline() -> Iterator[None]:
    """Raise inside an agent that hangs, so that the finding names the line."""

    def interrupt(*_: object) -> None:
        raise TimeoutError(f"no answer in {HANG_SECONDS} seconds")

    before = signal.signal(signal.SIGALRM, interrupt)
    signal.alarm(HANG_SECONDS)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)
