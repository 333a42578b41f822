"""What comes before a desk starts: its settings, checked against its agents' checkpoints."""

from pathlib import Path
from typing import Any

from ..agents import unseen
from ..agents.checkpoint import check_not_ahead, is_checkpoint, read_checkpoint
from ..agents.registry import parse_agents
from ..research.choices import trading_settings
from ..simulator.core.risk import quote_charges
from ..simulator.journal.database import Journal
from ..simulator.journal.folder import checkpoint_path, has_journal
from ..simulator.markets import is_growing
from ..simulator.markets.feed import Feed
from ..simulator.settings import Settings, load_settings
from ..simulator.support.kernels import is_cached
from ..simulator.support.randomness import for_agents
from .output import notice


def run_settings(run: Path | None, choices: dict[str, Any], *, guests: bool = False) -> Settings:
    """Return a desk's settings. Guests are agents that others start."""
    settings = trading_settings(run, choices, notice, guests=guests)
    if run and has_journal(run):
        _check_kept_agents(run)
    elif not (guests or settings.evaluation.in_sample or is_growing(settings)):
        _check_unseen(settings)
    return settings


def _check_kept_agents(run: Path) -> None:
    with Journal(run) as journal:
        paths, last_tick = [checkpoint_path(run, n) for n in journal.accounts], journal.last_tick
    for path in filter(is_checkpoint, paths):
        if place := read_checkpoint(path).place:
            check_not_ahead(path, place, last_tick)


def _check_unseen(settings: Settings) -> None:
    told = settings.evaluation.trained_until
    specs = [spec for spec in parse_agents(settings.agents) if spec.checkpoint or told]
    if not specs:
        return
    feed = Feed(settings)
    fitted = unseen.fitted_periods(unseen.trained_until_ns(None, feed.terms, settings))
    for spec in specs:
        spans = read_checkpoint(spec.checkpoint).trained_on if spec.checkpoint else []
        periods = unseen.recurring_periods(spans, feed.terms, for_agents(settings)) + fitted
        for line in unseen.check_trading(spec, periods, settings, feed.decisions):
            notice(line)


def compile_kernels() -> None:
    """Else each of a desk's processes would compile them at once, and miss its first tick."""
    if not is_cached(quote_charges):
        from ..research.backtest import Backtest

        agents = ["q-learning", "momentum", "join-best"]
        brief = {"agents": agents, "ticks": 20, "rehearsal.steps": 40_000}
        Backtest(load_settings(brief), None, notice).trade(lambda *_: None)
