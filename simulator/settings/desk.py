"""Settings of the running desk. They are no terms of trade, so a resumed run may change them."""

from typing import Literal

from pydantic import Field

from .section import Section


class DeskSettings(Section):
    clock: Literal["live", "lockstep"] = Field(
        "live", description="`lockstep` waits for every agent, `live` for none"
    )
    ticks_per_second: float = Field(10.0, ge=0.001, le=10_000, description="Of the live clock")
    speed: float | None = Field(
        None, gt=0, description="Runs the live clock at this multiple of the market's own time"
    )
    wait_seconds: float = Field(
        30.0, gt=0, description="How long lockstep waits for an order before it drops the agent"
    )
    start_seconds: float = Field(
        300.0, gt=0, description="How long the desk waits for an agent to start and rehearse"
    )
    checkpoint_seconds: float = Field(30.0, gt=0, description="Time between an agent's checkpoints")
    max_restarts: int = Field(
        10, ge=0, description="Restarts in a row of a process that never lasts a minute"
    )
    max_accounts: int = Field(64, ge=1, le=1_024, description="Accounts that a run may have")
    max_messages: int = Field(20, ge=2, description="Order messages from one account in a tick")
    follow: bool = Field(
        False, description="Whether the desk goes on as rows are added to its file"
    )
    grafana: bool = Field(True, description="Whether `up` starts Grafana where Docker runs")


class JournalSettings(Section):
    keep_ticks: int | None = Field(
        None, ge=1_000, description="Ticks older than this many expire; fills never do"
    )
    keep_feed_mb: float | None = Field(
        None, ge=1, description="The oldest of a live feed's log expires past this size"
    )
