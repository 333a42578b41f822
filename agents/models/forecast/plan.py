"""A forecast together with a learner that sees the market only through it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ....simulator.core.costs import reward_unit
from ....simulator.core.observation import Observation
from ....simulator.core.tape import OPEN, Tape
from ....simulator.core.terms import COST_FEATURES, Terms
from ....simulator.settings import Settings
from ....simulator.support.kernels import Floats, Records, copy_of, kernel
from ...seen import at_believed_prices, draw_windows, fewest_ticks
from .fitting import Fit
from .inputs import Panel

if TYPE_CHECKING:
    from ...parts.learner import Learner

# A table has room for two features.
BINNED_FEATURES = 2
# A learner is kept for a new forecast whose outputs are within this factor of its first one's in
# size, until the history has grown so many times longer.
LIKENESS, OUTGROWN = 1.5, 4
# The learners' temperatures and step sizes suit moves, or costs, of about so many reward units.
USUAL_MOVE, USUAL_COST = 0.4, 0.15
# The deviation of the logarithm of an account's size, and of the volatility, between windows.
SIZE_SPREAD, VOLATILITY_SPREAD = 1.5, 0.3


class Plan:
    """stage is the history as the learner rehearses it, or None if there is nothing to rehearse.

    unit is the learner's reward unit, as a share of a tick's volatility: see `choose_unit`.
    """

    def __init__(
        self,
        kind: "type[Learner]",
        fit: Fit,
        unit: float,
        terms: Terms,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self.fit = self._first_fit = fit
        self.unit = unit
        self.stage: Tape | None = None
        self.rehearsed = 0
        self.pays = True
        self._market = terms
        clock = ["time_left"] if terms.order_ticks and "time_left" in terms.columns else []
        self._clock = [terms.columns[name] for name in clock]
        passed_on = [*clock, *terms.features[len(terms.market_features) :]]
        self._passed_on = np.array([terms.columns[name] for name in passed_on])
        in_money = np.isin(passed_on, [*COST_FEATURES, "impact"])
        outputs = [f"forecast_{number + 1}" for number in range(fit.forecast.horizons)]
        self.row_factors = np.ones(len(outputs) + len(passed_on), np.float32)
        self.row_factors[len(outputs) :][in_money] = 1 / unit
        # Learners count in the quoted volatility, so they are shown a smaller variance. A greater
        # aversion leaves the risk penalty as it was.
        changes = {"market_features": outputs + clock, "aversion": terms.aversion / unit**2}
        self.terms = Terms.model_validate(terms.model_dump() | changes)
        binned = (clock + outputs * fit.findings["found"])[:BINNED_FEATURES]
        choices = {"learning.features": binned or None, "learning.orders": "taking"}
        self.learner = kind.create(self.terms, settings.changed(choices), rng)

    @property
    def trades(self) -> bool:
        """A parent order must be worked, whether or not anything is forecast."""
        return bool((self.fit.findings["found"] and self.pays) or self.terms.order_ticks)

    def rows(self, rows: Floats, outputs: Floats) -> Floats:
        """Put the forecast's outputs, [n, outputs], in place of the market's features."""
        return np.concatenate((outputs[:, 1:], rows.take(self._passed_on, 1)), 1) * self.row_factors

    def features(self, tape: Tape, outputs: Floats) -> Floats:
        """Do the same for a tape's features, which lack the account's."""
        return np.concatenate([outputs[..., 1:], tape.features[..., self._clock]], axis=2)

    def observation(self, obs: Observation, outputs: Floats) -> Observation:
        """Return a tick as the learner sees it. Its quotes' variance counts only in learning."""
        quotes, rules = obs.quotes, obs.rules
        if self.learner.learning:
            quotes, rules = self._in_own_unit(quotes), copy_of(rules)
            rules["aversion"] /= self.unit**2
        rows = self.rows(obs.rows, outputs)
        return replace(obs, rows=rows, quotes=quotes, terms=self.terms, rules=rules)

    def suits(self, fit: Fit, panel: Panel) -> bool:
        """Say whether what the learner has learned holds for a new forecast too."""
        first = self._first_fit
        outgrown = fit.findings["samples"] > OUTGROWN * first.findings["samples"]
        if outgrown or not (self.rehearsed and self.pays):
            return False
        old, new = (np.square(one.forecast(panel)).sum(axis=(0, 1)) for one in (first, fit))
        # Further horizons come and go with weak terms, which is not worth a new learner.
        shared = zip(old, new, strict=False)
        return all(max(sizes) <= LIKENESS**2 * min(sizes) for sizes in shared)

    def take_on(self, fit: Fit, seen: Tape) -> None:
        """Go on with this forecast, and rehearse it on these ticks."""
        horizons = self._first_fit.forecast.horizons
        self.fit = replace(fit, forecast=fit.forecast.with_horizons(horizons))
        self.stage, self.pays = None, True
        if not self.trades or len(seen) < fewest_ticks(self.terms):
            return
        panel = panel_of(seen, self._market)
        outputs = self.fit.forecast(panel)
        moves = outputs[..., 0] * panel.is_open * volatilities(self._market.rules, seen.quotes)
        features, quotes = self.features(seen, outputs), self._in_own_unit(seen.quotes)
        self.stage = replace(seen, quotes=quotes, features=features, expected_move=moves, flow=None)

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
        assert windows.expected_move is not None
        if terms.follows_equity:
            _vary_costs(windows.quotes, windows.expected_move, rng)
        if self.learner.settings.learning.reward:
            # A user's reward may weigh gains against losses, so it needs luck: fresh, each time.
            deviation = np.sqrt(windows.quotes["variance"]) / self.unit
            luck = deviation * rng.standard_normal(deviation.shape)
            windows = replace(windows, expected_move=luck + windows.expected_move)
        return terms, at_believed_prices(windows)

    def _in_own_unit(self, quotes: Records) -> Records:
        if self.unit != 1:
            quotes = copy_of(quotes)
            quotes["variance"] *= self.unit**2
        return quotes


def choose_unit(fit: Fit, recent: Tape, terms: Terms, settings: Settings) -> float:
    """Return the share of a tick's volatility in which a learner should count its rewards.

    On daily bars a trade costs about a hundredth of a volatility, and a policy learner's own
    randomness would swamp choices that small. Believed moves hold no noise, so the unit can shrink
    until either they or the costs are of the size that learners are made for.
    """
    # A user's reward is learned with the noise, and a parent order's costs are large enough.
    if not fit.findings["found"] or settings.learning.reward or terms.order_ticks:
        return 1.0
    panel, quotes = panel_of(recent, terms), recent.quotes
    if not (terms.varying_costs and panel.is_open.any()):
        return 1.0
    move = np.sqrt(np.square(fit.forecast(panel)[..., 0][panel.is_open]).mean())
    costs = quotes["half_spread"] + terms.rules["fee_rate"] * np.abs(quotes["mid"])
    cost = np.median((costs / volatilities(terms.rules, quotes))[panel.is_open])
    return min(float(max(move / USUAL_MOVE, cost / USUAL_COST)), 1.0) or 1.0


def _vary_costs(quotes: Records, moves: Floats, rng: np.random.Generator) -> None:
    """Give each window another size of account and another volatility.

    An account that compounds for years meets costs that its past never showed, and a network has
    no answer to inputs that it has not rehearsed. Less volume has the effect of a larger account.
    """
    count = quotes.shape[1]
    quotes["volume"] *= rng.lognormal(0, SIZE_SPREAD, count)
    wilder = rng.lognormal(0, VOLATILITY_SPREAD, count)
    quotes["variance"] *= wilder**2
    moves *= wilder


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
