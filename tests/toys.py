"""Tiny markets and accounts with answers that can be worked out by hand."""

from dataclasses import replace

import numpy as np

from tickdesk.agents import Agent, Decision, Limit
from tickdesk.agents.loop import play
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.simulator import Conventions, Market, Section, make_quotes
from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.ledger import FILL
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.tape import CLOSED, ENDED, OPEN, UNLISTED
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings
from tickdesk.simulator.support.durations import DAY
from tickdesk.simulator.support.randomness import for_agents

FREE = {"fee_bps": 0.0, "permanent": 0.0, "transient": 0.0, "aversion": 0.0, "loss_limit": False}


def toy(name):
    return f"{__file__}:{name}"


def hire(agent, market="signal", **choices):
    """Return a runner. A double underscore in a keyword stands for a key's dot."""
    choices = {key.replace("__", "."): value for key, value in choices.items()}
    settings = load_settings({"market.name": market} | choices)
    return Runner(parse_agent(agent), Feed(settings).terms, settings)


def trade(agents, choices):
    """Play agents through a market. Return the venue, and each account's fills with their tick."""
    settings = load_settings(choices)
    feed = Feed(settings)
    ticks = feed.ticks(0, feed.decisions + 1)
    venue = Venue(feed.terms, Limits.of(settings, feed.terms), next(ticks))
    runners = [Runner(parse_agent(agent), feed.terms, for_agents(settings)) for agent in agents]
    fills = {runner.name: [] for runner in runners}
    for number, _ in enumerate(play(venue, runners, ticks)):
        for name, rows in fills.items():
            rows += [(number, *fill) for fill in venue.accounts[name].fills.tolist()]
    dtype = [("tick", int), *FILL.descr]
    return venue, {name: np.array(rows, dtype) for name, rows in fills.items()}


def exploring(target, greedy):
    return Order(target, greedy=Order(greedy))


class Script:
    """One account trading through given prices, in units."""

    def __init__(self, mids, budget=np.inf, size=1_000.0, **parameters):
        choices = {f"market.{key}": value for key, value in parameters.items()}
        choices |= {"market.name": toy("Scripted"), "market.instruments": 1, "market.mids": mids}
        feed = Feed(load_settings(choices | {"risk.max_position": size, "risk.capital": 10_000}))
        self.size, self.ticks = size, feed.ticks()
        self.tick = next(self.ticks)
        self.account = Account(feed.terms, self.tick, Limits(budget=budget))

    def hold(self, units, greedy=None):
        before, self.tick = self.tick, next(self.ticks)
        order = [np.array([x / self.size]) for x in (units, units if greedy is None else greedy)]
        return self.account.settle(before, self.tick, exploring(*order))[0]


class Scripted(Market):
    class Parameters(Section):
        mids: list[float]
        half_spread: float = 0.0
        eta: float = 0.0
        volume: float = 1.0
        fee_bps: float = 0.0
        permanent: float = 0.0
        transient: float = 0.0
        decay: float = 0.0
        aversion: float = 0.0

    def start(self):
        self.conventions = Conventions(**self.parameters.model_dump(include={*FREE, "decay"}))
        self.left = np.array(self.parameters.mids)[:, None]

    def advance(self, ticks):
        mid, self.left = self.left[:ticks], self.left[ticks:]
        if not len(mid):
            return None
        costs = self.parameters.model_dump(include={"half_spread", "eta", "volume"})
        return self.tape(make_quotes(mid, variance=1.0, **costs), np.empty((*mid.shape, 0)))


class Alternating(Market):
    """100, 101, 100, ... with the last move observed, and a cost per unit."""

    class Parameters(Section):
        cost: float = 0.1

    features = ("last_move",)
    conventions = Conventions(max_position=1.0, **FREE)

    def start(self):
        self.tick = 0

    def advance(self, ticks):
        high = (self.tick + np.arange(ticks)[:, None] + np.arange(self.count)) % 2
        self.tick += ticks
        quotes = make_quotes(100.0 + high, variance=1.0, half_spread=self.parameters.cost)
        return self.tape(quotes, 2.0 * high[..., None] - 1)


