"""Every term that a forecast might use, and the evidence for each in each block of time.

The sums are kept by block so that a fold can choose its terms without seeing its test block.
"""

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import NormalDist

import numpy as np

from ....simulator.support.kernels import Floats
from .evidence import Evidence, t_statistic
from .inputs import Column, Input
from .model import Term

# How the chance of a false alarm is shared out. Most goes to a straight line in a column that the
# user brought, since that is a hypothesis. The `given` features come with every file.
SHARES = {"brought": 8, "given": 2, "across": 5, "product": 2}
SHARES |= dict.fromkeys(("leader", "link", "curve", "all"), 1)
MOST_PAIRED_COLUMNS = 64
MOST_LINKS = 32_768
CURVE_BINS = 8
# Instruments whose moves correlate less than this, the market's own aside, are no peers.
PEER_CORRELATION = 0.15


@dataclass(frozen=True)
class Family:
    """Candidates of one kind. sums and squares are [blocks, candidates], and bins for curves."""

    kind: str
    sums: Floats
    squares: Floats
    term: Callable[[int], Term]

    def scores(self, blocks: Floats) -> Floats:
        """Return each candidate's evidence in those blocks, in standard errors."""
        t = t_statistic(self.sums[blocks].sum(axis=0), self.squares[blocks].sum(axis=0))
        if self.kind != "curve":
            return np.abs(t)
        # What the bins explain beyond the straight line, which comes last.
        return normal_score((t[:, :-1] ** 2).sum(axis=1) - t[:, -1] ** 2, CURVE_BINS - 1)


