"""Times as vendors write them, turned into nanoseconds since 1970 in UTC."""

import re
import time
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime

import polars as pl

from ..support.durations import DAY
from ..support.errors import InputError

NANOSECONDS = {"days": DAY, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
EARLIEST, LATEST = -5_364_662_400, 4_102_444_800  # 1800 and 2100, in seconds
# An epoch under a year cannot be told from a counter, or from a later one in a larger unit.
SMALLEST_EPOCH = 30_000_000
SPREADSHEET_1970 = 25_569  # a spreadsheet's number for 1 January 1970
MAX_SPELLINGS = 40
EPOCH = date(1970, 1, 1)

ZONES = {"Z": "UTC", "UTC": "UTC", "GMT": "UTC", "ET": "America/New_York"} | {
    name: f"Etc/GMT{-hours:+d}"  # these zones' signs are reversed
    for name, hours in dict(EST=-5, EDT=-4, CDT=-5, PST=-8, PDT=-7, CET=1, CEST=2, JST=9).items()
}
EXCHANGE_ZONES = (
    "UTC",
    *(f"America/{city}" for city in ("New_York", "Chicago", "Los_Angeles", "Sao_Paulo")),
    *(f"Europe/{city}" for city in ("London", "Berlin", "Athens", "Moscow")),
    *(f"Asia/{city}" for city in ("Kolkata", "Bangkok", "Shanghai", "Tokyo")),
    "Australia/Sydney",
)

_MONTH = "(?P<B>(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*)"
_YEAR = r"(?:(?P<Y>\d{4})|(?P<y>\d\d))"
CLOCK = (
    r"(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?P<f>[.,:]\d{1,9})?)?(?: ?(?P<p>[ap]m))?",
    r"(?P<H>\d\d)(?P<M>\d\d)(?:(?P<S>\d\d)(?P<f>[. ]?\d{3,9})?)?",
)
_ZONE = r"(?: ?(?:gmt|utc)?(?P<z>[-+]\d\d(?::?\d\d)?)| ?(?P<zone>[a-z]{1,4}|[a-z]+/[a-z_/]+))?"
_DATES = (
    r"(?P<Y>\d{4})[-/.年](?P<m>\d\d?)[-/.月](?P<d>\d\d?)日?",
    r"(?P<Y>(?:19|20)\d\d)(?P<m>0[1-9]|1[012])(?P<d>[0-3]\d)",
    rf"(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)[-/.]{_YEAR}",
    rf"(?P<d>\d\d?)[-/. ]*{_MONTH}[-/., ]*{_YEAR}",
    rf"{_MONTH}[-/. ]+(?P<d>\d\d?)[-/., ]+{_YEAR}",
    rf"(?P<Y>\d{{4}})[-/ ]{_MONTH}[-/ ](?P<d>\d\d?)",
)
_WEEKDAY = r"(?:(?P<A>(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*),? )?"
_BETWEEN = r"(?:[-TD_;:, ]+|(?<=\d{8}))"
# Left to `re` to compile when first reached: most files need only the first.
_STAMPS = [
    rf"(?ai){_WEEKDAY}{day}(?:{_BETWEEN}{clock}{_ZONE})?" for day in _DATES for clock in CLOCK
]


def match_stamp(cell: str) -> re.Match[str] | None:
    """Match a date, with or without a time of day."""
    if not 6 <= len(cell) <= 64 or re.fullmatch(r"\d*[.,]\d*|\d{9,11}|\d{13}|\d{16}|\d{19}", cell):
        return None
    return next(filter(None, (re.fullmatch(pattern, cell) for pattern in _STAMPS)), None)


def is_clock(cell: str) -> bool:
    return re.fullmatch(f"(?ai){CLOCK[0]}{_ZONE}", cell) is not None


def is_epoch(value: float) -> bool:
    return any(SMALLEST_EPOCH <= abs(value) / 1000**power < LATEST for power in range(4))


def date_in(name: str) -> date | None:
    """Return the first date written year first in a file's name."""
    for parts in re.findall(r"(?<!\d)((?:19|20)\d\d)[-_.]?(\d\d)[-_.]?(\d\d)(?!\d)", name):
        try:
            return date(*map(int, parts))
        except ValueError:
            continue
    return None


def check_zone(name: str) -> None:
    try:
        zoneinfo.ZoneInfo(name)
        pl.Series([0], dtype=pl.Datetime("ns")).dt.replace_time_zone(name)
    except (KeyError, ValueError, OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{name!r} is not a time zone. Use a name such as America/New_York or UTC."
        ) from error


def zone_of(stamps: Sequence[str]) -> str | None:
    """Return an exchange's zone that has the offsets of these stamps, or the one they name."""
    spellings = [Spelling.of(stamp) for stamp in (*stamps[:1], *stamps[-1:])]
    if not spellings or not all(one and one.zone for one in spellings):
        return None
    try:
        moments = [datetime.fromisoformat(stamp) for stamp in (stamps[0], stamps[-1])]
    except (ValueError, OverflowError):
        return spellings[0] and spellings[0].zone
    for name in EXCHANGE_ZONES:
        zone = zoneinfo.ZoneInfo(name)
        if all(one.astimezone(zone).utcoffset() == one.utcoffset() for one in moments):
            return name
    return None


def localise(wall: pl.Series, zone: str | None) -> pl.Series:
    """Convert wall-clock nanoseconds. The hour that a clock change repeats becomes null."""
    if zone is None or zone == "UTC":
        return wall
    first, last = wall.min(), wall.max()
    if isinstance(first, int) and isinstance(last, int) and (last - first) // DAY < len(wall) / 10:
        # Looking up each row is slow, and a block seldom spans a clock change.
        days = pl.Series([*range(first, last, DAY), last])
        shifts = (_looked_up(days, zone) - days).unique()
        if len(shifts) == 1 and shifts[0] is not None:
            return wall + shifts[0]
    return _looked_up(wall, zone)


def _looked_up(wall: pl.Series, zone: str) -> pl.Series:
    stamps = wall.cast(pl.Datetime("ns"))
    return stamps.dt.replace_time_zone(zone, ambiguous="null", non_existent="null").cast(pl.Int64)


@dataclass(frozen=True)
class Spelling:
    """One way of writing a time, learned from an example."""

    format: str  # with {first} and {second} where day and month could be either way round
    zone: str | None
    dotted: bool
    odd_fraction: bool

    @staticmethod
    def of(cell: str) -> "Spelling | None":
        match = match_stamp(cell)
        if match is None:
            return None
        parts = {name: text for name, text in match.groupdict().items() if text}
        directives = {name: f"%{name}" for name in "YymdBAHMSp"}
        directives |= {"first": "{first}", "second": "{second}", "z": "%#z"}
        if "p" in parts:
            directives["H"] = "%I"
        digits = len(parts.get("f", "").lstrip(".,: "))
        fixed = digits in (3, 6, 9)  # polars reads these widths several times faster
        if digits:
            directives["f"] = f"{parts['f'][:-digits]}%{digits}f" if fixed else "%.f"
        text = cell
        for name in sorted(parts.keys() & directives.keys(), key=match.start, reverse=True):
            text = text[: match.start(name)] + directives[name] + text[match.end(name) :]
        zone = parts.get("zone")
        if zone and "/" in zone:
            check_zone(zone)
        elif zone and (zone := ZONES.get(zone.upper())) is None:
            return None
        odd_fraction = digits > 0 and not fixed and parts["f"][0] != "."
        return Spelling(
            text, "UTC" if "z" in parts else zone, parts.get("mark") == ".", odd_fraction
        )

    def parse(self, cells: pl.Series, month_first: bool, zone: str | None) -> pl.Series:
        first, second = ("%m", "%d") if month_first else ("%d", "%m")
        form = self.format.format(first=first, second=second)
        if self.odd_fraction:
            cells = cells.str.replace(r"[,: ](\d+)$", ".${1}")
        coarse = cells.str.strptime(pl.Datetime("us"), form, strict=False, cache=False)
        if "%y" in form:  # prices come from the past: 65 is 1965
            future = coarse.cast(pl.Int64) > (time.time() + 366 * 86_400) * 1e6
            coarse = coarse.dt.offset_by("-100y").zip_with(future.fill_null(False), coarse)
        # Checked in microseconds, because in nanoseconds a wild year wraps round to a likely one.
        stamps = _likely(coarse.cast(pl.Int64), "us") * 1000
        if "%9f" in form or "%.f" in form:
            fine = cells.str.strptime(pl.Datetime("ns"), form, strict=False, cache=False)
            stamps += fine.cast(pl.Int64) % 1000
        return localise(stamps, self.zone or zone)


def parse_stamps(cells: pl.Series, order: str | None, zone: str | None) -> list[pl.Series]:
    """Return the times. Where the date order is open, return both: day first, month first."""
    readings = [pl.repeat(None, len(cells), dtype=pl.Int64, eager=True)]
    tried: set[Spelling] = set()

    def apply(example: str) -> None:
        spelling = Spelling.of(example)
        if spelling is None or spelling in tried:
            return
        tried.add(spelling)
        open_order = "{first}" in spelling.format and not spelling.dotted and order is None
        if open_order and len(readings) == 1:
            readings.append(readings[0])
        parsed = spelling.parse(cells, order == "month-first", zone)
        readings[0] = readings[0].fill_null(parsed)
        if len(readings) == 2:
            other = spelling.parse(cells, True, zone) if open_order else parsed
            readings[1] = readings[1].fill_null(other)

    for example in cells.drop_nulls().head(1):
        apply(example)
    unread = readings[0].is_null() & readings[-1].is_null() & cells.is_not_null()
    if unread.any():
        cells = cells.str.strip_chars(" \t\"'").str.replace_all(r"\s+", " ")
        tried.clear()
        rest = cells.filter(unread)
        shapes = rest.str.replace_all(r"\d", "0").str.replace_all(r"[A-Za-z]{5,}", "a")
        for example in rest.filter(shapes.is_first_distinct()).head(1000):
            if len(tried) < MAX_SPELLINGS:
                apply(example)
    return readings


def parse_counts(
    counts: pl.Series, unit: str, midnight: date | None, zone: str | None
) -> pl.Series:
    """Convert numbers of `unit` since a midnight, since a spreadsheet's day 0, or since 1970."""
    if midnight is not None:
        start = (midnight - EPOCH).days * DAY
        within = counts.is_between(0, 2 * DAY // NANOSECONDS[unit])
        return localise(_nanoseconds(_where(within, counts), unit, 1) + start, zone)
    if unit == "days":
        days = _where(counts >= 1, counts.cast(pl.Float64) - SPREADSHEET_1970)
        return localise(_nanoseconds(days, unit, 10**6), zone)
    return _nanoseconds(counts, unit, 1000)


def parse_epochs(counts: pl.Series) -> pl.Series:
    """Convert epochs, each in the unit that its size shows, since vendors switch mid-file."""
    size = counts.cast(pl.Float64).abs()
    stamps = pl.repeat(None, len(counts), dtype=pl.Int64, eager=True)
    # A history that runs through 1970 holds small numbers, whose size says nothing.
    crosses_1970 = (counts < -SMALLEST_EPOCH).any()
    for power, unit in reversed(list(enumerate(["s", "ms", "us", "ns"]))):
        fits = size.is_between(SMALLEST_EPOCH * 1e3**power, LATEST * 1e3**power)
        if fits.all() or (crosses_1970 and fits.mean() > 0.5):  # pyright: ignore[reportOperatorIssue]
            return _nanoseconds(counts, unit, 1000)
        if fits.any():
            stamps = stamps.fill_null(_nanoseconds(_where(fits, counts), unit, 1000))
    return stamps


def parse_typed(stamps: pl.Series, zone: str | None) -> pl.Series:
    """Convert a Parquet date or timestamp column."""
    unit = getattr(stamps.dtype, "time_unit", "days")
    nanoseconds = _nanoseconds(stamps.cast(pl.Int64), unit, 1)
    return nanoseconds if getattr(stamps.dtype, "time_zone", None) else localise(nanoseconds, zone)


def _nanoseconds(counts: pl.Series, unit: str, grain: int) -> pl.Series:
    """Scale exactly. A fraction is rounded to `grain`, below which a float holds only noise."""
    counts, scale = _likely(counts, unit), NANOSECONDS[unit]
    if counts.dtype.is_integer():
        return counts.cast(pl.Int64) * scale if scale > 1 else counts.cast(pl.Int64)
    whole = counts.floor()
    fraction = ((counts - whole) * (scale / grain)).round().cast(pl.Int64) * grain
    return whole.cast(pl.Int64) * scale + fraction


def _likely(counts: pl.Series, unit: str) -> pl.Series:
    low, high = (seconds * 10**9 // NANOSECONDS[unit] for seconds in (EARLIEST, LATEST))
    return _where(counts.is_between(low, high), counts)


def _where(keep: pl.Series, values: pl.Series) -> pl.Series:
    return values if keep.all() else pl.select(pl.when(keep).then(values)).to_series()
