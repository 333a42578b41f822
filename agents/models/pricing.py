"""What a learner believes a trade costs: the quoted cost, corrected by its own fills."""

from typing import Any

import numpy as np

from ...simulator.core.costs import quoted_cost
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step
from ..parts.states import FEATURES, HELD, RISK, Encoder

PRIOR_SAMPLES = 0.3
MEMORY_FILLS = 2_000
LOG_RATIO_RANGE = (-6.0, 3.0)


def trade_cost(curve: Any, held: Any, target: Any) -> Any:
    """Evaluate the core's `cost_curve` for a trade, on numbers, arrays or tensors."""
    linear, root, quadratic, risk = curve
    size = abs(target - held)
    # The tiny term keeps the root's gradient finite at no trade.
    return (
        size * (linear + root * (size + 1e-12) ** 0.5 + quadratic * size) + risk * target * target
    )


class Ridge:
    """A running ridge regression that forgets. It has no weights while every answer is zero."""

    def __init__(self, size: int, memory: int) -> None:
        self.weights: Floats | None = None
        self._gram, self._moment = np.zeros((size, size)), np.zeros(size)
        self._memory = memory

    def fit(self, inputs: Floats, answers: Floats) -> None:
        keep = (1 - 1 / self._memory) ** len(answers)
        self._gram = keep * self._gram + inputs @ inputs.T
        self._moment = keep * self._moment + inputs @ answers
        self._solve()

    def save_state(self) -> dict[str, Any]:
        return {"gram": self._gram, "moment": self._moment}

    def load_state(self, state: dict[str, Any]) -> None:
        self._gram[:], self._moment[:] = state["gram"], state["moment"]
        self._solve()

    def _solve(self) -> None:
        if self._moment.any():
            prior = PRIOR_SAMPLES * np.eye(len(self._moment))
            self.weights = np.linalg.solve(self._gram + prior, self._moment).astype(np.float32)


class Pricing:
    """Regresses log(paid / quoted) on the market's features."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._real_costs = Ridge(encoder.market_width + 1, MEMORY_FILLS)

    def curve(self, states: Floats) -> Floats:
        """Return the factors that `trade_cost` takes, [4, batch]."""
        if self._real_costs.weights is None:
            return states[:HELD]
        log_ratios = self._real_costs.weights @ self._inputs(states)
        curve = states[:HELD].copy()
        curve[:RISK] *= np.exp(log_ratios.clip(*LOG_RATIO_RANGE))
        return curve

    def fit(self, step: Step, states: Floats) -> None:
        if step.obs.rehearsal:
            return
        log_ratios = _log_ratios(step.obs.rules, step.obs.quotes, step.outcome)
        if (filled := np.isfinite(log_ratios)).any():
            inputs = self._inputs(states.compress(filled, axis=1))
            self._real_costs.fit(inputs, log_ratios[filled].clip(*LOG_RATIO_RANGE))

    def save_state(self) -> dict[str, Any]:
        real_costs = self._real_costs.save_state()
        return {"usual_costs": self._encoder.usual_costs, "real_costs": real_costs}

    def load_state(self, state: dict[str, Any]) -> None:
        self._encoder.usual_costs[:] = state["usual_costs"]
        self._real_costs.load_state(state["real_costs"])

    def _inputs(self, states: Floats) -> Floats:
        inputs = np.ones((self._encoder.market_width + 1, states.shape[1]), np.float32)
        self._encoder.scaler.apply(states[FEATURES:], inputs[:-1])
        return inputs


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
