"""The ticks that are scored, cut into so few periods that a run of any length stays small."""

import math
from dataclasses import dataclass

import numpy as np

from ...simulator.core.tape import DAY_NS, UNLISTED, YEAR_NS, Tape
from ...simulator.core.terms import Terms
from ...simulator.display import HOUR_NS, is_daily
from ...simulator.support.kernels import Floats
from .objective import objective_of

MOST_PERIODS = 1_000
MOST_CELLS = 4_000_000
TRADING_DAYS = 252
# Hours of the week, from Thursday 00:00 UTC. No market that closes for weekends is open in them.
WEEKEND_HOURS = (2 * 24 + 12, 3 * 24 + 6)


@dataclass
class Stretch:
    """Some decisions, with what every account needs of them. tape has one tick more.

    first counts the decisions before it. moves is what a unit held gained, carry included, and is
    0 where none can be held: [ticks, instruments]. starts are the rows at which periods begin.
    """

    tape: Tape
    first: int
    moves: Floats
    holdable: Floats
    periods: slice
    starts: Floats
    months: list[str]
    month_starts: Floats


class Timeline:
    """tick_numbers and times_ns hold the start, and then each period's end."""

    def __init__(self, terms: Terms, ticks: int, first_tick: int = 0) -> None:
        self.terms, self.ticks, self.first_tick = terms, ticks, first_tick
        self.objective = objective_of(terms)
        episode = self.objective.episode_ticks
        most = min(MOST_PERIODS, MOST_CELLS // len(terms.instruments))
        self._period = math.ceil(ticks / episode / most) * episode
        self.tick_numbers = first_tick + np.append(np.arange(0, ticks, self._period), ticks)
        self.periods = len(self.tick_numbers) - 1
        self.times_ns = np.zeros(self.periods + 1, np.int64)
        # Of the first instrument, at each period's end.
        self.price = np.zeros(self.periods)
        self.daily, self.done = False, 0
        self.fold_times_ns: dict[int, int] = {}
        self._hours: set[int] = set()

    def add(self, tape: Tape) -> Stretch:
        first, quotes, times_ns = self.done, tape.quotes, tape.times_ns[1:]
        self.done += len(times_ns)
        if not first:
            self.times_ns[0], self.daily = tape.times_ns[0], is_daily(tape.times_ns[:500].tolist())
        low, high = first // self._period, (self.done - 1) // self._period + 1
        starts = np.maximum(np.arange(low, high) * self._period - first, 0)
        ends = np.append(starts[1:], len(times_ns))
        self.times_ns[low + 1 : high + 1] = tape.times_ns[ends]
        listed = quotes["status"] < UNLISTED
        self.price[low:high] = np.where(listed[ends, 0], quotes["mid"][ends, 0], np.nan)
        # A bar that ends on the hour belongs to the hour before.
        hours = (times_ns - 1) // HOUR_NS
        self._hours.update(hours[_changes(hours)].tolist())

        met = tape.fill_quotes[1:]
        moves = np.diff(quotes["mid"], axis=0) + met["dividend"] + met["funding"]
        if not first:
            # No position can be had before the first fill.
            moves[0] = quotes["mid"][1] - met["mid"][0] + met["funding"][0]
        holdable = listed[:-1] & (quotes["closing"][:-1] == 0)
        own_hours = (hours - 11 * self.daily).astype("datetime64[h]")
        new_hours = _changes(hours)
        months = own_hours[new_hours].astype("datetime64[M]")
        new_months = _changes(months)
        return Stretch(
            tape=tape,
            first=first,
            moves=np.where(holdable, moves, 0.0),
            holdable=holdable,
            periods=slice(low, high),
            starts=starts,
            months=months[new_months].astype(str).tolist(),
            month_starts=new_hours[new_months],
        )

    def years(self) -> float:
        """Return the time covered, by the market's own calendar.

        A year or more holds its share of weekends and holidays. A shorter file does not, so each
        day on which it trades counts as one of 252, unless it trades at weekends too.
        """
        elapsed = max(int(self.times_ns[-1] - self.times_ns[0]), 1)
        hours = np.array(sorted(self._hours))
        of_week = hours % (7 * 24)
        weekends = ((of_week >= WEEKEND_HOURS[0]) & (of_week < WEEKEND_HOURS[1])).any()
        longer_than_days = elapsed / self.ticks > 4.5 * DAY_NS
        if self.terms.synthetic or elapsed >= YEAR_NS or weekends or longer_than_days:
            return elapsed / YEAR_NS
        # A session may span midnight in UTC, so let days begin at whichever hour splits fewest.
        return min(len(_changes((hours + shift) // 24)) for shift in range(24)) / TRADING_DAYS


def _changes(values: Floats) -> Floats:
    """Return the places at which a run of equal values begins."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))
