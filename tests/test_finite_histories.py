"""Learners on files: they trade the edge that is there, and nothing else."""

import sys
import threading
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT
from desk_harness import Desk, Process, fills

# The benchmarks are not installed with the package.
sys.path.append(str(ROOT))

from benchmarks import histories, walk_forward
from tickdesk.agents import load
from tickdesk.agents.loop import play
from tickdesk.agents.models.forecast import planner
from tickdesk.agents.registry import parse_agent
from tickdesk.agents.runner import Runner
from tickdesk.agents.seen import SeenTicks, draw_windows
from tickdesk.research.training import train
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.costs import cost_curve
from tickdesk.simulator.core.tape import ENDED, OPEN, UNLISTED, join
from tickdesk.simulator.core.terms import COST_FEATURES
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

STRONG = histories.edge(lambda a, _: 0.3 * a)
BRIEF = {"rehearsal.steps": 100_000}


@pytest.fixture
def market(tmp_path):
    def write(make, rows, count=1, seed=0, **choices):
        history = make(np.random.default_rng(seed), rows, count)
        return history, history.write(tmp_path / f"{seed}.parquet").changed(choices)

    return write


def hire(agent, settings, **options):
    return Runner(parse_agent(str(agent)), Feed(settings).terms, settings, **options)


def trade(runner, settings):
    feed = Feed(settings)
    ticks = feed.ticks()
    venue = Venue(feed.terms, Limits.of(settings, feed.terms), next(ticks))
    held = [outcomes[runner.name]["target"] for outcomes in play(venue, [runner], ticks)]
    return np.array(held), venue.summary()["agents"][runner.name]


@pytest.mark.parametrize(
    ("case", "agent", "least"),
    [("linear-5000", "ppo", 0.9), ("horizons", "q-learning", 1.1), ("cross-section", "sac", 0.9)],
)
def test_a_learner_earns_its_share_on_a_fresh_history(tmp_path, case, agent, least):
    share, *_ = histories.trial(histories.CASES[case], 7, [agent], tmp_path)[agent]
    assert share > least


def test_on_noise_nothing_is_trained_traded_or_explored(market):
    _, settings = market(histories.NOISE, 2_000)
    result = train(hire("dqn", settings))
    assert (result.steps, result.warnings, result.findings["found"]) == (0, [], False)
    assert result.findings["sentence"] == (
        "Found no edge beyond chance in 1,978 samples. The learner stays flat."
    )
    _, account = trade(hire("dqn", settings), settings)
    assert account["fills"] == account["exploration_spent"] == 0


def test_an_edge_too_small_for_the_costs_is_neither_rehearsed_nor_explored(market):
    _, settings = market(STRONG, 800, **{"costs.fee_bps": 100})
    runner = hire("q-learning", settings)
    _, account = trade(runner, settings)
    assert runner.findings()["found"]
    assert "too small to pay the costs" in runner.findings()["sentence"]
    assert account["fills"] == runner.rehearsal.steps == 0


@pytest.mark.parametrize(
    "choices", [{"forecast.enabled": False}, {"learning.counterfactuals": False}]
)
def test_without_the_forecast_a_learner_rehearses_the_files_own_moves(market, tmp_path, choices):
    _, settings = market(histories.NOISE, 500)
    runner = hire("q-learning", settings.changed(choices))
    result = train(runner, steps=20_000)
    assert result.steps >= 20_000
    assert result.findings is None
    runner.save(tmp_path / "plain.pt")
    assert hire(tmp_path / "plain.pt", settings).findings() is None


def test_a_checkpoint_predicts_what_it_trades_and_the_seed_repeats(market, tmp_path):
    _, settings = market(STRONG, 1_000, **BRIEF)
    _, later = market(STRONG, 200, seed=1)
    runners = [hire("dqn", settings) for _ in range(2)]
    for runner in runners:
        assert train(runner).findings["features"][0] == "x0"
    runners[0].save(tmp_path / "dqn.pt")
    runners[1].freeze()
    rows, act = [], runners[1].agent.act
    runners[1].agent.act = lambda obs: rows.append(obs.rows[0]) or act(obs)
    held, _ = trade(runners[1], later)
    assert np.ptp(held) == 2
    assert load(tmp_path / "dqn.pt").predict(rows) == pytest.approx(held[:, 0])


