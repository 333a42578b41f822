"""Chooses the ticks to score on: none that an agent has learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...agents.registry import AgentSpec
from ...agents.runner import Runner
from ...agents.unseen import ticks_before, unseen_stretch
from ...simulator.markets.feed import Feed, Stream
from ...simulator.settings import Settings
from ...simulator.support.errors import InputError
from ...simulator.support.randomness import for_agents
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
    learners: tuple[str, ...] = ()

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
    runners = [Runner(spec, feed.terms, for_agents(settings)) for spec in specs]
    learners = tuple(runner.name for runner in runners if runner.learning)
    episode = objective_of(feed.terms).episode_ticks
    notices = [*feed.market.notices, feed.terms.describe()]
    if feed.terms.synthetic:
        if any(runner.learning or runner.spec.checkpoint for runner in runners):
            _check_paths_differ(settings)
        bounds = _bounds(0, feed.decisions or SYNTHETIC_TICKS, 1, episode)
        return Folds(bounds, stream, tuple(notices), learners)

    if feed.decisions is None:
        raise InputError(f"{settings.market.name} does not say how long it is. Give --ticks.")
    start, stop = 0, feed.decisions
    if holdout_ns is not None:
        (cut,) = ticks_before(feed, [holdout_ns])
        start, stop = (cut, stop) if stream == "confirmation" else (0, min(stop, cut - 1))
    for runner in runners:
        start, stop, remarks = unseen_stretch(runner, settings, start, stop)
        notices += remarks
    folds = 1
    if learners:
        folds = settings.evaluation.folds
        start = max(start, stop // (folds + 1), min(FEWEST_TICKS, stop - episode))
    return Folds(_bounds(start, stop, folds, episode), stream, tuple(notices), learners)


def holdout_time(settings: Settings) -> int | None:
    """Return the time at which a recorded market's held-out ticks begin."""
    feed = Feed(settings)
    if feed.terms.synthetic or feed.decisions is None:
        return None
    number = int(feed.decisions * (1 - settings.evaluation.holdout))
    return next(feed.ticks(number)).time_ns


def _bounds(start: int, stop: int, most: int, episode: int) -> tuple[int, ...]:
    """Bounds fall between parent orders, so that each is sold by one policy from start to end."""
    first, last = -(-start // episode), stop // episode
    if last <= first:
        raise InputError(
            "There are too few ticks to score on. Give a longer file, a shorter market.interval "
            "or more --ticks."
        )
    folds = max(1, min(most, (stop - start) // FEWEST_TICKS, last - first))
    return tuple((first + (last - first) * fold // folds) * episode for fold in range(folds + 1))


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
