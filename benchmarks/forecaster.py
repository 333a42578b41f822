"""What learners are set against on a finite history: scikit-learn's forecast, traded with a band.

It uses nothing of tickdesk, so `python -m benchmarks.forecaster FILE` also runs among the peers.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Lasso, LassoCV
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

Array = np.typing.NDArray[Any]
COST, SETTLING_ROWS, LEAST_T = 0.15, 100, 2


def band(forecast: Array, width: float) -> Array:
    """Go fully long above the band and fully short below it, and hold within it."""
    sides = np.sign(forecast) * (np.abs(forecast) > width)
    last_outside = np.maximum.accumulate(np.arange(len(sides))[:, None] * (sides != 0))
    return np.take_along_axis(sides, last_outside, 0)


def earnings(positions: Array, expected: Array) -> float:
    costs = COST * np.abs(np.diff(positions, axis=0, prepend=0))
    return float((positions * expected[: len(positions)] - costs)[SETTLING_ROWS:].mean())


def best_width(forecast: Array) -> float:
    widths = np.linspace(0, 3 * forecast.std(), 61)
    return float(max(widths, key=lambda width: earnings(band(forecast, width), forecast)))


def fit(columns: Array, mid: Array) -> Callable[[Array], Array] | None:
    """Take one instrument's history. Return the policy of the best of three models, if it holds.

    The policy maps columns, [rows, instruments, columns], to positions.
    """
    folds, moves = KFold(5), np.diff(mid)
    plain = StandardScaler()
    products = make_pipeline(StandardScaler(), PolynomialFeatures(2, include_bias=False))
    trees = HistGradientBoostingRegressor(
        max_depth=3, learning_rate=0.05, min_samples_leaf=200, early_stopping=False, random_state=0
    )
    tried: list[Any] = []
    for prepare, model in ((plain, None), (products, None), (plain, trees)):
        inputs = prepare.fit_transform(columns[:-1])
        if model is None:
            search = LassoCV(alphas=20, eps=0.01, cv=folds, max_iter=10_000)
            model = Lasso(search.fit(inputs, moves).alpha_, precompute=True)
        held_out = cross_val_predict(model, inputs, moves, cv=folds)
        tried.append((np.mean((held_out - moves) ** 2), prepare, inputs, model, held_out * moves))
    _, prepare, inputs, model, gains = min(tried, key=lambda one: one[0])
    if gains.sum() <= LEAST_T * np.linalg.norm(gains):
        return None
    width = best_width(model.fit(inputs, moves).predict(inputs)[:, None])

    def positions(fresh: Array) -> Array:
        forecast = model.predict(prepare.transform(fresh.reshape(-1, fresh.shape[2])))
        return band(forecast.reshape(fresh.shape[:2]), width)

    return positions


if __name__ == "__main__":
    import polars as pl

    table = pl.read_parquet(sys.argv[1])
    policy = fit(table.select("^x.*$").to_numpy(), (table["bid"] + table["ask"]).to_numpy() / 2)
    print(json.dumps({"found": policy is not None}))