def test_a_reward_of_ones_own_meets_luck_in_rehearsal(market, tmp_path):
    (tmp_path / "own.py").write_text("def plain(outcome):\n    return outcome['pnl']\n")
    sizes = []
    for choices in ({}, {"learning.reward": f"{tmp_path / 'own.py'}:plain"}):
        runner = hire("q-learning", market(STRONG, 1_000, **choices)[1])
        train(runner, steps=10_000)
        _, windows = runner.agent.plan.windows(256, np.random.default_rng(0))
        sizes.append(np.diff(windows.quotes["mid"], axis=0).std())
    assert sizes == pytest.approx([0.3, np.hypot(0.3, 1)], abs=0.1)


def test_a_learner_lets_go_of_an_edge_that_reverses(market):
    signs = np.where(np.arange(3_000) < 1_500, 0.3, -0.3)[:, None]
    history, settings = market(histories.edge(lambda a, _: signs * a), 3_000, **BRIEF)
    held, _ = trade(hire("q-learning", settings), settings)
    gains = held * history.expected[:-1]
    assert not held[:60].any()
    assert gains[700:1_500].mean() > 0.15
    assert not held[1_650:1_750].any()
    assert gains[2_600:].mean() > 0.15


def test_a_restart_keeps_the_history_and_the_belief(market, tmp_path):
    _, settings = market(STRONG, 1_000, **BRIEF)
    runner = hire("q-learning", settings, keep_at=tmp_path / "kept.pt")
    trade(runner, settings)
    runner.keep()
    resumed = hire("q-learning", settings, keep_at=tmp_path / "kept.pt")
    assert resumed.findings() == runner.findings()
    assert resumed.findings()["found"]
    before, after = runner.agent.seen.tape, resumed.agent.seen.tape
    assert len(after) == 998
    assert np.array_equal(before.features, after.features)
    assert np.array_equal(before.fill_quotes, after.fill_quotes)


def test_on_the_live_clock_orders_go_on_while_a_fit_runs(market, monkeypatch):
    _, settings = market(STRONG, 300)
    finished, threads, fit = threading.Event(), [], planner.fit_forecast

    def slow_fit(*arguments):
        threads.append(threading.current_thread())
        finished.wait(60)
        return fit(*arguments)

    monkeypatch.setattr(planner, "fit_forecast", slow_fit)
    runner = hire("q-learning", settings)
    runner.rehearsal.live = True
    held, _ = trade(runner, settings)
    (thread,) = threads
    assert thread.is_alive()
    assert len(held) == 299
    finished.set()


def test_a_lockstep_desk_on_a_file_gives_the_backtests_fills(market, tmp_path):
    _, settings = market(STRONG, 700)
    words = ["--agent", "q-learning", "--market", settings.market.name]
    choices = histories.CHOICES | BRIEF | {"market.features": '["x0", "x1"]'}
    words += [f"--set={key}={value}" for key, value in choices.items()]
    with Process(tmp_path, "backtest", *words, "--run", "test", "--json") as backtest:
        assert backtest.wait()["agents"]["q-learning"]["fills"] > 10
    with Desk(tmp_path, *words, "--clock", "lockstep") as desk:
        desk.wait()
    assert fills(desk.run) == fills(tmp_path / "test")


def test_carry_is_part_of_the_move(market):
    _, settings = market(histories.NOISE, 2_000)
    runner, tape = hire("q-learning", settings), join(list(Feed(settings).tapes()))
    signal = tape.features[..., runner.terms.columns["x0"]]
    signal = (signal - signal.mean()) / signal.std()
    # Funding is paid on the position that the order takes, and a dividend a tick later.
    tape.fill_quotes["funding"][1:] = 0.2 * signal[:-1]
    tape.fill_quotes["dividend"][2:] = 0.2 * signal[:-2]
    runner.study([tape])
    runner.agent.study()
    assert runner.agent.pupil.fit.forecast.weights[:, 0] == pytest.approx([0.4], abs=0.06)


