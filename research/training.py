"""In-process training: rehearsal, and with a budget set, paid trading on a desk-sized account."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..agents.built_in import LEARNERS
from ..agents.contract import AgentError, Decision, Step
from ..agents.loop import play
from ..agents.models.forecast.planner import Planner, asks_for_real_trades
from ..agents.registry import AgentSpec
from ..agents.runner import Runner
from ..agents.seen import fewest_ticks
from ..simulator.core.account import Limits
from ..simulator.core.venue import Venue
from ..simulator.journal.experience import experience
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings, load_settings
from ..simulator.support.errors import InputError

CURVE_POINTS = 60
SAMPLED_STEPS = 8
MOST_STEPS = 10**12
# However short the file, a network needs some hundreds of updates to learn anything.
FEWEST_STEPS_ON_A_FILE = 400_000


@dataclass
class Training:
    """curve holds (steps, seconds, mean reward per tick and instrument, exploration included).

    findings is what the agent found in a recorded market. Where that is nothing, it takes no steps.
    """

    steps: int = 0
    seconds: float = 0.0
    exploration_spent: float = 0.0
    curve: list[tuple[int, float, float]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    findings: dict[str, Any] | None = None


# A learner that diverges is reported once, at the end.
@np.errstate(invalid="ignore", over="ignore")
def train(
    runner: Runner,
    *,
    steps: int | None = None,
    seconds: float | None = None,
    span: tuple[int, int | None] = (0, None),
    lessons: Iterable[Step] | None = None,
    report: Callable[[Training, float], None] | None = None,
) -> Training:
    """Train until either limit, or for the agent's default steps. A step is one instrument's tick.

    On a recorded market only the ticks numbered in span are used. Given lessons, the agent
    learns from those alone. report gets the result so far and the share done.
    """
    if not runner.learning:
        raise InputError(f"{runner.name} has no learn(), so there is nothing to train.")
    result, planner, usual = Training(), runner.rehearsal.planner, runner.agent.training_steps
    trades, fit_seconds = lessons is None and asks_for_real_trades(runner.settings), 0.0
    if planner and not trades:
        fit_seconds = _fit_forecast(runner, planner, span, lessons)
        lessons, usual = None, planner.planning_steps * planner.plan.trades
    elif not (runner.terms.synthetic or lessons or trades):
        runner.study(Feed(runner.settings).tapes(*span))
        usual = min(usual, max(runner.rehearsal.room(), FEWEST_STEPS_ON_A_FILE))
    if usual or not planner:
        limit = steps or (MOST_STEPS if seconds or lessons else usual)
        rounds = _teach(runner, lessons) if lessons else _play(runner, result, span, limit, trades)
        _run(runner, rounds, result, limit, seconds, report)
    runner.prepared = True
    result.seconds += fit_seconds
    result.findings = runner.findings()
    return result


def _fit_forecast(
    runner: Runner, planner: Planner, span: tuple[int, int | None], lessons: Iterable[Step] | None
) -> float:
    """Return the seconds that the fit took. To a forecast, a journal is one more history."""
    if lessons:
        for step in lessons:
            runner.teach(step)
    elif runner.terms.synthetic:
        # A checkpoint that was trained on a file goes on with a history of this market.
        runner.study(Feed(runner.settings, "rehearsal").tapes(0, planner.seen.capacity))
    else:
        runner.study(Feed(runner.settings).tapes(*span))
    if len(planner.seen) < fewest_ticks(runner.terms):
        raise _too_few_ticks(runner)
    started = time.perf_counter()
    runner.call("fit a forecast", planner.study)
    return time.perf_counter() - started


def _run(
    runner: Runner,
    rounds: Iterator[tuple[int, Step | None]],
    result: Training,
    limit: int,
    seconds: float | None,
    report: Callable[[Training, float], None] | None,
) -> None:
    recent: deque[Step] = deque(maxlen=SAMPLED_STEPS)
    rewards: list[float] = []
    started = None
    for count, step in rounds:
        # The first rounds load compiled code, which is start-up.
        if started is None and step is not None:
            started = time.perf_counter()
        result.steps += count
        result.seconds = time.perf_counter() - started if started else 0.0
        done = max(result.steps / limit, result.seconds / (seconds or math.inf))
        if step:
            recent.append(step)
            rewards.append(step.reward.sum() / len(step.outcome))
        if rewards and done * CURVE_POINTS >= len(result.curve) + 1:
            result.curve.append((result.steps, result.seconds, float(np.mean(rewards))))
            rewards.clear()
            if report:
                report(result, min(done, 1.0))
        if done >= 1:
            break
    if not recent and (runner.terms.synthetic or result.steps >= limit):
        fewest = 2 * runner.rehearsal.markets
        raise InputError(f"That is too short to learn from. Train for {fewest:,} steps or more.")
    if not recent:
        raise _too_few_ticks(runner)
    if not runner.metrics().get("updates", 1):
        deque(runner.review(), maxlen=0)
    result.warnings = _diagnose(runner, recent)


def _too_few_ticks(runner: Runner) -> InputError:
    return InputError(
        f"{runner.terms.market} gave too few ticks to learn from. "
        "Give a longer file or a shorter market.interval."
    )


def warm_up(spec: AgentSpec, settings: Settings) -> None:
    """Have a throwaway learner load or compile the code, so that a clock counts training alone."""
    if spec.kind in LEARNERS:
        plain = load_settings(
            {"market.name": "signal", "learning.counterfactuals": settings.learning.counterfactuals}
        )
        train(Runner(AgentSpec(spec.name, spec.kind), Feed(plain).terms, plain), steps=5_000)


def lessons_of(run: Path) -> Iterator[Step]:
    """Yield every step in a run's journal, account after account."""
    for obs, outcome, next_obs in experience(run):
        yield Step(obs, Decision(outcome["target"]), outcome, next_obs, offline=True)


