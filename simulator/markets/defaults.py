"""A run's terms: the user's settings, else the market's conventions, else scaled to its prices."""

from typing import TypeVar

import numpy as np

from ..core.tape import Tape
from ..core.terms import Terms
from ..settings import Settings
from ..support.errors import InputError
from .base import POSITION_VALUE, Market

Value = TypeVar("Value")

PERMANENT_IMPACT = 0.1e-4
TRANSIENT_IMPACT = 0.5e-4
RELATIVE_RISK_AVERSION = 2.0


def _first_given(*values: Value | None) -> Value:
    return next(value for value in values if value is not None)


def agree_terms(market: Market, settings: Settings, first: Tape) -> Terms:
    usual, risk, costs = market.conventions, settings.risk, settings.costs
    price = np.abs(first.quotes["mid"][0])
    if not price.all():
        raise InputError(f"{settings.market.name} starts at a price of 0, which sizes nothing.")
    units = risk.max_position or usual.max_position
    size = np.full_like(price, units) if units else POSITION_VALUE / price
    lot_size = _first_given(risk.lot_size, usual.lot_size)
    max_order = risk.max_order or usual.max_order
    if lot_size > min(size.min(), max_order or np.inf):
        raise InputError(
            f"A lot of {lot_size:g} is more than the largest position or order, so nothing could "
            "be traded. Lower risk.lot_size, or raise risk.max_position and risk.max_order."
        )
    value = size * price
    capital = risk.capital or float(value.sum())

    def impact(per_unit: float | list[float] | None, share_of_price: float) -> list[float]:
        scaled = share_of_price * price / size if per_unit is None else np.full_like(size, per_unit)
        return (scaled * costs.impact).tolist()

    return Terms(
        market=settings.market.name,
        instruments=list(market.instruments),
        market_features=list(market.features),
        varying_costs=usual.varying_costs,
        synthetic=market.synthetic,
        max_position=size.tolist(),
        lot_size=lot_size,
        max_order=max_order,
        order_ticks=usual.order_ticks,
        menu=sorted(set(settings.learning.menu or usual.menu)),
        capital=capital,
        default_max_loss=capital / 2 if usual.loss_limit else None,
        aversion=_first_given(risk.aversion, usual.aversion, RELATIVE_RISK_AVERSION / value.mean()),
        fee_bps=_first_given(costs.fee_bps, usual.fee_bps),
        permanent=impact(usual.permanent, PERMANENT_IMPACT),
        transient=impact(usual.transient, TRANSIENT_IMPACT),
        decay=_first_given(costs.decay, usual.decay),
    )