def test_a_liquidation_learns_its_schedule_where_nothing_is_forecast(market):
    _, noise = market(histories.NOISE, 1_000)
    choices = {"market.name": "liquidation", "market.file": noise.market.name}
    choices |= {"market.interval": "tick", "costs.impact": 10, "risk.aversion": 0, "costs.decay": 0}
    settings = load_settings(choices)
    runner = hire("dqn", settings)
    assert not train(runner).findings["found"]
    runner.freeze()
    held, _ = trade(runner, settings)
    # With impact and no risk, even sales cost least.
    schedule = held[100:600, 0].reshape(-1, 5).mean(axis=0)
    assert schedule == pytest.approx([0.8, 0.6, 0.4, 0.2, 0.0], abs=0.1)


def test_the_memory_keeps_the_latest_ticks_and_their_flow():
    feed = Feed(load_settings({"market.instruments": 3}))
    tape, seen = next(feed.tapes())[:900], SeenTicks(feed.terms)
    seen.capacity = 200
    for start in range(0, 900, 90):
        seen.add_tape(tape[start : start + 90])
    assert np.array_equal(seen.tape.quotes, tape.quotes[-200:])
    for kept, right in zip(seen.tape.flow.compact(), tape[-200:].flow.compact(), strict=True):
        assert len(right)
        assert np.array_equal(kept, right)


def test_windows_avoid_instruments_that_are_unlisted_or_ended():
    feed = Feed(load_settings({"market.instruments": 2}))
    tape = next(feed.tapes())[:400]
    tape = replace(tape, quotes=tape.quotes.copy())
    tape.quotes["status"][:200, 0], tape.quotes["status"][300:, 1] = UNLISTED, ENDED
    terms, windows = draw_windows(tape, feed.terms, 64, np.random.default_rng(0))
    assert (windows.quotes["status"] == OPEN).all()
    assert set(terms.instruments) == set(feed.terms.instruments)


def test_a_believing_learner_explores_on_a_file_only_if_it_is_given_a_budget(market):
    spent = []
    for budget in ({}, {"exploration.budget": 100}):
        _, settings = market(STRONG, 700, **BRIEF, **budget)
        _, account = trade(hire("q-learning", settings), settings)
        assert account["fills"] > 10
        spent.append(account["exploration_spent"])
    assert spent[0] == 0 < spent[1]


@pytest.fixture
def daily(tmp_path):
    """Bars on which a trade costs about a hundredth of a volatility."""
    walk_forward.daily_bars(0).write_parquet(path := tmp_path / "daily.parquet")
    return load_settings({"market.name": str(path), "market.features": ["signal"]})


def first_observation(runner, settings, tick):
    tick = next(Feed(settings).ticks(tick))
    return Venue(runner.terms, Limits(), tick).open("any").observe(tick)


def test_ppo_takes_a_cheap_edge_even_once_its_account_has_grown(daily):
    runner = hire("ppo", daily)
    train(runner, span=(0, 2_500))
    rows, columns = first_observation(runner, daily, 2_800).rows.repeat(4, 0), runner.terms.columns
    # A signal of 0.7 is worth 0.07 volatilities a day. Sixteen times the equity costs 0.03 a trade.
    rows[:, columns["signal"]] = [-0.7, 0.7, -0.7, 0.7]
    rows[2:, columns["root_cost"]] *= 4
    assert runner.agent.predict(rows).tolist() == [-1, 1, -1, 1]


def test_a_learners_own_unit_is_the_same_in_its_rows_and_in_its_quotes(daily):
    runner = hire("q-learning", daily)
    train(runner, steps=10_000, span=(0, 2_500))
    plan, obs = runner.agent.plan, first_observation(runner, daily, 2_800)
    seen = plan.observation(obs, np.zeros((1, 1 + plan.fit.forecast.horizons), np.float32))
    assert plan.unit == pytest.approx(0.25, abs=0.03)
    costs = [seen[name][0] for name in COST_FEATURES]
    assert costs == pytest.approx([obs[name][0] / plan.unit for name in COST_FEATURES])
    assert costs == pytest.approx(cost_curve(seen.rules[0], seen.quotes[0]))
