"""Recorded data as a market: decisions on a clock, fills after a delay, nothing from the future."""

from dataclasses import dataclass
from datetime import UTC, datetime, time
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from ...core.tape import Tape
from ...core.terms import COST_FEATURES
from ...files import History, read_history
from ...files.bars import are_daily
from ...files.history import iso_time
from ...files.sessions import Session
from ...files.sources import Source, find_sources
from ...settings.files import FileSettings
from ...support.errors import InputError
from ...support.kernels import Floats
from ..base import POSITION_VALUE, Conventions, Market
from ..features import FEATURES
from ..paths import split_paths
from . import clock, notices
from .estimates import position_value
from .panel import Panel
from .series import NEVER, PriceSeries
from .ticks import TickBuilder

DEFAULT_INTERVAL = "1s"
WARMED_AT_ONCE = 2**14  # instrument-ticks
TAKEN_NAMES = (*FEATURES, *COST_FEATURES, "position", "impact")
# These change no row, so the file need not be read again.
CLOCK_SETTINGS = {"interval", "latency_ms", "start", "end", "warm_up", "volume"}
# How far back the flow looks for the quote that reflects a trade.
LOOK_BACK_NS = 10**9


@dataclass(frozen=True)
class _Recording:
    """What every replay of the same whole history and parameters shares."""

    panel: Panel
    times: Floats  # of all ticks, with those that only warm the features
    first: int  # how many those are
    first_time: int  # which the first tick after them bears
    notices: list[str]


