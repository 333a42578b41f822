"""`tickdesk backtest`."""

import signal
from contextlib import nullcontext

from . import options
from .accounts import print_accounts
from .output import notice, progress


def backtest(
    market: options.Market = None,
    agent: options.Agents = None,
    ticks: options.Ticks = None,
    seed: options.Seed = None,
    run: options.Run = None,
    timezone: options.Timezone = None,
    config: options.Config = None,
    pairs: options.Set = None,
    as_json: options.Json = False,
) -> None:
    """Run the desk in one process with no bus, at full speed."""
    from ..research.backtest import Backtest
    from ..simulator.journal.folder import DESK_LOCK, hold, how_to_go_on
    from .trading import run_settings

    choices = options.choices_from(
        config, pairs, market=market, agents=agent, ticks=ticks, seed=seed, timezone=timezone
    )
    with hold(run, DESK_LOCK) if run else nullcontext():
        test = Backtest(run_settings(run, choices), run, notice)
        for line in (test.feed.terms.describe(), *test.feed.market.notices):
            notice(line)

        def stop(number: int, _: object) -> None:
            # A second signal ends even an agent that hangs.
            signal.signal(number, signal.SIG_DFL)
            test.stopping = True

        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        with progress("Backtest") as show:
            summary = test.trade(show)
    if test.stopping:
        notice(f"Stopped early. {how_to_go_on(run, 'backtest')}" if run else "Stopped early.")
    print_accounts(summary, as_json)