def _play(
    runner: Runner, result: Training, span: tuple[int, int | None], limit: int, trades: bool
) -> Iterator[tuple[int, Step | None]]:
    settings, rehearsal = runner.settings, runner.rehearsal
    first = min(rehearsal.due, limit // 2) if trades else limit
    while result.steps < first and rehearsal.ready:
        yield rehearsal.markets, rehearsal.round()
    if not trades:
        return

    # Each training, a resumed one too, trades a path of its own.
    feed = Feed(settings, "training", int(runner.rng.integers(2**32)))
    ticks = feed.ticks(*span)
    limits = Limits.of(settings, feed.terms, desk=False)
    if settings.exploration.budget is None:
        limits = replace(limits, budget=math.inf)
    venue = Venue(feed.terms, limits, next(ticks))
    account, rehearsed = venue.open(runner.name), rehearsal.steps
    for _ in play(venue, [runner], ticks):
        result.exploration_spent = account.standing.spent_in_all
        count, rehearsed = len(account.books) + rehearsal.steps - rehearsed, rehearsal.steps
        yield count, runner.last_step


def _teach(runner: Runner, lessons: Iterable[Step]) -> Iterator[tuple[int, Step | None]]:
    for step in lessons:
        runner.teach(step)
        yield len(step.outcome), step
    for count in runner.review():
        yield count, None


def _diagnose(runner: Runner, recent: deque[Step]) -> list[str]:
    figures = runner.metrics()
    if figures.get("failed_updates") or not all(map(math.isfinite, figures.values())):
        return ["A loss was not finite, so this policy cannot be trusted. Lower learning.rate."]
    agent = runner.agent
    rows = np.concatenate([step.obs.rows for step in recent])
    if planner := runner.rehearsal.planner:
        # A forecast says itself what it has found, and a steady drift is rightly just held.
        if not planner.plan.fit.findings["features"] or not recent[-1].obs.rehearsal:
            return []
        agent = planner.plan.learner
    targets = np.zeros(1)
    # From flat, then from where that leads: these rows' own positions came from exploring.
    for _ in range(2):
        rows[:, recent[-1].obs.terms.columns["position"]] = targets.mean()
        try:
            targets = np.asarray(runner.call("predict", agent.predict, rows))
        except AgentError as error:
            if isinstance(error.__cause__, NotImplementedError):
                return []
            raise
        if runner.terms.order_ticks or np.ptp(targets) > 0.05:
            return []
    return [
        f"The policy has collapsed to one action: it always targets {targets.mean():z.0%} of the "
        "largest position. That is right where no edge pays the costs; otherwise train for "
        "longer, or lower learning.rate."
    ]
