"""Says in words how the desk, its processes and its accounts are doing."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from ...simulator.core.advice import explain_refusal
from ...simulator.support.text import counted
from ..bus.messages import ENDED
from .figures import AccountFigures, DeskFigures

TONES = dict.fromkeys(ENDED, "faint") | {"silent": "bad", "starting": "warn", "rehearsing": "warn"}
# An account is failing when this share of its recent orders was refused.
FAILING_SHARE = 0.5
SLOW_FEED_SECONDS = 2.0


class Status(NamedTuple):
    word: str
    tone: str
    notice: str = ""
    ended: bool = False


def desk_status(desk: DeskFigures | None, services: Mapping[str, Mapping[str, Any]]) -> Status:
    execution = services.get("execution", {})
    if (state := execution.get("state")) == "finished":
        return Status("Finished", "accent", "The run has finished. These are its results.", True)
    if state == "stopped":
        return Status("Stopped", "warn", "The desk has stopped. These are its last figures.", True)
    if state == "silent":
        notice = "Execution has gone silent, so these figures may be out of date."
        return Status("No signal", "bad", notice)
    if desk and desk.accounts and all(one.halt_reason for one in desk.accounts.values()):
        notice = "Every account is halted, and takes no order until `tickdesk resume`."
        return Status("Halted", "bad", notice)
    if stale := int(services.get("market", {}).get("feed", {}).get("stale", 0)):
        notice = f"The feed has no fresh data for {counted(stale, 'instrument')}, so none fills."
        return Status("Stale data", "warn", notice)
    if execution.get("rate"):
        return Status("Live", "good")
    if any(service["state"] == "rehearsing" for service in services.values()):
        return Status("Rehearsing", "warn", "Learners rehearse before the first tick.")
    return Status("Waiting for a tick" if desk and desk.tick else "Starting", "warn")


def troubles(counts: Mapping[str, int], feed: Mapping[str, float]) -> list[str]:
    found = [counted(counts[f"{noun}s"], noun) for noun in ("gap", "reconnect", "error")]
    found += [
        counted(int(feed.get(f"{noun}s", 0)), f"feed {noun}") for noun in ("gap", "reconnect")
    ]
    if feed.get("lag_seconds", 0) > SLOW_FEED_SECONDS:
        found.append(f"feed {feed['lag_seconds']:,.0f} s behind")
    return [text for text in found if not text.startswith("0 ")]


def account_state(
    account: AccountFigures, before: AccountFigures | None, ticks: int, process: str | None
) -> tuple[str, str]:
    """Return a state and its tone. `before` is the account that many ticks ago."""
    if account.halt_reason:
        return "halted", "bad"
    refused = _faults(account.refused) - _faults(before.refused if before else {})
    if ticks and refused >= FAILING_SHARE * ticks:
        return "failing", "bad"
    return process or "–", TONES.get(process or "", "faint")


def refusal_notes(name: str, refused: Mapping[str, int]) -> Iterable[str]:
    for reason, count in refused.items():
        if reason == "raised":
            yield f"{name}'s code raised an error on {counted(count, 'tick')}. Its log says where."
        elif reason != "halted":
            yield f"{name} had {counted(count, 'order')} {explain_refusal(reason)}"


def _faults(refused: Mapping[str, int]) -> int:
    return sum(refused.values()) - refused.get("halted", 0)
