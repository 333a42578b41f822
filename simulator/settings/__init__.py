"""All settings of a run, read from a TOML file and from KEY=VALUE pairs."""

import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field

from ..support.errors import InputError
from .desk import DeskSettings, JournalSettings
from .evaluation import EvaluationSettings
from .forecast import ForecastSettings
from .learning import ExplorationSettings, LearningSettings, RehearsalSettings
from .section import Section, validate
from .trading import CostSettings, MarketSettings, MatchingSettings, RiskSettings

__all__ = ["Section", "Settings", "by_dotted_key", "load_settings", "read_choices", "validate"]

LARGEST_FILE_BYTES = 1 << 20


class Settings(Section):
    seed: int = Field(0, ge=0, lt=2**63, description="The same seed gives the same run")
    ticks: int | None = Field(None, ge=1, lt=2**63, description="Decisions, from the run's start")
    agents: list[str] = Field([], description="As `--agent` takes them")
    market: MarketSettings = Field(default_factory=MarketSettings.model_construct)
    costs: CostSettings = Field(default_factory=CostSettings.model_construct)
    risk: RiskSettings = Field(default_factory=RiskSettings.model_construct)
    matching: MatchingSettings = Field(default_factory=MatchingSettings.model_construct)
    exploration: ExplorationSettings = Field(default_factory=ExplorationSettings.model_construct)
    rehearsal: RehearsalSettings = Field(default_factory=RehearsalSettings.model_construct)
    learning: LearningSettings = Field(default_factory=LearningSettings.model_construct)
    forecast: ForecastSettings = Field(default_factory=ForecastSettings.model_construct)
    desk: DeskSettings = Field(default_factory=DeskSettings.model_construct)
    journal: JournalSettings = Field(default_factory=JournalSettings.model_construct)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings.model_construct)

    def changed(self, choices: Mapping[str, Any]) -> "Settings":
        """Return a checked copy with dotted keys set, such as {"costs.fee_bps": 1}."""
        values = self.model_dump()
        for key, value in choices.items():
            *sections, last = key.split(".")
            table = values
            for section in sections:
                table = table.setdefault(section, {})
                if not isinstance(table, dict):
                    raise InputError(f"There is no setting {key}: {section} has no keys under it.")
            table[last] = value
        return validate(Settings, values)


def load_settings(choices: Mapping[str, Any] | None = None) -> Settings:
    return Settings.model_validate({}).changed(choices or {})


def read_choices(config: Path | None = None, pairs: Iterable[str] = ()) -> dict[str, Any]:
    """Return what the user chose, by dotted key. Pairs win over the file."""
    choices = by_dotted_key(_read_toml(config)) if config else {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {pair} needs the form KEY=VALUE, such as costs.fee_bps=1.")
        choices[key.strip()] = parse_value(text.strip())
    return choices


def parse_value(text: str) -> Any:
    """Read a TOML value. Anything else is text, so that 30s needs no quotes."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > LARGEST_FILE_BYTES:
            raise InputError("it is larger than 1 MB")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings in {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a TOML settings file in UTF-8: {error}.") from None


def by_dotted_key(values: dict[str, Any]) -> dict[str, Any]:
    choices: dict[str, Any] = {}
    for name, value in values.items():
        inner = isinstance(value, dict)
        choices |= {f"{name}.{key}": value[key] for key in value} if inner else {name: value}
    return choices
