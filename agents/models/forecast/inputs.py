"""What a forecast reads: raw features put on one scale, and seen across instruments."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from ....simulator.support.kernels import Floats, in_place, kernel

# A feature that drifts is read against its running means over this many ticks.
MEMORIES = (1, 50)
# The shares of its variance that lie between eighths of the history, above which a feature is
# also read against its running means, and above which its level is not read at all.
DRIFTING, WANDERING = 0.3, 0.6
SAMPLED_VALUES = 32_768
NORMAL_SCORES = np.linspace(-3.2, 3.2, 33)
NORMAL_SHARES = np.array([NormalDist().cdf(score) for score in NORMAL_SCORES])
# Values that correlate less than this with their normal scores are also read by rank.
NEARLY_NORMAL = 0.97

View = Literal["own", "market", "relative", "rank", "peer", "link"]


@dataclass(frozen=True, eq=False)
class Column:
    """A feature, less its running mean if memory is set, and mapped from knots to scores.

    One that wanders, as a price does, is read only against other instruments.
    """

    feature: int
    memory: int
    knots: Floats
    scores: Floats
    wanders: bool = False


@dataclass(frozen=True, eq=False)
class Input:
    """A column as one instrument sees it.

    `market` is its mean over the open instruments, `relative` the instrument's own less that,
    and `rank` its place among them. `peer` is its own less that of its partner, and `link` is
    its partner's. partners names each instrument's partner; one that has none reads 0. A difference
    is cut to the largest that was met.
    """

    column: Column
    view: View = "own"
    partners: dict[str, str] = field(default_factory=dict)
    largest: float = np.inf

    def cut(self, values: Floats) -> Floats:
        return values.clip(-self.largest, self.largest) if self.column.wanders else values

    def name(self, features: Mapping[int, str]) -> str:
        name = features[self.column.feature]
        name = f"the change in {name}" if self.column.memory else name
        return {
            "own": name,
            "market": f"the market's {name}",
            "relative": f"{name} less the market's",
            "rank": f"the rank of {name}",
            "peer": f"{name} less its peer's",
            "link": f"{name} of {next(iter(self.partners.values()), '')}",
        }[self.view]


class RunningMeans:
    """values is [MEMORIES, instruments, features], as they stood before the last ticks met."""

    def __init__(self, instruments: int, features: int) -> None:
        self.values = np.full((len(MEMORIES), instruments, features), np.nan)
        self._last: tuple[int, int, Floats, Floats] | None = None

    def meet(self, tick: int, time_ns: int, rows: Floats, is_open: Floats) -> None:
        """Meet consecutive ticks, [ticks, instruments, ...], given the first one's number and time.

        A tick that is no later than the last is of another run, and the means start afresh.
        """
        if self._last and tick > self._last[0] and time_ns >= self._last[1]:
            _add_to_means(*self._last[2:], self.values)
        else:
            self.values[:] = np.nan
        count, width = len(rows), self.values.shape[2]
        features = rows[..., :width].copy().reshape(count, -1)
        self._last = tick + count - 1, time_ns, features, is_open.repeat(width, axis=1)

    def save_state(self) -> dict[str, Any]:
        return {"values": self.values, "last": self._last}

    def load_state(self, state: dict[str, Any]) -> None:
        self.values[:], self._last = state["values"], state["last"]


class Panel:
    """Consecutive ticks. features is [ticks, instruments, features], and is_open lacks the last.

    means holds the running means before the first tick, [MEMORIES, instruments, features].
    """

    def __init__(
        self,
        features: Floats,
        is_open: Floats,
        instruments: Sequence[str],
        means: Floats | None = None,
    ) -> None:
        self.features, self.is_open, self.instruments = features, is_open, instruments
        self._means = means
        self._columns: dict[Column, Floats] = {}

    def __getitem__(self, span: slice) -> "Panel":
        return Panel(self.features[span], self.is_open[span], self.instruments)

    def raw(self, feature: int, memory: int) -> Floats:
        values = self.features[:, :, feature].copy()
        if not memory:
            return values
        means = np.full(values.shape[1], np.nan)
        if self._means is not None:
            means[:] = self._means[MEMORIES.index(memory), :, feature]
        return less_running_mean(values, self.is_open, memory, means)

    def column(self, column: Column) -> Floats:
        if column not in self._columns:
            values = self._columns[column] = self.raw(column.feature, column.memory)
            _score(values, self.is_open, column.knots, column.scores)
        return self._columns[column]

    def read(self, source: Input) -> Floats:
        """Return an input's values, [ticks, instruments]."""
        own, view = self.column(source.column), source.view
        if view == "own":
            return own
        if own.shape[1] == 1:
            # Alone, an instrument is taken to stand among others that are all at their average.
            return own * (view not in ("market", "link") and not source.column.wanders)
        if view in ("peer", "link"):
            places = {name: place for place, name in enumerate(self.instruments)}
            partners = np.array([places.get(source.partners.get(name, ""), -1) for name in places])
            theirs, paired = own.take(partners, 1), (partners >= 0) & self.is_open.take(partners, 1)
            return (source.cut(own - theirs) if view == "peer" else theirs) * paired
        if view == "rank":
            return _ranks(own, self.is_open)
        count = np.maximum(self.is_open.sum(axis=1, keepdims=True, dtype=np.float32), 1)
        market = own.sum(axis=1, keepdims=True) / count
        return source.cut(own - market) if view == "relative" else market.repeat(own.shape[1], 1)


