"""What an account is out to do. Evaluation tells a liquidation from trading here alone."""

from dataclasses import dataclass

from ...simulator.core.terms import Terms

USUAL_BASELINES = ("flat", "buy-and-hold", "momentum", "mean-reversion", "random")


@dataclass(frozen=True, kw_only=True)
class Objective:
    """name is `return` on real prices, `profit` on made-up ones, or `liquidation`."""

    name: str
    # An episode is never cut between two folds or periods. It starts from the opening position.
    episode_ticks: int = 1
    opening_position: float = 0.0
    # A gain is P&L less this much of the risk penalty, over that of the best benchmark.
    risk_weight: float = 0.0
    benchmarks: tuple[str, ...] = ()
    # These are only shown beside the agents.
    baselines: tuple[str, ...] = ()


def objective_of(terms: Terms, resting: bool = False) -> Objective:
    """resting says that an agent has placed resting orders."""
    if terms.order_ticks:
        patient = ("at-once", "post-and-wait") if resting or terms.has_trades else ()
        return Objective(
            name="liquidation",
            episode_ticks=terms.order_ticks,
            opening_position=1.0,
            # Selling faster costs more and risks less, so P&L alone would rank schedules wrongly.
            risk_weight=1.0,
            benchmarks=("twap", *patient),
        )
    baselines = USUAL_BASELINES
    if len(terms.instruments) > 1 and "return_100" in terms.market_features:
        baselines += ("equal-weight", "cross-momentum")
    if resting:
        baselines += ("join-best", "avellaneda-stoikov")
    return Objective(name="profit" if terms.synthetic else "return", baselines=baselines)
