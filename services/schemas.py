"""Writes the messages' JSON Schemas: `python -m tickdesk.services.schemas docs/schemas`."""

import json
import sys
from pathlib import Path

from .bus.messages import Heartbeat, Hello, OrderMessage, Round, Welcome


def schemas() -> dict[str, str]:
    """Return each file's text by its name, for the messages that an agent sends or reads."""
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    made = [kind.model_json_schema() for kind in (Hello, Welcome, Round, OrderMessage, Heartbeat)]
    return {
        f"{one['title'].lower()}.json": json.dumps(dialect | one, indent=2) + "\n" for one in made
    }


if __name__ == "__main__":
    for name, text in schemas().items():
        Path(sys.argv[1], name).write_text(text)
