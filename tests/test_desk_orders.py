"""Weights and resting orders on the wire, and what becomes of them when an agent goes."""

import json
from pathlib import Path

import numpy as np
import pytest
from desk_harness import Desk, fills
from desk_wire import Wire
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tickdesk.agents import Decision, Limit
from tickdesk.services.bus.address import BrokerAddress
from tickdesk.services.bus.client import Bus
from tickdesk.services.bus.messages import Hello, OrderMessage, decode
from tickdesk.services.bus.orders import encode_order, read_order
from tickdesk.services.bus.rounds import describe_round, encode_round, observe_round, own_round
from tickdesk.services.execution.gate import Gate
from tickdesk.simulator.core.account import Limits
from tickdesk.simulator.core.order import Order
from tickdesk.simulator.core.venue import Venue
from tickdesk.simulator.journal.audit import audit
from tickdesk.simulator.journal.database import Journal
from tickdesk.simulator.journal.packing import pack_order
from tickdesk.simulator.journal.playback import recover
from tickdesk.simulator.journal.recorder import Recorder, start_journal
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

AGENTS = Path(__file__).with_name("desk_agents.py")
TOKEN = "t" * 16
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def orders(draw, greedy=True):
    target = draw(st.none() | arrays(np.float64, 2, elements=NUMBERS))
    shape = (2, 2, draw(st.integers(1, 8)), 2)
    ladders = draw(st.none() | arrays(np.float64, shape, elements=NUMBERS))
    other = draw(st.none() | orders(greedy=False)) if greedy else None
    return Order(target, target is not None and draw(st.booleans()), ladders, other)


@given(st.none() | orders())
def test_any_order_crosses_the_wire_unchanged(order):
    payload = encode_order(TOKEN, 3, order, 2)
    assert pack_order(read_order(decode(OrderMessage, payload), 2)) == pack_order(order)
    assert len(payload) <= 1_024 + 2 * 2_048


@pytest.fixture
def desk(tmp_path):
    settings = load_settings({"market.instruments": 2})
    feed = Feed(settings)
    ticks = feed.ticks()
    start_journal(tmp_path, settings, feed.terms, next(ticks))
    with Journal(tmp_path) as journal:
        venue = Recorder(journal, settings)
        bus = Bus(BrokerAddress(host="127.0.0.1", port=1), "execution")
        gate = Gate(bus, venue, settings)
        gate.roster.expect({"maker": TOKEN})

        def send(**fields):
            order = {"token": TOKEN, "tick": venue.tick.number} | fields
            gate.take_order("maker", json.dumps(order).encode())

        def settle():
            gate.open_tick(venue.settle(next(ticks)))
            venue.commit()
            return gate.open_round()["accounts"]["maker"]

        yield gate, venue, send, settle


def test_ladders_may_be_ragged_and_are_reported_back(desk):
    _, _, send, settle = desk
    send(bids=[[[1, 0.1], [2, 0.2]], []])
    report = settle()
    assert [(price, round(size, 9)) for price, size, _ in report["bids"][0]] == [(2, 0.2), (1, 0.1)]
    assert not any(size for ladder in (report["bids"][1], *report["asks"]) for _, size, _ in ladder)
    assert "bids" in settle()
    send(bids=[])
    assert "bids" not in settle()


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"target": None}, "raised"),
        ({"targets": [0, 0]}, "malformed"),
        ({"target": [0, 0], "weights": [0, 0]}, "malformed"),
        ({"bids": [[[1, 0.1, 5]], []]}, "malformed"),
        ({"bids": [[[1, 0.1]]]}, "wrong_shape"),
        ({"asks": [[[900, 0.1]] * 9, []]}, "wrong_shape"),
        ({"bids": [[[None, 0.1]], []]}, "not_finite"),
        ({"bids": [[[1, -0.1]], []]}, "negative_size"),
        ({"bids": [], "greedy": {"weights": [0]}}, "wrong_shape"),
    ],
)
def test_an_unsound_order_is_refused_with_its_reason(desk, fields, reason):
    _, venue, send, _ = desk
    send(**fields)
    assert venue.refusals["maker"] == {reason: 1}


@pytest.mark.parametrize("way", ["leaves", "is dropped", "is not started again"])
def test_an_agent_that_has_gone_leaves_no_order_resting(desk, way):
    gate, venue, send, settle = desk
    bids = [[[1, 0.1]], []]
    send(bids=bids)
    settle()
    if way == "leaves":
        send(bids=bids)
        gate.take_hello("maker", Hello(protocol=1, token=TOKEN, state="leaving").encode())
    elif way == "is not started again":
        gate.roster.expect({})
    else:
        gate.roster.drop_overdue(gate.opened_at, gate.opened_at + 1)
        assert venue.accounts["maker"].resting is not None
        gate.roster.drop_overdue(gate.opened_at, gate.opened_at + 31)
    assert recover(venue.journal).accounts["maker"].resting is None
    assert "bids" not in settle()
    assert audit(venue.journal.run)["ok"]


