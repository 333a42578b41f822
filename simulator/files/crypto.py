"""Tell crypto from other data, because its venues charge twenty times a stock's fee."""

from collections.abc import Sequence

import numpy as np

from ..support.durations import DAY, HOUR
from .history import Instrument
from .sessions import weekdays
from .vendors import entry_fees, is_crypto, is_named, venue_in

FIRST_WEEKS = 21 * DAY
# By then it is Saturday evening in Asia, and the Americas' Friday is long over.
SATURDAY_NOON = 12 * HOUR


def crypto_fees(
    venue: str | None, instruments: Sequence[Instrument], path: str
) -> tuple[float, float] | None:
    """Return the fees to take and to make, or None where nothing says that this is crypto."""
    file_name = path.rpartition("/")[2]
    if not (venue or is_crypto(file_name) or any(map(_looks_like_crypto, instruments))):
        return None
    # A folder's name may mean anything, so it only says which venue.
    named = venue_in(path.split("/")[::-1][:5]) if venue in (None, "other") else venue
    return entry_fees(named or "other")


def _looks_like_crypto(one: Instrument) -> bool:
    if is_crypto(one.name):
        return True
    rows = slice(0, one.time.searchsorted(one.time[0] + FIRST_WEEKS))
    days = one.time[[0, rows.stop - 1]] // DAY
    if (
        is_named("currencies", one.name)
        or weekdays(np.arange(days[0], days[1] + 1) * DAY).max() < 5
    ):
        return False
    moved = one.time[rows][1:][np.diff(one.price[rows]) != 0]
    saturday, sunday = (moved[weekdays(moved) == day] for day in (5, 6))
    within_a_day = len(np.unique(saturday // DAY)) < len(saturday)
    if within_a_day:
        return bool((saturday % DAY >= SATURDAY_NOON).any() or (sunday % DAY < SATURDAY_NOON).any())
    return bool(len(saturday) and len(sunday))
