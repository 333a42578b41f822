"""The statistics behind a verdict, and quick versions of benchmarks/verdicts.py."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tickdesk.research.evaluation.performance import Evidence, Performance
from tickdesk.research.evaluation.statistics import chance_of_luck, total_interval
from tickdesk.research.evaluation.verdict import verdict_on

checks = runpy.run_path(str(Path(__file__).parent.parent / "benchmarks" / "verdicts.py"))


def played(pnl, market=0.0, ticks=1_000):
    evidence = Evidence(pnl, np.zeros(len(pnl)) + market, foresight=1_000.0)
    return Performance(ticks, {"fills": np.count_nonzero(pnl)}, evidence, {"equity": pnl.cumsum()})


def noise(total, seed=0):
    """A thousand periods of variance 1, so that luck alone moves the total by about 32."""
    values = np.random.default_rng(seed).normal(size=1_000)
    return values - values.mean() + total / 1_000


def verdict(*results, compared=1):
    return verdict_on(results, {}, 0.05, compared)


@given(st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=9))
def test_chance_of_luck_is_never_understated_under_random_signs(sizes):
    signs = itertools.product((-1, 1), repeat=len(sizes))
    chances = np.array([chance_of_luck(np.array(sizes) * one) for one in signs])
    for chance in np.unique(chances):
        assert (chances <= chance).mean() <= chance + 1e-12


def test_interval_covers_the_true_total_of_correlated_gains():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(200):
        low, high = total_interval(0.1 + np.convolve(rng.normal(size=501), [1, 1], "valid"), 0.05)
        covered += low <= 50 <= high
    # Resampling single periods would cover 83%.
    assert 180 <= covered <= 198


@pytest.mark.parametrize(
    ("total", "expected"),
    [(200, "edge"), (30, "inconclusive"), (-30, "inconclusive"), (-200, "no edge")],
)
def test_verdict_follows_the_evidence(total, expected):
    assert verdict(played(noise(total))).verdict == expected


def test_seeds_that_share_ticks_add_no_evidence():
    one = played(noise(40))
    assert verdict(*[one] * 20).p_value == pytest.approx(verdict(one).p_value)


def test_more_agents_compared_need_more_evidence():
    one = played(noise(95))
    alone, among_many = verdict(one), verdict(one, compared=100)
    assert (alone.verdict, among_many.verdict) == ("edge", "inconclusive")
    assert among_many.p_value == pytest.approx(100 * alone.p_value)


def test_one_lucky_seed_is_no_edge_of_the_algorithm():
    result = verdict(played(noise(900)), played(noise(-10, 1)), played(noise(-10, 2)))
    assert result.verdict == "inconclusive"
    assert "1 of 3 seeds" in result.reason


def test_a_steady_edge_seldom_fails_its_last_quarter_and_an_ended_one_seldom_passes():
    steady = ended = 0
    for seed in range(60):
        steady += verdict(played(noise(150, seed))).verdict == "edge"
        gains = np.random.default_rng(seed).normal(size=1_000) + 0.4 * (np.arange(1_000) < 750)
        ended += verdict(played(gains)).verdict == "edge"
    assert steady >= 52
    assert ended <= 3


def test_a_few_large_wins_prove_nothing():
    pnl = np.zeros(1_000)
    pnl[[100, 400, 700, 900]] = 500
    assert verdict(played(pnl)).verdict == "inconclusive"


def test_rounding_is_no_gain_over_holding():
    rise = noise(500)
    assert verdict(played(rise + 1e-14, market=rise)).verdict == "no edge"


def test_too_few_ticks_are_inconclusive_however_good():
    assert verdict(played(np.ones(50), ticks=50)).verdict == "inconclusive"


@pytest.mark.parametrize(
    "case", ["coin, 120 bars", "mean-reversion, 120 bars", "mostly long coin, rising market"]
)
def test_random_walks_seldom_give_an_edge(case, tmp_path):
    files = 20 if "rising" in case else 60
    verdicts = checks["false_alarms"](case, files, tmp_path)
    assert verdicts.total() == files
    assert verdicts["edge"] <= 0.05 * files


@pytest.mark.parametrize("alternating", [False, True])
def test_bid_ask_bounce_is_no_edge(alternating, tmp_path):
    market = checks["bouncing_trades"](tmp_path / "trades.csv", 2_000, alternating)
    quick = {"evaluation.seeds": 1, "evaluation.folds": 1}
    for agent in ("q-learning", "dqn", "momentum", "mean-reversion"):
        assert checks["evaluated"]([agent], market, quick)[agent]["verdict"] == "no edge"


def test_dqn_has_an_edge_on_signal_and_none_without_one():
    quick = {"evaluation.seeds": 1, "evaluation.steps": 200_000}
    found = checks["evaluated"](["dqn"], "signal", quick)["dqn"]
    assert found["verdict"] == "edge"
    assert found["share_of_optimum"] > 0.85
    absent = checks["evaluated"](["dqn"], "no-edge", quick)["dqn"]
    assert absent["verdict"] != "edge"
    assert absent["share_of_optimum"] is None
