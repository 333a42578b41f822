"""The learners' arithmetic, on numbers that can be checked by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pytest import approx
from toys import Chain, hire, toy

from tickdesk.agents.learners import cql
from tickdesk.agents.learners.ppo import clipped_objective
from tickdesk.agents.learners.q_learning import step_towards
from tickdesk.agents.loop import play
from tickdesk.agents.models.pricing import trade_cost
from tickdesk.agents.parts.experience import ReplayBuffer, Transitions
from tickdesk.agents.parts.network import Network, descend, layers
from tickdesk.agents.parts.on_policy import generalised_advantages
from tickdesk.agents.parts.states import HELD
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.costs import reward_unit
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed

TEXTBOOK = {"learning__counterfactuals": False, "learning__gamma": 0.9}


def states_of(agent, rows):
    return agent.encoder.encode_rows(np.float32(rows))[0]


def transition(agent, action=1, next_action=0, move=0, reward=2, discount=0.9):
    """From flat to flat, on a market of one feature."""
    states = states_of(agent, [[0, 0]])
    figures = np.float32([[action], [next_action], [move], [reward], [discount]])
    return Transitions(states, states, *figures, figures[:0])


def make_constant(weights, *outputs):
    weights.flat.zero_()
    weights.tensors[-1].detach().view(-1).copy_(torch.tensor(outputs))


@pytest.mark.parametrize(
    ("algorithm", "target", "value"), [("q-learning", 7.4, 4.34), ("sarsa", 6.5, 4.25)]
)
def test_one_tabular_update(algorithm, target, value):
    agent = hire(algorithm, toy("Chain"), **TEXTBOOK).agent
    # Buy, earn 2, then hold. The next values are sell 6, hold 5, buy 3.
    batch, agent.table[:], agent.steps = transition(agent), [[6], [5], [3]], 1
    actions, rewards = agent.source.rewards(batch)
    (targets,) = rewards + batch.discount * agent.next_values(batch, actions)
    table, visits = np.array([4.0]), np.array([8.0])
    squared_error = step_towards(table, visits, np.array([0]), targets, 1.0)  # α = 1 / (1 + 9)
    assert (targets[0], squared_error**0.5, table[0]) == approx((target, target - 4, value))


def chain_agent(algorithm, **choices):
    """Chain's menu is -1, 0, 1, and a unit traded costs 0.3."""
    runner = hire(algorithm, toy("Chain"), **choices)
    tick = next(Feed(runner.settings).ticks())
    runner.agent.encoder.encode(Account(runner.terms, tick).observe(tick))
    return runner.agent


def test_dqn_loss():
    agent = chain_agent("dqn", **TEXTBOOK)
    make_constant(agent.q.current, 0, 0, 4)
    make_constant(agent.q.target, 6, 5, 3)
    agent.update(transition(agent))
    assert agent.metrics()["loss"] == approx((2 + 0.9 * 6 - 4) ** 2)


@pytest.mark.parametrize(("weight", "gap"), [(0.002, 0.003), (0, 0)])
def test_cql_lowers_what_the_data_does_not_show(monkeypatch, weight, gap):
    monkeypatch.setattr(cql, "CONSERVATISM", weight)
    agent = chain_agent("cql", learning__rate=0.01)
    make_constant(agent.q.current, 0, 0, 0)
    for _ in range(100):
        agent.update(transition(agent, action=1, discount=0))
    # Every target is 0. The error's pull, 2Q / 3, balances the penalty's: weight · 2 / 3 up on the
    # action in the data, and weight / 3 down on the others.
    short, flat, long = agent.q.current.tensors[-1].ravel().tolist()
    assert (long - flat, long - short) == approx((gap, gap), abs=3e-4)


