"""The wire protocol: topics, and the JSON messages on them. docs/protocol.md explains both."""

from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

PROTOCOL = 1
DEFAULT_DESK = "main"
ENDED = ("stopped", "finished")
IN_USE = "Another copy of the agent is trading this account. Stop it, or write NAME=AGENT."
Token = Annotated[str, Field(min_length=16, max_length=128)]
TickNumber = Annotated[int, Field(ge=0, lt=2**63)]
# JSON has no NaN, so writers put null in its place.
Numbers = list[float | None]
Columns = dict[str, Numbers]
Ladders = list[list[tuple[float | None, float | None]]]
Resting = list[list[tuple[float, float, float | None]]]


class Topics:
    """One desk's topics. A topic of an account or a service ends in its name."""

    def __init__(self, desk: str) -> None:
        root = f"tickdesk/{desk}"
        self.request = f"{root}/request"
        self.market = f"{root}/market"
        self.round = f"{root}/round"
        self.hello = f"{root}/hello/"
        self.welcome = f"{root}/welcome/"
        self.order = f"{root}/order/"
        self.heartbeat = f"{root}/heartbeat/"

    def allowed(self, user: str) -> tuple[list[str], list[str]]:
        """Return what a broker should let this user read, and write."""
        own, every = self.heartbeat + user, self.heartbeat + "+"
        match user:
            case "market":
                return [self.request], [self.market, own]
            case "execution":
                reads = [self.market, self.hello + "+", self.order + "+", own]
                return reads, [self.request, self.round, self.welcome + "+", own]
            case "monitor":
                return [every], [own]
            case "supervisor":
                return [every], []
        reads = [self.round, self.welcome + user, self.heartbeat + "execution"]
        return reads, [self.hello + user, self.order + user, own]


class Message(BaseModel):
    """Unknown keys are ignored, so that a later version may add some."""

    model_config = ConfigDict(strict=True, defer_build=True)

    def encode(self) -> bytes:
        return self.__pydantic_serializer__.to_json(self)


class Hello(Message):
    """An agent asks for its account, and says so again until it is welcomed."""

    protocol: int = Field(description="The version that the agent speaks")
    token: Token = Field(description="A secret. The first one given owns the account")
    session: str = Field(
        default="", max_length=64, description="Tells two copies of an agent apart"
    )
    state: Literal["starting", "ready", "leaving"] = Field(
        default="ready", description="`starting` asks for the terms, and opens no account"
    )
    since: TickNumber | None = Field(
        default=None, description="First tick that the agent has not seen"
    )


class Instruction(Message):
    """What to take, and what should rest. Each list has an entry per instrument."""

    target: Numbers | None = Field(
        default=None, description="Positions, as fractions of the largest: from -1 to 1"
    )
    weights: Numbers | None = Field(
        default=None, description="Positions as fractions of equity, in place of `target`"
    )
    bids: Ladders | None = Field(
        default=None, description="Up to 8 limit orders an instrument, each [price, size]"
    )
    asks: Ladders | None = Field(default=None, description="As `bids`")

    @property
    def is_empty(self) -> bool:
        return self.target is self.weights is self.bids is self.asks is None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.target is not None and self.weights is not None:
            raise ValueError("target and weights exclude each other")
        # A misspelt key must not pass for an order to do nothing.
        if self.is_empty and "target" not in self.model_fields_set:
            raise ValueError("it has no target, weights, bids or asks")
        return self


class OrderMessage(Instruction):
    """An agent's one decision on a tick. A null `target` alone says that its code failed."""

    model_config = ConfigDict(title="Order")

    token: Token
    tick: TickNumber
    greedy: Numbers | Instruction | None = Field(
        default=None,
        description="What it would do without exploring: its targets or weights, or all of it",
    )


class Report(Message):
    """One account at a tick. Each list has an entry per instrument."""

    position: list[float] = Field(description="Units held")
    shift: list[float] = Field(description="Price shift left by the account's own trades")
    equity: float = Field(description="The account's worth")
    max_position: list[float] | None = Field(
        default=None, description="The largest position now, where it follows the account"
    )
    bids: Resting | None = Field(
        default=None, description="Orders that rest, best first, each [price, size, units ahead]"
    )
    asks: Resting | None = Field(default=None, description="As `bids`")
    budget_left: float = Field(description="Exploration budget left")
    halted: bool
    outcome: Columns | None = Field(description="What the tick before came to")
    refused: str | None = Field(description="Why the order of the tick before was refused")


class Round(Message):
    """A tick that is open for orders, with every account's report."""

    run: str
    tick: TickNumber
    time_ns: int
    quotes: Columns = Field(
        description="mid, half_spread, variance, eta, volume and closing; unless all 0, also "
        "bid_size, ask_size, tick_size, status and buying"
    )
    features: Columns = Field(description="The market's features, by name")
    accounts: dict[str, Report]
    answered: list[str] = Field(
        default=[], description="On a repeat, the accounts whose order is in"
    )
    final: bool = Field(description="The run is over, and takes no order for this tick")


class Welcome(Message):
    """Execution's answer to a Hello."""

    protocol: int
    session: str = Field(description="That of the Hello which is answered")
    refused: str | None = Field(
        default=None, description="Why there is no account; then no more is set"
    )
    run: str = Field(default="", pattern=r"^[0-9a-f]*$")
    tick: TickNumber = Field(default=0, description="The tick that is open for orders")
    terms: dict[str, Any] = Field(default={}, description="Instruments, features, sizes and costs")
    settings: dict[str, Any] = Field(
        default={}, description="The run's settings, with a seed for agents"
    )
    rounds: list[Round] = Field(
        default=[], description="Missed rounds in order, or else the open one"
    )


class Request(Message):
    """Execution asks the market for its next tick.

    With settings, it asks instead for an Opening, and for the tick that it has already.
    """

    tick: TickNumber
    settings: dict[str, Any] | None = None


class Opening(Message):
    """What a market is like under the run's settings."""

    terms: dict[str, Any]
    notices: list[str]
    decisions: int | None


class MarketTick(Message):
    """For execution alone: it holds the quotes at which the last orders fill."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    tick: TickNumber
    data: bytes | None = Field(
        description="The tick, packed and deflated, in base64; null past the end"
    )
    opening: Opening | None = None


class Heartbeat(Message):
    """Every process sends one twice a second."""

    pid: int | None = None
    state: str = Field(default="running", max_length=32)
    uptime: float = Field(
        default=0.0, allow_inf_nan=False, description="Seconds since the sender started"
    )
    progress: float | None = Field(default=None, description="Share done of a run that has an end")
    metrics: str | None = Field(
        default=None, max_length=260, description="host:port for Prometheus"
    )
    pulse: dict[str, Any] | None = Field(default=None, description="Figures for the live page")

    @property
    def is_last(self) -> bool:
        return self.state in ENDED


Kind = TypeVar("Kind", bound=Message)


def decode(kind: type[Kind], payload: bytes) -> Kind | None:
    """Return None for anything that is not such a message."""
    try:
        return kind.model_validate_json(payload)
    except ValidationError:
        return None
