"""Figures and users' text, as they are shown to people."""

# What is left when sums of money cancel.
ROUNDING = 1e-10


def money(amount: float) -> str:
    if abs(amount) >= 1_000:
        return f"{amount:,.0f}"
    return f"{amount:.2g}" if ROUNDING < abs(amount) < 0.01 else f"{amount:z.2f}"


def inert(text: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    runs = text.startswith(("\t", "\r")) or text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if runs else text


def printable(text: str) -> str:
    """A user's own text must not reach the terminal as control codes."""
    return "".join(char if char.isprintable() else "?" for char in text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def described(value: object) -> str:
    """Say what kind of thing a user has given."""
    return f"the class {value.__name__}" if isinstance(value, type) else f"a {type(value).__name__}"
