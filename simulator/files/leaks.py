"""Finds a column that shows agents the future, such as the target of a user's own model.

It is named and not refused, since a test of an agent may hold such a column on purpose.
"""

import numpy as np

from ..support.text import counted
from .history import Instrument

ROWS, FEWEST_ROWS = 500, 100
LONGEST_HORIZON = 30
# With fewer changes of direction, a slow column could match by chance.
FEWEST_TURNS = 20
CERTAIN = 0.99
# A made-up path can repeat itself, and then its past tells its future fairly.
REPEATING = 0.9


def describe_leaks(one: Instrument) -> list[str]:
    """Look for a later return, its sign, or a later price among the features."""
    names, price = list(one.features), one.price[:ROWS]
    if not names or len(price) < FEWEST_ROWS:
        return []
    values = np.array([one.features[name][:ROWS] for name in names])
    says_up = np.stack([values > 0, values > price])
    for horizon in range(1, LONGEST_HORIZON + 1):
        moved = np.flatnonzero(price[horizon:] != price[:-horizon])
        up = price[moved + horizon] > price[moved]
        if np.count_nonzero(up[1:] != up[:-1]) < FEWEST_TURNS:
            continue
        tells = (says_up[..., moved] == up).mean(axis=-1) >= CERTAIN
        recalls = np.abs(2 * (says_up[..., moved + horizon] == up).mean(axis=-1) - 1) >= REPEATING
        if (leaking := (tells & ~recalls).any(axis=0)).any():
            name = names[leaking.argmax()]
            return [
                f"The column {name!r} tells where the price of {one.name} will be "
                f"{counted(horizon, 'row')} later, so an agent that reads it sees the future. Drop "
                "it, or list the columns that agents may see in the setting market.features."
            ]
    return []
