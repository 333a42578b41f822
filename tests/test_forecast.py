"""The forecast alone: what it finds in arrays, and what it leaves alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from tickdesk.agents.models.forecast.doubt import Doubt
from tickdesk.agents.models.forecast.fitting import fit_forecast
from tickdesk.agents.models.forecast.inputs import Column, Input, Panel, RunningMeans
from tickdesk.agents.models.forecast.model import Forecast, Term


def lasting(rng, keep, *shape):
    return lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.standard_normal(shape), axis=0)


def panel_of(columns, is_open=None):
    features = np.stack(list(columns.values()), axis=2).astype(np.float32)
    is_open = np.ones(features.shape[:2], bool) if is_open is None else is_open
    return Panel(features, is_open, [f"S{n}" for n in range(features.shape[1])])


def fit(columns, moves):
    return fit_forecast(panel_of(columns), moves.astype(np.float32), dict(enumerate(columns)), 0.05)


def explained(found, columns, expected):
    forecast = found.forecast(panel_of(columns))[..., 0]
    return 1 - np.square(forecast - expected).sum() / np.square(expected).sum()


def junk(rng, moves):
    """Raw columns that forecast nothing, the price itself among them."""
    shape = moves.shape
    price = 1e4 + moves.cumsum(axis=0) - moves
    return {
        "price": price,
        "copy": price * 2,
        "volume": 1e9 * np.exp(2 * lasting(rng, 0.9, *shape)),
        "wild": rng.standard_cauchy(shape),
        "constant": np.full(shape, 7.0),
        "flag": 1.0 * (rng.random(shape) < 0.02),
        "trend": np.arange(shape[0])[:, None] + np.zeros(shape),
    }


@pytest.mark.parametrize("shape", [(500, 1), (300, 20)])
def test_noise_is_seldom_believed_under_heavy_tails_and_a_common_shock(shape):
    believed = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        moves = (rng.standard_t(3, shape) + 2 * rng.standard_t(3, (shape[0], 1))) / 4
        believed += fit(junk(rng, moves), moves).findings["found"]
    assert believed <= 4


@pytest.mark.parametrize(
    ("shown", "move", "model"),
    [
        (lambda a, _: 1e6 + 1e3 * a, lambda a, _: 0.1 * a, "linear"),
        (lambda a, _: np.exp(3 * a), lambda a, _: 0.1 * a, "linear"),
        (lambda a, _: a, lambda a, b: 0.15 * a * b, "linear"),
        (lambda a, _: a, lambda a, _: 0.25 * np.sign(a) * (np.abs(a) > 1.2), "trees"),
    ],
    ids=["offset", "heavy tails", "product", "threshold"],
)
def test_an_edge_is_found_among_raw_columns(shown, move, model):
    rng = np.random.default_rng(1)
    a, b = lasting(rng, 0.93, 20_000, 1), lasting(rng, 0.96, 20_000, 1)
    moves = move(a, b) + rng.standard_normal(a.shape)
    columns = {"a": shown(a, b), "b": b, "a again": shown(a, b)} | junk(rng, moves)
    found = fit(columns, moves)
    assert "a" in found.findings["features"]
    assert set(found.findings["features"]) <= {"a", "b"}
    assert found.findings["model"] == model
    assert explained(found, columns, move(a, b)) > 0.85
    again = Forecast.from_state(found.forecast.save_state())
    assert np.array_equal(again(panel_of(columns)), found.forecast(panel_of(columns)))


def test_an_edge_is_found_in_a_column_that_drifts():
    rng = np.random.default_rng(2)
    a = lasting(rng, 0.8, 20_000, 1)
    columns = {"a": a + 0.1 * rng.standard_normal(a.shape).cumsum(axis=0)}
    found = fit(columns, 0.1 * a + rng.standard_normal(a.shape))
    assert found.findings["features"] == ["the change in a"]
    assert explained(found, columns, 0.1 * a) > 0.6


def test_instruments_pool_an_edge_too_weak_for_any_alone():
    rng = np.random.default_rng(3)
    a = lasting(rng, 0.9, 400, 100)
    moves = 0.03 * a + rng.standard_normal(a.shape)
    assert not fit({"a": a[:, :1]}, moves[:, :1]).findings["found"]
    assert explained(fit({"a": a}, moves), {"a": a}, 0.03 * a) > 0.85


@pytest.mark.parametrize("view", ["market", "rank", "leader", "link", "peer"])
def test_an_edge_across_instruments_is_found(view):
    rng = np.random.default_rng(4)
    shape, places = (4_000, 12), np.arange(12)
    a, noise = lasting(rng, 0.7, *shape), rng.standard_normal(shape)
    ranks = a.argsort(axis=1).argsort(axis=1)
    expected, name = {
        "market": (0.4 * a.mean(axis=1, keepdims=True) + 0 * a, "the market's a"),
        "rank": (0.04 * (ranks - 5.5), "the rank of a"),
        "leader": (0.1 * a[:, [3]] * (places != 3), "a of S3"),
        "link": (0.2 * a[:, [3]] * (places == 7), "a of S3"),
        "peer": (0.1 * (a - a[:, places ^ 1]), "a less its peer's"),
    }[view]
    if view == "peer":
        noise = 0.8 * noise + 0.6 * rng.standard_normal(shape)[:, places // 2]
    found = fit({"a": a}, expected + noise)
    assert found.findings["features"][0] == name
    assert explained(found, {"a": a}, expected) > 0.85


def test_a_slow_term_counts_for_more_at_a_longer_horizon():
    rng = np.random.default_rng(5)
    fast, slow = rng.standard_normal((40_000, 1)), lasting(rng, 0.98, 40_000, 1)
    moves = 0.1 * (fast + slow) + rng.standard_normal(fast.shape)
    weights = fit({"fast": fast, "slow": slow}, moves).forecast.weights
    # Over 8 ticks a term that keeps k a tick keeps 1 / (8 - 7k) of its worth.
    assert sorted(weights[:, 1] / weights[:, 0]) == pytest.approx([1 / 8, 1 / 1.14], abs=0.03)
    assert weights.shape == (2, 3)


@pytest.mark.parametrize("later", [0.0, -1.0])
def test_only_the_edge_that_holds_at_the_end_is_believed(later):
    rng = np.random.default_rng(6)
    a = lasting(rng, 0.9, 12_000, 1)
    slopes = np.where(np.arange(len(a)) < 8_000, 0.15, 0.15 * later)[:, None]
    found = fit({"a": a}, slopes * a + rng.standard_normal(a.shape))
    assert found.forecast.weights[:, 0].sum() == pytest.approx(0.15 * later, abs=0.04)
    assert ("has since ended" in found.findings["sentence"]) == (not later)


def test_a_forecast_can_be_given_more_or_fewer_horizons():
    forecast = Forecast((Term(),), np.array([[1, 2, 3]], np.float32))
    assert forecast.with_horizons(1).weights.tolist() == [[1, 2]]
    assert forecast.with_horizons(3).weights.tolist() == [[1, 2, 3, 0]]


def test_many_weak_columns_are_used_together():
    rng = np.random.default_rng(7)
    columns = {f"x{n}": lasting(rng, 0.9, 10_000, 1) for n in range(16)}
    expected = 0.025 * sum(columns.values())
    found = fit(columns, expected + rng.standard_normal(expected.shape))
    # The best column alone explains a sixteenth.
    assert explained(found, columns, expected) > 4 / 16


def test_a_history_too_short_to_search_says_so():
    a = np.random.default_rng(8).standard_normal((59, 3))
    assert "too few ticks" in fit({"a": a}, a).findings["sentence"]


def test_doubt_sets_a_forecast_aside_and_takes_it_back():
    doubt, expected = Doubt(), np.array([1.0, 1.0])
    # Each move of 0 against a forecast of 1 adds 1/2, and each move of 1 takes as much away.
    trusts = []
    for move in [0.0] * 12 + [1.0] * 12:
        doubt.weigh(expected, np.array([move, np.nan]), 1.0)
        trusts.append(doubt.trusts)
    assert trusts == [True] * 11 + [False] * 12 + [True]


@given(
    st.integers(0, 2**32),
    st.sampled_from(["own", "market", "relative", "rank", "peer", "link"]),
    st.sampled_from([0, 1, 50]),
)
def test_an_input_is_the_same_tick_by_tick_as_over_a_history(seed, view, memory):
    rng = np.random.default_rng(seed)
    panel = panel_of({"a": rng.integers(4, size=(9, 4))}, rng.random((9, 4)) < 0.8)
    column = Column(0, memory, np.array([-2.0, 3.0]), np.array([-1.0, 1.0]))
    source, means = Input(column, view, {"S0": "S2", "S1": "gone"}), RunningMeans(4, 1)
    for tick, whole in enumerate(panel.read(source)):
        now = slice(tick, tick + 1)
        means.meet(tick, tick, panel.features[now], panel.is_open[now])
        alone = Panel(panel.features[now], panel.is_open[now], panel.instruments, means.values)
        assert np.array_equal(alone.read(source)[0], whole)
