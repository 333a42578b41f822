"""The speed comparison is fair, and its table says what was measured. Nothing here is timed."""

import sys
from pathlib import Path

import numpy as np
import pytest

# The benchmarks are not installed with the package.
sys.path.append(str(Path(__file__).parent.parent))

from benchmarks.speed import making_copy, ours, rows, signal_copy, table, work
from benchmarks.speed.processes import ROOT, TrialError
from tickdesk.agents import Agent, Decision, Limit
from tickdesk.agents.parts.network import Network
from tickdesk.research.training import train
from tickdesk.simulator import make_env


def play(step, rows_now, ticks=200):
    """Return rows, targets, rewards and next rows of random trading, flattened."""
    rng, seen = np.random.default_rng(0), []
    for _ in range(ticks):
        target = rng.uniform(-1, 1, len(rows_now))
        rows_next, rewards = step(target)
        seen.append((rows_now, target, rewards, rows_next))
        rows_now = rows_next
    return [np.concatenate(column) for column in zip(*seen, strict=True)]


def test_the_peers_signal_pays_the_rewards_of_ours():
    env = make_env("signal", count=64)
    before, _ = env.reset(seed=3)
    assert list(env.terms.menu) == signal_copy.MENU.tolist()
    for target in np.random.default_rng(0).uniform(-1, 1, (20, 64)):
        mid = env.account.books["mark"].copy()
        after, rewards, *_ = env.step(target)
        move = env.account.books["mark"] - mid
        assert rewards == pytest.approx(signal_copy.reward(before[:, -1], target, move), abs=1e-5)
        before = after


@pytest.mark.parametrize("side", ["ours", "peer"])
def test_both_signals_move_alike(side):
    env, copy = make_env("signal", count=2_000), signal_copy.SignalCopy(2_000, seed=0)

    def step_copy(target):
        rewards = copy.step(target)
        return copy.rows, rewards

    if side == "ours":
        before, target, rewards, after = play(lambda t: env.step(t)[:2], env.reset(seed=0)[0])
    else:
        before, target, rewards, after = play(step_copy, copy.rows)

    # Only x lasts, with a half-life of 20 ticks, and every feature has variance 1.
    lasting = np.zeros((7, 7))
    lasting[0, 0] = 0.5 ** (1 / 20)
    assert np.linalg.lstsq(before[:, :7], after[:, :7])[0] == pytest.approx(lasting, abs=0.007)
    assert after[:, :7].std(axis=0) == pytest.approx(1, abs=0.02)
    assert after[:, 7] == pytest.approx(target, abs=1e-6)
    # The price moves by a tenth of x, and by unit noise that no feature shows.
    held = np.abs(target) > 0.1
    move = (rewards - signal_copy.reward(before[:, 7], target, 0))[held] / target[held]
    features = np.hstack([before[held, :7], after[held, 1:7]])
    assert np.linalg.lstsq(features, move)[0] == pytest.approx([0.1] + [0] * 12, abs=0.007)
    assert (move - 0.1 * features[:, 0]).std() == pytest.approx(1, abs=0.01)


def test_the_peer_is_scored_as_we_are(tmp_path):
    runner = ours.new_runner("dqn", {})
    train(runner, steps=30_000)
    ours.write_exam("signal", str(tmp_path / "exam.npz"))
    theirs = signal_copy.share_of_optimum(runner.agent.predict, np.load(tmp_path / "exam.npz"))
    assert theirs != 0
    assert theirs == pytest.approx(
        ours.new_scorer("signal").score(runner).share_of_optimum, abs=1e-4
    )


