"""Resting orders: the queue, the limits, the budget, and known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from toys import toy, trade

from tickdesk.agents import Decision, Limit
from tickdesk.simulator import InputError, make_env, make_quotes
from tickdesk.simulator.core.account import Account, Limits
from tickdesk.simulator.core.flow import (
    ARRIVAL,
    BEST_ASK,
    BEST_BID,
    BID_LEVEL,
    BREAK,
    BUY,
    EVENT,
    SELL,
    TRADE,
    Flow,
)
from tickdesk.simulator.core.ledger import QUEUE, REASONS
from tickdesk.simulator.core.tape import CLOSED, ENDED, FILL_QUOTE, Tick
from tickdesk.simulator.markets.feed import Feed
from tickdesk.simulator.settings import load_settings

SIZE = 10
ARRIVES = (ARRIVAL, 0, 0)


def bid(price=100, units=5):
    return Decision(bid=Limit(price, np.divide(units, SIZE)))


class Book:
    """One account in a market that is bid 100 for 10 and offered at 101, event by event."""

    def __init__(self, budget=np.inf, shown=10, **settings):
        choices = {key.replace("__", "."): value for key, value in settings.items()}
        choices |= {"market.name": toy("Scripted"), "market.mids": [100.5], "market.instruments": 1}
        terms = Feed(load_settings({"risk.max_position": SIZE} | choices)).terms
        self.best = {BEST_BID: (100, shown), BEST_ASK: (101, shown)}
        self.tick = Tick(0, 0, self._quotes(), None, np.zeros((1, len(terms.market_features)), "f"))
        self.account = Account(terms, self.tick, Limits(budget=budget))

    def _quotes(self, **fields):
        (low, bid_size), (high, ask_size) = self.best[BEST_BID], self.best[BEST_ASK]
        fields |= {"bid_size": bid_size, "ask_size": ask_size, "half_spread": (high - low) / 2}
        return make_quotes(np.array([(low + high) / 2]), variance=1, tick_size=0.5, **fields)

    def play(self, decision, *events, **next_fields):
        """The order arrives first, unless the events say when. Return the position after."""
        events = events if ARRIVES in events else (ARRIVES, *events)
        met = np.zeros(1, FILL_QUOTE)
        for kind, price, size in events:
            if kind in self.best:
                self.best[kind] = price, size
            elif kind == ARRIVAL:
                met[0] = (*self._quotes()[["mid", "half_spread"]][0], 1, 0, 0)
        rows = np.array([(time, *event) for time, event in enumerate(events)], EVENT)
        flow = Flow(lambda: (rows, np.array([[[0, len(rows)]]])))
        before = self.tick
        self.tick = Tick(
            before.number + 1, 0, self._quotes(**next_fields), met, before.features, flow
        )
        order = decision and decision.order(["A"])
        assert not order or not self.account.refusal(order, before)
        self.outcome = self.account.settle(before, self.tick, order)[0]
        return self.account.position[0]

    @property
    def reasons(self):
        return [REASONS[reason] for reason in self.account.fills["reason"]]

    @property
    def ahead(self):
        return self.account.observe(self.tick).resting["ahead"][0, 0, 0]


@pytest.mark.parametrize(
    ("events", "position", "reasons"),
    [
        ([(SELL, 100, 12)], 2, ["queue"]),
        ([(SELL, 100, 12), (SELL, 100, 4)], 5, ["queue", "queue"]),
        ([(SELL, 100, 15), (SELL, 100, 1)], 5, ["queue"]),
        ([(SELL, 100, 10)], 0, []),
        ([(BEST_BID, 99.5, 7), (BEST_ASK, 100, 9)], 5, ["crossed"]),
        ([(BEST_ASK, 100, 2), (BEST_ASK, 100, 2), (BEST_ASK, 100, 3)], 3, ["crossed", "crossed"]),
        ([(BUY, 100, 50)], 0, []),
        ([(SELL, 99.5, 3)], 3, ["trade-through"]),
        ([(TRADE, 100, 12)], 2, ["queue"]),
        ([(SELL, 100, 6), (BEST_BID, 100, 4)], 0, []),
        ([(BEST_BID, 100, 4), (SELL, 100, 6)], 2, ["queue"]),
        ([(BEST_BID, 100, 50), (SELL, 100, 11)], 1, ["queue"]),
        ([(BEST_BID, 99.5, 50), (SELL, 100, 1)], 1, ["queue"]),
        ([(BREAK, 0, 0), (SELL, 99, 50)], 0, []),
        ([(SELL, 99, 50), ARRIVES], 0, []),
    ],
)
def test_a_buy_of_5_at_100_with_10_ahead(events, position, reasons):
    book = Book()
    assert book.play(bid(), *events) == position
    assert book.reasons == reasons
    assert (book.account.fills["price"] == 100).all()


def test_only_what_a_trade_has_beyond_the_queue_fills():
    book = Book(shown=100, risk__max_position=50)
    order = Decision(bid=Limit(100, 1.0))
    assert [book.play(order, (SELL, 100, size)) for size in (80, 30, 50)] == [0, 10, 50]


def test_two_orders_at_one_price_share_a_trade():
    assert Book().play(bid([[100, 100]], [[5, 5]]), (SELL, 100, 15)) == 5


def test_a_ladder_fills_best_price_first():
    book = Book()
    assert book.play(bid([[99, 100, 99.5]], [[3, 3, 3]]), (SELL, 98, 7)) == 7
    assert book.account.fills[["price", "quantity"]].tolist() == [(100, 3), (99.5, 3), (99, 1)]


@pytest.mark.parametrize("price", [100, 100.5])
def test_a_bar_fills_only_when_its_low_goes_through(price):
    book = Book(shown=0)
    assert book.play(bid(price), (SELL, price, 1e6)) == 0
    assert book.play(bid(price), (SELL, price - 0.01, 1e6)) == 5


@pytest.mark.parametrize(
    ("restated", "ahead"), [(bid(), 4), (bid(units=3), 4), (None, 4), (bid(units=6), 20)]
)
def test_an_order_keeps_its_place_unless_it_grows(restated, ahead):
    book = Book()
    book.play(bid(), (SELL, 100, 6), (BEST_BID, 100, 20))
    book.play(restated)
    assert book.ahead == ahead


def test_a_cancel_feels_the_latency():
    book = Book()
    book.play(bid())
    assert book.play(Decision(), (SELL, 100, 12), ARRIVES, (SELL, 99, 50)) == 2
    assert book.account.resting is None


def test_an_order_that_would_take_on_arrival_expires():
    book = Book()
    assert book.play(bid(100.5), (BEST_ASK, 100.5, 9), ARRIVES, (SELL, 99, 50)) == 0


def test_depth_places_an_order_behind_the_best():
    known, unknown = Book(), Book()
    events = ((BEST_BID, 99.5, 30), (SELL, 99.5, 9))
    assert known.play(bid(99.5), (BID_LEVEL, 99.5, 7), *events) == 2
    assert unknown.play(bid(99.5), *events) == 0
    assert unknown.ahead == 21


def test_the_probabilistic_queue_moves_up_on_cancellations():
    book = Book(matching__queue="probabilistic")
    book.play(bid(), (BEST_BID, 100, 30), (BEST_BID, 100, 25))
    # 10 ahead and 20 behind: 400 / (400 + 100) of the 5 cancelled were behind.
    assert book.ahead == approx(9)


def test_a_price_is_rounded_to_the_step_away_from_the_market():
    book = Book()
    book.play(Decision(bid=Limit(100.4, 0.1), ask=Limit(100.6, 0.1)))
    assert book.account.observe(book.tick).resting["price"].ravel().tolist() == [100, 101]


def test_a_maker_earns_the_spread_and_its_rebate():
    book = Book(costs__fee_bps=10, costs__maker_fee_bps=-2)
    book.play(bid(), (SELL, 100, 15))
    # 5 units half a point under the mid, and 2 bp of 500.
    assert book.outcome[["spread", "fee", "pnl"]].tolist() == approx((-2.5, -0.1, 2.6))
    assert book.account.summary()["maker_fills"] == 1


def test_what_is_taken_comes_first_and_leaves_less_room():
    book = Book()
    assert book.play(Decision(0.8, bid=Limit(100, 0.5)), (SELL, 99, 50)) == SIZE
    assert book.account.fills["quantity"].tolist() == [8, 2]


@pytest.mark.parametrize("end", ["halt", "cancel", "closed", "ended"])
def test_resting_orders_end_with_the_account_or_the_instrument(end):
    book = Book()
    book.play(bid(), (SELL, 100, 12), status={"closed": CLOSED, "ended": ENDED}.get(end, 0))
    if end == "halt":
        book.account.halt("operator")
    if end == "cancel":
        book.account.cancel()
    assert book.play(None, (SELL, 99, 50), ARRIVES) == (0 if end in ("halt", "ended") else 2)


@pytest.mark.parametrize(
    ("trade_price", "position", "spent"), [(None, 0, 0), (100.25, 5, 2.5), (99, 5, 0)]
)
def test_an_exploring_quote_pays_only_for_a_fill_that_the_greedy_one_missed(
    trade_price, position, spent
):
    book = Book(budget=3)
    events = [(SELL, trade_price, 50)] if trade_price else []
    assert book.play(Decision(bid=Limit(100.5, 0.5), greedy=bid()), *events) == position
    # Undoing 5 units costs half a point each, and that stays reserved while they rest.
    assert book.account.standing.spent == spent
    assert book.account.budget_left == 3 - spent - 2.5 * (not position)


def test_a_quote_that_the_budget_cannot_cover_gives_way_to_the_greedy_one():
    book = Book(budget=2)
    assert book.play(Decision(bid=Limit(100.5, 0.5), greedy=bid()), (SELL, 100.25, 50)) == 0
    assert book.outcome["denied"] and book.ahead == 10


@pytest.mark.parametrize(
    ("limit", "reason"), [(Limit(np.nan, 0.1), "not_finite"), (Limit(100, -0.1), "negative_size")]
)
def test_a_bad_limit_order_is_refused(limit, reason):
    book = Book()
    assert book.account.refusal(Decision(bid=limit).order(["A"]), book.tick) == reason


def test_a_ladder_of_nine_is_named():
    with pytest.raises(InputError, match="up to 8 orders"):
        Decision(bid=Limit(np.ones((1, 9)), 0.1)).order(["A"])


def random_quotes(obs, rng):
    shape = (len(obs.mid), rng.integers(1, 4))
    distance = obs.quotes["half_spread"][:, None] * rng.uniform(-0.5, 3, (2, *shape))
    sizes = rng.uniform(0, 1, (2, *shape)) * (rng.random((2, *shape)) < 0.8)
    target = rng.uniform(-1, 1, shape[0]) if rng.random() < 0.2 else None
    mid = obs.mid[:, None]
    return Decision(
        target, bid=Limit(mid - distance[0], sizes[0]), ask=Limit(mid + distance[1], sizes[1])
    )


@given(
    st.sampled_from(
        [
            {},
            {"risk.long_only": True, "risk.lot_size": 5, "matching.queue": "probabilistic"},
            {"market.name": "market-making"},
            {"market.name": "liquidation", "market.side": "both"},
            {"market.name": toy("Universe"), "costs.maker_fee_bps": -1},
        ]
    ),
    st.integers(0, 999),
    st.sampled_from([0, 3, 50]),
)
def test_random_makers_keep_within_their_limits_and_the_books_add_up(choices, seed, budget):
    feed, rng = Feed(load_settings(choices | {"seed": seed})), np.random.default_rng(seed)
    ticks, terms = list(feed.ticks(0, 41)), feed.terms
    account, quoted = Account(terms, ticks[0], Limits(budget=budget)), []
    for tick, after in zip(ticks, ticks[1:], strict=False):  # noqa: RUF007
        obs = account.observe(tick)
        decision = random_quotes(obs, rng)
        decision.greedy = random_quotes(obs, rng)
        order, held = decision.order(obs.terms.instruments), np.abs(obs.position)
        quoted = [*quoted[-2:], order.ladders[..., 0], order.greedy.ladders[..., 0]]
        outcome = account.settle(tick, after, order)
        assert account.standing.spent <= budget and account.budget_left >= -1e-9
        # An order that rested before prices moved was cut to the size of that day.
        assert (
            np.abs(outcome["target"]) <= np.maximum(held, 1) + 0.25 * terms.follows_equity + 1e-9
        ).all()
        assert (outcome["target"] >= -1e-9).all() or terms.lowest_target < 0
        made = account.fills[account.fills["reason"] >= QUEUE]
        for fill in made if after.flow else ():
            side, i = int(fill["quantity"] < 0), fill["instrument"]
            limits = np.concatenate([prices[i, side] for prices in quoted])
            assert (
                fill["price"] >= limits.min() - 1e-6
                if side
                else fill["price"] <= limits.max() + 1e-6
            )
        if after.flow:
            events, spans = after.flow.arrays
            for i, (start, stop) in enumerate(spans[after.flow_row]):
                own = events[start:stop]
                causes = own["size"][np.isin(own["kind"], (SELL, BEST_ASK))].sum()
                assert outcome["bought"][i] <= causes + 1e-9
    total = account.summary()
    worth = total["cash"] + account.position @ ticks[-1].quotes["mid"]
    assert worth - terms.capital == approx(total["pnl"], abs=1e-9 * terms.capital)
    assert total["realised"] + total["unrealised"] - total["fees"] + total["carry"] == approx(
        total["pnl"], abs=1e-9 * terms.capital
    )


@pytest.mark.parametrize("distance", [0.0, 0.3, 1.0, 2.0])
def test_no_quoting_rule_profits_on_a_random_walk_with_no_trades(distance):
    env = make_env("no-edge", count=256, settings={"risk.max_position": 100})
    env.reset(seed=1)
    for _ in range(100):
        mid = env.account.books["mark"]
        env.step(Decision(bid=Limit(mid - distance, 0.01), ask=Limit(mid + distance, 0.01)))
    total = env.account.summary()
    assert total["maker_fills"] > 100
    assert total["maker_pnl"] < 0


def test_market_making_solves_itself_and_its_optimum_earns_that():
    choices = {"market.name": "market-making", "market.instruments": 1_024, "ticks": 600}
    optimum = Feed(load_settings(choices)).optimum().reward_per_tick
    assert optimum == approx(0.335, rel=0.01)
    total = trade(["optimal"], choices)[0].summary()["agents"]["optimal"]
    assert (total["pnl"] - total["risk_penalty"]) / 1_024 / 600 == approx(optimum, abs=0.01)


@pytest.mark.parametrize(
    ("agent", "mean", "deviation", "inventory"),
    [("avellaneda-stoikov", 64.9, 6.5, 2.9), (toy("Symmetric"), 68.2, 13.5, 8.4)],
)
def test_avellaneda_and_stoikovs_table(agent, mean, deviation, inventory):
    paper = {"edge": 0, "adverse": 0, "volatility": 0.1414, "instruments": 2_000}
    choices = {f"market.{key}": value for key, value in paper.items()}
    choices |= {"market.name": "market-making", "risk.max_position": 50, "ticks": 200}
    venue, _ = trade([agent], choices)
    (account,) = venue.accounts.values()
    profit = account.books["cash"] + account.position * account.books["mark"]
    assert profit.mean() == approx(mean, abs=0.7)
    assert (profit.std(), account.position.std()) == approx((deviation, inventory), rel=0.06)
