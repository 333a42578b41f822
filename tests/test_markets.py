import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import hire, toy

from tickdesk.agents.loop import play
from tickdesk.research.scoring import Scorer
from tickdesk.simulator import InputError, make_env
from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.tape import join, make_quotes
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.markets.features import FEATURE_STATE, estimate
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.markets.liquidation import best_schedule
from tickdesk.simulator.settings import load_settings

SYNTHETIC = ["stocks", "signal", "no-edge", "hidden-liquidity", "mean-reverting", "liquidation"]


def feed_of(market, stream="desk", **parameters):
    choices = {f"market.{key}": value for key, value in parameters.items()}
    return Feed(load_settings({"market.name": market} | choices), stream)


@pytest.mark.parametrize(
    ("market", "parameters", "optimum"),
    [
        ("signal", {}, 0.04207),
        ("no-edge", {}, 0),
        ("hidden-liquidity", {}, 0.03108),
        ("mean-reverting", {}, 284.6),
        ("mean-reverting", {"cost_multiplier": 10}, 144.2),
        ("liquidation", {}, -1_275_356 / 5),
    ],
)
def test_solvers_find_the_known_optima_and_their_policies_earn_them(market, parameters, optimum):
    feed = feed_of(market, **parameters)
    assert feed.optimum().reward_per_tick == approx(optimum, rel=1e-3)
    assert Scorer(feed.settings).best == approx(optimum, rel=0.03)


def test_the_almgren_chriss_schedule():
    feed = feed_of("liquidation")
    sales, _ = best_schedule(feed.terms, next(feed.ticks()).quotes[0])
    assert 1e6 - sales.cumsum() == approx([541_956, 289_854, 147_897, 62_142, 0], abs=1)


def test_transient_impact_alone_gives_the_obizhaeva_wang_shape():
    feed = feed_of("liquidation", shares=1e5, trades=11, decay=0.8, permanent=0, aversion=0)
    sales, _ = best_schedule(feed.terms, next(feed.ticks()).quotes[0])
    assert sales == approx([26_315.8, *[5_263.2] * 9, 26_315.8], abs=0.1)


def test_twap_has_73_percent_of_the_optimum():
    twap = hire("twap", "liquidation")
    score = Scorer(twap.settings, markets=8, ticks=10).score(twap)
    assert (score.reward_per_tick * 5, score.share_of_optimum) == approx((-1_745_500, 0.7307), 1e-4)


@pytest.mark.parametrize("market", SYNTHETIC)
def test_a_path_does_not_depend_on_how_far_ahead_it_is_made(market):
    whole, pieces = feed_of(market).market, feed_of(market).market
    one, many = whole.advance(30), join([pieces.advance(ticks) for ticks in (1, 9, 20)])
    for field in ("times_ns", "quotes", "fill_quotes", "features"):
        assert (getattr(one, field) == getattr(many, field)).all()


def test_desk_rehearsal_and_evaluation_have_paths_of_their_own():
    streams = ("desk", "rehearsal", "evaluation")
    assert len({next(feed_of("signal", s).ticks()).features.tobytes() for s in streams}) == 3


@given(st.integers(0, 999), st.integers(1, 39))
def test_changing_later_ticks_never_changes_an_earlier_observation(seed, cut):
    mids = np.random.default_rng(seed).uniform(1, 2, (2, 40))
    mids[1, :cut] = mids[0, :cut]
    quotes, other_quotes = make_quotes(mids, variance=0.0, half_spread=0.01)
    features, other = (
        np.array([estimate(state, quote, 0.0) for quote in path])
        for state, path in zip(np.zeros(2, FEATURE_STATE), (quotes, other_quotes), strict=True)
    )
    assert (quotes[:cut] == other_quotes[:cut]).all()
    assert (features[:cut] == other[:cut]).all()
    assert (features[cut] != other[cut]).any()


def test_an_observation_shares_no_memory_with_later_ticks_or_the_ledger():
    feed = feed_of("stocks")
    tick = next(feed.ticks())
    obs = Account(feed.terms, tick).observe(tick)
    assert obs.rows.base is None
    assert obs.quotes.base == obs.quotes.tobytes()


def test_stocks_has_ticks_fat_tails_and_clustered_volatility():
    quotes = join(list(feed_of("stocks").tapes(0, 20_000))).quotes
    cents = (quotes["mid"] - quotes["half_spread"]) * 100
    returns = np.diff(np.log(quotes["mid"][:, 0]))
    assert cents == approx(cents.round(), abs=1e-6)
    assert len(np.unique(quotes["half_spread"][:, 0])) > 1
    assert (returns**4).mean() / returns.var() ** 2 > 4
    assert np.corrcoef(np.abs(returns[10:]), np.abs(returns[:-10]))[0, 1] > 0.05


@pytest.mark.parametrize("discrete", [False, True])
@pytest.mark.parametrize("market", [*SYNTHETIC, "sp500"])
def test_environments_pass_the_gymnasium_checker(market, discrete):
    check_env(make_env(market, discrete=discrete), skip_render_check=True)


def test_the_environment_is_the_desk():
    runner = hire("random", "stocks", seed=3)
    feed = Feed(runner.settings)
    ticks = feed.ticks(0, 2_001)
    venue = Venue(feed.terms, Limits(), next(ticks))
    env = make_env("stocks", count=8, ticks=2_000)
    env.reset(seed=3)
    for outcomes in play(venue, [runner], ticks):
        outcome = outcomes["random"]
        rows, rewards, *_ = env.step(outcome["target"][:, None])
        assert (rows == venue.accounts["random"].observe(venue.tick).rows).all()
        assert (rewards == outcome["pnl"] - outcome["penalty"]).all()


@pytest.mark.parametrize(("market", "ending"), [("signal", 3), ("liquidation", 2)])
def test_a_time_limit_truncates_and_only_a_real_ending_terminates(market, ending):
    env = make_env(market, count=2, ticks=5)
    env.reset(seed=0)
    steps = [env.step(np.full((2, 1), 0.5)) for _ in range(6)]
    assert [step[ending].all() for step in steps] == [False] * 4 + [True, False]
    assert not any(step[5 - ending].any() for step in steps)


@pytest.mark.parametrize("action", [[np.nan], [0.0, 0.0]])
def test_a_bad_action_is_refused(action):
    env = make_env("signal")
    env.reset()
    with pytest.raises(InputError, match="1 finite target"):
        env.step(action)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"mids": [1.0], "half_spread": -1}, "negative spread"),
        ({"mids": [1.0], "volume": 0}, "no volume"),
        ({"mids": [0.0]}, "has no price"),
        ({"mids": [1.0], "instruments": 2}, "for 2 instrument"),
    ],
)
def test_a_faulty_market_of_ones_own_is_refused(parameters, cause):
    with pytest.raises(InputError, match=cause):
        feed_of(toy("Scripted"), **{"instruments": 1} | parameters)
