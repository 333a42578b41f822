"""What the monitor accepts of `Metrics.figures`. An agent's may come from anybody's code."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from .ticker import PULSE_INSTRUMENTS


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


Count = Annotated[int, Field(ge=0, lt=2**63)]


class Counts(Part):
    ticks: Count = 0
    gaps: Count = 0
    reconnects: Count = 0
    errors: Count = 0


class AccountFigures(Part):
    pnl: float
    gross_pnl: float
    spread: float
    fees: float
    impact: float
    drawdown: float
    exposure: float
    fills: int
    exploration_budget: float | None
    budget_left: float | None
    halt_reason: str | None
    refused: dict[str, int]


class DeskFigures(Part):
    """latencies holds each account's orders and their seconds in all.

    A price is (tick, mids), and a fill is (tick, account, instrument, quantity, price).
    """

    market: str
    instruments: list[str] = Field(max_length=PULSE_INSTRUMENTS)
    instrument_count: int
    capital: float
    tick: int
    time_ms: int
    accounts: dict[str, AccountFigures]
    latencies: dict[str, tuple[int, float]]
    prices: list[tuple[int, list[float]]]
    fills: list[tuple[int, str, int, float, float]]


class Figures(Part):
    counts: Counts = Counts()
    learner: dict[str, float] = {}
    desk: DeskFigures | None = None
