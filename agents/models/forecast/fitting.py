"""From a history to a forecast that has held out of sample, or to none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....simulator.markets.features import FEATURES
from ....simulator.support.kernels import Floats, kernel
from .evidence import Evidence
from .inputs import Panel, choose_columns
from .model import Forecast, Term
from .screening import Screen
from .validation import validate

FEWEST_TICKS = 60
# The shares of the history that are searched in turn, from its end, and of the false alarms.
LATEST_PARTS = ((1.0, 0.9), (0.5, 0.05), (0.25, 0.05))
# An edge has ended where its slope falls to this share of what it was, by so many standard errors.
FADED_SLOPE, FADED_T = 1 / 3, 3.5
SHORTEST_TAIL = 0.1
# The ticks over which the moves ahead are averaged, the most useful to a learner first.
HORIZONS = (8, 1, 40)
# A further horizon is given to the learner if so much of its variance is news.
NEWS = 0.05
LEAST_DISPERSION = 0.01
NAMED_FEATURES = 5
TOO_SHORT = "Has seen too few ticks to look for an edge, which takes about 80."


@dataclass(frozen=True)
class Fit:
    """findings is what Agent.findings returns."""

    forecast: Forecast
    findings: dict[str, Any]


def nothing_found(samples: int = 0, sentence: str = TOO_SHORT) -> Fit:
    findings = {"found": False, "features": [], "model": None, "t": None, "correlation": None}
    return Fit(Forecast.of_nothing(), findings | {"samples": samples, "sentence": sentence})


def fit_forecast(
    panel: Panel, moves: Floats, features: Mapping[int, str], false_alarms: float
) -> Fit:
    """Forecast moves, [ticks, instruments], from the features with these places and names.

    An edge that began or changed of late may be lost in the whole, so the latest parts are
    searched too.
    """
    samples, ended = int(np.isfinite(moves).sum()), False
    if np.isfinite(moves).any(axis=1).sum() < FEWEST_TICKS:
        return nothing_found(samples)
    brought = {place for place, name in features.items() if name not in FEATURES}
    searches = [(int(len(moves) * (1 - part)), share) for part, share in LATEST_PARTS]
    while searches:
        start, share = searches.pop(0)
        if np.isfinite(moves[start:]).any(axis=1).sum() < FEWEST_TICKS:
            break
        evidence = Evidence(panel[start:], moves[start:])
        columns = choose_columns(evidence.panel, [*features], brought)
        screen = Screen(evidence, columns, brought, false_alarms * share)
        if not screen.passed():
            continue
        if (model := validate(evidence, screen)) is None:
            continue
        if (end := _end_of_edge(evidence, model.held_out)) is not None:
            searches, ended = [(start + end, share)], True
            continue
        values = np.array([term.read(evidence.panel) for term in model.terms])
        move = np.tensordot(model.weights.astype(np.float32), values, 1) * evidence.usable
        forecast = _with_horizons(evidence, model.terms, model.weights, move)
        strengths = np.abs(model.weights) * np.sqrt(np.einsum("pti,pti->p", values, values))
        terms = [model.terms[place] for place in np.argsort(-strengths)]
        return Fit(forecast, _describe(evidence, terms, model.held_out, model.t, features))
    outcome = "an edge that has since ended," if ended else "no edge beyond chance"
    return nothing_found(samples, f"Found {outcome} in {samples:,} samples.")


def _end_of_edge(evidence: Evidence, held_out: Floats) -> int | None:
    """Return the tick after which the forecast's slope is clearly gone, if there is one."""
    gain = np.einsum("ti,ti->t", held_out, evidence.target).astype(np.float64)
    size = np.einsum("ti,ti->t", held_out, held_out).astype(np.float64)
    before = np.cumsum([gain, size, gain**2], axis=1)
    after = before[:, -1:] - before
    share = before[1] / before[1, -1]
    (ticks,) = np.nonzero((share > SHORTEST_TAIL) & (share < 1 - SHORTEST_TAIL))
    (early, early_error), (late, late_error) = (
        (gain / size, squares / size**2)
        for gain, size, squares in (before[:, ticks], after[:, ticks])
    )
    fall = (early - late) / np.sqrt(early_error + late_error + 1e-30) * (late < FADED_SLOPE * early)
    return int(ticks[fall.argmax()]) + 1 if fall.max(initial=0.0) > FADED_T else None


def _with_horizons(
    evidence: Evidence, terms: Sequence[Term], weights: Floats, move: Floats
) -> Forecast:
    """Regress the forecasts that followed each tick on its terms.

    They hold none of the price's noise, so how long each term lasts is learned far more exactly
    than from the moves that followed.
    """
    # Within a table's cell, the inputs still tell how soon it will be left.
    tables = [term for term in terms if term.table is not None]
    terms = [*terms, *(Term((source,)) for table in tables for source in table.inputs)]
    weights = np.pad(weights, (0, len(terms) - len(weights)))
    values = np.array([(term.read(evidence.panel) * evidence.usable).ravel() for term in terms])
    gram = (values @ values.T).astype(np.float64)
    outputs: list[Floats] = []
    for ticks in HORIZONS:
        ahead = values @ _mean_ahead(move, evidence.usable, ticks).ravel()
        whole = news = np.linalg.lstsq(gram, ahead, rcond=1e-6)[0]
        for known in outputs:
            news = news - known * (known @ gram @ news) / (known @ gram @ known)
        if news @ gram @ news > NEWS * (whole @ gram @ whole):
            outputs.append(news)
    gains = np.einsum("ti,ti->t", move, np.nan_to_num(evidence.moves) - move)
    dispersion = max(float(np.square(gains).sum() / np.square(move).sum()), LEAST_DISPERSION)
    return Forecast(tuple(terms), np.array([weights, *outputs], np.float32).T.copy(), dispersion)


@kernel
def _mean_ahead(move: Floats, usable: Floats, ticks: int) -> Floats:
    """Average each tick's move with later ones, under weights that fall by 1/ticks a tick."""
    ahead = np.zeros_like(move)
    mean = np.zeros(move.shape[1])
    for t in range(len(move) - 1, -1, -1):
        for i in range(len(mean)):
            if usable[t, i]:
                mean[i] += (move[t, i] - mean[i]) / ticks
                ahead[t, i] = mean[i]
    return ahead


def _describe(
    evidence: Evidence,
    terms: Sequence[Term],
    held_out: Floats,
    t: float,
    features: Mapping[int, str],
) -> dict[str, Any]:
    names = [source.name(features) for term in terms for source in term.inputs]
    names = list(dict.fromkeys(names))
    told = names[:NAMED_FEATURES] + ["a steady drift"] * any(not term.inputs for term in terms)
    told += [f"{len(names) - NAMED_FEATURES} more"] * (len(names) > NAMED_FEATURES)
    listed = " and ".join(filter(None, [", ".join(told[:-1]), told[-1]]))
    lengths = np.linalg.norm(held_out) * np.linalg.norm(evidence.target)
    correlation = float(np.vdot(held_out, evidence.target) / lengths)
    return {
        "found": True,
        "features": names,
        "model": "trees" if any(term.table is not None for term in terms) else "linear",
        "t": t,
        "correlation": correlation,
        "samples": evidence.samples,
        "sentence": (
            f"Found an edge in {listed}. Out of fold, the forecast correlates {correlation:.2g} "
            f"with the next move, {t:.1f} standard errors beyond chance, in "
            f"{evidence.samples:,} samples."
        ),
    }
