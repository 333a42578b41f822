"""A run's terms: the user's settings, else the market's conventions, else scaled to its prices."""

from typing import TypeVar

import numpy as np

from ..core.tape import UNLISTED, Tape
from ..core.terms import Terms
from ..settings import Settings
from ..support.errors import InputError
from ..support.kernels import Floats
from .base import POSITION_VALUE, Market

Value = TypeVar("Value")

PERMANENT_IMPACT = 0.1e-4
TRANSIENT_IMPACT = 0.5e-4
RELATIVE_RISK_AVERSION = 2.0


def _first_given(*values: Value | None) -> Value:
    return next(value for value in values if value is not None)


def agree_terms(market: Market, settings: Settings, first: Tape, features: list[str]) -> Terms:
    usual, risk, costs = market.conventions, settings.risk, settings.costs
    follows = usual.follows_equity and risk.sizing == "equity"
    follows = follows and not (risk.max_position or usual.order_ticks)
    price, size, priced = _first_sizes(market, settings, first, follows)
    value = size * price
    capital = risk.capital or (follows and usual.capital) or float(value.sum())
    if follows:
        listed = max(np.count_nonzero(first.quotes["status"][0] < UNLISTED), 1)
        value = np.full_like(price, capital / listed)
        size = value / price
    lot_size = _first_given(risk.lot_size, usual.lot_size)
    max_order = risk.max_order or usual.max_order
    if lot_size > min(size.max() if follows else size.min(), max_order or np.inf):
        raise InputError(
            f"A lot of {lot_size:g} is more than the largest position or order, so nothing could "
            "be traded. Lower risk.lot_size, or raise risk.max_position and risk.max_order."
        )
    long_only = (risk.long_only or usual.long_only) and not usual.order_ticks
    menu = {
        max(target, 0.0) if long_only else target for target in settings.learning.menu or usual.menu
    }
    rescaled = follows | ~priced

    def impact(per_unit: float | list[float] | None, share_of_price: float) -> list[float]:
        scaled = share_of_price * price / size if per_unit is None else np.full_like(size, per_unit)
        return (scaled * costs.impact).tolist()

    return Terms(
        market=settings.market.name,
        instruments=list(market.instruments),
        market_features=features,
        varying_costs=usual.varying_costs,
        synthetic=market.synthetic,
        max_position=size.tolist(),
        lot_size=lot_size,
        max_order=max_order,
        order_ticks=usual.order_ticks,
        menu=sorted(menu),
        capital=capital,
        default_max_loss=capital / 2 if usual.loss_limit else None,
        aversion=_first_given(risk.aversion, usual.aversion, RELATIVE_RISK_AVERSION / value.mean()),
        fee_bps=_first_given(costs.fee_bps, usual.fee_bps),
        permanent=impact(usual.permanent, PERMANENT_IMPACT),
        transient=impact(usual.transient, TRANSIENT_IMPACT),
        decay=_first_given(costs.decay, usual.decay),
        maker_fee_bps=_maker_fee_bps(settings, usual.maker_fee_bps),
        borrow_bps=costs.borrow_bps or usual.borrow_bps,
        long_only=long_only,
        max_leverage=risk.max_leverage or usual.max_leverage or (1.0 if follows else None),
        follows_equity=follows,
        drift=risk.drift if follows else 0.0,
        reference_price=(price * rescaled).tolist() if rescaled.any() else [],
        side=usual.side,
        queue=settings.matching.queue,
        has_trades=usual.has_trades,
        quote_menu=list(usual.quote_menu),
        zone=usual.zone,
    )


def _maker_fee_bps(settings: Settings, usual: float | None) -> float | None:
    """A fee that the user has set holds for resting orders too, and not the venue's."""
    costs = settings.costs
    if costs.maker_fee_bps is None and costs.fee_bps is None:
        return usual
    return costs.maker_fee_bps


def _first_sizes(
    market: Market, settings: Settings, first: Tape, follows: bool
) -> tuple[Floats, Floats, Floats]:
    """Return prices, largest positions, and which instruments have a price yet.

    The others are given a made-up one, since their own would come from the future.
    """
    price = np.abs(first.quotes["mid"][0])
    priced, units = price > 0, settings.risk.max_position or market.conventions.max_position
    if not (priced.all() or follows or isinstance(units, int | float)):
        raise InputError(
            f"{market.instruments[int(priced.argmin())]} has no price at the start of "
            f"{settings.market.name}, so nothing sizes it. Set risk.max_position."
        )
    price = np.where(priced, price, price[priced].mean() if priced.any() else 1.0)
    size = np.full_like(price, units) if units else POSITION_VALUE / price
    if follows and not priced.all():
        value = (size * price)[priced].mean() if priced.any() else POSITION_VALUE
        size = np.where(priced, size, value / price)
    return price, size, priced