def test_the_live_clock_cancels_the_orders_of_an_agent_that_has_fallen_silent(tmp_path):
    words = ["--agent=flat", "--set=market.instruments=1", "--set=desk.wait_seconds=2"]
    with Desk(tmp_path, *words) as desk:
        desk.wait_ticks(1)
        with Wire(desk.run, "maker") as wire:

            def rests():
                tick = wire.round["tick"]
                wire.order(tick, None, bids=[[[1, 0.1]]])
                return "bids" in wire.wait_round(tick + 1)["accounts"]["maker"]

            wire.wait_round(wire.hello()["tick"] + 1)
            desk.until(rests)
            desk.until(lambda: "bids" not in wire.round["accounts"]["maker"])
        desk.until(lambda: "maker has given no order for 2 s" in desk.stderr)


def test_a_taker_gets_the_outcome_of_protocol_1_and_no_more():
    feed = Feed(load_settings({"market.name": "signal"}))
    first, second = feed.ticks(0, 2)
    venue = Venue(feed.terms, Limits(), first)
    venue.open("a")
    sent = describe_round("", venue, venue.settle(second), {}, ["a"])
    assert " ".join(sent["quotes"]) == "mid half_spread variance eta volume closing"
    keys = "target quantity price mid spread fee impact charge denied pnl penalty"
    assert " ".join(sent["accounts"]["a"]["outcome"]) == keys


@pytest.mark.parametrize(
    "choices", [{}, {"market.name": "market-making"}, {"risk.sizing": "equity"}]
)
def test_a_round_gives_a_maker_exactly_what_a_backtest_does(choices):
    feed = Feed(load_settings(choices))
    ticks, kind = feed.ticks(0, 40), own_round("a")
    venue = Venue(feed.terms, Limits(budget=5.0), next(ticks))
    account = venue.open("a")
    for tick in ticks:
        obs = account.observe(venue.tick)
        bid = Limit(obs.bid[:, None] - [0, 0.5], 0.2)
        decision = Decision(bid=bid, ask=Limit(obs.ask, 0.2), greedy=Decision(bid=bid))
        assert venue.accept("a", decision.order(obs.terms.instruments)) is None
        outcomes = venue.settle(tick)
        payload = encode_round(describe_round("", venue, outcomes, {}, ["a"]))
        heard, outcome = observe_round(feed.terms, decode(kind, payload), "a")
        direct = account.observe(tick)
        for field in ("rows", "quotes", "rules", "resting", "equity", "budget_left"):
            assert np.array_equal(getattr(heard, field), getattr(direct, field)), field
        assert np.array_equal(outcome, outcomes["a"])
    assert account.summary()["maker_fills"] > 0


def test_a_lockstep_desk_of_makers_and_portfolios_equals_its_backtest(cli, tmp_path):
    rng, rows = np.random.default_rng(1), ["date,symbol,open,high,low,close,volume,dividend"]
    for symbol, days in (("ALL", range(80)), ("LATE", range(20, 80)), ("GONE", range(50))):
        for day, price in zip(days, 50 + rng.normal(0, 0.5, len(days)).cumsum(), strict=True):
            date = np.busday_offset("2024-01-02", day)
            bar = ",".join(f"{price + step:.2f}" for step in (-0.1, 1, -1, 0))
            rows.append(f"{date},{symbol},{bar},1000000,{0.4 * (day == 30)}")
    (tmp_path / "bars.csv").write_text("\n".join(rows))
    words = ["--market", "bars.csv", "--set", "costs.borrow_bps=300", "--agent", "join-best"]
    words += ["--agent", "buy-and-hold", "--agent", f"mixed={AGENTS}:Mixed"]
    expected = cli.json("backtest", *words, "--run", "calm")["agents"]
    with Desk(tmp_path, *words, "--clock", "lockstep") as desk:
        accounts = desk.wait()["agents"]
    assert fills(desk.run) == fills(tmp_path / "calm")
    assert accounts == expected
    assert accounts["mixed"]["maker_fills"] > 0 < accounts["mixed"]["exploration_spent"]
    assert accounts["mixed"]["carry"] != 0

    assert cli.json("export", desk.run, "equity.csv")["equity"] == 3 * desk.ticks
    assert cli.json("export", desk.run, "held.csv", "--table", "positions")["positions"] > 0
    assert "position" in (tmp_path / "held.csv").read_text().partition("\n")[0]
