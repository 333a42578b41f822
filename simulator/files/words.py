"""Columns of text in which a few words recur, such as symbols."""

import numpy as np
import polars as pl

LONGEST_TURN = 20_000


def first_turn(words: pl.Series) -> pl.Series:
    """Return the first rows if all others repeat them in turn, as symbols often do, else all."""
    turn = (words.slice(1, LONGEST_TURN).index_of(words[0]) or 0) + 1 if len(words) else 1
    return words[:turn] if words[turn:].equals(words[:-turn]) else words


def distinct(words: pl.Series) -> tuple[list[str], np.ndarray]:
    """Return the words in order of appearance, and each row's place among them."""
    turn = first_turn(words.cast(pl.String).fill_null(""))
    found = turn.unique(maintain_order=True)
    places = turn.cast(pl.Enum(found)).to_physical().to_numpy()
    return found.to_list(), np.tile(places, len(words) // max(len(turn), 1) + 1)[: len(words)]
