"""Learners know the limits that bind them, and all that the ledger pays."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from toys import FREE, hire

from tickdesk.agents.parts.spaces import BARRED
from tickdesk.agents.parts.states import MAX_SALE
from tickdesk.research.scoring import Scorer
from tickdesk.research.training import train
from tickdesk.simulator import Conventions, Market, make_quotes
from tickdesk.simulator.core.account import Account
from tickdesk.simulator.core.tape import ENDED, UNLISTED
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings, read_choices

STEPS = {"q-learning": 60_000, "dqn": 60_000, "ppo": 250_000, "sac": 60_000}
X = np.float32([[x, *[0] * 7] for x in (-3, 3)])


class ExDividend(Market):
    """The price falls by 1 on the tick after `due`, when a holder is paid 2."""

    features = ("due",)
    conventions = Conventions(max_position=1.0, varying_costs=False, **FREE)

    def start(self):
        self.mid, self.due = np.full(self.count, 1e5), np.zeros((2, self.count))

    def advance(self, ticks):
        due = np.vstack([self.due, self.rng.random((ticks, self.count)) < 0.3])
        mid = self.mid - due[1:-1].cumsum(axis=0)
        self.mid, self.due = mid[-1], due[-2:]
        tape = self.tape(make_quotes(mid, variance=1.0, half_spread=0.1), due[2:, :, None])
        tape.fill_quotes["dividend"] = 2 * due[:-2]
        return tape


def first_observation(runner):
    tick = next(Feed(runner.settings).ticks())
    return Account(runner.terms, tick).observe(tick)


@pytest.mark.parametrize("agent", STEPS)
def test_a_payment_that_only_the_ledger_knows_of_is_learned(agent):
    def target(payment):
        runner = hire(agent, "no-edge")
        learn = runner.agent.learn

        def learn_with_payment(step):
            outcome = step.outcome.copy()
            outcome["pnl"] += payment * outcome["target"]
            learn(replace(step, outcome=outcome))

        runner.agent.learn = learn_with_payment
        train(runner, steps=STEPS[agent])
        return runner.agent.predict(np.zeros(8))[0]

    assert target(-0.3) < -0.4 < 0.4 < target(0.3)


@pytest.mark.parametrize("agent", STEPS)
def test_a_learner_holds_through_a_fall_that_a_dividend_outweighs(agent):
    runner = hire(agent, f"{__file__}:ExDividend")
    train(runner, steps=STEPS[agent])
    assert runner.agent.predict([[1, 0]])[0] > 0.5


def test_a_borrowing_fee_is_charged_to_shorts_alone():
    runner = hire("q-learning", "no-edge", costs__borrow_bps=5_000)
    train(runner, steps=20_000)
    batch = []
    runner.agent.absorb = lambda _, transitions: batch.append(transitions)
    step = runner.rehearsal.round()
    fee = step.outcome["carry"].sum() / step.executed.clip(max=0).sum()
    short, long = runner.agent.source.pricing.payments(batch[0].states, np.float32([[-1], [1]]))
    assert fee > 0
    assert (short.mean(), long.mean()) == approx((fee, 0), abs=0.05 * fee)


@pytest.mark.parametrize("agent", STEPS)
@pytest.mark.parametrize("limit", [{"risk__long_only": True}, {"learning__menu": [0, 0.5, 1]}])
def test_a_long_only_learner_never_asks_for_a_short(agent, limit):
    runner = hire(agent, **limit)
    train(runner, steps=STEPS[agent])
    bearish, bullish = runner.agent.predict(X)
    assert 0 <= bearish < 0.1 < 0.4 < bullish
    assert min(runner.rehearsal.round().decision.target) >= 0


@pytest.mark.parametrize("agent", ["dqn", "sac"])
def test_targets_stay_within_a_limit_on_leverage(agent):
    runner = hire(agent, "stocks", risk__max_leverage=0.25)
    train(runner, steps=10_000)
    obs = first_observation(runner)
    runner.agent.greedy = lambda states: runner.agent.space.bounds(states)[1]
    runner.freeze()
    exposures = runner.agent.act(obs).target * obs.rules["max_position"] * obs.mid
    assert exposures.sum() == approx(0.25 * obs.equity)


def test_the_largest_order_is_each_instruments_own():
    runner = hire("dqn", "stocks", risk__max_order=10)
    states = runner.agent.encoder.encode(first_observation(runner))
    assert len(set(runner.terms.max_position)) > 1
    assert states[MAX_SALE] == approx(10 / np.array(runner.terms.max_position))


def test_what_cannot_be_traded_is_valued_as_held():
    runner = hire("dqn")
    obs = first_observation(runner)
    obs.quotes["status"][:3] = ENDED, ENDED, UNLISTED
    obs.rows[:3, -1] = 0.45, 1.4, 0
    open_actions = runner.agent.source.costs(runner.agent.encoder.encode(obs)) < BARRED
    assert [np.flatnonzero(column).tolist() for column in open_actions.T[:4]] == [
        *([3], [4], [2]),
        [0, 1, 2, 3, 4],
    ]


def test_a_position_that_has_drifted_past_the_largest_may_stay_or_reverse():
    runner = hire("sac")
    train(runner, steps=STEPS["sac"])
    assert runner.agent.predict([[3, *[0] * 6, 1.1]]) == approx(1.1)
    menu = hire("dqn").agent
    states, _ = menu.encoder.encode_rows(np.float32([[0] * 7 + [1.3]]))
    assert (menu.source.costs(states) < BARRED).all()


@pytest.mark.parametrize("side", ["buy", "both"])
def test_a_purchase_is_worked_as_well_as_a_sale(side):
    runner = hire("dqn", "liquidation", market__side=side)
    train(runner, steps=100_000)
    assert Scorer(runner.settings, 16, 20).score(runner).share_of_optimum > 0.98


def test_a_checkpoint_keeps_its_layout_under_other_terms(tmp_path):
    runner = hire("dqn", "liquidation", market__decay=0.8)
    train(runner, steps=10_000)
    runner.save(tmp_path / "dqn.pt")
    assert "average_position" in hire(str(tmp_path / "dqn.pt"), "liquidation").agent.encoder.names


def test_lists_may_be_written_with_commas():
    pairs = ["learning.features=x", "learning.hidden=8,8", "learning.menu=0, 0.5"]
    learning = load_settings(read_choices(None, pairs)).learning
    assert (learning.features, learning.hidden, learning.menu) == (["x"], [8, 8], [0, 0.5])
