"""Orders that rest: they wait in a queue, and fill at their own price when the market comes.

An order never changes the market. No fill is larger than the trade or the quote that causes it.
"""

import math
from typing import Any

import numpy as np

from ..core import flow
from ..core.ladders import RESTING, betterment, whole_lots
from ..core.ledger import CROSSED, FILL, QUEUE, TRADE_THROUGH
from ..core.order import ASK, BID
from ..core.risk import DUST
from ..core.tape import ENDED, OPEN, Tape, Tick, stack
from ..support.kernels import Floats, Records, in_place, kernel, record
from .queues import CAUTIOUS, reshow
from .taking import cash_out, take

# One instrument while its events are played: the market's best quotes, the account's position,
# and how many fills have been written.
PROGRESS = np.dtype(
    [
        *((field, np.int64) for field in ("instrument", "fills")),
        *((field, np.float64, 2) for field in ("best", "shown")),
        *record("mid", "position", "sold_down_to", "bought_up_to").descr,
    ]
)
# A quote that only touches an order fills it, where a trade must go through.
TOUCH = 1e-9


def events_before(tick: Tick) -> tuple[Records, Floats]:
    """Return the events that led to a tick, and each instrument's span of them."""
    events, spans = events_of(stack([tick])) if tick.flow is None else tick.flow.arrays
    return events, spans[0 if tick.flow is None else tick.flow_row]


def events_of(tape: Tape) -> tuple[Records, Floats]:
    """Return the same for each tick of a tape. Without a flow, only the new quotes are known."""
    if tape.flow:
        return tape.flow.arrays
    quotes = tape.quotes
    return flow.regular_events(
        tape.times_ns,
        (np.where(tape.fill_quotes["cost_scale"], flow.ARRIVAL, flow.TRADE), 0.0, 0.0),
        (flow.BEST_BID, quotes["mid"] - quotes["half_spread"], quotes["bid_size"]),
        (flow.BEST_ASK, quotes["mid"] + quotes["half_spread"], quotes["ask_size"]),
    )


@in_place
def _next_fill(now: Any, time_ns: int, fills: Records) -> Any:
    fill = fills[now["fills"]]
    now["fills"] += 1
    fill["instrument"], fill["time_ns"], fill["charge"] = now["instrument"], time_ns, 0.0
    return fill


@in_place
def _fill(
    rule: Any, side: int, order: Any, event: Any, reason: int, most: float, now: Any, fills: Records
) -> float:
    """Fill up to `most` units of an order, and return how many."""
    units = order["size"] if most >= order["size"] else whole_lots(rule, most)
    if units <= 0:
        return 0.0
    order["size"] = whole_lots(rule, order["size"] - units)
    quantity, price = units if side == BID else -units, order["price"]
    position = now["position"] + quantity
    now["position"] = position if abs(position) > 1e-12 * units else 0.0
    fill = _next_fill(now, event["time_ns"], fills)
    fill["reason"] = reason
    fill["quantity"], fill["price"], fill["mid"] = quantity, price, now["mid"]
    fill["spread"], fill["impact"] = quantity * (price - now["mid"]), 0.0
    fill["fee"], fill["position"] = rule["maker_fee_rate"] * abs(quantity * price), now["position"]
    greedy_too = betterment(side, event["price"], order["greedy_price"]) < (reason == CROSSED)
    fill["charge"] = 0.0 if greedy_too else order["reserve"] * units
    return units


@in_place
def _trade(
    rule: Any, side: int, ladder: Records, event: Any, hits_queue: bool, now: Any, fills: Records
) -> None:
    """The account's orders share one trade, best price first."""
    used = 0.0
    for order in ladder:
        better = betterment(side, order["price"], event["price"]) if order["size"] else -1
        if better > 0:
            # An unknown queue stays unknown: a bar's low says nothing of the next one's.
            order["ahead"] = 0.0 if order["ahead"] < math.inf else math.inf
            used += _fill(rule, side, order, event, TRADE_THROUGH, event["size"] - used, now, fills)
        elif better == 0 and hits_queue:
            beyond = event["size"] - order["ahead"]
            order["ahead"] = -beyond if beyond < 0 else 0.0
            order["traded"] += event["size"]
            used += _fill(rule, side, order, event, QUEUE, beyond - used, now, fills)


