"""One instrument's rows while they are cleaned: which are still kept, and why others are not."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from .history import Columns, Times

LARGEST = 1e18  # past any price or size; some feeds write 2**63 - 1 for "none"


def are_usable(values: np.ndarray) -> bool:
    """Whether none is missing or absurd."""
    return bool(values.min() > -LARGEST and values.max() < LARGEST)


@dataclass
class Findings:
    """What a reading left out or assumed."""

    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


class Sieve:
    """Rows are in time order. Columns are taken out as they are used, to keep memory down."""

    def __init__(self, name: str, time: Times, columns: Columns, findings: Findings) -> None:
        self.name, self.time, self.columns, self.findings = name, time, columns, findings
        self.keep = np.ones(len(time), dtype=bool)

    def drop(self, reason: str, faulty: np.ndarray) -> None:
        """Take a test of all rows, or of those kept. Each is counted under its first fault."""
        faulty = self.among_all(faulty)
        self.findings.dropped[reason] += int(np.count_nonzero(faulty & self.keep))
        self.keep &= ~faulty

    def kept(self, values: np.ndarray | str) -> np.ndarray:
        """Return the kept rows of an array, or of the column with this role."""
        values = self.columns[values] if isinstance(values, str) else values
        return values if self.keep.all() else values[self.keep]

    def among_all(self, kept: np.ndarray) -> np.ndarray:
        """Undo `kept`. Rows that were dropped get 0."""
        if len(kept) == len(self.keep):
            return kept
        values = np.zeros(len(self.keep), kept.dtype)
        values[self.keep] = kept
        return values

    def take(self, role: str) -> np.ndarray:
        return self.kept(self.columns.pop(role))

    def take_summed(self, role: str) -> np.ndarray:
        """Like `take`, but what a dropped row pays or splits goes to the next that is kept."""
        values = np.nan_to_num(self.columns.pop(role), posinf=0.0, neginf=0.0)
        count, following = int(self.keep.sum()), self.keep.cumsum() - self.keep
        if role != "split":
            return np.bincount(following, values, count + 1)[:count]
        ratios, rows = np.ones(count + 1), values > 0
        np.multiply.at(ratios, following[rows], values[rows])
        return ratios[:count]
