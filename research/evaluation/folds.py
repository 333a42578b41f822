"""Chooses the ticks to score on: none that an agent has learned from."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...agents.checkpoint import Span
from ...agents.registry import AgentSpec
from ...agents.runner import Runner
from ...simulator.journal.folder import has_journal
from ...simulator.markets.feed import Feed, Stream
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from .objective import objective_of

SYNTHETIC_TICKS = 5_000
# With fewer than these there is no training, and no verdict but `inconclusive`.
FEWEST_TICKS = 100


@dataclass(frozen=True)
class Folds:
    """Fold k decides on ticks bounds[k] up to bounds[k + 1], after training on those before."""

    bounds: tuple[int, ...]
    stream: Stream = "evaluation"
    notices: tuple[str, ...] = ()

    @property
    def ticks(self) -> int:
        return self.bounds[-1] - self.bounds[0]


def choose_folds(
    settings: Settings,
    specs: Sequence[AgentSpec],
    stream: Stream = "evaluation",
    holdout_ns: int | None = None,
) -> Folds:
    """A recorded market's ticks from holdout_ns on are for the confirmation stream alone."""
    feed = Feed(settings, stream)
    runners = [Runner(spec, feed.terms, settings) for spec in specs]
    order = objective_of(feed.terms).episode_ticks
    notices = [*feed.market.notices, feed.terms.describe()]
    if feed.terms.synthetic:
        if any(runner.learning or runner.spec.checkpoint for runner in runners):
            _check_paths_differ(settings)
        return Folds(
            _bounds(0, feed.decisions or SYNTHETIC_TICKS, 1, order), stream, tuple(notices)
        )

    if feed.decisions is None:
        raise InputError(f"{settings.market.name} does not say how long it is. Give --ticks.")
    start, stop = 0, feed.decisions
    if holdout_ns is not None:
        (cut,) = _ticks_before(settings, [holdout_ns])
        start, stop = (cut, stop) if stream == "confirmation" else (0, min(stop, cut - 1))
    for runner in runners:
        start, stop = _unseen(runner, start, stop, notices)
    folds = 1
    if any(runner.learning for runner in runners):
        folds = settings.evaluation.folds
        start = max(start, stop // (folds + 1), min(FEWEST_TICKS, stop - order))
    return Folds(_bounds(start, stop, folds, order), stream, tuple(notices))


def holdout_time(settings: Settings) -> int | None:
    """Return the time at which a recorded market's held-out ticks begin."""
    feed = Feed(settings)
    if feed.terms.synthetic or feed.decisions is None:
        return None
    number = int(feed.decisions * (1 - settings.evaluation.holdout))
    return next(feed.ticks(number)).time_ns


def _bounds(start: int, stop: int, most: int, order: int) -> tuple[int, ...]:
    """Bounds fall between parent orders, so that each is sold by one policy from start to end."""
    first, last = -(-start // order), stop // order
    if last <= first:
        raise InputError(
            "There are too few ticks to score on. Give a longer file, a shorter market.interval "
            "or more --ticks."
        )
    folds = max(1, min(most, (stop - start) // FEWEST_TICKS, last - first))
    return tuple((first + (last - first) * fold // folds) * order for fold in range(folds + 1))


def _unseen(runner: Runner, start: int, stop: int, notices: list[str]) -> tuple[int, int]:
    """Return the longest stretch of these ticks outside the times that a checkpoint knows.

    Names are ignored: a file may have been renamed, and markets of one time move together.
    """
    spans = sorted(
        (span.first_time_ns, span.last_time_ns + 1)
        for span in runner.spans()
        if _may_recur(span, runner.settings)
    )
    numbers = _ticks_before(runner.settings, list(itertools.chain(*spans))) if spans else []
    stretches, free_from = [], start
    for first, after in zip(numbers[::2], numbers[1::2], strict=True):
        # A span may also fall between two coarser ticks, whose price move it then partly knows.
        stretches.append((free_from, min(first - 1, stop)))
        free_from = max(free_from, after)
    stretches.append((free_from, stop))
    left = max(reversed(stretches), key=lambda stretch: stretch[1] - stretch[0])
    if left[1] <= left[0]:
        raise InputError(
            f"{runner.spec.checkpoint} was trained on the times that "
            f"{runner.settings.market.name} covers, so a verdict there would mean nothing. "
            f"Give later data, or evaluate {runner.spec.kind} itself, which trains walk-forward."
        )
    if left != (start, stop):
        notices.append(
            f"{runner.name} has learned from some of these times, so only ticks {left[0]:,} to "
            f"{left[1]:,} are scored."
        )
    if numbers and left[1] < numbers[-2]:
        notices.append(f"{runner.name} was trained on later times than those it is scored on.")
    return left


def _may_recur(span: Span, settings: Settings) -> bool:
    """A synthetic market's made-up times mean nothing in a file, but recur in a recorded run."""
    source = settings.market.parameters.get("file") or settings.market.name
    return not span.synthetic or has_journal(Path(str(source)))


def _ticks_before(settings: Settings, times_ns: list[int]) -> list[int]:
    feed = Feed(settings)
    counts = np.zeros(len(times_ns), np.int64)
    for tape in feed.tapes(0, (feed.decisions or 0) + 1):
        counts += np.searchsorted(tape.times_ns, times_ns)
    return counts.tolist()


def _check_paths_differ(settings: Settings) -> None:
    one, other = (next(Feed(settings, stream).tapes()) for stream in ("rehearsal", "evaluation"))
    mid = one.quotes["mid"]
    steps = np.diff(mid, axis=0)
    # A price that only alternates, or stands still, is a rule and has no history to memorise.
    if len(np.unique(steps)) > 2 and np.array_equal(mid, other.quotes["mid"]):
        raise InputError(
            f"{settings.market.name} gives the same prices every time, so there are no fresh paths "
            "to score on. Draw them from self.rng, or set `synthetic = False` and `length`."
        )