def test_the_peers_maker_is_paid_and_scored_as_ours(tmp_path):
    def lean(rows):
        """Stand further off on the side of the position held."""
        held = np.rint(3 * rows[:, 1:]).astype(int)
        return np.clip(2 + held * (1, -1), 0, 6)

    class Leaning(Agent):
        def act(self, obs):
            away = making_copy.DISTANCES[lean(making_copy.rows_of(obs["x"], 10 * obs.position))]
            return Decision(
                bid=Limit(obs.mid - away[:, 0], 0.1), ask=Limit(obs.mid + away[:, 1], 0.1)
            )

    scorer = ours.new_scorer("market-making")
    runner = ours.new_runner("flat", {"market.name": "market-making"})
    runner.agent = Leaning()
    score = scorer.score(runner)
    ours.write_exam("market-making", str(tmp_path / "exam.npz"))
    theirs = making_copy.share_of_optimum(lean, np.load(tmp_path / "exam.npz"))
    assert 0.5 < theirs == pytest.approx(score.share_of_optimum, abs=1e-4)
    copy = making_copy.MakingCopy(4_000, seed=0)
    rewards = [copy.step(lean(copy.rows)).mean() for _ in range(300)]
    assert np.mean(rewards[50:]) == pytest.approx(score.reward_per_tick, abs=0.005)


# PPO makes 4 passes over 16,384 samples in batches of 2,048. PPO and SAC have two networks.
@pytest.mark.parametrize(
    ("learner", "samples", "steps"), [("ppo", 16_384, 2 * 32), ("dqn", 160, 10), ("sac", 160, 20)]
)
def test_equal_work_takes_as_many_gradient_steps_as_the_peers(monkeypatch, learner, samples, steps):
    runner, stepped, step = ours.equal_runner(learner), [], Network.step
    train(runner, steps=1_024)
    monkeypatch.setattr(Network, "step", lambda *given: stepped.append(step(*given)))
    train(runner, steps=samples)
    assert len(stepped) == steps
    assert runner.agent.source.recipe == "sampled"
    assert runner.agent.recipe.hidden == (64, 64)
    assert runner.agent.recipe.batch == work.EQUAL_WORK[learner].batch


def test_the_clock_stops_while_a_policy_is_scored(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(work, "clock", lambda: now[0])
    race, shares = work.Race(share=0.9, limit_seconds=60), iter([0.5, 0.91])

    def score():
        now[0] += 100
        return next(shares)

    for goes_on in (True, False):
        now[0] += 2
        assert race.goes_on(race.next_check, score) == goes_on
    assert race.result()["value"] == 4


def runs(*values):
    return [{"value": value, "limit": 60} for value in values]


@pytest.mark.parametrize(
    ("unit", "mine", "peer", "verdict"),
    [
        ("s", runs(1, 2, 9), runs(3, 8, 9), ("2.5×", "yes")),
        ("s", runs(1, 2, 9), runs(3, 3, 9), ("1.5×", "**no**")),
        ("/s", runs(15, 15, 90), runs(8, 10, 11), ("1.5×", "**no**")),
        ("s", runs(1, None, None), runs(3, 8, 9), ("not reached", "**no**")),
    ],
)
def test_a_row_compares_medians_with_the_faster_peer(unit, mine, peer, verdict):
    row = rows.Row("any", "Any", unit, ("one", "other"), target=2)
    assert table.compare(row, {rows.OURS: mine, "one": peer, "other": runs(5, 5, 5)}) == verdict


def test_the_table_replaces_only_its_own_part_of_the_page():
    sides = {rows.OURS: runs(0.2, 0.25, 0.3), rows.TORCH: runs(0.5, 0.5, None)}
    page = (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    filled = table.put_in(page, table.render({"help": {"machine": "an abacus", "sides": sides}}))
    assert (
        "0.25 s (0.2 to 0.3) | `import torch`: 0.5 s (0.5 to over 60) | 2× | 4× | **no**" in filled
    )
    assert "an abacus" in filled
    assert table.put_in(filled, "") == table.put_in(page, "") != page


def test_backtesters_that_traded_differently_are_not_compared():
    rows.check_same_trades({"one": [{"fills": 1_000}], "other": [{"fills": 990}]})
    with pytest.raises(TrialError, match="same rule"):
        rows.check_same_trades({"one": [{"fills": 1_000}], "other": [{"fills": 500}]})
