"""Settings of a data file. Most files need none."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from .section import Names, Section


def _as_moment(value: Any) -> Any:
    return value if value is None else datetime.fromisoformat(str(value))


Moment = Annotated[datetime | None, BeforeValidator(_as_moment)]


class FileSettings(Section):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    interval: str | None = Field(
        default=None, description="Between decisions: 1s, or `tick` on bars"
    )
    latency_ms: float = Field(
        default=10.0, ge=0, le=86_400_000, description="From decision to fill"
    )
    start: Moment = Field(default=None, description="No decision before this time")
    end: Moment = Field(default=None, description="No tick after this time")
    warm_up: bool = Field(default=True, description="Whether rows before the start warm features")
    session: str | None = Field(default=None, description="Trading hours, such as `09:30-16:00`")
    files: Names = Field(default=[], description="More files, for more instruments")
    symbols: Names = Field(default=[], description="The instruments to keep")
    features: Names | None = Field(
        default=None, description="Numeric columns to show to agents; `*` is all, as on a frame"
    )
    columns: dict[str, str] = Field(default={}, description="A column's name or number, by role")
    timezone: str | None = Field(default=None, description="Of times written without a zone")
    date_order: Literal["day-first", "month-first"] | None = Field(
        default=None, description="`day-first` or `month-first`"
    )
    decimal: Literal["point", "comma"] | None = Field(
        default=None, description="`point` or `comma`"
    )
    time_unit: Literal["days", "s", "ms", "us", "ns"] | None = Field(
        default=None, description="Of times that are plain numbers: `days`, `s`, `ms`, `us` or `ns`"
    )
    size_scale: float | None = Field(
        default=None, gt=0, le=1e12, description="Units in a size of 1"
    )
    volume: float | None = Field(
        default=None, gt=0, le=1e18, description="Units traded in a tick, where the file has none"
    )
    stamps: Literal["start", "end"] | None = Field(
        default=None, description="Whether a bar bears the time of its `start` or its `end`"
    )
    gaps: Literal["splits", "moves"] | None = Field(
        default=None, description="Unexplained gaps at a split's ratio are `splits` or `moves`"
    )
    dividends: Literal["auto", "pay", "ignore"] = Field(
        default="auto", description="`pay` even where prices look adjusted, or `ignore`"
    )
    funding: bool = Field(default=True, description="Whether a column of funding rates is paid")
    wild_prices: Literal["hold", "keep"] = Field(
        default="hold", description="`hold` back a wild row until the next confirms it, or `keep`"
    )
