"""Agents, most of them bad, and a market, for the desk's tests."""

import os
import sys
import time

import numpy as np

from tickdesk.agents import Agent, Decision, Limit
from tickdesk.simulator import Conventions, Market, make_quotes
from tickdesk.simulator.markets.feed import Feed


def lean(rows):
    """A policy that hangs on every feature, the account's own included."""
    return np.sin(7 * rows.astype(np.float64).sum(axis=-1))


class Lean(Agent):
    def __init__(self):
        self.seen = []

    def act(self, obs):
        self.seen.append(obs.rows)
        return Decision(lean(obs.rows))

    def save_state(self):
        return {"seen": np.array(self.seen)}


class Mixed(Agent):
    """Takes by weights, rests a ladder and explores, all from what the desk shows it."""

    def act(self, obs):
        weights = 0.2 * np.sin(obs.equity + obs.mid + obs.resting["size"].sum())
        bid = Limit(obs.bid[:, None] - [0.05, 0.3], 0.1)
        greedy = Decision(weights=weights, bid=bid)
        return Decision(weights=weights, bid=bid, ask=Limit(obs.ask, 0.1), greedy=greedy)


class Slow(Agent):
    def act(self, obs):
        time.sleep(0.25 * (obs.tick > 0))
        return Decision(1.0)


class Unsound(Agent):
    def act(self, obs):
        match obs.tick % 5:
            case 0:
                return Decision(np.nan)
            case 1:
                return Decision(np.zeros(1_000_000))
            case 2:
                return Decision(3.0)
            case 3 if obs.tick > 25:
                sys.exit()
            case 3:
                raise RuntimeError("half-finished")
        return Decision(0.5)


class Hang(Agent):
    def act(self, obs):
        while obs.tick >= 3 and not os.path.exists("wake"):
            time.sleep(0.05)
        return Decision(1.0)


class Crash(Agent):
    def act(self, obs):
        if obs.tick == 5:
            print("x" * 10_000_000, flush=True)
            os._exit(2)
        return Decision(1.0)


class Still(Market):
    conventions = Conventions(max_position=10, fee_bps=10, permanent=0, transient=0)

    def advance(self, ticks):
        quotes = make_quotes(np.full((ticks, self.count), 100.0), variance=0)
        return self.tape(quotes, np.zeros((ticks, self.count, 0)))


class Seer(Agent):
    """Trains on the seed that it is given, and so would know each next move."""

    def __init__(self):
        self.mids = next(Feed(self.settings).tapes()).quotes["mid"]

    def act(self, obs):
        return Decision(np.sign(self.mids[obs.tick + 1] - self.mids[obs.tick]))
