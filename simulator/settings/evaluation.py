"""Settings of the verdict."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from .section import Section

# TOML gives a date as an object.
Moment = Annotated[str | None, BeforeValidator(lambda value: None if value is None else str(value))]


class EvaluationSettings(Section):
    seeds: int = Field(3, ge=1, le=1_000, description="Trainings and runs of each agent")
    folds: int = Field(3, ge=1, le=100, description="Walk-forward retrainings on a file")
    steps: int | None = Field(None, ge=1, description="Of each training; else the learner's own")
    seconds: float | None = Field(None, gt=0, description="Longest time of each training")
    workers: int | None = Field(
        None, ge=1, le=1_024, description="Trainings at once; else a core each"
    )
    level: float = Field(0.05, gt=0, le=0.2, description="Highest chance of a false `edge`")
    baselines: list[str] | None = Field(
        None, description="Run beside the agents; else those that suit the market"
    )
    trained_until: Moment = Field(
        None, description="End of what the agents were fitted to elsewhere; only later ticks count"
    )
    in_sample: bool = Field(
        False, description="Whether `backtest`, `replay` and `up` trade ticks that were learned"
    )
    holdout: float = Field(
        0.25, ge=0.05, le=0.9, description="Last share of a file, which a sweep's search never sees"
    )
