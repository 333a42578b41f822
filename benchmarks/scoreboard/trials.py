"""Which trainings the scoreboard needs, and how one is run."""

import json
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tickdesk.agents.built_in import LEARNERS
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.research.scoring import Scorer
from tickdesk.research.training import lessons_of, train
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.markets.synthetic.market_making import MarketMakingParameters
from tickdesk.simulator.markets.synthetic.signal import SignalParameters
from tickdesk.simulator.settings import Section, load_settings

Choices = dict[str, Any]

SEEDS = range(5)
FOUR = ("q-learning", "dqn", "ppo", "sac")
BUDGETS = (0, 25, 100, 500)
GOAL, MOST_STEPS = 0.8, 20_000_000


def paying(budget: float) -> Choices:
    return {"market.name": "hidden-liquidity", "exploration.budget": budget}


def drawn(market: Choices, parameters: type[Section], number: int) -> Choices:
    """Return a market with each parameter between half and double, evenly in its logarithm."""
    usual = parameters.model_validate({}).model_dump()
    factors = 2 ** np.random.default_rng(number).uniform(-1, 1, len(usual))
    values = {key: value * by for (key, value), by in zip(usual.items(), factors, strict=True)}
    if "arrival" in values:
        values["arrival"] = min(values["arrival"], 1.0)
    return market | {f"market.{key}": float(f"{value:.3g}") for key, value in values.items()}


SIGNAL = {"market.name": "signal"}
REFERENCE = {
    "`signal`": SIGNAL,
    "`hidden-liquidity`": paying(BUDGETS[-1]),
    "`mean-reverting`": {"market.name": "mean-reverting"},
    "costs × 10": {"market.name": "mean-reverting", "market.cost_multiplier": 10},
    "`liquidation`": {"market.name": "liquidation"},
    "`no-edge` turnover": {"market.name": "no-edge"},
}
DRAWN = {f"draw {number}": drawn(SIGNAL, SignalParameters, number) for number in (1, 2, 3)}
FURTHER = DRAWN | {"`stocks` reward": {"market.name": "stocks"}}
MAKING = {"market.name": "market-making"}
QUOTING = [MAKING, *(drawn(MAKING, MarketMakingParameters, number) for number in (1, 2, 3))]
LINGERING = {
    "market.name": "liquidation",
    "market.trades": 11,
    "market.decay": 0.8,
    "market.permanent": 0,
    "market.aversion": 0,
}
VARIANTS = (
    ("ppo", {"learning.policy": "continuous"}),
    ("reinforce", {"learning.policy": "continuous"}),
    ("reinforce", {"learning.baseline": False}),
    ("reinforce", {"learning.policy": "continuous", "learning.baseline": False}),
)
TEXTBOOK = SIGNAL | {
    "learning.counterfactuals": False,
    "rehearsal.steps": 0,
    "market.instruments": 256,
}
ONLINE = [name for name in LEARNERS if name != "cql"]


class Trial(NamedTuple):
    """kind names a function of this module."""

    kind: str
    agent: str
    choices: Choices

    def key(self, seed: int) -> str:
        return json.dumps([*self, seed])


def all_trials() -> list[Trial]:
    return [
        *(Trial("full", agent, choices) for choices in FURTHER.values() for agent in FOUR),
        *(Trial("full", agent, choices) for agent in LEARNERS for choices in REFERENCE.values()),
        *(Trial("full", agent, choices) for choices in (*QUOTING, LINGERING) for agent in FOUR),
        Trial("offline", "cql", SIGNAL),
        *(Trial("race", agent, choices) for agent in ONLINE for choices in (SIGNAL, TEXTBOOK)),
        *(Trial("full", agent, SIGNAL | choices) for agent, choices in VARIANTS),
        *(Trial("brief", agent, paying(budget)) for agent in FOUR for budget in BUDGETS),
    ]


def run(key: str) -> dict[str, Any]:
    kind, agent, choices, seed = json.loads(key)
    settings = load_settings(choices | {"seed": seed})
    runner = Runner(parse_agent(agent), Feed(settings).terms, settings)
    market = {key: value for key, value in choices.items() if key.startswith("market.")}
    return globals()[kind](runner, _scorer(json.dumps(market), kind == "race"))


def full(runner: Runner, scorer: Scorer, **how: Any) -> dict[str, Any]:
    """Train as `tickdesk train` does by default."""
    started = time.process_time()
    training = train(runner, **how)
    cost = {"seconds": time.process_time() - started, "spent": training.exploration_spent}
    return vars(scorer.score(runner)) | cost


def brief(runner: Runner, scorer: Scorer) -> dict[str, Any]:
    return full(runner, scorer, steps=4_000_000)


def offline(runner: Runner, scorer: Scorer) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as run:
        words = (
            f"backtest --market signal --agent random --ticks 20000 --seed {runner.settings.seed}"
        )
        command = [sys.executable, "-m", "tickdesk.cli.main", *words.split(), "--run", run]
        subprocess.run(command, check=True, capture_output=True)
        return full(runner, scorer, lessons=lessons_of(Path(run)))


def race(runner: Runner, scorer: Scorer) -> dict[str, Any]:
    """Count the steps and the dollars of exploration until the policy reaches the goal."""
    steps, spent = 0, 0.0
    while steps < MOST_STEPS:
        training = train(runner, steps=max(steps // 4, 20_000))
        steps, spent = steps + training.steps, spent + training.exploration_spent
        if (scorer.score(runner).share_of_optimum or 0) >= GOAL:
            return {"steps": steps, "spent": spent}
    return {"steps": float("inf"), "spent": float("inf")}


@cache
def _scorer(market: str, quick: bool) -> Scorer:
    return Scorer(load_settings(json.loads(market)), *((256, 300) if quick else (512, 1_000)))