class Replay(Market):
    """To replay rows that keep coming, override `read`, and call `extend` as they do."""

    Parameters = FileSettings
    synthetic = False

    def read(self) -> tuple[History, int | None]:
        """Return the rows, and None if they are all, else the `until_ns` of `extend`."""
        paths = (*split_paths(self.settings.market.name), *self.parameters.files)
        versions = tuple(_version(source) for path in paths for source in find_sources(path))
        _interval(self.parameters, "bars")  # refused before a long read
        return _read(paths, self.parameters.model_dump_json(exclude=CLOCK_SETTINGS), versions), None

    def start(self) -> None:
        history, until_ns = self.read()
        given, flat = self.parameters, self.settings.risk.flat_at_close
        self.instruments = [one.name for one in history.instruments]
        self.count = len(self.instruments)
        extras = history.instruments[0].features
        self.features = (*FEATURES, *(f"file_{n}" if n in TAKEN_NAMES else n for n in extras))
        self.notices += notices.of_reading(history, self.settings)
        if flat and history.kind == "bars" and are_daily(history.instruments[0].time):
            raise InputError(
                "Each of these bars is a whole day, so under risk.flat_at_close nothing could be "
                "held. Use shorter bars, or unset it."
            )
        self._until, self._first_time, self._warming = -NEVER, None, 0
        session = Session(given.session, history.zone)
        self._builder = TickBuilder(self.count, session, given.volume, flat)
        if until_ns is None:
            recording = _record(history, given.model_dump_json(), flat)
            self._builder.load(recording.panel, recording.times)
            self._warming, self._first_time = recording.first, recording.first_time
            self.length = len(recording.times) - self._warming
            self.notices += recording.notices
        else:
            self._series = _empty_series(history, given)
            self.extend(history, until_ns)
        self.conventions = self._conventions(history)

    def extend(self, history: History, until_ns: int | None) -> None:
        """Take more rows. Every row stamped before until_ns is now known, or all if it is None.

        Rows from before the last until_ns are passed over, so one history may overlap the next.
        """
        builder, until = self._builder, NEVER if until_ns is None else max(until_ns, self._until)
        more = {one.name: one for one in history.instruments}
        for one in self._series:
            if builder.last_time is not None:
                one.forget(builder.last_time - LOOK_BACK_NS)
            if one.rows.name in more:
                one.append(more[one.rows.name].between(self._until, until))
        self._until, given = until, self.parameters
        # A bar that starts at `until` plays no part in the tick at that time.
        last = min(until - (history.kind != "bars"), _nanoseconds(given.end, history.zone, NEVER))
        interval = _interval(given, history.kind)
        due = clock.decision_times(self._series, interval, builder.session, builder.last_time, last)
        builder.load(Panel(self._series), due)
        self._warming = int(due.searchsorted(_nanoseconds(given.start, history.zone, -NEVER)))

    @property
    def ticks_due(self) -> Floats:
        """The times of the ticks that `advance` can give from the rows so far."""
        return self._builder.due[self._warming :]

    def advance(self, ticks: int) -> Tape | None:
        while self._warming:
            block = min(max(WARMED_AT_ONCE // self.count, 1), self._warming)
            self._warming -= len(self._builder.build(block))
        if not len(self.ticks_due):
            return None
        tape = self._builder.build(ticks)
        if self._first_time is not None:
            tape.times_ns[0], self._first_time = self._first_time, None
        return tape

    def _conventions(self, history: History) -> Conventions:
        """Size each instrument by its price at the first tick, if it has one by then."""
        panel, first = self._builder.panel, self.ticks_due[:1]
        sizes, capital = np.zeros(self.count), 0.0
        for index, one in enumerate(panel.series):
            row = one.latest(first)[0] if len(first) else -1
            if row >= 0 and first[0] < panel.columns.ends[index]:
                capital += (value := position_value(one.kind, one.rows, row))
                sizes[index] = value / (abs(one.rows.price[row]) or 1.0)
                if value != POSITION_VALUE and not self.settings.risk.max_position:
                    self.notices.append(notices.of_a_small_position(one.rows.name, value))
        sizes = np.where(sizes > 0, sizes, POSITION_VALUE)
        if self.length:
            largest = self.settings.risk.max_position or sizes * (sizes != POSITION_VALUE)
            self.notices += notices.of_thin_trading(panel.series, largest, len(self._builder.due))
        taker, maker = history.fees or (Conventions.fee_bps, None)
        return Conventions(
            max_position=sizes.tolist(),
            capital=capital or POSITION_VALUE,
            follows_equity=True,
            fee_bps=taker,
            maker_fee_bps=maker,
            zone=history.zone,
            has_trades=any(one.trades is not None for one in history.instruments),
        )


def _version(source: Source) -> tuple[int, ...]:
    if source.frame is not None:  # its name follows its content
        return ()
    status = source.path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _nanoseconds(moment: datetime | None, zone: str, unset: int) -> int:
    """A date alone begins in the data's zone. A time without an offset is in UTC."""
    if moment is None:
        return unset
    usual = ZoneInfo(zone) if moment.time() == time.min else UTC
    seconds = moment.replace(tzinfo=moment.tzinfo or usual).timestamp()
    return min(max(round(seconds * 1e6) * 1000, -NEVER), NEVER)


def _interval_name(given: FileSettings, kind: str) -> str:
    return given.interval or ("tick" if kind == "bars" else DEFAULT_INTERVAL)


def _interval(given: FileSettings, kind: str) -> int:
    return clock.parse_interval(_interval_name(given, kind))


def _empty_series(history: History, given: FileSettings) -> list[PriceSeries]:
    timing = _interval(given, history.kind), round(given.latency_ms * 1e6)
    return [PriceSeries(history.kind, one.name, *timing) for one in history.instruments]


# Training and evaluation open the same market many times. `versions` renews a changed file.
@lru_cache(maxsize=1)
def _read(paths: tuple[str, ...], choices: str, versions: object) -> History:
    _record.cache_clear()
    return read_history(paths, FileSettings.model_validate_json(choices))


@lru_cache(maxsize=1)
def _record(history: History, choices: str, flat: bool) -> _Recording:
    given = FileSettings.model_validate_json(choices)
    series = _empty_series(history, given)
    for index, (one, rows) in enumerate(zip(series, history.instruments, strict=True)):
        one.append(rows)
        if deeper := history.with_depth:
            one.read_depth = lambda deeper=deeper, at=index: deeper().instruments[at].depth
    session = Session(given.session, history.zone)
    times = clock.decision_times(series, _interval(given, history.kind), session, None, NEVER)
    ends = clock.ends(series, times)
    last_decisions = [clock.last_decisions(one, times, session) for one in series] if flat else None

    start = _nanoseconds(given.start, history.zone, -NEVER)
    first, stop = (
        times.searchsorted(start),
        times.searchsorted(_nanoseconds(given.end, history.zone, NEVER), "right"),
    )
    if history.kind == "bars" and 0 < first < stop and times[first] > start:
        # Over a weekend, Friday's bar is decided on at the start, and Monday's is traded.
        begun = (np.diff(one.rows.time.searchsorted([times[first - 1], start])) for one in series)
        first -= not any(begun)
    if stop - first < 2:
        raise InputError(
            f"{history.files[0]} gives {max(stop - first, 0)} tick(s), and a run needs two. "
            f"Its rows run from {' to '.join(map(iso_time, history.span))}. Use more data, or "
            "check market.latency_ms, market.start and market.end."
        )
    first_time = max(int(times[first]), start)
    said = notices.of_the_clock(
        history, given, _interval_name(given, history.kind), first_time, times[first:stop]
    )
    said += notices.of_listings(series, ends, times[first], times[stop - 1])
    skipped = 0 if given.warm_up else int(first)
    panel = Panel(series, ends, last_decisions)
    return _Recording(panel, times[skipped:stop], int(first) - skipped, first_time, said)