def choose_columns(panel: Panel, features: Sequence[int], brought: Container[int]) -> list[Column]:
    """Return the ways to read these features. Constants and copies are left out.

    A slow level that is made from the price seems, in a short history, to foretell its own return
    to the mean. Built-in features are such levels, so they count as wandering sooner than those
    that the user has `brought`.
    """
    (places,) = panel.is_open.ravel().nonzero()
    # Evenly strided places could all fall on one instrument.
    if len(places) > SAMPLED_VALUES:
        places = np.random.default_rng(0).choice(places, SAMPLED_VALUES)
    columns: dict[bytes, Column] = {}
    for feature in features:
        level = panel.raw(feature, 0)
        drift = _drift(level, panel.is_open)
        for memory in (0, *MEMORIES) if drift > DRIFTING else (0,):
            values = (panel.raw(feature, memory) if memory else level).ravel()[places]
            wanders = drift > (WANDERING if feature in brought else DRIFTING) and not memory
            for knots, scores in _scales(values.astype(np.float64))[: 1 if wanders else None]:
                signature = np.interp(values[:: len(values) // 256 + 1], knots, scores).round(2)
                # A level that wanders will leave the range that it has had.
                ends = [_widened(ends) if wanders else ends for ends in (knots, scores)]
                column = Column(feature, memory, ends[0], ends[1], wanders)
                columns.setdefault((signature + 0.0).tobytes(), column)
    return list(columns.values())


def _widened(ends: Floats) -> Floats:
    return ends.mean() + 1_000 * (ends - ends.mean())


def _drift(values: Floats, is_open: Floats) -> float:
    """Return the share of an instrument's variance that is slow, averaged over instruments."""
    ticks = len(values) // 8 * 8
    weights = is_open[:ticks].reshape(8, ticks // 8, -1)
    counts = weights.sum(axis=1)
    values = values[:ticks].reshape(weights.shape).astype(np.float64)
    values -= (values * weights).sum(axis=(0, 1)) / np.maximum(counts.sum(axis=0), 1)
    values *= weights
    slow = (values.sum(axis=1) ** 2 / np.maximum(counts, 1)).sum(axis=0)
    total = np.einsum("bti,bti->i", values, values)
    return float((slow[total > 0] / total[total > 0]).mean()) if total.any() else 0.0


def _scales(values: Floats) -> list[tuple[Floats, Floats]]:
    """Return knots and scores of variance 1: straight, and by rank if the tails are heavy."""
    ordered = np.sort(values)
    quantiles = ordered[(NORMAL_SHARES * len(ordered)).astype(np.intp)]
    knots, place = np.unique(quantiles, return_inverse=True)
    # A feature that varies only by rounding tells nothing.
    if knots[-1] - knots[0] <= 1e-6 * abs(knots[0]):
        return []
    ends = knots[[0, -1]]
    scales, readings = [], []
    for x, y in ((ends, ends), (knots, np.bincount(place, NORMAL_SCORES) / np.bincount(place))):
        reading = np.interp(ordered, x, y)
        scales.append((x, (y - reading.mean()) / reading.std()))
        readings.append(reading)
    return scales[:1] if np.corrcoef(readings)[0, 1] > NEARLY_NORMAL else scales


@kernel
def less_running_mean(values: Floats, is_open: Floats, memory: int, means: Floats) -> Floats:
    """Take from [ticks, series] the mean of each one's past. means is updated; NaN is unset."""
    changes = np.zeros(values.shape, np.float32)
    for t in range(values.shape[0]):
        for i in range(values.shape[1]):
            if is_open[t, i]:
                mean = values[t, i] if np.isnan(means[i]) else means[i]
                changes[t, i] = values[t, i] - mean
                means[i] = mean + (values[t, i] - mean) / memory
    return changes


@kernel
def _add_to_means(values: Floats, is_open: Floats, means: Floats) -> None:
    for place, memory in enumerate(MEMORIES):
        less_running_mean(values, is_open, memory, means[place].ravel())


@in_place
def _score(values: Floats, is_open: Floats, knots: Floats, scores: Floats) -> None:
    """Interpolate between the knots, in place. What is not open scores 0."""
    for t in range(values.shape[0]):
        for i in range(values.shape[1]):
            value = min(max(values[t, i], knots[0]), knots[-1])
            below = 0
            for knot in range(1, len(knots) - 1):
                below += knots[knot] <= value
            share = (value - knots[below]) / (knots[below + 1] - knots[below])
            score = scores[below] + share * (scores[below + 1] - scores[below])
            values[t, i] = score * is_open[t, i]


def _ranks(values: Floats, is_open: Floats) -> Floats:
    """Return each open instrument's place, from -√3 to √3. Equal values share one."""
    keys = np.where(is_open, values, np.inf)
    return _places(keys, keys.argsort(axis=1), is_open.sum(axis=1))


@kernel
def _places(values: Floats, order: Floats, counts: Floats) -> Floats:
    places = np.zeros(values.shape, np.float32)
    for t, count in enumerate(counts):
        first = 0
        for stop in range(1, count + 1):
            if stop == count or values[t, order[t, stop]] != values[t, order[t, first]]:
                for equal in range(first, stop):
                    places[t, order[t, equal]] = ((first + stop) / count - 1) * 3**0.5
                first = stop
    return places