class Screen:
    """brought holds the places of the features that are not built in."""

    def __init__(
        self,
        evidence: Evidence,
        columns: Sequence[Column],
        brought: Container[int],
        false_alarms: float,
    ) -> None:
        self._evidence, self._false_alarms = evidence, false_alarms
        panel = evidence.panel
        own = [Input(column) for column in columns if not column.wanders]
        plain = [Term(), *(Term((source,)) for source in own)]
        gains = self._gains(plain)
        kinds = np.array(
            ["given"] + ["brought" if s.column.feature in brought else "given" for s in own]
        )
        self.families: list[Family] = []
        for kind in dict.fromkeys(kinds.tolist()):
            terms = list(itertools.compress(plain, kinds == kind))
            self.families.append(self._family(kind, gains[:, kinds == kind], terms.__getitem__))
        if len(panel.instruments) > 1 and columns:
            across = [Term((source,)) for source in _across(evidence, columns)]
            self.families.append(self._family("across", self._gains(across), across.__getitem__))
            self.families += self._links([source.column for source in own])
        if own:
            self.families += self._shapes(own[:MOST_PAIRED_COLUMNS], gains[:, 1:])
        self._shares = sum(SHARES[family.kind] for family in self.families) + SHARES["all"]
        exact = gains.astype(np.float64)
        self._together = joint_score(exact.T @ exact, exact.sum(axis=0))

    def threshold(self, family: Family) -> float:
        """Return the score that one of these candidates passes by chance only so often."""
        tails = 1 if family.kind == "curve" else 2
        return self._score_of(family.kind, tails * family.sums.shape[1])

    def passed(self) -> set[str]:
        """Name the kinds of edge that show, over the whole history, beyond chance."""
        every = np.arange(len(self._evidence.blocks))
        kinds = {f.kind for f in self.families if f.scores(every).max() > self.threshold(f)}
        return kinds | {"all"} if self._together > self._score_of("all", 1) else kinds

    def _score_of(self, kind: str, tries: int) -> float:
        return -NormalDist().inv_cdf(self._false_alarms * SHARES[kind] / self._shares / tries)

    def _gains(self, terms: Sequence[Term]) -> Floats:
        """Return what holding each term would have earned on each tick, [ticks, terms]."""
        panel, weights = self._evidence.panel, self._evidence.weights
        return np.array([np.einsum("ti,ti->t", term.read(panel), weights) for term in terms]).T

    def _family(self, kind: str, gains: Floats, term: Callable[[int], Term]) -> Family:
        by_block = self._evidence.by_block
        return Family(kind, by_block(gains), by_block(gains**2), cache(term))

    def _links(self, columns: Sequence[Column]) -> Iterator[Family]:
        """One instrument's feature may lead all the others, or a single one, itself included."""
        evidence, panel = self._evidence, self._evidence.panel
        names, weights = panel.instruments, evidence.weights
        count = len(names)
        leading = columns[: max(MOST_LINKS // 16 // count, 1)]
        linked = columns[: MOST_LINKS // count**2]

        def link(column: Column, leader: int, followers: Sequence[str]) -> Term:
            return Term((Input(column, "link", dict.fromkeys(followers, names[leader])),))

        def leader(number: int) -> Term:
            column, place = divmod(number, count)
            return link(leading[column], place, [*names[:place], *names[place + 1 :]])

        def pair(number: int) -> Term:
            column, place, follower = map(
                int, np.unravel_index(number, (len(linked), count, count))
            )
            return link(linked[column], place, [names[follower]])

        if count > 2 and leading:
            others = weights.sum(axis=1, keepdims=True) - weights
            yield self._family(
                "leader", np.hstack([panel.column(column) * others for column in leading]), leader
            )
        if linked:
            values = np.hstack([panel.column(column) for column in linked])
            sums, squares = _cross_sums(values, weights, evidence.blocks)
            yield Family("link", sums, squares, cache(pair))

    def _shapes(self, own: Sequence[Input], gains: Floats) -> Iterator[Family]:
        """An edge may lie in the product of two inputs, or in a curve of one."""
        evidence, panel = self._evidence, self._evidence.panel
        values = np.stack([panel.read(source).ravel() for source in own]).T
        weights, width = evidence.weights.ravel(), len(panel.instruments)
        blocks = [slice(block.start * width, block.stop * width) for block in evidence.blocks]
        squared = weights**2
        # These sums take instruments for independent. The plain terms show how far they are not.
        apart = np.maximum(squared @ values**2, 1e-30)
        excess = np.maximum((gains[:, : len(own)] ** 2).sum(axis=0) / apart, 1.0)

        bins = np.zeros((2, len(blocks), len(own), CURVE_BINS + 1))
        for (b, block), (c, column) in itertools.product(enumerate(blocks), enumerate(values.T)):
            places = (2 * column[block] + CURVE_BINS / 2).clip(0, CURVE_BINS - 1).astype(np.intp)
            for total, power in zip(bins, (weights, squared), strict=True):
                total[b, c, :-1] = np.bincount(places, power[block], CURVE_BINS)
        bins[1] *= excess[:, None]
        bins[..., -1] = [evidence.by_block(gains[:, : len(own)] ** power) for power in (1, 2)]
        yield Family("curve", bins[0], bins[1], cache(lambda number: Term((own[number],))))

        first, second = np.triu_indices(len(own), 1)
        if pairs := list(itertools.combinations(own, 2)):
            sums, squares = _cross_sums(values, values * weights[:, None], blocks)
            chosen = first * len(own) + second
            yield Family(
                "product",
                sums[:, chosen],
                squares[:, chosen] * np.maximum(excess[first], excess[second]),
                cache(lambda number: Term(pairs[number])),
            )


def normal_score(chi_squared: Floats | float, freedom: int) -> Floats:
    """Wilson and Hilferty's approximation."""
    variance = 2 / (9 * freedom)
    return (np.cbrt(chi_squared / freedom) - 1 + variance) / variance**0.5


def joint_score(covariance: Floats, sums: Floats) -> float:
    """Score many weak terms at once, none of which need stand out alone."""
    solution, _, rank, _ = np.linalg.lstsq(covariance, sums, rcond=1e-6)
    return float(normal_score(float(sums @ solution), max(int(rank), 1)))


def _cross_sums(left: Floats, right: Floats, blocks: Sequence[slice]) -> tuple[Floats, Floats]:
    """Sum the products of every pair of columns, and their squares: [blocks, pairs] each."""
    sums = [(left[block].T @ right[block]).ravel() for block in blocks]
    squares = [((left[block] ** 2).T @ right[block] ** 2).ravel() for block in blocks]
    return np.array(sums, np.float64), np.array(squares, np.float64)


def _across(evidence: Evidence, columns: Sequence[Column]) -> Iterator[Input]:
    panel = evidence.panel
    # Between two instruments, a rank or a peer says no more than `relative` does.
    several = len(panel.instruments) > 2
    peers = _peers(evidence) if several else {}

    def difference(source: Input) -> Input:
        if not source.column.wanders:
            return source
        sizes = np.abs(panel.read(source))[panel.is_open]
        return replace(source, largest=float(np.quantile(sizes[:: len(sizes) // 8_192 | 1], 0.999)))

    for column in columns:
        yield difference(Input(column, "relative"))
        if not column.wanders:
            yield Input(column, "market")
        if several:
            yield Input(column, "rank")
        if peers:
            yield difference(Input(column, "peer", peers))


def _peers(evidence: Evidence) -> dict[str, str]:
    """Pair each instrument with the one that moves most like it at the same time."""
    moves = evidence.target
    lengths = np.linalg.norm(moves, axis=0) + 1e-9
    correlations = moves.T @ moves / lengths / lengths[:, None]
    np.fill_diagonal(correlations, 0.0)
    beyond_chance = 5 / np.sqrt(np.maximum(evidence.usable.sum(axis=0), 1))
    close = correlations.max(axis=1) > np.maximum(beyond_chance, PEER_CORRELATION)
    names, best = evidence.panel.instruments, correlations.argmax(axis=1)
    return {names[place]: names[int(best[place])] for place in range(len(names)) if close[place]}
