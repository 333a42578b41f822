"""What an account is out to do. Evaluation tells a liquidation from trading here alone."""

from dataclasses import dataclass

from ...simulator.core.terms import Terms


@dataclass(frozen=True, kw_only=True)
class Objective:
    """The defaults are those of trading for profit, where the alternative is to do nothing."""

    name: str = "profit"
    # An episode is never cut between two folds or periods. It starts from the opening position.
    episode_ticks: int = 1
    opening_position: float = 0.0
    lowest_position: float = -1.0
    # A gain is P&L less this much of the risk penalty, over that of the benchmarks.
    risk_weight: float = 0.0
    benchmarks: tuple[str, ...] = ()
    baselines: tuple[str, ...] = ("flat", "buy-and-hold", "momentum", "mean-reversion", "random")


def objective_of(terms: Terms) -> Objective:
    if not terms.order_ticks:
        return Objective()
    return Objective(
        name="liquidation",
        episode_ticks=terms.order_ticks,
        opening_position=1.0,
        lowest_position=0.0,
        # Selling faster costs more and risks less, so P&L alone would rank schedules wrongly.
        risk_weight=1.0,
        benchmarks=("twap",),
        baselines=(),
    )
