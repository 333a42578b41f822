"""Learns from an account's own fills what trades really cost, beside what is quoted."""

from typing import Any

import numpy as np

from ...simulator.core.costs import quoted_cost
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step
from ..parts.scaling import Scaler

PRIOR_FILLS = 0.3
MEMORY_FILLS = 2_000
LOG_RATIO_RANGE = (-6.0, 3.0)


class RealCosts:
    """A ridge regression of log(paid / quoted) on the market's features. It starts at zero."""

    def __init__(self, scaler: Scaler) -> None:
        self._scaler = scaler
        size = len(scaler.mean) + 1
        self._gram = np.zeros((size, size))
        self._moment = np.zeros(size)
        self._weights: Floats | None = None

    def fit(self, step: Step) -> None:
        log_ratios = _log_ratios(step.obs.rules, step.obs.quotes, step.outcome)
        filled = np.isfinite(log_ratios)
        if not filled.any():
            return
        inputs = self._inputs(step.obs.rows[filled])
        keep = (1 - 1 / MEMORY_FILLS) ** inputs.shape[1]
        self._gram = keep * self._gram + inputs @ inputs.T
        self._moment = keep * self._moment + inputs @ log_ratios[filled].clip(*LOG_RATIO_RANGE)
        self._solve()

    def multiples(self, rows: Floats) -> Floats | None:
        """Return real over quoted cost for each row, or None while the quotes have held true."""
        if self._weights is None:
            return None
        return np.exp((self._weights @ self._inputs(rows)).clip(*LOG_RATIO_RANGE))

    def save_state(self) -> dict[str, Any]:
        return {"gram": self._gram, "moment": self._moment}

    def load_state(self, state: dict[str, Any]) -> None:
        self._gram[:], self._moment[:] = state["gram"], state["moment"]
        self._solve()

    def _inputs(self, rows: Floats) -> Floats:
        inputs = np.ones((len(self._moment), len(rows)), np.float32)
        self._scaler.apply(rows, inputs[:-1])
        return inputs

    def _solve(self) -> None:
        if self._moment.any():
            ridge = PRIOR_FILLS * np.eye(len(self._moment))
            self._weights = np.linalg.solve(self._gram + ridge, self._moment).astype(np.float32)


@kernel
def _log_ratios(rules: Records, quotes: Records, outcomes: Records) -> Floats:
    """Return NaN where nothing was traded, or traded for free."""
    ratios = np.full(len(rules), np.nan)
    for i in range(len(rules)):
        out = outcomes[i]
        quoted = quoted_cost(rules[i], quotes[i], out["quantity"])
        paid = out["spread"] + out["fee"] + out["impact"] - quotes[i]["shift"] * out["quantity"]
        if quoted > 0 and paid > 0:
            ratio = np.log(paid / quoted)
            # The fee on a price that earlier trades have shifted is no news about liquidity.
            ratios[i] = ratio if abs(ratio) > 1e-3 else 0.0
    return ratios
