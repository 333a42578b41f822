"""`stocks`: tick-sized prices, a varying spread, clustered volatility, jumps and regimes."""

import math
from dataclasses import replace
from statistics import NormalDist

import numpy as np
from pydantic import Field

from ...core.flow import ARRIVAL, BEST_ASK, BEST_BID, BUY, SELL, Flow, regular_events
from ...core.tape import QUOTE, Tape
from ...settings import Section
from ...support.kernels import Floats, Records, in_place, kernel, record
from ..base import POSITION_VALUE, Conventions, Market
from ..features import FEATURE_STATE, FEATURES, estimate

STATE = record("anchor", "fair", "stress", "pressure", "trend", "trending", "tightness", "volume")
TICK_SIZE = 0.01
# The size at each best quote, as a share of a tick's volume.
SHOWN_SHARE = 0.1
WARM_UP_TICKS = 128
JUMP_CHANCE, JUMP_SIZE = 0.01, 4.0
REGIME_TICKS = 1_024
TREND_TICKS = 20
# Far too weak to trade on. It keeps a desk that runs for months at sensible prices.
ANCHOR_PULL = 1e-6
UNIFORM_TO_UNIT = math.sqrt(12)
# A tick's five draws are cut from one random word: far faster, and still finer than a cent.
DRAW_BITS = 12
LEVELS = 1 << DRAW_BITS
NORMAL_QUANTILES = np.array(
    [NormalDist().inv_cdf((level + 0.5) / LEVELS) for level in range(LEVELS)]
)


class StocksParameters(Section):
    volatility_bps: float = Field(5.0, gt=0, le=200, description="Of one tick's return")
    spread_bps: float = Field(1.5, ge=0, le=1_000, description="Usual spread, a cent at least")
    imbalance_edge: float = Field(0.08, ge=-1, le=1, description="Drift, in volatilities")
    momentum_edge: float = Field(0.04, ge=-0.1, le=0.1, description="The same, while trending")


class Stocks(Market):
    Parameters = StocksParameters
    features = FEATURES
    conventions = Conventions(has_trades=True)

    def start(self) -> None:
        self._state = state = np.zeros(self.count, STATE)
        state["anchor"] = state["fair"] = self.rng.uniform(50, 200, self.count)
        state["stress"], state["tightness"] = self.rng.standard_normal((2, self.count))
        state["trending"] = self.rng.random(self.count) < 0.5
        state["volume"] = self.rng.uniform(50, 200, self.count) * POSITION_VALUE / state["fair"]
        self._estimates = np.zeros(self.count, FEATURE_STATE)
        for _ in range(WARM_UP_TICKS // 8):
            self._quotes(8)

    def advance(self, ticks: int) -> Tape:
        quotes, features, bits = self._quotes(ticks)
        tape = self.tape(quotes, features)
        return replace(tape, flow=Flow(lambda: trades_between(tape, bits)))

    def _quotes(self, ticks: int) -> tuple[Records, Floats, Floats]:
        bits = self.rng.bit_generator.random_raw((ticks, self.count)).view(np.int64)
        quotes = np.empty(bits.shape, QUOTE)
        features = np.empty((*bits.shape, len(FEATURES)), np.float32)
        p = self.parameters
        figures = (p.volatility_bps / 1e4, p.spread_bps / 1e4, p.imbalance_edge, p.momentum_edge)
        _evolve(self._state, self._estimates, *figures, NORMAL_QUANTILES, bits, quotes, features)
        return quotes, features, bits


def trades_between(tape: Tape, bits: Floats) -> tuple[Records, Floats]:
    """Make up the trades that led to each tick. They change no price of the path.

    Some sell at the last bid and buy at the last ask. Then the price wanders to the new mid, as a
    Brownian bridge, and trades at its lowest and its highest.
    """
    before, quotes = tape.fill_quotes, tape.quotes
    # Multiplying by an odd constant mixes a word, so that these draws are not the price's own.
    mixed = (bits.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)).view(np.int64) >> 16
    draws = (mixed >> (number * DRAW_BITS) & (LEVELS - 1) for number in range(4))
    sold, bought, dip, rise = (-np.log((draw + 0.5) / LEVELS) for draw in draws)
    move, centre = quotes["mid"] - before["mid"], (quotes["mid"] + before["mid"]) / 2
    down, up = (np.sqrt(move**2 + 2 * quotes["variance"] * draw) / 2 for draw in (dip, rise))
    usual = SHOWN_SHARE * quotes["volume"]
    return regular_events(
        tape.times_ns,
        (ARRIVAL, 0.0, 0.0),
        (SELL, before["mid"] - before["half_spread"], usual * sold),
        (BUY, before["mid"] + before["half_spread"], usual * bought),
        (SELL, np.rint((centre - down) / TICK_SIZE) * TICK_SIZE, usual),
        (BUY, np.rint((centre + up) / TICK_SIZE) * TICK_SIZE, usual),
        (BEST_BID, quotes["mid"] - quotes["half_spread"], quotes["bid_size"]),
        (BEST_ASK, quotes["mid"] + quotes["half_spread"], quotes["ask_size"]),
    )


