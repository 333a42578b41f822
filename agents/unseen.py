"""Which ticks an agent has learned from. No result may come from those.

Names of files are ignored: a file may have been renamed, and markets of one time move together.
"""

import itertools
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from ..simulator.core.terms import Terms
from ..simulator.journal.folder import has_journal
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings
from ..simulator.support.errors import InputError
from .checkpoint import Period, Span

if TYPE_CHECKING:
    from .registry import AgentSpec
    from .runner import Runner

EARLIEST_NS, LATEST_NS = -(2**63), 2**63 - 2
# A smaller whole number is a year or a tick's number, given by mistake.
SMALLEST_TIME_NS = 10**15


def recurring_periods(spans: Iterable[Span], terms: Terms, settings: Settings) -> list[Period]:
    """Return the times of those spans whose prices this market may give again."""
    source = settings.market.parameters.get("file") or settings.market.name

    def may_recur(span: Span) -> bool:
        if terms.synthetic:
            return span.synthetic and (span.market, span.seed) == (terms.market, settings.seed)
        # A synthetic market's made-up times mean nothing in a file, but recur in a recorded run.
        return not span.synthetic or has_journal(Path(str(source)))

    return [(span.first_time_ns, span.last_time_ns) for span in spans if may_recur(span)]


def trained_until_ns(own: Any, terms: Terms, settings: Settings) -> int | None:
    """Return the later of an agent's own trained_until and the setting."""
    given = [value for value in (own, settings.evaluation.trained_until) if value is not None]
    latest = max((_nanoseconds(value, terms.zone) for value in given), default=None)
    return None if terms.synthetic else latest


def fitted_periods(until_ns: int | None) -> list[Period]:
    return [] if until_ns is None else [(EARLIEST_NS, until_ns)]


def unseen_stretch(
    runner: "Runner", settings: Settings, start: int, stop: int
) -> tuple[int, int, list[str]]:
    """Return the longest stretch of these decisions that is new to the agent, and notices."""
    periods = recurring_periods(runner.spans(), runner.terms, settings)
    periods += fitted_periods(runner.trained_until_ns)
    stretches = _stretches(periods, Feed(settings), start, stop)
    if not stretches:
        walk = f", or evaluate {runner.spec.kind} itself, which trains walk-forward"
        raise InputError(
            f"{runner.name} was trained on the times that "
            f"{settings.market.name} covers, so a verdict there would only show what it has "
            f"learned by heart. Give later data{walk * bool(runner.spec.checkpoint)}."
        )
    first, last = max(reversed(stretches), key=lambda stretch: stretch[1] - stretch[0])
    notices = []
    if (first, last) != (start, stop):
        notices.append(
            f"{runner.name} has learned from some of these times, so only ticks {first:,} to "
            f"{last:,} are scored."
        )
    if periods and last < ticks_before(Feed(settings), [max(periods)[0]])[0]:
        notices.append(f"{runner.name} was trained on later times than those it is scored on.")
    return first, last, notices


def check_trading(
    spec: "AgentSpec", periods: Sequence[Period], settings: Settings, decisions: int | None
) -> list[str]:
    """Refuse a new run in which the agent would have nothing to trade. Return notices."""
    if not periods:
        return []
    if decisions is None:
        return [f"{spec.name} stays flat on the ticks that it has learned from."]
    feed = Feed(settings)
    stretches = _stretches(periods, feed, 0, decisions)
    if stretches == [(0, decisions)]:
        return []
    other = "another --seed" if feed.terms.synthetic else "later data"
    if stretches and not feed.terms.order_ticks:
        traded = " and ".join(f"{first:,} to {last:,}" for first, last in stretches)
        return [
            f"{spec.name} has learned from some of these times, so it trades only ticks {traded}. "
            "It is flat on the others."
        ]
    share = "some of the ticks, and a parent order cannot wait" if stretches else "all the ticks"
    raise InputError(
        f"{spec.name} has learned from {share}: on {feed.terms.market} its "
        f"P&L would only show what it knows by heart. Give {other}"
        f"{' with market.start' * bool(stretches)}, or set evaluation.in_sample=true to trade "
        "them all the same."
    )


def ticks_before(feed: Feed, times_ns: Sequence[int], decisions: int | None = None) -> list[int]:
    counts, decisions = np.zeros(len(times_ns), np.int64), decisions or feed.decisions or 0
    for tape in feed.tapes(0, decisions + 1) if times_ns else ():
        counts += np.searchsorted(tape.times_ns, times_ns)
    return counts.tolist()


def _stretches(periods: Sequence[Period], feed: Feed, start: int, stop: int) -> list[Period]:
    """Return the runs of decisions, from start up to stop, that lie outside the periods."""
    edges = itertools.chain(*sorted((first, last + 1) for first, last in periods))
    numbers = ticks_before(feed, list(edges), stop)
    stretches = []
    for first, after in zip(numbers[::2], numbers[1::2], strict=True):
        # A period may also fall between two coarser ticks, whose price move it then partly knows.
        stretches.append((start, min(first - 1, stop)))
        start = max(start, after)
    return [(first, last) for first, last in (*stretches, (start, stop)) if first < last]


def _nanoseconds(value: Any, zone: str) -> int:
    """A date means the end of that day. A time without a zone is in the file's."""
    if isinstance(value, int | np.integer) and value >= SMALLEST_TIME_NS:
        return int(value)
    text = str(value).strip()
    try:
        moment = datetime.fromisoformat(text)
        if len(text) <= len("2020-12-31"):
            moment += timedelta(days=1)
        moment = moment.replace(tzinfo=moment.tzinfo or ZoneInfo(zone))
    except (ValueError, OverflowError):
        raise InputError(
            f"trained_until cannot be {text[:80]!r}. Give a date or a time, year first, such as "
            "2020-12-31 or 2020-12-31T16:00:00-05:00."
        ) from None
    microseconds = (moment - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    return min(max(microseconds * 1_000 + 999, EARLIEST_NS), LATEST_NS)
