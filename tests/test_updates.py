"""The learners' arithmetic, on numbers that can be checked by hand."""

import numpy as np
import pytest
import torch
from pytest import approx
from toys import Chain, hire, toy

from tickdesk.agents.learners.ppo import clipped_objective
from tickdesk.agents.learners.q_learning import step_towards
from tickdesk.agents.loop import play
from tickdesk.agents.models.pricing import HELD, move_cost
from tickdesk.agents.parts.experience import Transitions
from tickdesk.agents.parts.network import Network, descend
from tickdesk.agents.parts.returns import generalised_advantages
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.costs import reward_unit
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed

TEXTBOOK = {"learning__counterfactuals": False, "learning__gamma": 0.9}


@pytest.mark.parametrize(
    ("algorithm", "target", "value"), [("q-learning", 7.4, 4.34), ("sarsa", 6.5, 4.25)]
)
def test_one_tabular_update(algorithm, target, value):
    agent = hire(algorithm, toy("Chain"), **TEXTBOOK).agent
    rows = np.zeros((1, 2), np.float32)
    # Buy, earn 2, then hold. The next values are sell 6, hold 5, buy 3.
    batch = Transitions(rows, rows, *np.float32([[1], [0], [0], [2], [0.9]]))
    targets = agent.targets(batch, np.float32([[6], [5], [3]]))
    table, visits = np.array([4.0]), np.array([8.0])
    squared_error = step_towards(table, visits, np.array([0]), targets, 1.0)  # α = 1 / (1 + 9)
    assert (targets[0], squared_error**0.5, table[0]) == approx((target, target - 4, value))


@pytest.mark.parametrize(("advantage", "objective", "gradient"), [(2, 2.4, 0), (-2, -3, -2)])
def test_ppo_clips_only_a_gain(advantage, objective, gradient):
    ratio = torch.tensor(1.5, requires_grad=True)
    result = clipped_objective(ratio, torch.tensor(float(advantage)))
    result.backward()
    assert (result.item(), ratio.grad.item()) == approx((objective, gradient))


def test_gae_bootstraps_a_cut_and_stops_at_an_ending():
    reward, values = np.float32([[1, 1], [1, 1]]), np.float32([[2, 2], [3, 3], [4, 4]])
    discount = np.float32([[0.5, 0], [0.5, 0.5]])
    # Errors: 1 + 1.5 - 2 = 0.5 or, at an ending, 1 - 2 = -1; then 1 + 2 - 3 = 0.
    assert generalised_advantages(reward, discount, values, 0.8).tolist() == [[0.5, -1], [0, 0]]
    # A last error of 1 is carried back by 0.5 · 0.8, but not through the ending.
    reward[1] = 2
    assert generalised_advantages(reward, discount, values, 0.8)[0] == approx([0.9, -1])


def chain_values(epsilon):
    """Return Q[state, held, target] of the ε-greedy policy, by dynamic programming."""
    menu, q = np.array([-1, 0, 1]), np.zeros((3, 3, 3))
    reward = Chain.MOVES[:, None, None] * menu - Chain.COST * np.abs(menu - menu[:, None])
    for _ in range(300):
        worth = (1 - epsilon) * q.max(axis=2) + epsilon * q.mean(axis=2)
        q = reward + 0.9 * (Chain.CHANCES @ worth)[:, None, :]
    return q


@pytest.mark.parametrize(("algorithm", "valued_epsilon"), [("q-learning", 0), ("sarsa", 0.4)])
def test_tabular_learners_converge_to_dynamic_programming(algorithm, valued_epsilon):
    fixed = {"exploration__epsilon_start": 0.4, "exploration__epsilon_end": 0.4}
    runner = hire(algorithm, toy("Chain"), learning__features=["state"], **fixed, **TEXTBOOK)
    train(runner, steps=3_000_000)
    rows = np.float32([[state, held] for state in range(3) for held in (-1, 0, 1)])
    exact = chain_values(valued_epsilon).reshape(9, 3)
    assert approx(exact, abs=0.04) == runner.agent.values(rows).T
    assert (runner.agent.predict(rows) == exact.argmax(axis=1) - 1).all()


@pytest.mark.parametrize("algorithm", ["q-learning", "dqn"])
def test_a_time_limit_is_bootstrapped(algorithm):
    runner = hire(algorithm, toy("Rising"), market__instruments=1_024, **TEXTBOOK)
    ticks = list(Feed(runner.settings).ticks(0, 12))
    for _ in range(250):
        list(play(Venue(runner.terms, Limits(), ticks[0]), [runner], ticks[1:], rehearsal=True))
    # 1 / (1 - 0.9). Taking each cut for an ending would give about 5.26.
    assert runner.agent.values(np.float32([[1, 1]])).max() == approx(10, abs=0.5)


def test_learners_price_a_trade_as_the_ledger_does():
    runner = hire("q-learning", "stocks")
    tick, after = Feed(runner.settings).ticks(0, 2)
    account, target = Account(runner.terms, tick), np.linspace(-1, 1, 8)
    known = runner.agent.pricing.known(account.observe(tick).rows)
    out = account.settle(tick, after, Order(target))
    units = list(map(reward_unit, runner.terms.rules, tick.quotes))
    permanent = runner.terms.rules["permanent"] * out["quantity"] ** 2 / 2
    paid = out["spread"] + out["fee"] + out["impact"] + out["penalty"] - permanent
    assert move_cost(known[:HELD], known[HELD], target) * units == approx(paid, rel=1e-3)


def test_a_network_steps_as_torch_adam_does():
    network = Network((3, 4, 2), np.random.default_rng(0), momentum=0.5)
    twin = Network((3, 4, 2), np.random.default_rng(0), momentum=0.5).online
    adam, inputs = torch.optim.Adam(twin.tensors, 0.01, (0.5, 0.99)), torch.ones(3, 5)
    for _ in range(5):
        descend(network.online(inputs).square().sum(), (network, 0.01))
        adam.zero_grad()
        twin(inputs).square().sum().backward()
        adam.step()
    assert network.current.flat.numpy() == approx(twin.flat.numpy(), abs=1e-6)
