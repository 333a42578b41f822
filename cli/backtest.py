"""`tickdesk backtest`."""

from contextlib import nullcontext
from signal import SIGHUP, SIGINT, SIGTERM

from . import options
from .accounts import print_accounts
from .output import notice, progress, running_agents


def backtest(
    agents: options.AgentList = None,
    market: options.Market = None,
    agent: options.Agents = None,
    ticks: options.Ticks = None,
    seed: options.Seed = None,
    run: options.Run = None,
    timezone: options.Timezone = None,
    trained_until: options.TrainedUntil = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Trade an account for each agent, in one process and at full speed."""
    from ..research.backtest import Backtest
    from ..research.choices import trading_settings
    from ..simulator.journal.folder import DESK_LOCK, hold, how_to_go_on

    names = [*(agents or ()), *(agent or ())] or None
    flags = {"market": market, "agents": names, "ticks": ticks, "seed": seed, "timezone": timezone}
    choices = options.choices_from(config, pairs, trained_until=trained_until, **flags)
    with running_agents(), hold(run, DESK_LOCK) if run else nullcontext():
        test = Backtest(trading_settings(run, choices, notice), run, notice)
        for line in test.notices:
            notice(line)
        with test.stopped_by(SIGINT, SIGTERM, SIGHUP), progress("Backtest") as show:
            summary = test.trade(show)
    if test.stopping:
        notice(f"Stopped early. {how_to_go_on(run, 'backtest')}" if run else "Stopped early.")
    print_accounts(summary, as_json)
