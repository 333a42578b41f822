"""Writes settings.md from the settings' own models: `python docs/settings.py`."""

import json
from pathlib import Path

from pydantic import BaseModel

from tickdesk.simulator.markets import MARKETS, find_market
from tickdesk.simulator.markets.liquidation import BlockPriceParameters
from tickdesk.simulator.settings import Section, Settings
from tickdesk.simulator.settings.feeds import FeedSettings

INTRODUCTION = """# Settings

Give settings in a TOML file with `--config`, or one by one with `--set KEY=VALUE`. Options such as
`--seed` win over `--set`, and that over the file. A blank default means the
[market's](markets.md#costs) or the learner's own.

```toml
seed = 7
agents = ["dqn", "slow=ppo", "momentum"]

[market]
name = "signal"
edge = 0.2

[exploration]
budget = 250
```
"""
# These have the keys of `signal`, and those of any data file.
SHOWN_ELSEWHERE = ("no-edge", "sp500")


def is_section(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, Section)


def table(title: str, prefix: str, *models: type[BaseModel]) -> str:
    lines = [f"\n## {title}\n", "| Key | Default | Meaning |", "|---|---|---|"]
    for key, field in (item for model in models for item in model.model_fields.items()):
        if not is_section(field.annotation):
            default = field.get_default(call_default_factory=True)
            shown = "" if default in (None, [], {}, ()) else f"`{json.dumps(default)}`"
            lines.append(f"| `{prefix}{key}` | {shown} | {field.description} |")
    return "\n".join(lines) + "\n"


def page() -> str:
    parts = [INTRODUCTION, table("The run", "", Settings)]
    for name, field in Settings.model_fields.items():
        if is_section(field.annotation):
            parts.append(table(name.capitalize(), f"{name}.", field.annotation))
    parts.append(table("Data files", "market.", find_market("sp500").Parameters))
    parts.append(table("Exchanges' feeds", "market.", FeedSettings))
    for name in (name for name in MARKETS if name not in SHOWN_ELSEWHERE):
        extra = [BlockPriceParameters] if name == "liquidation" else []
        parts.append(table(f"`{name}`", "market.", find_market(name).Parameters, *extra))
    return "".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
