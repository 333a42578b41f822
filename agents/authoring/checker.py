"""Tests an agent against the contract, on the desk's own code, and says how to mend it."""

import math
import signal
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...simulator.core import advice
from ...simulator.core.account import Limits
from ...simulator.core.observation import Observation
from ...simulator.core.order import ASK, BID, Order
from ...simulator.core.venue import Venue
from ...simulator.markets.feed import Feed
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.kernels import Floats, Records
from ...simulator.support.plugins import describe_failure
from ..checkpoint import Place
from ..loop import play
from ..registry import AgentSpec
from ..runner import Runner

TICKS = 200
FEWEST_TICKS = 6
TRIAL_SECONDS = 3.0
REHEARSAL_STEPS = 4_096
HANG_SECONDS = 60
# It takes twice the largest position to go from fully short to fully long.
LARGEST_LIMIT_SIZE = 2

ORDER_CHECKS = {
    "shapes": "one number for each instrument",
    "finite": "no NaN or infinity",
    "range": "within the largest position",
    "limit sizes": "fractions of the largest position",
}
CHECK_OF_REFUSAL = dict(
    zip(("wrong_shape", "not_finite", "position_limit", "negative_size"), ORDER_CHECKS, strict=True)
)
REMEDIES = {check: advice.REMEDIES[reason] for reason, check in CHECK_OF_REFUSAL.items()} | {
    "range": f"{advice.REMEDIES['position_limit']} Weights are fractions of equity.",
    "limit sizes": f"{advice.REMEDIES['negative_size']} It is a fraction of the largest position.",
    "limit prices": "Bid below obs.ask and ask above obs.bid. To cross the spread, give a target.",
    "runs": "Mend what this names. On the desk, an agent that raises gives no order.",
    "speed": "Do less on each tick, lower desk.ticks_per_second, or set desk.clock=lockstep.",
    "repeatability": "Draw random numbers from self.rng, read no clock, and keep state on self.",
    "saved state": "Have save_state() return all that act() depends on, and load_state() set it. "
    "Of the random generators, only self.rng is saved.",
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


class _Trial(Runner):
    """One agent on an account of its own. It notes each order, and the first fault of each kind."""

    def __init__(self, spec: AgentSpec, settings: Settings) -> None:
        feed = Feed(settings)
        ticks = feed.ticks()
        self.venue = Venue(feed.terms, Limits.of(settings, feed.terms, desk=False), next(ticks))
        self.orders: list[str] = []
        self.seconds: list[float] = []
        self.faults: dict[str, str] = {}
        self.limit_orders, self.crossing = 0, 0
        with _deadline():
            super().__init__(spec, feed.terms, settings)
            self.rehearsal.due = min(self.rehearsal.due, REHEARSAL_STEPS)
            self.prepare()
        self._rounds = play(self.venue, [self], ticks)

    def decide(self, obs: Observation, outcome: Records | None) -> Order | None:
        order = super().decide(obs, outcome)
        if order and not obs.rehearsal:
            self.orders.append(_spelled(order))
            self._note_fault("weights" if order.weights else "target", order)
            if order.greedy:
                self._note_fault("greedy", order.greedy)
            if order.ladders is not None:
                self._note_limits(order.ladders, obs)
        return order

    def play(self, ticks: int, seconds: float = math.inf) -> "_Trial":
        for _ in range(ticks):
            started = time.perf_counter()
            with _deadline():
                if next(self._rounds, None) is None:
                    break
            self.seconds.append(time.perf_counter() - started)
            if len(self.orders) >= FEWEST_TICKS and sum(self.seconds[1:]) > seconds:
                break
        return self

    def _note_limits(self, ladders: Floats, obs: Observation) -> None:
        """Execution cuts a size to the limits and lets a crossing order expire, without a word."""
        prices, sizes = np.moveaxis(ladders, -1, 0)
        if sizes.max() > LARGEST_LIMIT_SIZE:
            text = f"A Limit at tick {obs.tick} has a size of {sizes.max():g}."
            self.faults.setdefault("limit sizes", text)
        # Where the spread is 0, an order at the mid still rests.
        crosses = [prices[:, BID] > obs.mid[:, None], prices[:, ASK] < obs.mid[:, None]]
        crosses[BID] &= prices[:, BID] >= obs.ask[:, None]
        crosses[ASK] &= prices[:, ASK] <= obs.bid[:, None]
        self.limit_orders += int((sizes > 0).sum())
        self.crossing += int((np.stack(crosses, axis=1) & (sizes > 0)).sum())

    def _note_fault(self, name: str, order: Order) -> None:
        """The account judges the order. This only finds the number that it objects to."""
        account, tick = self.venue.accounts[self.name], self.venue.tick
        reason, target = account.refusal(replace(order, greedy=None), tick), order.target
        if not reason and order.weights and target is not None:
            # Weights are cut to the limits, not refused, but these are surely percentages.
            too_large = np.abs(target).max() > 2 * (self.terms.max_leverage or 1.0)
            reason = "position_limit" if too_large else None
        if reason not in CHECK_OF_REFUSAL:
            return
        ladders = Order(ladders=order.ladders)
        if target is None or account.refusal(ladders, tick) == reason:
            fault = "has a size below 0" if reason == "negative_size" else "is not finite"
            text = f"A Limit at tick {tick.number} {fault}."
        elif reason == "wrong_shape":
            counts = f"{len(target)} values for {len(account.books)} instrument(s)"
            text = f"The {name} at tick {tick.number} has {counts}."
        else:
            text = f"The {name} at tick {tick.number} is {target[np.abs(target).argmax()]:g}."
        self.faults.setdefault(CHECK_OF_REFUSAL[reason], text)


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
    for check, passed in ORDER_CHECKS.items():
        faults = [one.faults[check] for one in trials if check in one.faults]
        yield Finding(check, not faults, faults[0] if faults else passed)
    if trial.limit_orders:
        yield _find("limit prices", lambda: _limit_prices(trial))
    yield _find("speed", lambda: _speed(trial))
    yield _find("repeatability", lambda: _repeatability(trial, settings))
    yield _find("saved state", lambda: _saved_state(spec, settings, len(trial.orders)))
    yield _find("metrics", lambda: _metrics(trial))


def _find(check: str, test: Callable[[], str]) -> Finding:
    try:
        return Finding(check, True, test())
    except (_Breach, InputError) as error:
        return Finding(check, False, str(error))
    except (Exception, SystemExit) as error:
        return Finding(check, False, f"{describe_failure(error)}.")


def _limit_prices(trial: _Trial) -> str:
    text = f"{trial.crossing:,} of {trial.limit_orders:,} limit orders would cross the spread"
    if 2 * trial.crossing >= trial.limit_orders:
        raise _Breach(f"{text}. Orders are post-only, so those expire.")
    return text


def _speed(trial: _Trial) -> str:
    # The median, because a first call may compile and a busy machine may stall any one.
    usual = statistics.median(trial.seconds)
    tick = 1 / trial.settings.desk.ticks_per_second
    text = f"{usual * 1e3:.3g} ms to act and learn, of a live tick's {tick * 1e3:g} ms"
    if usual > tick and trial.settings.desk.clock == "live":
        raise _Breach(f"It takes {text}, so its orders would be late.")
    return text


def _repeatability(trial: _Trial, settings: Settings) -> str:
    if not trial.agent.repeatable:
        return "not promised"
    again = _Trial(trial.spec, settings).play(len(trial.orders))
    for tick, (one, other) in enumerate(zip(trial.orders, again.orders, strict=True)):
        if one != other:
            raise _Breach(f"Two runs with one seed gave different orders at tick {tick}.")
    return "the same seed gives the same orders"


def _saved_state(spec: AgentSpec, settings: Settings, ticks: int) -> str:
    """Save halfway. From there, the agent and its restored copy must want the same."""
    trial, half = _Trial(spec, settings), ticks // 2
    trial.play(half)
    with tempfile.TemporaryDirectory() as folder, _deadline():
        path = Path(folder, "agent.pt")
        trial.save(path, Place())
        restored = Runner(spec, trial.terms, settings, path)
    # Frozen, because the step in flight at a restart is lost to learning by design.
    trial.freeze()
    restored.freeze()
    for _ in range(ticks - half):
        obs = trial.venue.accounts[spec.name].observe(trial.venue.tick)
        with _deadline():
            order = _spelled(restored.decide(obs, None))
        if trial.play(1).venue.tick.number == obs.tick:
            break
        if order != trial.orders[-1]:
            raise _Breach(f"Restored at tick {half}, it gave a different order at tick {obs.tick}.")
    return "a restored agent goes on as it was"


def _metrics(trial: _Trial) -> str:
    figures = trial.metrics()
    for key, value in figures.items():
        if not math.isfinite(value):
            raise _Breach(f"metrics() gives {value} for {key}.")
    return ", ".join(figures) or "none reported"


def _spelled(order: Order | None) -> str:
    """As text, an order equals its copy even where it holds a NaN."""
    return str(order and order.to_json())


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
