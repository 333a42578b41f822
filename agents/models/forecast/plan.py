"""A forecast together with a learner that sees the market only through it."""

from dataclasses import replace

import numpy as np

from ....simulator.core.costs import reward_unit
from ....simulator.core.observation import Observation
from ....simulator.core.tape import OPEN, Tape
from ....simulator.core.terms import Terms
from ....simulator.settings import Settings
from ....simulator.support.kernels import Floats, Records, kernel
from ...contract import Agent
from ...seen import at_believed_prices, draw_windows, fewest_ticks
from .fitting import Fit
from .inputs import Panel

# A table has room for two features.
BINNED_FEATURES = 2
# A learner is kept for a new forecast whose outputs are within this factor of its first one's in
# size, until the history has grown so many times longer.
LIKENESS, OUTGROWN = 1.5, 4


class Plan:
    """stage is the history as the learner rehearses it, or None if there is nothing to rehearse."""

    def __init__(
        self,
        kind: type[Agent],
        fit: Fit,
        terms: Terms,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.fit = self.first_fit = fit
        self.stage: Tape | None = None
        self.rehearsed = 0
        self.pays = True
        self._market = terms
        clock = ["time_left"] if terms.order_ticks and "time_left" in terms.columns else []
        self._clock = [terms.columns[name] for name in clock]
        account = range(len(terms.market_features), len(terms.features))
        self._passed_on = np.array([*self._clock, *account])
        outputs = [f"forecast_{number + 1}" for number in range(fit.forecast.horizons)]
        self.terms = Terms.model_validate(terms.model_dump() | {"market_features": outputs + clock})
        binned = (clock + outputs * fit.findings["found"])[:BINNED_FEATURES]
        choices = {"learning.features": binned or None, "learning.orders": "taking"}
        self.learner = kind.create(self.terms, settings.changed(choices), rng)

    @property
    def trades(self) -> bool:
        """A parent order must be worked, whether or not anything is forecast."""
        return bool((self.fit.findings["found"] and self.pays) or self.terms.order_ticks)

    def rows(self, rows: Floats, outputs: Floats) -> Floats:
        """Put the forecast's outputs, [n, outputs], in place of the market's features."""
        return np.concatenate((outputs[:, 1:], rows.take(self._passed_on, 1)), 1)

    def observation(self, obs: Observation, outputs: Floats) -> Observation:
        return replace(obs, rows=self.rows(obs.rows, outputs), terms=self.terms)

    def suits(self, fit: Fit, panel: Panel) -> bool:
        """Say whether what the learner has learned holds for a new forecast too."""
        old, new = self.first_fit, fit
        if not (self.rehearsed and self.pays) or old.forecast.horizons != new.forecast.horizons:
            return False
        if new.findings["samples"] > OUTGROWN * old.findings["samples"]:
            return False
        sizes = np.array([np.square(one.forecast(panel)).sum(axis=(0, 1)) for one in (old, new)])
        return bool((sizes.max(axis=0) <= LIKENESS**2 * sizes.min(axis=0)).all())

    def set_stage(self, seen: Tape) -> None:
        self.stage, self.pays = None, True
        if not self.trades or len(seen) < fewest_ticks(self.terms):
            return
        panel = panel_of(seen, self._market)
        outputs = self.fit.forecast(panel)
        moves = outputs[..., 0] * panel.is_open * volatilities(self._market.rules, seen.quotes)
        features = np.concatenate([outputs[..., 1:], seen.features[..., self._clock]], axis=2)
        self.stage = replace(seen, features=features, expected_move=moves, flow=None)

    def check_costs(self) -> None:
        """Give up an edge that could not have paid for one trade, even with hindsight."""
        if self.stage is not None and not self.terms.order_ticks:
            quotes, moves = self.stage.quotes, self.stage.expected_move
            assert moves is not None
            self.pays = _could_pay(self.terms.rules, quotes, moves)
            self.stage = self.stage if self.pays else None

    def windows(self, markets: int, rng: np.random.Generator) -> tuple[Terms, Tape]:
        """The features take their real paths, and the prices the believed ones."""
        assert self.stage is not None
        terms, windows = draw_windows(self.stage, self.terms, markets, rng)
        if self.learner.settings.learning.reward:
            # A user's reward may weigh gains against losses, so it needs luck: fresh, each time.
            assert windows.expected_move is not None
            luck = np.sqrt(windows.quotes["variance"]) * rng.standard_normal(windows.quotes.shape)
            windows = replace(windows, expected_move=luck + windows.expected_move)
        return terms, at_believed_prices(windows)


def panel_of(tape: Tape, terms: Terms) -> Panel:
    return Panel(tape.features, tape.quotes["status"] == OPEN, terms.instruments)


@kernel
def _could_pay(rules: Records, quotes: Records, moves: Floats) -> bool:
    """Say whether the moves of some stretch add up to the spread and fee of going in and out."""
    for i in range(len(rules)):
        long = short = -np.inf
        for t in range(len(quotes)):
            quote = quotes[t, i]
            if quote["status"] == OPEN:
                cost = quote["half_spread"] + rules[i]["fee_rate"] * abs(quote["mid"])
                if max(long, short) > cost:
                    return True
                long, short = max(long, -cost) + moves[t, i], max(short, -cost) - moves[t, i]
    return False


@kernel
def volatilities(rules: Records, quotes: Records) -> Floats:
    """Return the size of a price move in which learners count, [ticks, instruments]."""
    sizes = np.empty(quotes.shape)
    for t in range(len(quotes)):
        for i in range(len(rules)):
            sizes[t, i] = reward_unit(rules[i], quotes[t, i]) / rules[i]["max_position"]
    return sizes
