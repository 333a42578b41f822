"""A user's own network and reward, through the API."""

import numpy as np
import pytest
import torch
from torch import nn

import tickdesk as td
from tickdesk.simulator import InputError

X = np.float32([[x, *[0] * 7] for x in (-3, 3)])


class Wavy(nn.Module):
    """Has a random buffer, dropout and a parameter that nothing uses."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.register_buffer("mixing", torch.randn(inputs, 8))
        self.unused = nn.Parameter(torch.zeros(1))
        self.layers = nn.Sequential(
            nn.Linear(inputs + 8, 16), nn.ReLU(), nn.Dropout(), nn.Linear(16, outputs)
        )

    def forward(self, x):
        return self.layers(torch.cat([x, (0.1 * x @ self.mixing).sin()], 1))


def trained(agent, steps, **settings):
    settings = {f"learning.{key}": value for key, value in settings.items()}
    return td.train(agent, "signal", steps=steps, settings=settings)


@pytest.mark.parametrize(("agent", "steps"), [("dqn", 60_000), ("ppo", 300_000), ("sac", 80_000)])
def test_an_own_network_learns(agent, steps):
    short, long = trained(agent, steps, network=Wavy).predict(X)
    assert short < -0.2 < 0.2 < long


def test_a3c_copies_an_own_network():
    assert np.isfinite(trained("a3c", 30_000, network=Wavy).predict(X)).all()


def test_an_own_network_is_saved_whole_and_trains_the_same_twice(tmp_path):
    first, second = (trained("dqn", 20_000, network=Wavy) for _ in range(2))
    first.save(tmp_path / "dqn.pt")
    rows = np.random.default_rng(0).normal(0, 2, (200, 8)).clip(-3, [3] * 7 + [1])
    loaded = td.load(tmp_path / "dqn.pt", settings={"learning.network": Wavy, "seed": 5})
    assert len(set(first.predict(rows))) > 1
    assert (first.predict(rows) == second.predict(rows)).all()
    assert (first.predict(rows) == loaded.predict(rows)).all()


def test_a_network_of_the_wrong_shape_is_refused():
    class OneOutput(nn.Linear):
        def __init__(self, inputs, outputs):
            super().__init__(inputs, 1)

    with pytest.raises(InputError, match=r"map \[batch, 7\] to \[batch, 5\]"):
        trained("dqn", 5_000, network=OneOutput)


@pytest.mark.parametrize("agent", ["q-learning", "dqn", "ppo", "sac"])
def test_an_own_reward_decides_what_is_learned(agent):
    def likes_a_half_short(outcome):
        return -4 * (outcome["target"] + 0.5) ** 2

    steps = 300_000 if agent == "sac" else 120_000
    targets = trained(agent, steps, reward=likes_a_half_short).predict(X / 3)
    assert targets == pytest.approx([-0.5, -0.5], abs=0.15)


@pytest.mark.parametrize("reward", [lambda _: 1.0, lambda outcome: outcome["pnl"] * np.nan])
def test_a_reward_that_is_not_a_number_for_each_instrument_is_refused(reward):
    with pytest.raises(InputError, match="a finite number for each instrument"):
        trained("dqn", 5_000, reward=reward)