@in_place
def _opposite_quote(
    rule: Any, side: int, ladder: Records, event: Any, now: Any, fills: Records
) -> None:
    """The other side's best price fills the orders that it has reached, once."""
    shown, used = event["size"] or math.inf, 0.0
    for order in ladder:
        if order["size"] and betterment(side, order["price"], event["price"]) >= 0:
            fresh = shown - order["crossed"] - used
            used += _fill(rule, side, order, event, CROSSED, fresh, now, fills)
            order["crossed"] = max(order["crossed"], event["size"])
        else:
            order["crossed"] = 0.0


@in_place
def _own_quote(
    model: int, side: int, ladder: Records, price: float, size: float, best: bool
) -> None:
    """A size of 0 at the best price is unknown, and moves no order up."""
    for order in ladder:
        better = betterment(side, order["price"], price)
        if order["size"] and (size or not best) and (better == 0 or (better > 0 and best)):
            reshow(model, order, 0.0 if better else size)


@in_place
def _replace(
    rule: Any, side: int, old: Records, new: Records, opposite: float, room: float, drift: float
) -> None:
    """Put `new` in the place of `old`, cut to the room left by the position limits."""
    for order in new:
        size = order["size"] if room >= order["size"] else whole_lots(rule, room)
        order["size"] = order["placed"] = size
        order["ahead"], kept = math.inf, False
        for before in old:
            same = before["size"] and not betterment(side, order["price"], before["price"])
            if size and same and size <= before["placed"] * (1 + drift):
                order["size"], order["placed"] = (
                    min(size, before["size"]),
                    min(size, before["placed"]),
                )
                order["ahead"], order["level"] = before["ahead"], before["level"]
                order["traded"], order["crossed"] = before["traded"], before["crossed"]
                before["size"], kept = 0.0, True
                break
        # Post-only: a new order that would take expires.
        if not kept and betterment(side, order["price"], opposite) >= 0:
            order["size"] = 0.0
        room -= order["size"]


@kernel
def _position_to_take(held: float, asked: float, position: float, forced: bool) -> float:
    """Fills that came while the order was on its way count towards it, and never reverse it."""
    if forced:
        return asked
    low, high = min(asked - held, 0.0), max(asked - held, 0.0)
    return (
        asked
        if low <= asked - position <= high
        else position + min(max(asked - position, low), high)
    )


@in_place
def _show(now: Any, quote: Any) -> None:
    now["mid"] = quote["mid"]
    now["best"][BID] = now["bought_up_to"] = quote["mid"] - quote["half_spread"]
    now["best"][ASK] = now["sold_down_to"] = quote["mid"] + quote["half_spread"]


@in_place
def _play(
    rule: Any, model: int, events: Records, orders: Records, now: Any, fills: Records
) -> None:
    for place, event in enumerate(events):
        kind, price, size = event["kind"], event["price"], event["size"]
        if kind == flow.BEST_BID or kind == flow.BEST_ASK:
            side = BID if kind == flow.BEST_BID else ASK
            _opposite_quote(rule, 1 - side, orders[1 - side], event, now, fills)
            _own_quote(model, side, orders[side], price, size, True)
            now["best"][side], now["shown"][side] = price, size
            # Between the two sides of one quote there is no mid.
            following = events[min(place + 1, len(events) - 1)]
            if following["kind"] != 1 - kind or following["time_ns"] != event["time_ns"]:
                now["mid"] = (now["best"][BID] + now["best"][ASK]) / 2
            if side == ASK:
                now["sold_down_to"] = min(now["sold_down_to"], price - TOUCH * abs(price))
            else:
                now["bought_up_to"] = max(now["bought_up_to"], price + TOUCH * abs(price))
        elif kind == flow.BID_LEVEL or kind == flow.ASK_LEVEL:
            side = BID if kind == flow.BID_LEVEL else ASK
            _own_quote(model, side, orders[side], price, size, False)
        elif kind == flow.BREAK:
            _cancel(orders)
        elif kind != flow.ARRIVAL and size > 0:
            if kind != flow.BUY:
                sells = kind == flow.SELL or betterment(ASK, price, now["mid"]) > 0
                _trade(rule, BID, orders[BID], event, sells, now, fills)
                now["sold_down_to"] = min(now["sold_down_to"], price)
            if kind != flow.SELL:
                buys = kind == flow.BUY or betterment(BID, price, now["mid"]) > 0
                _trade(rule, ASK, orders[ASK], event, buys, now, fills)
                now["bought_up_to"] = max(now["bought_up_to"], price)


