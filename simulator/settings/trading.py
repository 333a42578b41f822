"""Settings of the market, its costs and the limits. None means the market's own default."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from .section import Section

MOST_INSTRUMENTS = 65_536
# Past this, squares of positions and prices leave the range of the learners' 32-bit numbers.
LARGEST = 1e15


class MarketSettings(Section):
    """Other keys are the parameters of the named market, which checks them itself."""

    model_config = ConfigDict(extra="allow")

    name: str = Field("stocks", description="A market, a data file, a run, or `file.py:Class`")
    instruments: int | None = Field(
        None, ge=1, le=MOST_INSTRUMENTS, description="8, or as many as the file has"
    )
    tick_size: float | None = Field(
        None, ge=0, le=LARGEST, description="The price step; else from the past of the data"
    )
    lags: int = Field(0, ge=0, le=64, description="Adds each feature's last N values as features")

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class CostSettings(Section):
    fee_bps: float | None = Field(None, ge=0, le=10_000, description="Fee on traded value")
    maker_fee_bps: float | None = Field(
        None, ge=-10_000, le=10_000, description="On resting orders; `costs.fee_bps` unless set"
    )
    borrow_bps: float = Field(0.0, ge=0, le=1e6, description="A year, on the value held short")
    half_spread: float | None = Field(
        None, ge=0, le=LARGEST, description="In price units, in place of the market's"
    )
    impact: float = Field(1.0, ge=0, le=1e6, description="Multiplies all impact; 0 is off")
    decay: float | None = Field(
        None, ge=0, lt=1, description="Share of transient impact left after a tick"
    )


class RiskSettings(Section):
    max_position: float | None = Field(None, ge=1e-9, le=LARGEST, description="Units held")
    sizing: Literal["equity", "fixed"] = Field(
        "equity", description="On a file: whether the largest position follows the account"
    )
    drift: float = Field(
        0.02, ge=0, le=1, description="Share of the largest position that may drift untraded"
    )
    max_leverage: float | None = Field(
        None, gt=0, le=1_000, description="Gross exposure over equity; 1 where size follows it"
    )
    long_only: bool = Field(False, description="Whether short positions are ruled out")
    flat_at_close: bool = Field(False, description="Whether each day ends flat")
    max_order: float | None = Field(None, gt=0, description="Units; a larger order is cut")
    lot_size: float | None = Field(None, ge=0, description="Units; 0 allows fractions")
    capital: float | None = Field(None, gt=0, description="An account's starting cash")
    aversion: float | None = Field(None, ge=0, le=1e6, description="κ in the risk penalty")
    max_loss: float | None = Field(None, gt=0, description="Loss that halts an account")
    max_costs: float | None = Field(None, gt=0, description="Total costs that halt an account")


QueueModel = Literal["cautious", "probabilistic"]


class MatchingSettings(Section):
    queue: QueueModel = Field(
        "cautious", description="`probabilistic` lets cancellations ahead move an order up"
    )
