"""The settings that have an option of their own in the commands, and a keyword in the API."""

from typing import Any

FLAG_KEYS = {
    "market": "market.name",
    "timezone": "market.timezone",
    "clock": "desk.clock",
    "speed": "desk.speed",
    "trained_until": "evaluation.trained_until",
    "seeds": "evaluation.seeds",
    "steps": "evaluation.steps",
    "seconds": "evaluation.seconds",
}


def flag_choices(**flags: Any) -> dict[str, Any]:
    """Return the flags that were given, by dotted key."""
    given = {flag: value for flag, value in flags.items() if value is not None}
    return {FLAG_KEYS.get(flag, flag): value for flag, value in given.items() if value != []}