@kernel
def match(
    rules: Records,
    market: tuple[Records, Records, Records, int, int],
    happened: tuple[Records, Floats],
    books: Records,
    standings: Records,
    resting: Records,
    admitted: tuple[Floats, Records, Floats],
    model: int,
    outcomes: Records,
) -> tuple[Records, Records]:
    """Play a tick's events. Return its fills, and the orders that rest after it.

    admitted holds the positions to take, the ladders to rest and their bounds, from the risk step.
    The orders that were resting hold until those arrive.
    """
    (quotes, next_quotes, fill_quotes, time_ns, _), (events, spans) = market, happened
    positions, ladders, bounds = admitted
    standing, depth = standings[0], max(resting.shape[2], ladders.shape[2])
    most_fills = 0
    for i in range(len(books)):
        most_fills += 2 * depth * (spans[i, 1] - spans[i, 0]) + 2
    fills = np.empty(most_fills, FILL)
    after, progress = np.zeros((len(books), 2, depth), RESTING), np.zeros(1, PROGRESS)
    now, drift = progress[0], max(standing["drift"] * standing["follows_equity"], DUST)
    standing["reserved"] = 0.0
    for i in range(len(books)):
        rule, quote, met, book, orders = rules[i], quotes[i], fill_quotes[i], books[i], resting[i]
        now["instrument"], now["position"] = i, book["position"]
        now["shown"][BID], now["shown"][ASK] = quote["bid_size"], quote["ask_size"]
        _show(now, quote)
        arrival, stop = spans[i]
        while arrival < stop and events[arrival]["kind"] != flow.ARRIVAL:
            arrival += 1
        _play(rule, model, events[spans[i, 0] : arrival], orders, now, fills)

        forced = met["cost_scale"] > 0 and quote["closing"] + standing["halt"] > 0
        position = _position_to_take(book["position"], positions[i], now["position"], forced)
        fill = _next_fill(now, time_ns, fills)
        take(rule, quote, met, book["shift"], now["position"], position, fill)
        now["position"], fill["charge"] = position, outcomes[i]["charge"]
        if met["cost_scale"] or arrival < stop:
            _show(now, met)
            for side in (BID, ASK):
                room = bounds[i, 1] - position if side == BID else position - bounds[i, 0]
                _replace(
                    rule, side, orders[side], ladders[i, side], now["best"][1 - side], room, drift
                )
                _own_quote(
                    CAUTIOUS, side, ladders[i, side], now["best"][side], now["shown"][side], True
                )
            orders = ladders[i]
        _play(rule, model, events[arrival:stop], orders, now, fills)

        outcomes[i]["sold_down_to"], outcomes[i]["bought_up_to"] = (
            now["sold_down_to"],
            now["bought_up_to"],
        )
        if next_quotes[i]["status"] == ENDED and now["position"]:
            cash_out(next_quotes[i], now["position"], _next_fill(now, time_ns, fills))
        if next_quotes[i]["status"] == OPEN and not quote["closing"]:
            standing["reserved"] += _keep(orders, after[i])
    for fill in fills[: now["fills"]]:
        charge = fill["charge"] * (fill["reason"] >= QUEUE)
        standing["spent"] = min(standing["spent"] + charge, standing["budget"])
    return fills[: now["fills"]], after


@in_place
def _cancel(orders: Records) -> None:
    for side in (BID, ASK):
        for order in orders[side]:
            order["size"] = 0.0


@in_place
def _keep(orders: Records, kept: Records) -> float:
    """Copy the orders that still rest to the front of each side, and return their reserve."""
    reserved = 0.0
    for side in (BID, ASK):
        count = 0
        for place in range(orders.shape[1]):
            if orders[side, place]["size"]:
                kept[side, count] = orders[side, place]
                reserved += kept[side, count]["reserve"] * kept[side, count]["size"]
                count += 1
    return reserved