@kernel
def _draw(bits: int, number: int) -> int:
    return (bits >> (number * DRAW_BITS)) & (LEVELS - 1)


@kernel
def _uniform(draw: int) -> float:
    return (draw + 0.5) * (1 / LEVELS)


@kernel
def _wander(value: float, persistence: float, draw: int) -> float:
    """Step an AR(1) process of variance 1. Many uniform shocks add up to a bell curve."""
    return persistence * value + math.sqrt(1 - persistence**2) * UNIFORM_TO_UNIT * (
        _uniform(draw) - 0.5
    )


@in_place
def _evolve(
    states: Records,
    estimates: Records,
    volatility: float,
    spread: float,
    imbalance_edge: float,
    momentum_edge: float,
    normal: Floats,
    bits: Floats,
    quotes: Records,
    features: Floats,
) -> None:
    for t in range(bits.shape[0]):
        for i in range(bits.shape[1]):
            state, word = states[i], bits[t, i]
            event = _uniform(_draw(word, 3))
            activity = (1 + 0.15 * state["stress"]) ** 2 + 0.01
            shock = normal[_draw(word, 4)] * (JUMP_SIZE if event < JUMP_CHANCE else 1.0)
            drift = imbalance_edge * state["pressure"]
            drift += momentum_edge * state["trending"] * state["trend"]
            pull = ANCHOR_PULL * (state["anchor"] - state["fair"])
            change = max(volatility * activity * (drift + shock), -0.5)
            state["fair"] = max(state["fair"] * (1 + change) + pull, 2 * TICK_SIZE)

            scaled = (drift + shock) * math.sqrt(2 * TREND_TICKS - 1)
            state["trend"] += (scaled - state["trend"]) * (1 / TREND_TICKS)
            state["stress"] = _wander(state["stress"], 0.995, _draw(word, 0))
            state["pressure"] = _wander(state["pressure"], 0.95, _draw(word, 1))
            state["tightness"] = _wander(state["tightness"], 0.9, _draw(word, 2))
            if event > 1 - 1 / REGIME_TICKS:
                state["trending"] = 1 - state["trending"]

            fair_ticks = state["fair"] * (1 / TICK_SIZE)
            width = max(np.rint(fair_ticks * spread * (activity - 0.3 * state["tightness"])), 1.0)
            quote, lean = quotes[t, i], min(max(state["pressure"] * (1 / 3), -0.99), 0.99)
            quote["mid"] = (np.rint(fair_ticks - width / 2) + width / 2) * TICK_SIZE
            quote["half_spread"], quote["tick_size"] = width / 2 * TICK_SIZE, TICK_SIZE
            quote["volume"] = state["volume"] * activity
            shown = SHOWN_SHARE * quote["volume"]
            quote["bid_size"], quote["ask_size"] = shown * (1 + lean), shown * (1 - lean)
            quote["closing"] = quote["status"] = quote["buying"] = 0.0
        # Apart, so that the processor can work on several instruments' roots at once.
        for i in range(bits.shape[1]):
            imbalance = min(max(states[i]["pressure"] * (1 / 3), -1.0), 1.0)
            for place, value in enumerate(estimate(estimates[i], quotes[t, i], imbalance)):
                features[t, i, place] = value
