"""What shapes a learner. It is chosen once and saved, since what was learned fits no other."""

from typing import NamedTuple, Self

from ...simulator.core.terms import Terms
from ...simulator.settings.learning import LearningSettings
from ...simulator.support.errors import InputError


class Layout(NamedTuple):
    """shown are the market's features that the learner sees, and derived are features of its own.

    lowest and highest are the ends of a continuous learner's range. With shared_reach, each order
    is held to what the smallest instrument allows, as checkpoints of format 1 were trained.
    """

    orders: str
    counterfactuals: bool
    shown: list[str]
    derived: list[str]
    lowest: float
    highest: float
    shared_reach: bool = False

    @classmethod
    def choose(cls, terms: Terms, learning: LearningSettings, plans_impact: bool) -> Self:
        orders, shown, derived = learning.order_kind(terms), _market_features(terms), []
        # A user's reward cannot be worked out for an action that was not taken.
        counterfactuals = learning.counterfactuals and not learning.reward
        if orders == "taking" and terms.order_ticks:
            derived += ["buying"] * (terms.side == "both")
            lingers = terms.decay * min(terms.transient) > 0
            derived += ["average_position"] * (lingers and plans_impact)
        elif orders != "taking" and not terms.quote_menu:
            derived += ["book_imbalance", "spread_steps", "ask_queue"]
            derived += ["bid_queue"] * (not terms.order_ticks)
        if orders != "taking" and not terms.synthetic:
            # A few days hold too little to tell which of many features matter.
            wanted = {"time_left", "linear_cost", *(learning.features or ())}
            shown = [name for name in shown if name in wanted]
        for name in learning.features or ():
            if name not in shown + derived:
                names = ", ".join(_market_features(terms) + derived)
                raise InputError(f"learning.features has {name!r}. Choose among: {names}")
        menu = own_menu(terms)
        lowest = 0.0 if terms.order_ticks else max(menu[0], terms.lowest_target)
        return cls(orders, counterfactuals, shown, derived, lowest, menu[-1])

    @classmethod
    def of_format_1(cls, terms: Terms, learning: LearningSettings) -> Self:
        lowest = 0.0 if terms.order_ticks else -1.0
        return cls(
            "taking", learning.counterfactuals, _market_features(terms), [], lowest, 1.0, True
        )


def own_menu(terms: Terms) -> list[float]:
    """A learner works every parent order as a sale. A purchase is its mirror image."""
    return sorted({abs(target) for target in terms.menu}) if terms.order_ticks else terms.menu


def _market_features(terms: Terms) -> list[str]:
    return list(terms.features[: terms.columns["position"]])
