"""Sums one account's outcomes into its figures, and into a series for each chart and test."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from ...simulator.core.standing import HALT_REASONS
from ...simulator.core.summary import annualised
from ...simulator.support.kernels import Floats, Records
from .drift import Drift
from .markouts import Markouts
from .statistics import growth
from .tally import PERIOD, RUNNING, tally
from .timeline import Stretch, Timeline


@dataclass
class Halt:
    """It began at the tick and time in `start`, and was lifted at those in `end`, if ever."""

    reason: str
    start: tuple[int, int]
    end: tuple[int, int] | None = None


@dataclass
class Evidence:
    """What a verdict rests on, [periods]: in returns where size follows equity, else in money.

    market is what the account's average position would have made at no cost.
    foresight is what knowing each next move would have made. Where returns compound, capital is
    what they start from.
    """

    gains: Floats
    market: Floats
    foresight: float
    capital: float | None = None


@dataclass
class Performance:
    """Series are [periods]. equity is the gain so far, in money.

    position is in the first instrument, and schedule is the share of a parent order that is left
    after each of its trades.
    """

    ticks: int
    figures: dict[str, float | None]
    evidence: Evidence
    series: dict[str, Floats] = field(default_factory=dict)
    by_month: dict[str, float] = field(default_factory=dict)
    halts: list[Halt] = field(default_factory=list)
    rested: bool = False
    opening_equity: float = 0.0


class PerformanceMeter:
    def __init__(self, timeline: Timeline, equity: float | None = None) -> None:
        self._timeline, self._objective = timeline, timeline.objective
        self._capital = timeline.terms.capital if equity is None else equity
        self._periods, self._running = np.zeros(timeline.periods, PERIOD), np.zeros(1, RUNNING)
        for key in ("equity", "peak", "lowest"):
            self._running[key] = self._capital
        self._by_instrument = np.zeros(len(timeline.terms.instruments))
        self._by_month: dict[str, float] = defaultdict(float)
        self._orders, self._schedule = 0, np.zeros(self._objective.episode_ticks)
        self._halts: list[Halt] = []
        self._halt_code = 0
        self._drift, self._markouts = Drift(timeline), Markouts()

    def add(self, stretch: Stretch, outcomes: Records) -> None:
        """Take the outcomes [ticks, instruments] of the stretch's decisions."""
        tape, number = stretch.tape, self._timeline.first_tick + stretch.first
        pnl = self._tally(outcomes, tape.quotes[1:], stretch.starts, stretch.periods)
        sums = np.add.reduceat(pnl, stretch.month_starts).tolist()
        for month, amount in zip(stretch.months, sums, strict=True):
            self._by_month[month] += amount
        self._drift.add(stretch, outcomes)
        if self._running["quoted"][0]:
            self._markouts.add(stretch.moves, outcomes)
        if self._objective.opening_position:
            self._orders += int(tape.quotes["closing"][:-1].sum())
            trades = (number + np.arange(len(outcomes))) % len(self._schedule)
            np.add.at(self._schedule, trades, np.abs(outcomes["target"]).sum(axis=1))
        codes = outcomes["halted"][:, 0]
        for row in np.flatnonzero(np.diff(codes, prepend=self._halt_code)).tolist():
            self._note_halt(int(codes[row]), (number + row, int(tape.times_ns[row])))

    def end_halted(self, reason: str | None) -> None:
        """Say how the account stands after the last tick, which may itself have halted it."""
        end = int(self._timeline.tick_numbers[-1]), int(self._timeline.times_ns[-1])
        if (code := HALT_REASONS.index(reason)) != self._halt_code:
            self._note_halt(code, end)

    def add_closing(self, outcome: Records, quotes: Records) -> None:
        """Charge the last period for closing the positions that were left."""
        (pnl,) = self._tally(outcome[None], quotes[None], np.zeros(1, np.int64), slice(-1, None))
        self._by_month[max(self._by_month)] += float(pnl)

    def performance(self) -> Performance:
        timeline, periods = self._timeline, self._periods
        gains = periods["pnl"] - self._objective.risk_weight * periods["penalty"]
        base, capital = np.ones(timeline.periods), None
        if timeline.terms.follows_equity:
            capital = self._capital
            base = np.maximum(capital + gains.cumsum() - gains, 1e-9 * abs(capital))
        foresight = float((self._drift.foresight / base).sum())
        evidence = Evidence(gains / base, self._drift.gains() / base, foresight, capital)
        in_returns, lengths = self._objective.name == "return", np.diff(timeline.tick_numbers)
        series = {
            "pnl": periods["pnl"],
            "equity": np.append(0.0, gains.cumsum()),
            "drawdown": periods["drawdown_share" if in_returns else "drawdown"],
            "position": periods["position"] / lengths,
            "leverage": periods["leverage"],
            "net_exposure": periods["net_exposure"] / lengths,
            "by_instrument": self._by_instrument,
        }
        if self._orders:
            series["schedule"] = np.append(1.0, self._schedule / self._orders)
        return Performance(
            ticks=timeline.ticks,
            figures=self._figures() | self._fees(evidence, base),
            evidence=evidence,
            series=series,
            by_month=dict(self._by_month),
            halts=self._halts,
            rested=bool(self._running["quoted"][0]),
            opening_equity=self._capital,
        )

    def _tally(self, outcomes: Records, quotes: Records, starts: Floats, periods: slice) -> Floats:
        pnl, totals = np.empty(len(outcomes)), (self._periods[periods], self._running)
        tally(outcomes, quotes, starts, *totals, self._by_instrument, pnl)
        return pnl

    def _fees(self, evidence: Evidence, base: Floats) -> dict[str, float | None]:
        """Return the mean fee paid, and the one at which the same trades would make nothing."""
        turnover, fees = (float((self._periods[key] / base).sum()) for key in ("turnover", "fee"))
        gained = float((growth(evidence.gains) if evidence.capital else evidence.gains).sum())
        # A benchmark trades the same amount, so a gain over it has no break-even fee.
        ends = turnover and gained > 0 and not self._objective.benchmarks
        return {
            "fee_bps": 1e4 * fees / turnover if turnover else None,
            "break_even_fee_bps": 1e4 * (fees + gained) / turnover if ends else None,
        }

    def _note_halt(self, code: int, moment: tuple[int, int]) -> None:
        if self._halt_code:
            self._halts[-1].end = moment
        if reason := HALT_REASONS[code]:
            self._halts.append(Halt(reason, moment))
        self._halt_code = code

    def _figures(self) -> dict[str, float | None]:
        timeline, periods = self._timeline, self._periods
        total = {key: float(periods[key].sum()) for key in PERIOD.names or ()}
        pnl, turnover = total["pnl"], total["turnover"]
        elapsed_ns = int(timeline.times_ns[-1] - timeline.times_ns[0])
        gained = pnl / self._capital if self._capital > 0 else None
        figures = {
            "pnl": pnl,
            "return": gained,
            "annual_return": None if gained is None else annualised(gained, elapsed_ns),
            "gross_pnl": pnl + total["spread"] + total["fee"] + total["impact"],
            "spread": total["spread"],
            "fees": total["fee"],
            "impact": total["impact"],
            "carry": total["carry"],
            "risk_penalty": total["penalty"],
            "exploration_spent": total["charge"],
            "fills": total["fills"],
            "maker_fills": total["maker_fills"],
            "turnover": turnover,
            "sharpe": self._sharpe(),
            "max_drawdown": float(periods["drawdown"].max()),
            "max_drawdown_share": float(periods["drawdown_share"].max()),
            "max_leverage": float(periods["leverage"].max()),
            "reward_per_tick": (pnl - total["penalty"]) / timeline.ticks / len(self._by_instrument),
            "share_of_optimum": None,
        }
        if total["maker_turnover"]:
            figures["maker_share"] = total["maker_turnover"] / turnover
            figures |= self._markouts.figures(total["maker_turnover"])
        if self._orders:
            figures |= {
                "parent_orders": self._orders,
                "implementation_shortfall": -pnl / self._orders,
                "shortfall_bps": -1e4 * pnl / turnover if turnover else None,
                "risk_an_order": total["penalty"] / self._orders,
                "cost_an_order": (total["penalty"] - pnl) / self._orders,
            }
        return figures

    def _sharpe(self) -> float | None:
        """An account that has lost everything has no returns, so P&L stands in for them."""
        ticks, (running,) = self._timeline.ticks, self._running
        mean, mean_square = running["returns"] / ticks, running["return_squares"] / ticks
        if self._objective.name != "return" or running["lowest"] <= 0:
            mean, mean_square = self._periods["pnl"].sum() / ticks, running["pnl_squares"] / ticks
        variance = mean_square - mean * mean
        if variance <= 1e-12 * mean_square:
            return None
        return float(mean / math.sqrt(variance) * math.sqrt(ticks / self._timeline.years()))
