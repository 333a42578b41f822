"""A data file as a market: decisions on a clock, fills after a delay, nothing from the future."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache

import numpy as np

from ...core.tape import FILL_QUOTE, Tape
from ...core.terms import COST_FEATURES
from ...files import Instrument, read_history
from ...files.history import iso_time
from ...files.sources import find_sources
from ...settings.files import FileSettings
from ...support.errors import InputError
from ...support.kernels import Floats
from ..base import POSITION_VALUE, Conventions, Market
from ..features import FEATURES, FeatureEstimator
from ..paths import split_paths
from .clock import NEVER, Timeline, decision_times, parse_interval
from .estimates import estimate_half_spreads, position_value, running_volume

DEFAULT_INTERVAL = "1s"
FILLS = dict.fromkeys(("quotes", "book"), "the quote {:g} ms later") | {
    "trades": "the first trade after {:g} ms",
    "bars": "the next open",
}
POSITIONS_IN_VOLUME = 100
BUILT_AT_ONCE = 2**19  # instrument-ticks
TAKEN_NAMES = (*FEATURES, *COST_FEATURES, "position", "impact")
LARGEST_FEATURE = 1e18


@dataclass(frozen=True)
class _Recording:
    """What every replay of the same files and parameters shares."""

    series: list[Timeline]
    half_spreads: list[Floats]
    traded: list[Floats | None]  # volume before each row, and after the last
    usual_volumes: Floats  # of a tick, or 0 where the file has none
    times: Floats
    notices: list[str]


class Replay(Market):
    Parameters = FileSettings
    synthetic = False

    def start(self) -> None:
        paths = (*split_paths(self.settings.market.name), *self.parameters.files)
        versions = tuple(_version(source.path) for path in paths for source in find_sources(path))
        choices = self.parameters.model_dump_json()
        self._recording = recording = _record(paths, choices, versions)
        self.instruments = [one.rows.name for one in recording.series]
        self.count, self.length = len(self.instruments), len(recording.times)
        self.notices += recording.notices
        extras = recording.series[0].rows.features
        self.features = (*FEATURES, *(f"file_{n}" if n in TAKEN_NAMES else n for n in extras))

        sizes = np.full(self.count, self.settings.risk.max_position or self._default_sizes())
        self.notices += _warn_of_size(recording, sizes)
        self._volume = (POSITIONS_IN_VOLUME * sizes, np.zeros(self.count))
        self._estimator = FeatureEstimator(self.count)
        self._built = 0
        self._ready: Tape | None = None

    def _default_sizes(self) -> list[float]:
        sizes, recording = [], self._recording
        for series in recording.series:
            (first,) = series.latest(recording.times[:1])
            value = position_value(series.kind, series.rows, first)
            sizes.append(float(value / series.rows.price[first]))
            if value != POSITION_VALUE:
                self.notices.append(
                    f"{series.rows.name} trades far less than {POSITION_VALUE:,.0f} of its "
                    f"currency at a time, so its largest position is worth {value:g}."
                )
        self.conventions = Conventions(max_position=sizes)
        return sizes

    def advance(self, ticks: int) -> Tape | None:
        if not self._ready:
            # A block costs some Python calls per instrument, so it stays long when they are many.
            block = max(ticks, min(4096, BUILT_AT_ONCE // self.count))
            stop = min(self._built + block, len(self._recording.times))
            if stop == self._built:
                return None
            self._ready, self._built = self._build(self._built, stop), stop
        tape, self._ready = self._ready[:ticks], self._ready[ticks:]
        return tape

    def _build(self, start: int, stop: int) -> Tape:
        recording = self._recording
        times = recording.times[start:stop]
        before = recording.times[np.maximum(np.arange(start, stop) - 1, 0)]
        shape = (len(times), self.count)
        mid, half_spread, imbalance, size = np.zeros((4, *shape))
        extras = np.empty((*shape, len(self.features) - len(FEATURES)), np.float32)
        fill_quotes = np.zeros(shape, FILL_QUOTE)
        for i, series in enumerate(recording.series):
            rows, half_spreads, traded = series.rows, recording.half_spreads[i], recording.traded[i]
            now, then = series.latest(times), series.latest(before)
            mid[:, i], half_spread[:, i] = rows.price[now], half_spreads[now]
            if rows.bid_size is not None and rows.ask_size is not None:
                bid, ask = rows.bid_size[now], rows.ask_size[now]
                imbalance[:, i] = (bid - ask) / np.maximum(bid + ask, 1e-300)
                size[:, i] = (bid + ask) / 2
            if traded is not None:
                size[:, i] = traded[now + 1] - traded[np.where(times == before, now, then + 1)]
            for column, values in enumerate(rows.features.values()):
                extras[:, i, column] = values[now]

            fills = series.fills(before)
            # An order that has met no price by this tick lapses. The first tick follows no order.
            met = (fills.time <= times) & (times > before)
            fill_quotes["mid"][:, i] = np.where(met, fills.price, rows.price[then])
            fill_quotes["half_spread"][:, i] = half_spreads[np.where(met, fills.row, then)]
            fill_quotes["cost_scale"][:, i] = met | (times == before)
        volume = running_volume(size, *self._volume)
        quotes, features = self._estimator.update(mid, half_spread, imbalance, volume)
        features = np.concatenate([features, extras], axis=2)
        return Tape(
            times.copy(), quotes, fill_quotes, features.clip(-LARGEST_FEATURE, LARGEST_FEATURE)
        )


def _version(path: os.PathLike[str]) -> tuple[int, ...]:
    status = os.stat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _nanoseconds(moment: datetime | None, unset: int) -> int:
    if moment is None:
        return unset
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return min(max(round(seconds * 1e6) * 1000, -NEVER), NEVER)


# Training and evaluation open the same market many times. `versions` renews a changed file.
@lru_cache(maxsize=1)
def _record(paths: tuple[str, ...], choices: str, versions: object) -> _Recording:
    given = FileSettings.model_validate_json(choices)
    parse_interval(given.interval or DEFAULT_INTERVAL)  # refused before a long read
    history = read_history(paths, given)
    notices = list(history.notes)
    if dropped := history.describe_dropped():
        notices.append(f"Dropped from {history.rows:,} rows: {dropped}.")

    kind = history.kind
    clock = given.interval or ("tick" if kind == "bars" else DEFAULT_INTERVAL)
    interval = parse_interval(clock)
    latency = round(given.latency_ms * 1e6)
    instruments = [rows.unsplit() for rows in history.instruments]
    series = [Timeline(kind, rows, interval, latency) for rows in instruments]
    notices += _check_overlap(series)
    span = _nanoseconds(given.start, -NEVER), _nanoseconds(given.end, NEVER)
    times = decision_times(series, interval, *span)
    if len(times) < 2:
        first, last = map(iso_time, history.span)
        raise InputError(
            f"{paths[0]} gives {len(times)} tick(s), and a run needs two. Its rows run from "
            f"{first} to {last}. Use more data, or check market.latency_ms, market.start and "
            "market.end."
        )
    notices.append(
        f"{kind.capitalize()}, {iso_time(times[0])} to {iso_time(times[-1])}: {len(times) - 1:,} "
        f"ticks at market.interval={clock}. Orders fill at {FILLS[kind].format(given.latency_ms)}."
    )
    if instruments[0].half_spread is None:
        notices.append("The file has no quotes, so the spread is estimated from past prices.")
    half_spreads = [
        estimate_half_spreads(kind, rows.price) if rows.half_spread is None else rows.half_spread
        for rows in instruments
    ]
    traded = [
        None if rows.volume is None else np.append(0.0, np.cumsum(rows.volume))
        for rows in instruments
    ]
    usual = np.array([_usual_volume(rows, len(times)) for rows in instruments])
    return _Recording(series, half_spreads, traded, usual, times, notices)


def _warn_of_size(recording: _Recording, sizes: Floats) -> list[str]:
    """This looks at the whole file, so it is for the user alone and sets nothing."""
    usual = recording.usual_volumes
    times = np.divide(sizes, usual, out=np.zeros(len(sizes)), where=usual > 0)
    if times.max() <= POSITIONS_IN_VOLUME:
        return []
    return [
        f"The largest position in {recording.series[times.argmax()].rows.name} is "
        f"{times.max():,.0f} times a tick's volume, so impact will outweigh all else. Lower "
        "risk.max_position, or if sizes count lots, set market.size_scale."
    ]


def _usual_volume(rows: Instrument, ticks: int) -> float:
    if rows.volume is not None:
        return rows.volume.sum() / ticks
    return 0.0 if rows.bid_size is None else float(rows.bid_size.mean())


def _check_overlap(series: list[Timeline]) -> list[str]:
    """A run starts once every instrument has a price, since none is taken from later."""
    late = max(series, key=lambda one: one.known[0])
    gone = min(series, key=lambda one: one.known[-1])
    starts = f"{late.rows.name} starts at {iso_time(late.rows.time[0])}"
    if gone.known[-1] < late.known[0]:
        raise InputError(
            f"{starts}, after {gone.rows.name} has ended, so they cannot be traded together. "
            "Choose instruments that overlap with market.symbols."
        )
    missed = max(np.searchsorted(one.known, late.known[0]) / len(one.known) for one in series)
    return [f"{starts}, so the run does too."] if missed > 0.01 else []
