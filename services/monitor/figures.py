"""What the monitor accepts of `Metrics.figures`. An agent's may come from anybody's code."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from ...simulator.display import describe_halt


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


Count = Annotated[int, Field(ge=0, lt=2**63)]
Nanoseconds = Annotated[int, Field(gt=-(2**63), lt=2**63)]


class Counts(Part):
    ticks: Count = 0
    gaps: Count = 0
    reconnects: Count = 0
    errors: Count = 0


class AccountFigures(Part):
    """Account.summary. The monitor reads these keys, and hands the others on to the page."""

    model_config = ConfigDict(extra="allow")

    pnl: float
    budget_left: float | None
    halt_reason: str | None
    halt_time_ns: Nanoseconds | None
    resting_orders: int
    refused: dict[str, int]


class RestingOrder(Part):
    agent: str
    instrument: int
    side: Literal["bid", "ask"]
    price: float
    size: float
    ahead: float | None


class DeskFigures(Part):
    """folder is the run's. latencies holds each account's orders and their seconds in all."""

    run: str
    folder: str
    market: str
    instrument_count: int
    synthetic: bool
    follows_equity: bool
    capital: float
    limits: dict[str, float | None]
    tick: Count
    time_ns: Nanoseconds
    accounts: dict[str, AccountFigures]
    resting: list[RestingOrder] = []
    latencies: dict[str, tuple[int, float]] = {}

    def describe_halt(self, reason: str) -> str:
        return describe_halt(reason, self.limits.get(reason))


class Figures(Part):
    counts: Counts = Counts()
    learner: dict[str, float] = {}
    feed: dict[str, float] = {}
    desk: DeskFigures | None = None
