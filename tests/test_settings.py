import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tickdesk.simulator import InputError
from tickdesk.simulator.markets import MARKETS, find_market
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import Section, Settings, load_settings, read_choices

KEYS = [
    *Settings.model_fields,
    *(
        f"{name}.{key}"
        for name, field in Settings.model_fields.items()
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section)
        for key in field.annotation.model_fields
    ),
    *(f"market.{key}" for name in MARKETS for key in find_market(name).Parameters.model_fields),
]
VALUES = [
    "nan",
    "inf",
    "-1",
    "0",
    "1e400",
    "1e-320",
    "9" * 30,
    "[]",
    "[[1]]",
    "{a=1}",
    "true",
    "",
    "[" * 5_000,
]


@settings(max_examples=400)
@given(
    st.sampled_from(sorted(MARKETS)),
    st.sampled_from(KEYS) | st.text(max_size=12),
    st.sampled_from(VALUES) | st.text(max_size=12),
)
def test_any_pair_opens_a_market_or_is_refused_cleanly(market, key, value):
    with contextlib.suppress(InputError):
        feed = Feed(load_settings({"market.name": market} | read_choices(pairs=[f"{key}={value}"])))
        assert next(feed.ticks()).number == 0


@given(st.binary(max_size=60) | st.text("[]{}=.,\"'\n market seed 01", max_size=40).map(str.encode))
def test_any_file_is_read_or_refused_cleanly(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "desk.toml"
    path.write_bytes(content)
    with contextlib.suppress(InputError):
        assert load_settings(read_choices(path)).seed >= 0


def test_pairs_win_over_a_file_saved_on_windows(tmp_path):
    text = (
        '\ufeffseed = 4\r\n[costs]\r\nfee_bps = 2\r\nimpact = 0\r\n[market]\r\nname = "signal"\r\n'
    )
    (tmp_path / "desk.toml").write_bytes(text.encode())
    chosen = load_settings(read_choices(tmp_path / "desk.toml", ["costs.fee_bps = 3"]))
    assert (chosen.seed, chosen.costs.fee_bps, chosen.costs.impact) == (4, 3, 0)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (
            ["dqn", "--set", "costs.fee=1"],
            "no setting costs.fee. The keys here are: borrow_bps, decay, fee_bps",
        ),
        (["dqn", "--set", "costs.fee_bps=-1"], "costs.fee_bps cannot be -1"),
        (["dqn", "--set", "market.edge=1"], "no setting market.edge"),
        (["dqn", "--market", "singal"], "no market or file named 'singal'"),
        (["dqm"], "no agent 'dqm'"),
        (["flat"], "nothing to train"),
        (["dqn", "--out", "."], "is a folder"),
        (["dqn", "--stepz", "1"], "--stepz"),
    ],
)
def test_a_wrong_word_gets_one_clear_message(cli, words, cause):
    assert cause in cli.refusal("train", *words)
