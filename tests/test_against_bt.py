"""A portfolio's equity curve equals that of bt, an independent backtester."""

import bt
import numpy as np
import pandas as pd
import pytest

import tickdesk as td
from tickdesk.agents import Agent, Decision

DAYS, SYMBOLS, CAPITAL = 120, [f"S{number:02}" for number in range(50)], 1e6


@pytest.mark.parametrize("fee_bps", [0, 10])
def test_the_same_weights_and_costs_give_the_same_equity(fee_bps):
    rng, days = np.random.default_rng(5), pd.bdate_range("2020-01-01", periods=DAYS)
    closes = 50 * np.exp(rng.normal(0, 0.02, (DAYS, len(SYMBOLS))).cumsum(axis=0))
    weights = rng.dirichlet(np.ones(len(SYMBOLS)), DAYS) * rng.choice([-0.9, 0.9], closes.shape)
    prices = pd.DataFrame(closes, days, SYMBOLS)
    bars = prices.stack().rename_axis(["date", "symbol"]).rename("close").reset_index()
    # bt trades at the close on which it decides, so each day opens there.
    bars["open"] = prices.shift().bfill().stack().to_numpy()

    class Weighted(Agent):
        def act(self, obs):
            return Decision(weights=weights[obs.tick])

    costs = {"costs.fee_bps": fee_bps, "costs.half_spread": 0, "costs.impact": 0}
    ours = td.backtest([Weighted], bars, settings=costs | {"risk.capital": CAPITAL})

    class Rebalance(bt.Algo):
        """bt's own takes each fee out of the amount traded, which would be other weights."""

        def __call__(self, target):
            day, equity = days.get_loc(target.now), target.value
            equities.append(equity)
            for symbol, units in zip(SYMBOLS, equity * weights[day] / closes[day], strict=True):
                held = target.children[symbol].position if day else 0
                target.transact(units - held, child=symbol)
            return True

    equities = []
    fees = {"commissions": lambda units, price: abs(units) * price * fee_bps / 1e4}
    strategy = bt.Strategy("weighted", [Rebalance()], SYMBOLS)
    bt.Backtest(strategy, prices, initial_capital=CAPITAL, integer_positions=False, **fees).run()
    assert ours.equity["equity"].to_numpy()[1 - DAYS :] == pytest.approx(equities[1:], rel=1e-6)
    assert np.ptp(equities) > 0.01 * CAPITAL
