"""What may name an account or a desk."""

import re

from .errors import InputError

# A name goes into topics, labels, file names and pages, so it can hold nothing that means more.
NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
SERVICE_NAMES = ("broker", "market", "execution", "monitor", "supervisor")


def check_name(name: str) -> None:
    if not re.fullmatch(NAME_PATTERN, name) or name.lower() in SERVICE_NAMES:
        raise InputError(
            f"{name!r} cannot name an account. Write NAME=AGENT with up to 64 letters, digits, "
            f"dots, dashes and underscores, other than {', '.join(SERVICE_NAMES)}."
        )
