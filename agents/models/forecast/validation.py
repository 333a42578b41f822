"""Fits a few small models by blocked cross-validation, and keeps the simplest that holds.

scikit-learn takes a second to load, so it is imported only where a model needs it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ....simulator.support.kernels import Floats
from .evidence import Evidence, t_statistic
from .inputs import Input
from .model import Term
from .screening import Screen, joint_score

# The lasso's penalties, as shares of each term's threshold. With the heavier ones it only chooses
# the terms, and least squares weighs them.
PENALTIES = (1.0, 0.75, 0.5, 0.2)
REFITTED = 0.75
MOST_TERMS = {"brought": 40, "given": 12, "across": 16, "leader": 8, "link": 16, "product": 8}
# The share of its threshold from which a term is offered to the lasso, if not REFITTED. Plain terms
# may help only beside another.
OFFERED_FROM = {"brought": 0.0, "given": 0.0, "across": 0.5}
# With so many samples or more, fewer terms are tried, to bound the memory.
MOST_VALUES = 1 << 26
TABLE_BINS = (64, 32, 12)
# What a split must explain, in units of χ².
SPLIT_GAIN = 9.0
# What a richer model must add out of fold: in units of χ², and as a share.
RICHER_GAIN, RICHER_SHARE = 9.0, 0.02
# Out of fold, the best term alone must pass the first. The many other models must pass the second.
LEAST_T, RICHER_T = 2.0, 3.0


@dataclass(frozen=True)
class Validated:
    """A model of the whole history. held_out is its folds' whitened forecast of what they left out.

    The weights are already scaled by the slope of the moves on that forecast.
    """

    terms: list[Term]
    weights: Floats
    held_out: Floats
    t: float


def validate(evidence: Evidence, screen: Screen) -> Validated | None:
    """Return the best model, or None if it does not beat a forecast of zero out of fold."""
    every = np.arange(len(evidence.blocks))
    folds = [(np.delete(every, block), test) for block, test in enumerate(evidence.blocks)]
    linear = _Lasso(evidence, screen, [every, *(train for train, _ in folds)])
    curved = bool(screen.passed() & {"curve", "product"})
    penalties = PENALTIES if curved or linear.leaves_more() else ()

    def models(train: Floats) -> list[tuple[Term | None, Floats]]:
        """Return each model as a table, if it has one, and the weights of the linear terms."""
        fitted: list[tuple[Term | None, Floats]] = [
            (None, one) for one in linear.fit(train, penalties)
        ]
        if curved:
            table = _fit_table(evidence, screen, train)
            _, beside = linear.fit(train, PENALTIES[:1], evidence.whiten(table.read(panel)))
            fitted.insert(2, (table, beside))
        return fitted

    panel = evidence.panel
    held_out: Floats = np.zeros((1 + len(penalties) + curved, *evidence.target.shape), np.float32)
    for train, test in folds:
        for forecast, (table, weights) in zip(held_out, models(train), strict=True):
            forecast[test] = np.tensordot(weights.astype(np.float32), linear.values[:, test], 1)
            if table:
                forecast[test] += evidence.whiten(table.read(panel))[test]

    gains = np.einsum("mti,ti->mt", held_out, evidence.target).astype(np.float64)
    t = t_statistic(gains.sum(axis=1), (gains**2).sum(axis=1))
    slopes = gains.sum(axis=1) / (np.einsum("mti,mti->m", held_out, held_out) + 1e-30)
    holds = t > np.where(np.arange(len(t)), RICHER_T, LEAST_T)
    worth = np.where(holds, slopes * gains.sum(axis=1) / evidence.variance, -np.inf)
    if not holds.any():
        return None
    best = int(np.argmax(worth >= worth.max() - max(RICHER_GAIN, RICHER_SHARE * worth.max())))
    table, weights = models(every)[best]
    terms = [linear.terms[place] for place in np.flatnonzero(weights)] + ([table] if table else [])
    weights = np.append(weights[weights != 0], [1.0] if table else [])
    slope = min(slopes[best], 2.0)
    return Validated(terms, weights * slope, held_out[best], float(t[best])) if terms else None


class _Lasso:
    """Holds the terms that any fold might choose, and their sums of products in each block."""

    def __init__(self, evidence: Evidence, screen: Screen, trainings: list[Floats]) -> None:
        self._evidence = evidence
        self._offered = {train.tobytes(): self._offer(screen, train) for train in trainings}
        thresholds = dict(pair for offer in self._offered.values() for pair in offer.items())
        self.terms, self._thresholds = list(thresholds), np.array([*thresholds.values()])
        self.values: Floats = np.empty((len(self.terms), *evidence.target.shape), np.float32)
        for values, term in zip(self.values, self.terms, strict=True):
            values[:] = evidence.whiten(term.read(evidence.panel))
        self._grams = np.array([part @ part.T for part in self._parts()], np.float64)
        self._moments = self._products_with(evidence.target)

    def leaves_more(self) -> bool:
        """Say whether other terms add to the best one beyond chance, singly or together."""
        gram, moment = self._grams.sum(axis=0), self._moments.sum(axis=0)
        lengths = np.sqrt(gram.diagonal()) + 1e-30
        correlations = gram / lengths / lengths[:, None]
        t = moment / lengths / np.sqrt(self._evidence.variance)
        best = np.abs(t / self._thresholds).argmax()
        t = t - correlations[best] * t[best]
        correlations = correlations - np.outer(correlations[best], correlations[best])
        singly = np.abs(t) / np.sqrt(np.maximum(correlations.diagonal(), 1e-5))
        return (singly > self._thresholds).any() or joint_score(correlations, t) > RICHER_T

    def fit(
        self, train: Floats, penalties: Sequence[float], explained: Floats | None = None
    ) -> Floats:
        """Return weights, [models, terms], for the target less what is already explained.

        The first model is the best term alone. The others are the lasso's, one for each penalty.
        """
        offered = self._offered[train.tobytes()]
        places = np.flatnonzero([term in offered for term in self.terms])
        moments = self._moments - (0 if explained is None else self._products_with(explained))
        gram, moment = self._grams[train].sum(axis=0), moments[train].sum(axis=0)[places]
        gram = gram[np.ix_(places, places)]
        # In these units, a penalty of 1 admits a term whose t passes its threshold. A fold has
        # fewer samples, so the same edge shows there as a smaller t.
        variance = self._evidence.variance * len(train) / len(self._grams)
        units = self._thresholds[places] * np.sqrt(variance * gram.diagonal()) + 1e-30
        gram, moment = gram / units / units[:, None], moment / units
        # A square root of the Gram matrix stands in for all the samples.
        sizes, axes = np.linalg.eigh(gram)
        real = sizes > 1e-5 * sizes[-1]
        weights = np.zeros((1 + len(penalties), len(self.terms)))
        if not real.any():
            return weights
        best = np.abs(moment).argmax()
        weights[0, places[best]] = moment[best] / (gram[best, best] * units[best] + 1e-30)
        if not penalties:
            return weights
        from sklearn.linear_model import lasso_path

        roots = np.sqrt(sizes[real])
        design, target = (axes[:, real] * roots).T, moment @ axes[:, real] / roots
        alphas: Any = np.array(penalties) / len(design)
        path = lasso_path(design, target, alphas=alphas, max_iter=100_000)[1].T
        for penalty, lasso, out in zip(penalties, path, weights[1:], strict=True):
            refit = penalty >= REFITTED
            chosen = _least_squares(design, target, lasso != 0, variance) if refit else lasso
            out[places] = chosen / units
        return weights

    def _offer(self, screen: Screen, train: Floats) -> dict[Term, float]:
        """Choose a fold's terms by its own blocks. Return them with their thresholds."""
        offered = {}
        room = max(MOST_VALUES // self._evidence.target.size // 2, 4)
        for family in screen.families:
            scores, threshold = family.scores(train), screen.threshold(family)
            least = OFFERED_FROM.get(family.kind, REFITTED) * threshold
            for number in np.argsort(-scores)[: min(MOST_TERMS.get(family.kind, 0), room)]:
                if scores[number] >= least:
                    offered[family.term(int(number))] = threshold
        return offered

    def _parts(self) -> list[Floats]:
        return [self.values[:, b].reshape(len(self.terms), -1) for b in self._evidence.blocks]

    def _products_with(self, series: Floats) -> Floats:
        parts = zip(self._parts(), self._evidence.blocks, strict=True)
        return np.array([part @ series[block].ravel() for part, block in parts], np.float64)


def _least_squares(design: Floats, target: Floats, chosen: Floats, variance: float) -> Floats:
    """Weigh the chosen terms, and drop one by one those that only stood in for another."""
    weights = np.zeros(len(chosen))
    (places,) = chosen.nonzero()
    while len(places):
        inverse = np.linalg.pinv(design[:, places], rcond=1e-3)
        fitted = inverse @ target
        t = np.abs(fitted) / np.sqrt(variance * (inverse**2).sum(axis=1) + 1e-30)
        if t.min() >= LEAST_T:
            weights[places] = fitted
            break
        places = np.delete(places, t.argmin())
    return weights


def _fit_table(evidence: Evidence, screen: Screen, train: Floats) -> Term:
    """Boost small trees on a grid of the curved inputs, and keep each cell's value."""
    from sklearn.ensemble import GradientBoostingRegressor

    panel, inputs = evidence.panel, _curved_inputs(screen, train)
    shares = np.linspace(0, 1, TABLE_BINS[len(inputs) - 1] + 1)[1:-1]
    values = (panel.read(source)[evidence.usable] for source in inputs)
    edges = tuple(np.unique(np.quantile(one[:: len(one) // 8_192 | 1], shares)) for one in values)
    term, shape = Term(inputs, edges), [len(one) + 1 for one in edges]

    trained = np.zeros_like(evidence.usable)
    for block in train:
        trained[evidence.blocks[block]] = True
    trained &= evidence.usable
    cells = np.ravel_multi_index(term.bins(panel), shape)[trained]
    grid = np.indices(shape).reshape(len(shape), -1).T
    counts = np.bincount(cells, minlength=len(grid))
    sums, met = np.bincount(cells, evidence.target[trained], len(grid)), counts > 0
    trees = GradientBoostingRegressor(
        n_estimators=12 * len(inputs),
        learning_rate=0.7,
        max_depth=3,
        init="zero",
        min_weight_fraction_leaf=min(max(0.01, 30 / len(cells)), 0.5),
        min_impurity_decrease=SPLIT_GAIN * evidence.variance / len(cells),
        random_state=0,
    )
    if met.sum() < 2:
        return replace(term, table=np.zeros(shape, np.float32))
    trees.fit(grid[met], sums[met] / counts[met], sample_weight=counts[met])
    return replace(term, table=trees.predict(grid).reshape(shape).astype(np.float32))


def _curved_inputs(screen: Screen, train: Floats) -> tuple[Input, ...]:
    """Return the inputs of the best curve or product, and of others beyond chance."""
    ranked: list[tuple[float, Term]] = []
    for family in screen.families:
        if family.kind in ("curve", "product"):
            margins = family.scores(train) - screen.threshold(family)
            ranked += [(float(margins[n]), family.term(int(n))) for n in np.argsort(-margins)[:3]]
    ranked.sort(key=lambda pair: -pair[0])
    chosen: dict[int, Input] = {}
    for margin, term in ranked:
        # Weaker candidates are mostly echoes of the best one, in inputs that correlate with it.
        more = {source.column.feature: source for source in term.inputs} | chosen
        if not chosen or (margin > max(ranked[0][0] / 3, 0) and len(more) <= len(TABLE_BINS)):
            chosen = more
    return tuple(chosen.values())
