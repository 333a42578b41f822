"""What shapes a learner. It is chosen once and saved, since what was learned fits no other."""

from typing import NamedTuple, Self

from ...simulator.core.terms import Terms
from ...simulator.settings.learning import LearningSettings
from ...simulator.support.errors import InputError
from .tasks import task_of


class Layout(NamedTuple):
    """shown are the market's features that the learner sees, and derived are features of its own.

    lowest and highest are the ends of a continuous learner's range. A learner of format_1 goes
    on as it was trained: each order is held to what the smallest instrument allows, and SAC's
    sampled critics have no slope.
    """

    orders: str
    counterfactuals: bool
    shown: list[str]
    derived: list[str]
    lowest: float
    highest: float
    format_1: bool = False

    @classmethod
    def choose(cls, terms: Terms, learning: LearningSettings, plans_impact: bool) -> Self:
        orders, task = learning.order_kind(terms), task_of(terms)
        shown, derived = _market_features(terms), []
        # A user's reward cannot be worked out for an action that was not taken.
        counterfactuals = learning.counterfactuals and not learning.reward
        if orders == "taking":
            derived = task.taking_features(plans_impact)
        elif not terms.quote_menu:
            derived = ["book_imbalance", "spread_steps", *task.queues]
        if orders != "taking" and not terms.synthetic:
            # A few days hold too little to tell which of many features matter.
            wanted = {"time_left", "linear_cost", *(learning.features or ())}
            shown = [name for name in shown if name in wanted]
        for name in learning.features or ():
            if name not in shown + derived:
                names = ", ".join(_market_features(terms) + derived)
                raise InputError(f"learning.features has {name!r}. Choose among: {names}")
        return cls(orders, counterfactuals, shown, derived, *task.ends)

    @classmethod
    def of_format_1(cls, terms: Terms, learning: LearningSettings) -> Self:
        shown, lowest = _market_features(terms), task_of(terms).floor
        return cls("taking", learning.counterfactuals, shown, [], lowest, 1.0, True)


def _market_features(terms: Terms) -> list[str]:
    return list(terms.features[: terms.columns["position"]])
