"""One account's history, summed into so few periods that any length of run stays small."""

import math
from dataclasses import dataclass

import numpy as np

from ...simulator.core.tape import DAY_NS, Tape
from ...simulator.core.terms import Terms
from ...simulator.support.kernels import Floats, Records
from .objective import objective_of

MOST_PERIODS = 1_000
MOST_CELLS = 4_000_000
SAMPLED_DECISIONS = 20_000
TRADING_DAYS = 252
SUMS = ("pnl", "penalty", "spread", "fee", "impact", "charge")


@dataclass
class Performance:
    """Arrays are [periods], except tick_numbers and times_ns, which also have the start.

    market is what the account's average position would have made, held throughout at no cost.
    foresight is what knowing each next move would have made. price and position are those of
    the first instrument. schedule is the share held after each trade of a parent order, if any.
    """

    ticks: int
    tick_numbers: Floats
    times_ns: Floats
    pnl: Floats
    gains: Floats
    market: Floats
    drawdown: Floats
    price: Floats
    position: Floats
    foresight: float
    figures: dict[str, float | None]
    schedule: Floats | None = None


@dataclass
class Decisions:
    """A sample of what an account saw and did. Each array has a row for each decision."""

    instrument: Floats
    quotes: Records
    features: Floats
    held: Floats
    target: Floats


class PerformanceMeter:
    def __init__(self, terms: Terms, ticks: int, first_tick: int = 0) -> None:
        self._objective = objective = objective_of(terms)
        count, order = len(terms.instruments), objective.episode_ticks
        most = min(MOST_PERIODS, MOST_CELLS // count)
        self._terms, self._ticks, self._done = terms, ticks, 0
        self._period = math.ceil(ticks / order / most) * order
        periods = math.ceil(ticks / self._period)
        self._size = np.array(terms.max_position)
        self._sums = {field: np.zeros(periods) for field in SUMS}
        self._moves = np.zeros((periods, count))
        self._drawdown, self._price, self._position = np.zeros((3, periods))
        self._times_ns = np.zeros(periods + 1, np.int64)
        self._held = np.full(count, objective.opening_position)
        self._held_sum = np.zeros(count)
        self._equity = self._peak = self._squares = self._foresight = self._turnover = 0.0
        self._fills = self._orders = 0
        self._schedule, self._phase = np.zeros(order), first_tick % order
        # One more than a whole number of orders, so that the sample meets each of their ticks.
        self._stride = ticks * count // SAMPLED_DECISIONS // order * order + 1
        self._samples: list[tuple[Floats, ...]] = []

    def add(self, tape: Tape, outcomes: Records) -> None:
        """Take outcomes [ticks, instruments], with those ticks and the one after them."""
        numbers = self._done + np.arange(len(outcomes))
        period = numbers // self._period
        mid, closing = tape.quotes["mid"], tape.quotes["closing"][:-1] > 0
        moves = np.diff(mid, axis=0)
        if not self._done:
            self._times_ns[0] = tape.times_ns[0]
            # No position can be had before the first fill.
            moves[0] = mid[1] - outcomes["mid"][0]
        moves = np.where(closing, 0.0, moves * self._size)
        np.add.at(self._moves, period, moves)
        self._foresight += float(np.abs(moves).sum())
        self._orders += int(closing.sum())
        self._times_ns[period + 1], self._price[period] = tape.times_ns[1:], mid[1:, 0]

        target = outcomes["target"]
        held = np.vstack([self._held, np.where(closing, 1.0, target)])
        self._held = held[-1]
        self._held_sum += target.sum(axis=0)
        np.add.at(self._position, period, target[:, 0])
        np.add.at(self._schedule, (self._phase + numbers) % len(self._schedule), target.sum(axis=1))
        self._book(period, outcomes)
        kept = numbers % self._stride == 0
        if kept.any():
            sample = (tape.quotes[:-1], tape.features[:-1], held[:-1], target)
            self._samples.append(tuple(array[kept] for array in sample))
        self._done += len(outcomes)

    def add_closing(self, outcome: Records) -> None:
        """Charge the last period for closing the positions that were left."""
        self._book(np.array([len(self._price) - 1]), outcome[None])

    def _book(self, period: Floats, outcomes: Records) -> None:
        for field, sums in self._sums.items():
            np.add.at(sums, period, outcomes[field].sum(axis=1))
        pnl = outcomes["pnl"].sum(axis=1)
        equity = self._equity + pnl.cumsum()
        peak = np.maximum(self._peak, np.maximum.accumulate(equity))
        np.maximum.at(self._drawdown, period, peak - equity)
        self._equity, self._peak = float(equity[-1]), float(peak[-1])
        self._squares += float(pnl @ pnl)
        self._turnover += float(np.abs(outcomes["quantity"] * outcomes["price"]).sum())
        self._fills += int(np.count_nonzero(outcomes["quantity"]))

    def performance(self) -> Performance:
        total = {field: float(sums.sum()) for field, sums in self._sums.items()}
        pnl, costs = total["pnl"], total["spread"] + total["fee"] + total["impact"]
        figures = {
            "pnl": pnl,
            "gross_pnl": pnl + costs,
            "spread": total["spread"],
            "fees": total["fee"],
            "impact": total["impact"],
            "risk_penalty": total["penalty"],
            "exploration_spent": total["charge"],
            "fills": self._fills,
            "turnover": self._turnover,
            "sharpe": self._sharpe(),
            "max_drawdown": float(self._drawdown.max()),
            "reward_per_tick": (pnl - total["penalty"]) / self._ticks / len(self._size),
            "share_of_optimum": None,
        }
        if self._orders:
            figures |= {
                "parent_orders": self._orders,
                "implementation_shortfall": -pnl / self._orders,
                "shortfall_bps": -1e4 * pnl / self._turnover if self._turnover else None,
                "risk_an_order": total["penalty"] / self._orders,
            }
        tick_numbers = np.append(np.arange(0, self._ticks, self._period), self._ticks)
        return Performance(
            ticks=self._ticks,
            tick_numbers=tick_numbers,
            times_ns=self._times_ns,
            pnl=self._sums["pnl"],
            gains=self._sums["pnl"] - self._objective.risk_weight * self._sums["penalty"],
            market=self._moves @ (self._held_sum / self._ticks),
            drawdown=self._drawdown,
            price=self._price,
            position=self._position / np.diff(tick_numbers),
            foresight=self._foresight,
            figures=figures,
            schedule=self._schedule / self._orders if self._orders else None,
        )

    def decisions(self) -> Decisions:
        arrays = [np.concatenate(parts) for parts in zip(*self._samples, strict=True)]
        ticks, count = arrays[0].shape
        rows = (array.reshape(ticks * count, *array.shape[2:]) for array in arrays)
        return Decisions(np.tile(np.arange(count), ticks), *rows)

    def _sharpe(self) -> float | None:
        mean, mean_square = self._equity / self._ticks, self._squares / self._ticks
        variance = mean_square - mean * mean
        if variance <= 1e-12 * mean_square:
            return None
        days = max(int(self._times_ns[-1] - self._times_ns[0]), 1) / DAY_NS
        # Under a week of a real market shows no weekend, and perhaps no night.
        whole_calendar = self._terms.synthetic or days >= 7
        years = days / 365.25 if whole_calendar else math.ceil(days) / TRADING_DAYS
        return mean / math.sqrt(variance) * math.sqrt(self._ticks / years)