class Rising(Market):
    """One state, in which a full position earns 1 a tick."""

    features = ("level",)
    conventions = Conventions(max_position=1.0, varying_costs=False, **FREE)

    def start(self):
        self.tick = 0

    def advance(self, ticks):
        mid = 100.0 + self.tick + np.arange(ticks)[:, None] + np.zeros(self.count)
        self.tick += ticks
        return self.tape(make_quotes(mid, variance=1.0), np.ones((*mid.shape, 1)))


class Chain(Market):
    """Three states in a Markov chain, each with its own sure price move."""

    CHANCES = np.array([[0.7, 0.2, 0.1], [0.3, 0.4, 0.3], [0.1, 0.2, 0.7]])
    MOVES = np.array([-0.5, 0.1, 0.6])
    COST = 0.3
    features = ("state",)
    conventions = Conventions(max_position=1.0, varying_costs=False, menu=(-1, 0, 1), **FREE)

    def start(self):
        self.state = self.rng.integers(3, size=self.count)
        self.mid = np.full(self.count, 1e5)

    def advance(self, ticks):
        states, mids = [], []
        for _ in range(ticks):
            states.append(self.state)
            mids.append(self.mid)
            self.mid = self.mid + self.MOVES[self.state]
            borders = self.CHANCES.cumsum(axis=1)[self.state, :2]
            self.state = (self.rng.random((self.count, 1)) > borders).sum(axis=1)
        quotes = make_quotes(np.array(mids), variance=1.0, half_spread=self.COST)
        return self.tape(quotes, np.array(states)[..., None])


class Level(Market):
    """A feature with mean 100 and deviation 2 that foretells the next move."""

    features = ("level",)
    conventions = Conventions(max_position=1.0, varying_costs=False, **FREE)

    def start(self):
        self.mid = np.full(self.count, 1e4)

    def advance(self, ticks):
        sign = np.stack([self.rng.permutation(self.count) % 2 * 2.0 - 1 for _ in range(ticks)])
        mids = self.mid + np.vstack([np.zeros(self.count), sign.cumsum(axis=0)])
        self.mid = mids[-1]
        return self.tape(make_quotes(mids[:-1], variance=1.0), (100 + 2 * sign)[..., None])


class Universe(Market):
    """Daily prices that list late, pause and end, and pay dividends and funding."""

    synthetic, length = False, 201
    features = ("return_5", "return_100")
    conventions = Conventions(follows_equity=True)

    def start(self):
        rng, shape = self.rng, (self.length, self.count)
        rows = np.arange(self.length)[:, None]
        status = np.where(rng.random(shape) < 0.03, CLOSED, OPEN)
        status = np.where(rows >= rng.integers(30, 400, self.count), ENDED, status)
        status = np.where(rows < rng.integers(-40, 20, self.count), UNLISTED, status)
        moves = rng.normal(0, 0.03, shape) * (status == OPEN)
        mid = rng.uniform(5, 200, self.count) * np.exp(moves.cumsum(axis=0)) * (status != UNLISTED)
        quotes = make_quotes(mid, variance=(0.03 * mid) ** 2, half_spread=mid * 1e-4, status=status)
        tape = self.tape(quotes, rng.uniform(-1.01, 1.01, (*shape, 2)), cost_scale=status == OPEN)
        for field, chance, share in (("dividend", 0.02, 0.02), ("funding", 0.3, -1e-4)):
            tape.fill_quotes[field] = (rng.random(shape) < chance) * (status == OPEN) * share * mid
        self._rest = replace(tape, times_ns=rows[:, 0] * DAY)

    def advance(self, ticks):
        tape, self._rest = self._rest[:ticks], self._rest[ticks:]
        return tape


class Symmetric(Agent):
    """The maker that Avellaneda and Stoikov compare theirs with."""

    def act(self, obs):
        return Decision(bid=Limit(obs.mid - 0.7454, 0.02), ask=Limit(obs.mid + 0.7454, 0.02))


class Gapped(Market):
    """The order of its second tick meets no price, and its third is 10 lower."""

    conventions = Conventions(fee_bps=0.0, permanent=0.0, transient=0.0)

    def advance(self, ticks):
        quotes = make_quotes(np.array([[100.0], [100], [90]]), variance=1, half_spread=0.5)
        return self.tape(quotes, np.empty((3, 1, 0)), cost_scale=np.array([[1], [1], [0]]))