def test_one_tick_teaches_every_target_of_a_menu():
    agent = chain_agent("dqn")
    batch, next_q = transition(agent, move=0.5), np.float32([[-0.4], [0], [0.4]])
    actions, rewards = agent.source.rewards(batch)
    # Next, a short goes long for 0.4 - 0.6, a flat account for 0.4 - 0.3, and a long stays for
    # 0.4. All are counted from the flat one's 0.1.
    best = agent.source.greedy_values(batch, actions, lambda _: next_q)
    assert (rewards.ravel(), best.ravel()) == (approx([-0.5, 0, 0.5]), approx([-0.3, 0, 0.3]))
    # At random, the three average -0.3, -0.2 and -0.3.
    mean = agent.source.followed_values(batch, actions, lambda _: next_q, 1.0)
    assert mean.ravel() == approx([-0.1, 0, -0.1])


def test_ddpg_losses_and_target_networks():
    agent = chain_agent("ddpg", **TEXTBOOK)
    make_constant(agent.actor.current, 2)
    make_constant(agent.actor.target, 0)
    make_constant(agent.critic.network.current, 4)
    make_constant(agent.critic.network.target, 5)
    agent.update(transition(agent))
    assert agent.metrics()["loss"] == approx((2 + 0.9 * 5 - 4) ** 2)
    assert agent.metrics()["policy_loss"] == approx(-4 + 1e-4 * 2**2)
    # Adam's first step is its rate, 0.002. Each target then moves by tau, 0.05.
    assert agent.critic.network.target.flat[-1] == approx(5 + 0.05 * (4.002 - 5))
    assert agent.actor.target.flat[-1] == approx(0.05 * 1.998)


def noiseless(uniform=0.0):
    return SimpleNamespace(standard_normal=np.zeros, random=lambda *_: np.float32([[uniform]]))


def test_sac_losses_and_entropy_weight():
    agent = chain_agent("sac", **TEXTBOOK)
    agent.rng = noiseless()
    # The action is 0.5 and the deviation 1 / e. tanh's slope there is 0.75.
    make_constant(agent.actor.current, math.atanh(0.5), 0)
    # Each twin gives a level and a slope. The action taken, 1, is worth 1 and 4 to the critics.
    # The actor's is worth 0.5 and 3 to them, and 3 and 2 to their targets.
    make_constant(agent.critic.network.current, 0, 1, 2, 2)
    make_constant(agent.critic.network.target, 2, 2, 4, -4)
    agent.update(transition(agent))
    entropy = -1 + math.log(0.75)
    target = 2 + 0.9 * (min(3, 2) + 0.05 * entropy)
    assert agent.metrics()["loss"] == approx(((target - 1) ** 2 + (target - 4) ** 2) / 2, rel=1e-5)
    assert agent.metrics()["policy_loss"] == approx(-(min(0.5, 3) + 0.05 * entropy), rel=1e-5)
    # With a unit normal's 1.42 the entropy is more than 1 above its target, so alpha falls.
    assert agent.alpha == approx(0.05 * math.exp(-0.005))


@pytest.mark.parametrize(("slope", "target"), [(1, 0.5), (-1, 0.25)])
def test_textbook_sac_trades_only_where_its_critics_prefer_that_to_holding(slope, target):
    agent = chain_agent("sac", **TEXTBOOK)
    make_constant(agent.actor.average, math.atanh(0.5), 0)
    make_constant(agent.critic.network.average, 0, slope, 0, slope)
    assert agent.greedy(states_of(agent, [[0, 0.25]])) == approx([target])


def test_a_continuous_critic_learns_a_target_that_was_not_held():
    agent = chain_agent("ddpg")
    agent.source.rng = noiseless(uniform=0.9)  # The target tried is 0.8.
    make_constant(agent.actor.target, math.atanh(0.5))
    make_constant(agent.critic.network.target, 1, -0.5)
    make_constant(agent.critic.network.current, 1, -0.5)
    agent.update(transition(agent, move=0.25))
    # Next, 0.5 is reached from 0.8 for 0.09, and from flat for 0.15.
    target = 0.8 * 0.25 + 0.9 * (0.15 - 0.09)
    assert agent.metrics()["loss"] == approx((0.8 - 0.5 * 0.8**2 - target) ** 2, rel=1e-5)


