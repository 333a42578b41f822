"""What a learner believes the ledger charges and pays, beyond what is quoted."""

from typing import Any

import numpy as np

from ...simulator.core.costs import quoted_cost, reward_unit
from ...simulator.core.tape import OPEN
from ...simulator.support.kernels import Floats, Records, kernel
from ..contract import Step
from ..parts.scaling import standardise
from ..parts.states import FEATURES, HELD, LINEAR, RISK, Encoder

PRIOR_SAMPLES = 0.3
MEMORY_FILLS = 2_000
MEMORY_PAYMENTS = 500_000
LOG_RATIO_RANGE = (-6.0, 3.0)
# Believed costs that have halved or doubled, on the evidence of this many fills, are a revision.
REVISION_LOG_RATIO, REVISION_FILLS = 0.7, 20
# In reward units. Less is rounding, and more is one event that would swamp all others.
PAYMENT_RANGE = (1e-6, 20.0)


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

    @property
    def samples(self) -> float:
        """The last input is the constant."""
        return self._gram[-1, -1]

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
    """Two regressions on the market's features, over the learner's own steps.

    One is of log(paid / quoted) over its fills. The other is of payments: whatever else the ledger
    books beyond price moves and carry, for each unit held long, held short or traded.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._width = encoder, encoder.market_width + 1
        self._real_costs = Ridge(self._width, MEMORY_FILLS)
        self._payments = Ridge(2 * self._width + 2, MEMORY_PAYMENTS)
        self._last_revised: Floats = np.zeros(self._width)

    def curve(self, states: Floats) -> Floats:
        """Return the factors that `trade_cost` takes, [4, batch]."""
        if self._real_costs.weights is None and self._payments.weights is None:
            return states[:HELD]
        return believed_curve(states, *self.beliefs())

    def beliefs(self) -> tuple[Floats, Floats, Floats, float]:
        """Return what `believed_curve` takes."""
        scaler, costs, payments = self._encoder.scaler, self._real_costs, self._payments
        weights = np.zeros(0, np.float32) if costs.weights is None else costs.weights
        rebate = 0.0 if payments.weights is None else float(payments.weights[-2])
        return scaler.mean, scaler.variance, weights, rebate

    def payments(self, states: Floats, targets: Floats) -> Floats | float:
        """Return what holding these targets for a tick is paid, as a move of the price."""
        if self._payments.weights is None:
            return 0.0
        long, short = self._payments.weights[:-2].reshape(2, -1) @ self._inputs(states)
        return np.where(targets > 0, long, -short)

    def fit(self, step: Step, states: Floats) -> bool:
        """Return whether this step has led to a revision of costs."""
        obs = step.obs
        payments = _payments(obs.rules, obs.quotes, step.next_obs.quotes, step.outcome)
        if self._payments.weights is not None or payments.any():
            scale = self._encoder.task.scale(obs)
            target, inputs = step.executed / scale, self._inputs(states)
            held = [inputs * np.maximum(sign * target, 0) for sign in (1, -1)]
            regressors = np.vstack([*held, np.abs(target - states[HELD]), inputs[-1]])
            self._payments.fit(regressors, payments / np.abs(scale))
        # Rehearsal is at quoted costs.
        if obs.rehearsal:
            return False
        return self._fit_costs(states, _log_ratios(obs.rules, obs.quotes, step.outcome))

    def save_state(self) -> dict[str, Any]:
        ridges = {"real_costs": self._real_costs, "payments": self._payments}
        saved = {name: ridge.save_state() for name, ridge in ridges.items()}
        return saved | {"usual_costs": self._encoder.usual_costs}

    def load_state(self, state: dict[str, Any]) -> None:
        self._encoder.usual_costs[:] = state["usual_costs"]
        self._real_costs.load_state(state["real_costs"])
        if "payments" in state:
            self._payments.load_state(state["payments"])
        if self._real_costs.weights is not None:
            self._last_revised = self._real_costs.weights

    def _fit_costs(self, states: Floats, log_ratios: Floats) -> bool:
        if not (filled := np.isfinite(log_ratios)).any():
            return False
        inputs, ridge = self._inputs(states.compress(filled, axis=1)), self._real_costs
        ridge.fit(inputs, log_ratios[filled].clip(*LOG_RATIO_RANGE))
        if ridge.weights is None or ridge.samples < REVISION_FILLS:
            return False
        # The inputs are standardised, so this is about the change in a typical log ratio.
        if np.linalg.norm(ridge.weights - self._last_revised) <= REVISION_LOG_RATIO:
            return False
        self._last_revised = ridge.weights
        return True

    def _inputs(self, states: Floats) -> Floats:
        inputs = np.ones((self._width, states.shape[1]), np.float32)
        self._encoder.scaler.apply(states[FEATURES:], inputs[:-1])
        return inputs


@kernel
def believed_curve(
    states: Floats, mean: Floats, variance: Floats, weights: Floats, rebate: float
) -> Floats:
    """weights give log(paid / quoted) from the scaled features and a constant, if there are any."""
    curve = states[:HELD].copy()
    if len(weights):
        inputs = np.empty((len(mean), states.shape[1]), np.float32)
        standardise(states[FEATURES:], mean, variance, inputs)
        log_ratios = np.full(states.shape[1], weights[-1])
        for row in range(len(inputs)):
            for i in range(len(log_ratios)):
                log_ratios[i] += weights[row] * inputs[row, i]
        for i, log_ratio in enumerate(log_ratios):
            ratio = np.exp(np.float32(min(max(log_ratio, LOG_RATIO_RANGE[0]), LOG_RATIO_RANGE[1])))
            for row in range(RISK):
                curve[row, i] *= ratio
    for i in range(curve.shape[1]):
        curve[LINEAR, i] -= np.float32(rebate)
    return curve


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


@kernel
def _payments(rules: Records, quotes: Records, next_quotes: Records, outcomes: Records) -> Floats:
    """Return the part of each P&L that price moves, carry and costs leave unexplained."""
    payments = np.zeros(len(rules))
    for i in range(len(rules)):
        rule, quote, out = rules[i], quotes[i], outcomes[i]
        before = quote["position"] * (out["mid"] - quote["mid"] + out["dividend"])
        after = out["target"] * (next_quotes[i]["mid"] - out["mid"] + out["funding"])
        gross = out["pnl"] + out["spread"] + out["fee"] + out["impact"]
        payment = (gross - (before + after) * rule["max_position"]) / reward_unit(rule, quote)
        ordinary = next_quotes[i]["status"] == OPEN and not out["maker_fills"]
        if ordinary and abs(payment) > PAYMENT_RANGE[0]:
            payments[i] = min(max(payment, -PAYMENT_RANGE[1]), PAYMENT_RANGE[1])
    return payments
