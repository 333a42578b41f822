"""Writes the messages' JSON Schemas: `python -m tickdesk.services.schemas docs/schemas`."""

import json
import sys
from pathlib import Path

from .bus.messages import Heartbeat, Hello, Order, Round, Welcome


def schemas() -> dict[str, str]:
    """Return each file's text by its name, for the messages that an agent sends or reads."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return {
        f"{kind.__name__.lower()}.json": json.dumps(dialect | kind.model_json_schema(), indent=2)
        + "\n"
        for kind in (Hello, Welcome, Round, Order, Heartbeat)
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text)
