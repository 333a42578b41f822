"""The ticks that are scored, cut into so few periods that a run of any length stays small."""

import math
from dataclasses import dataclass

import numpy as np

from ...simulator.core.tape import UNLISTED, Tape
from ...simulator.core.terms import Terms
from ...simulator.display import is_daily
from ...simulator.support.durations import DAY, HOUR, YEAR
from ...simulator.support.kernels import Floats, Records, in_place, kernel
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
        self._hours: list[Floats] = []

    def add(self, tape: Tape) -> Stretch:
        first, quotes, times_ns = self.done, tape.quotes, tape.times_ns[1:]
        self.done += len(times_ns)
        if not first:
            self.times_ns[0], self.daily = tape.times_ns[0], is_daily(tape.times_ns[:500].tolist())
        low, high = first // self._period, (self.done - 1) // self._period + 1
        starts = np.maximum(np.arange(low, high) * self._period - first, 0)
        ends = np.append(starts[1:], len(times_ns))
        self.times_ns[low + 1 : high + 1] = tape.times_ns[ends]
        last = quotes[ends, 0]
        self.price[low:high] = np.where(last["status"] < UNLISTED, last["mid"], np.nan)
        moves, holdable = np.empty(quotes[1:].shape), np.empty(quotes[1:].shape, bool)
        _moves(quotes, tape.fill_quotes, not first, moves, holdable)
        new_hours, hours = _hours(times_ns)
        self._hours.append(hours)
        months = (hours - 11 * self.daily).astype("datetime64[h]").astype("datetime64[M]")
        new_months = _changes(months)
        return Stretch(
            tape=tape,
            first=first,
            moves=moves,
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
        hours = np.unique(np.concatenate(self._hours))
        of_week = hours % (7 * 24)
        weekends = ((of_week >= WEEKEND_HOURS[0]) & (of_week < WEEKEND_HOURS[1])).any()
        longer_than_days = elapsed / self.ticks > 4.5 * DAY
        if self.terms.synthetic or elapsed >= YEAR or weekends or longer_than_days:
            return elapsed / YEAR
        # A session may span midnight in UTC, so let days begin at whichever hour splits fewest.
        return min(len(_changes((hours + shift) // 24)) for shift in range(24)) / TRADING_DAYS


def _changes(values: Floats) -> Floats:
    """Return the places at which a run of equal values begins."""
    return np.flatnonzero(np.append(True, values[1:] != values[:-1]))


@kernel
def _hours(times_ns: Floats) -> tuple[Floats, Floats]:
    """Return the rows at which a new hour begins, and those hours."""
    rows, hours = np.empty((2, len(times_ns)), np.int64)
    count = 0
    for row, time_ns in enumerate(times_ns):
        # A bar that ends on the hour belongs to the hour before.
        hour = (time_ns - 1) // HOUR
        if not count or hour != hours[count - 1]:
            rows[count], hours[count] = row, hour
            count += 1
    return rows[:count], hours[:count].copy()


@in_place
def _moves(
    quotes: Records, fill_quotes: Records, opening: bool, moves: Floats, holdable: Floats
) -> None:
    for t in range(len(moves)):
        for i in range(moves.shape[1]):
            quote, met, next_mid = quotes[t, i], fill_quotes[t + 1, i], quotes[t + 1, i]["mid"]
            move = next_mid - quote["mid"] + met["dividend"] + met["funding"]
            if opening and not t:
                # No position can be had before the first fill.
                move = next_mid - met["mid"] + met["funding"]
            holdable[t, i] = quote["status"] < UNLISTED and not quote["closing"]
            moves[t, i] = move if holdable[t, i] else 0.0
