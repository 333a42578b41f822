"""Settings of the forecast that a built-in learner plans against on recorded data."""

from pydantic import Field

from .section import Section


class ForecastSettings(Section):
    enabled: bool = Field(True, description="`false` rehearses on a file's own price moves")
    false_alarms: float = Field(
        0.04, gt=0, le=0.5, description="The chance of believing in an edge on pure noise"
    )