def rehearsed_transitions(runner, rounds):
    batches = []
    runner.agent.absorb = lambda step, batch: batches.append((step, batch))
    for _ in range(rounds):
        runner.rehearsal.round()
    return batches


def test_a_counterfactual_reward_for_the_action_taken_is_the_ledgers():
    runner = hire("ppo")
    for _, batch in rehearsed_transitions(runner, 5):
        assert runner.agent.source.path_rewards(batch) == approx(batch.reward, abs=1e-4)


@pytest.mark.parametrize("side", ["sell", "buy"])
def test_rewards_with_lingering_impact_add_up_to_the_ledgers(side):
    order = {"market__decay": 0.8, "market__permanent": 0, "market__side": side}
    runner = hire("dqn", "liquidation", **order)
    runner.agent.source.complete = runner.agent.space.complete
    batches = [batch for _, batch in rehearsed_transitions(runner, 7)]
    ours = sum(runner.agent.source.path_rewards(batch) for batch in batches)
    # The constant is the cost of selling all at once: k / 2 a share squared, in volatilities.
    assert ours - 4.75 / 2 / 0.95 == approx(sum(batch.reward for batch in batches), abs=1e-3)


def test_replay_keeps_transitions_whole_and_drops_the_oldest():
    replay = ReplayBuffer(32)
    for start in range(0, 45, 5):
        number = np.arange(start, start + 5, dtype=np.float32)
        figures = np.tile(number, (5, 1))
        replay.add(Transitions(figures[:2], -figures[:2], *figures, figures[:1]))
    batch = replay.sample(512, np.random.default_rng(0))
    assert set(batch.move) == set(range(13, 45))
    assert (batch.states == batch.move).all()
    assert (batch.next_states == -batch.fills).all()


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
    assert approx(exact, abs=0.04) == runner.agent.values(states_of(runner.agent, rows)).T
    assert (runner.agent.predict(rows) == exact.argmax(axis=1) - 1).all()


@pytest.mark.parametrize("algorithm", ["q-learning", "dqn"])
def test_a_time_limit_is_bootstrapped(algorithm):
    runner = hire(algorithm, toy("Rising"), market__instruments=1_024, **TEXTBOOK)
    ticks = list(Feed(runner.settings).ticks(0, 12))
    for _ in range(250):
        list(play(Venue(runner.terms, Limits(), ticks[0]), [runner], ticks[1:], rehearsal=True))
    # 1 / (1 - 0.9). Taking each cut for an ending would give about 5.26.
    assert runner.agent.values(states_of(runner.agent, [[1, 1]])).max() == approx(10, abs=0.5)


def test_learners_price_a_trade_as_the_ledger_does():
    runner = hire("q-learning", "stocks")
    tick, after = Feed(runner.settings).ticks(0, 2)
    account, target = Account(runner.terms, tick), np.linspace(-1, 1, 8)
    states = runner.agent.encoder.encode(account.observe(tick))
    out = account.settle(tick, after, Order(target))
    units = list(map(reward_unit, runner.terms.rules, tick.quotes))
    permanent = runner.terms.rules["permanent"] * out["quantity"] ** 2 / 2
    paid = out["spread"] + out["fee"] + out["impact"] + out["penalty"] - permanent
    assert trade_cost(states[:HELD], states[HELD], target) * units == approx(paid, rel=1e-3)


def test_a_network_steps_as_torch_adam_does():
    network = Network(layers((3, 4, 2), np.random.default_rng(0)), momentum=0.5)
    twin = Network(layers((3, 4, 2), np.random.default_rng(0)), momentum=0.5).online
    adam, inputs = torch.optim.Adam(twin.tensors, 0.01, (0.5, 0.99)), torch.ones(3, 5)
    for _ in range(5):
        descend(network.online(inputs).square().sum(), (network, 0.01))
        adam.zero_grad()
        twin(inputs).square().sum().backward()
        adam.step()
    assert network.current.flat.numpy() == approx(twin.flat.numpy(), abs=1e-6)
