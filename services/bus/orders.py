"""Turns the core's Order into its message, and back."""

from typing import Any

import numpy as np
from pydantic_core import to_json

from ...simulator.core.order import ASK, BID, LADDER_ORDERS, Order
from ...simulator.support.kernels import Floats
from .messages import Instruction, Ladders, Numbers, OrderMessage


def encode_order(token: str, tick: int, order: Order | None, instruments: int) -> bytes:
    """Return an OrderMessage, unchecked for speed. No order stands for an agent that failed."""
    fields = {"target": None} if order is None else _fields(order, instruments)
    return to_json({"token": token, "tick": tick} | fields, inf_nan_mode="null")


def read_order(message: OrderMessage, instruments: int) -> Order | None:
    if message.is_empty:
        return None
    order = _order(message, instruments)
    if isinstance(message.greedy, Instruction):
        order.greedy = _order(message.greedy, instruments)
    elif message.greedy is not None:
        order.greedy = Order(_array(message.greedy), order.weights, order.ladders)
    return order


def _fields(order: Order, instruments: int) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    if order.target is not None:
        # One number too many is enough to be refused for, and keeps the message small.
        fields["weights" if order.weights else "target"] = order.target[: instruments + 1].tolist()
    if order.ladders is not None:
        fields["bids"], fields["asks"] = order.ladders.swapaxes(0, 1).tolist()
    # An order to do nothing must not be empty, or it would say that the agent has failed.
    fields = fields or {"bids": []}
    if order.greedy:
        greedy = _fields(order.greedy, instruments)
        only_targets = list(fields) == list(greedy) == ["target"]
        fields["greedy"] = greedy["target"] if only_targets else greedy
    return fields


def _order(given: Instruction, instruments: int) -> Order:
    weights = given.weights is not None
    target = _array(given.weights if weights else given.target)
    return Order(target, weights, _ladders(given.bids, given.asks, instruments))


def _array(numbers: Numbers | None) -> Floats | None:
    return None if numbers is None else np.array(numbers, np.float64)


def _ladders(bids: Ladders | None, asks: Ladders | None, instruments: int) -> Floats | None:
    sides = {side: given for side, given in ((BID, bids), (ASK, asks)) if given}
    if not sides:
        return None
    depth = max(len(ladder) for given in sides.values() for ladder in given)
    if depth > LADDER_ORDERS or any(len(given) != instruments for given in sides.values()):
        # The account refuses this for its shape.
        return np.zeros(0)
    ladders = np.zeros((instruments, 2, max(depth, 1), 2))
    for side, given in sides.items():
        ladders[:, side] = [
            ladder + [(0, 0)] * (ladders.shape[2] - len(ladder)) for ladder in given
        ]
    return ladders
