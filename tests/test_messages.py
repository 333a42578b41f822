import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import exploring

from tickdesk.services.bus import messages
from tickdesk.services.bus.address import BrokerAddress
from tickdesk.services.bus.client import Bus
from tickdesk.services.bus.messages import Hello, OrderMessage, decode
from tickdesk.services.bus.rounds import describe_round, encode_round, observe_round, own_round
from tickdesk.services.execution.gate import Gate
from tickdesk.services.schemas import schemas
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.recorder import Recorder, start_journal
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings, read_choices
from tickdesk.simulator.support.errors import InputError

KINDS = [*messages.Message.__subclasses__(), OrderMessage]
TOKENS = {"good": "g" * 16, "bad": "b" * 16}
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner),
    max_leaves=6,
)


def spoiled(sound):
    """Bytes, any JSON, or a sound message with some of its values replaced."""
    changes = st.dictionaries(
        st.sampled_from(list(sound)), VALUES | st.lists(st.floats()), max_size=2
    )
    documents = VALUES | changes.map(lambda change: sound | change)
    return st.binary() | documents.map(lambda document: json.dumps(document).encode())


def test_the_schemas_in_the_docs_are_current():
    folder = Path(__file__).parent.parent / "docs" / "schemas"
    assert {path.name: path.read_text() for path in folder.iterdir()} == schemas()


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_decoder_gives_a_message_or_nothing(kind, data):
    message = decode(kind, data.draw(spoiled(dict.fromkeys(kind.model_fields, 1))))
    assert message is None or isinstance(message, kind)


def test_deep_nesting_is_refused():
    assert decode(OrderMessage, b'{"target":' + b"[" * 100_000) is None


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    run, settings = tmp_path_factory.mktemp("gate"), load_settings({"market.instruments": 2})
    feed = Feed(settings)
    ticks = feed.ticks()
    start_journal(run, settings, feed.terms, next(ticks))
    with Journal(run) as journal:
        venue = Recorder(journal, settings)
        gate = Gate(Bus(BrokerAddress(host="127.0.0.1", port=1), "execution"), venue, settings)
        gate.roster.expect(TOKENS)
        yield gate, venue, ticks


@given(data=st.data(), name=st.sampled_from(["good", "bad", "<b>", "", "GOOD", "market"]))
def test_no_message_breaks_execution_or_touches_another_account(desk, data, name):
    gate, venue, ticks = desk
    token, tick = TOKENS["bad"], venue.tick.number
    hello = Hello(protocol=1, token=token, since=0).model_dump()
    order = OrderMessage(token=token, tick=tick, target=[1.0, -1.0], greedy=[0.0, 0.0]).model_dump()
    gate.allow_welcomes()
    gate.take_hello(name, data.draw(spoiled(hello)))
    gate.take_order(name, data.draw(spoiled(order)))
    assert "good" in gate.roster.missing
    gate.open_tick(venue.settle(next(ticks)))
    venue.commit()
    assert list(venue.accounts) == ["good", "bad"]
    assert not venue.accounts["good"].position.any()
    assert np.isfinite(venue.accounts["bad"].standing.pnl)


def test_an_account_has_one_order_a_tick_and_the_first_stands(desk):
    gate, venue, ticks = desk
    before = venue.refusals["bad"]["repeated"]
    for target in (0.5, -0.5):
        order = OrderMessage(token=TOKENS["bad"], tick=venue.tick.number, target=[target, target])
        gate.take_order("bad", order.encode())
    outcomes = venue.settle(next(ticks))
    gate.open_tick(outcomes)
    venue.commit()
    assert outcomes["bad"]["target"] == pytest.approx([0.5, 0.5])
    assert venue.refusals["bad"]["repeated"] == before + 1


@pytest.mark.parametrize("market", ["stocks", "hidden-liquidity", "liquidation"])
def test_a_round_gives_the_observation_exactly_and_nothing_hidden(market):
    feed = Feed(load_settings({"market.name": market}))
    ticks = feed.ticks()
    venue = Venue(feed.terms, Limits(budget=5.0), next(ticks))
    account = venue.open("a")
    venue.accept("a", exploring(np.full(8, 0.3), np.full(8, 0.2)))
    outcomes = venue.settle(next(ticks))
    payload = encode_round(describe_round("", venue, outcomes, {}, ["a"]))
    obs, outcome = observe_round(feed.terms, decode(own_round("a"), payload), "a")
    direct = account.observe(venue.tick)
    assert obs.rows.tobytes() == direct.rows.tobytes()
    assert obs.quotes.tobytes() == direct.quotes.tobytes()
    assert outcome.tobytes() == outcomes["a"].tobytes()
    assert obs.budget_left == direct.budget_left
    assert b"cost_scale" not in payload


@given(
    key=st.sampled_from(
        ["desk", "desk.clock", "desk.speed", "journal.keep_ticks", "agents", "seed"]
    )
    | st.text(),
    value=VALUES.map(json.dumps) | st.text(),
)
def test_a_malformed_setting_is_taken_or_cleanly_refused(key, value):
    try:
        settings = load_settings(read_choices(None, [f"{key}={value}"]))
    except InputError as error:
        assert str(error).endswith(".")
    else:
        assert load_settings().changed(settings.model_dump(mode="json")) == settings


@given(st.text() | st.text().map("mqtt://me:hunter2@{}".format))
def test_a_malformed_broker_url_is_refused_without_being_quoted(url):
    try:
        shown = repr(address := BrokerAddress.parse(url)) + address.url
    except InputError as error:
        shown = str(error)
    assert "hunter2" not in shown
