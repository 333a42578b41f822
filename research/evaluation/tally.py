"""The kernel that sums an account's outcomes, tick by tick, into periods."""

from ...simulator.support.kernels import Floats, Records, kernel, record

# All are sums over the period, except drawdown, drawdown_share and leverage, which are maxima.
PERIOD = record(
    *("pnl", "penalty", "spread", "fee", "impact", "carry", "charge", "turnover", "fills"),
    *("maker_turnover", "maker_fills", "net_exposure", "position"),
    *("drawdown", "drawdown_share", "leverage"),
)
# returns and the squares are sums over ticks. quoted is 1 once a resting order has been placed.
RUNNING = record("equity", "peak", "lowest", "returns", "return_squares", "pnl_squares", "quoted")


@kernel
def tally(
    outcomes: Records,
    next_quotes: Records,
    starts: Floats,
    periods: Records,
    running: Records,
    by_instrument: Floats,
    by_tick: Floats,
) -> None:
    """outcomes are [ticks, instruments], and starts the rows at which each of the periods begins.

    by_instrument and by_tick get their P&L.
    """
    now, place = running[0], 0
    for t in range(len(outcomes)):
        if place + 1 < len(starts) and t == starts[place + 1]:
            place += 1
        period, pnl, gross, net = periods[place], 0.0, 0.0, 0.0
        for i in range(outcomes.shape[1]):
            out = outcomes[t, i]
            period["penalty"] += out["penalty"]
            period["spread"] += out["spread"]
            period["fee"] += out["fee"]
            period["impact"] += out["impact"]
            period["carry"] += out["carry"]
            period["charge"] += out["charge"]
            period["turnover"] += abs(out["quantity"] * out["price"]) + out["maker_turnover"]
            period["fills"] += (out["quantity"] != 0) + out["maker_fills"]
            period["maker_turnover"] += out["maker_turnover"]
            period["maker_fills"] += out["maker_fills"]
            if out["maker_fills"] or out["sold_down_to"] or out["bought_up_to"]:
                now["quoted"] = 1.0
            worth = out["target"] * out["largest"] * next_quotes[t, i]["mid"]
            pnl, gross, net = pnl + out["pnl"], gross + abs(worth), net + worth
            by_instrument[i] += out["pnl"]

        by_tick[t] = pnl
        period["pnl"] += pnl
        period["position"] += outcomes[t, 0]["target"]
        now["pnl_squares"] += pnl * pnl
        if now["lowest"] > 0:
            now["returns"] += pnl / now["equity"]
            now["return_squares"] += (pnl / now["equity"]) ** 2
        now["equity"] = equity = now["equity"] + pnl
        now["peak"], now["lowest"] = max(now["peak"], equity), min(now["lowest"], equity)
        period["drawdown"] = max(period["drawdown"], now["peak"] - equity)
        if now["peak"] > 0:
            period["drawdown_share"] = max(period["drawdown_share"], 1 - equity / now["peak"])
        if equity > 0:
            period["leverage"] = max(period["leverage"], gross / equity)
            period["net_exposure"] += net / equity
