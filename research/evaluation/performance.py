"""Sums one account's outcomes into its figures, and into a series for each chart and test."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from ...simulator.core.ledger import OUTCOME
from ...simulator.core.standing import HALT_REASONS
from ...simulator.core.summary import annualised
from ...simulator.support.kernels import Floats, Records
from .drift import Drift
from .markouts import Markouts
from .policy_map import DecisionSample
from .timeline import Stretch, Timeline

FIELDS = OUTCOME.names or ()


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
        terms, periods = timeline.terms, timeline.periods
        self._timeline, self._objective = timeline, timeline.objective
        self._capital = terms.capital if equity is None else equity
        self._equity = self._peak = self._lowest_equity = self._capital
        self._sums = np.zeros((periods, len(FIELDS)))
        self._drift, self._by_instrument = Drift(timeline), np.zeros(len(terms.instruments))
        self._drawdown, self._drawdown_share, self._leverage = np.zeros((3, periods))
        self._net, self._position, self._taken = np.zeros((3, periods))
        # Sums of each tick's return and of its square: on equity, and on capital.
        self._moments = np.zeros((2, 2))
        self._fills = self._orders = 0
        self._schedule = np.zeros(self._objective.episode_ticks)
        self._by_month: Counter[str] = Counter()
        self._halts: list[Halt] = []
        self._halt_code, self._rested = 0, False
        self._markouts = Markouts()
        self.decisions = DecisionSample(timeline)

    def add(self, stretch: Stretch, outcomes: Records) -> None:
        """Take the outcomes [ticks, instruments] of the stretch's decisions."""
        periods, starts, target = stretch.periods, stretch.starts, outcomes["target"]
        pnl, equity = self._book(outcomes, periods, starts)
        months = np.add.reduceat(pnl, stretch.month_starts).tolist()
        self._by_month.update(dict(zip(stretch.months, months, strict=True)))

        self._drift.add(stretch, outcomes)
        self._position[periods] += np.add.reduceat(target[:, 0], starts)

        worth = target * outcomes["largest"] * stretch.tape.quotes["mid"][1:]
        per_equity = np.divide(1.0, equity, out=np.zeros(len(equity)), where=equity > 0)
        _raise_to(self._leverage[periods], np.abs(worth).sum(axis=1) * per_equity, starts)
        self._net[periods] += np.add.reduceat(worth.sum(axis=1) * per_equity, starts)

        number = self._timeline.first_tick + stretch.first
        if self._objective.opening_position:
            self._orders += int(stretch.tape.quotes["closing"][:-1].sum())
            trades = (number + np.arange(len(target))) % len(self._schedule)
            np.add.at(self._schedule, trades, np.abs(target).sum(axis=1))
        codes = outcomes["halted"][:, 0]
        for row in np.flatnonzero(np.diff(codes, prepend=self._halt_code)).tolist():
            self._note_halt(int(codes[row]), (number + row, int(stretch.tape.times_ns[row])))
        self._rested = self._rested or any(
            outcomes[field].any() for field in ("maker_fills", "sold_down_to", "bought_up_to")
        )
        if self._rested:
            self._markouts.add(stretch.moves, outcomes)
        self.decisions.add(stretch, outcomes)

    def end_halted(self, reason: str | None) -> None:
        """Say how the account stands after the last tick, which may itself have halted it."""
        end = int(self._timeline.tick_numbers[-1]), int(self._timeline.times_ns[-1])
        if (code := HALT_REASONS.index(reason)) != self._halt_code:
            self._note_halt(code, end)

    def add_closing(self, outcome: Records) -> None:
        """Charge the last period for closing the positions that were left."""
        pnl, _ = self._book(outcome[None], slice(-1, None), np.zeros(1, int))
        self._by_month.update({max(self._by_month): pnl[0]})

    def performance(self) -> Performance:
        timeline = self._timeline
        sums = dict(zip(FIELDS, self._sums.T, strict=True))
        gains = sums["pnl"] - self._objective.risk_weight * sums["penalty"]
        market = self._drift.gains()
        base, capital = np.ones(timeline.periods), None
        if timeline.terms.follows_equity:
            capital = self._capital
            base = np.maximum(capital + gains.cumsum() - gains, 1e-9 * abs(capital))
        evidence = Evidence(
            gains / base, market / base, float(self._drift.foresight @ (1 / base)), capital
        )
        in_returns, lengths = self._objective.name == "return", np.diff(timeline.tick_numbers)
        series = {
            "pnl": sums["pnl"],
            "equity": np.append(0.0, gains.cumsum()),
            "drawdown": self._drawdown_share if in_returns else self._drawdown,
            "position": self._position / lengths,
            "leverage": self._leverage,
            "net_exposure": self._net / lengths,
            "by_instrument": self._by_instrument,
        }
        if self._orders:
            series["schedule"] = np.append(1.0, self._schedule / self._orders)
        figures = self._figures({name: float(values.sum()) for name, values in sums.items()})
        turnover = float((self._taken + sums["maker_turnover"]) @ (1 / base))
        if turnover and not self._objective.benchmarks:
            gained = np.log1p(np.maximum(gains / base, -1 + 1e-9)) if capital else gains
            paid = 1e4 * float(sums["fee"] @ (1 / base)) / turnover
            figures["fee_bps"] = paid
            if gained.sum() > 0:
                figures["break_even_fee_bps"] = paid + 1e4 * float(gained.sum()) / turnover
        by_month = dict(self._by_month)
        return Performance(
            timeline.ticks,
            figures,
            evidence,
            series,
            by_month,
            self._halts,
            self._rested,
            self._capital,
        )

    def _book(self, outcomes: Records, periods: slice, starts: Floats) -> tuple[Floats, Floats]:
        """Return each tick's P&L, and the equity after it."""
        numbers = outcomes.view(np.float64).reshape(*outcomes.shape, len(FIELDS))
        self._sums[periods] += np.add.reduceat(numbers, starts).sum(axis=1)
        self._by_instrument += outcomes["pnl"].sum(axis=0)
        taken = np.abs(outcomes["quantity"] * outcomes["price"]).sum(axis=1)
        self._taken[periods] += np.add.reduceat(taken, starts)
        self._fills += int(np.count_nonzero(outcomes["quantity"]))

        pnl = outcomes["pnl"].sum(axis=1)
        equity = self._equity + pnl.cumsum()
        peak = np.maximum(self._peak, np.maximum.accumulate(equity))
        _raise_to(self._drawdown[periods], peak - equity, starts)
        _raise_to(self._drawdown_share[periods], 1 - equity / np.maximum(peak, 1e-300), starts)
        self._equity, self._peak = float(equity[-1]), float(peak[-1])
        self._lowest_equity = min(self._lowest_equity, float(equity.min()))
        if self._lowest_equity > 0:
            returns = pnl / (equity - pnl)
            self._moments[0] += returns.sum(), returns @ returns
        self._moments[1] += pnl.sum(), pnl @ pnl
        return pnl, equity

    def _note_halt(self, code: int, moment: tuple[int, int]) -> None:
        if self._halt_code:
            self._halts[-1].end = moment
        if reason := HALT_REASONS[code]:
            self._halts.append(Halt(reason, moment))
        self._halt_code = code

    def _figures(self, total: dict[str, float]) -> dict[str, float | None]:
        timeline, pnl = self._timeline, total["pnl"]
        turnover = float(self._taken.sum()) + total["maker_turnover"]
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
            "fills": self._fills + total["maker_fills"],
            "maker_fills": total["maker_fills"],
            "turnover": turnover,
            "fee_bps": None,
            "break_even_fee_bps": None,
            "sharpe": self._sharpe(),
            "max_drawdown": float(self._drawdown.max()),
            "max_drawdown_share": float(self._drawdown_share.max()) if gained is not None else None,
            "max_leverage": float(self._leverage.max()),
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
        ticks = self._timeline.ticks
        on_equity = self._objective.name == "return" and self._lowest_equity > 0
        mean, mean_square = self._moments[0 if on_equity else 1] / ticks
        variance = mean_square - mean * mean
        if variance <= 1e-12 * mean_square:
            return None
        return float(mean / math.sqrt(variance) * math.sqrt(ticks / self._timeline.years()))


def _raise_to(highest: Floats, values: Floats, starts: Floats) -> None:
    np.maximum(highest, np.maximum.reduceat(values, starts), out=highest)
