"""Scorers that set a policy beside a synthetic market's optimum, made once for each market."""

import functools

from ...agents.registry import AgentSpec
from ...simulator.markets.feed import Feed, Stream
from ...simulator.settings import Settings
from ..scoring import MARKETS, TICKS, Scorer

# A user's agent keeps the number of instruments that it was built for, and plays longer instead.
OWN_SCORING_STEPS = 160_000


def scorer_for(
    spec: AgentSpec, settings: Settings, stream: Stream, markets: int = MARKETS, ticks: int = TICKS
) -> Scorer:
    if not spec.is_built_in:
        markets = len(Feed(settings).terms.instruments)
        ticks = max(ticks, OWN_SCORING_STEPS * ticks // TICKS // max(markets, 8))
    # Only the market's own settings, so that a sweep over learners shares one solution.
    market = settings.model_dump_json(include={"seed", "market", "costs", "risk", "matching"})
    return _scorer(market, tuple(settings.learning.menu or ()), markets, ticks, stream)


@functools.lru_cache(maxsize=8)
def _scorer(market: str, menu: tuple[float, ...], count: int, ticks: int, stream: Stream) -> Scorer:
    settings = Settings.model_validate_json(market).changed({"learning.menu": menu or None})
    return Scorer(settings, count, ticks, stream)
