"""What a checkpoint brings along: its market with its costs and limits, and how it learned."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ..simulator.core.terms import Terms
from ..simulator.markets import is_exchange
from ..simulator.markets.paths import absolute, with_paths
from ..simulator.settings import Settings, by_dotted_key, load_settings
from ..simulator.support.errors import InputError
from ..simulator.support.plugins import is_class_reference, was_named
from .checkpoint import Checkpoint, read_checkpoint

TERMS_OF_TRADE = ("market", "costs", "risk", "matching")
# A training goes on under all the settings that it began with.
CONTINUED = (*TERMS_OF_TRADE, "exploration", "rehearsal", "forecast")
CODE_KEYS = ("learning.network", "learning.reward")
# What was learned makes no sense under other values of these.
SHAPE_KEYS = (
    "exploration.method",
    "learning.actions",
    "learning.baseline",
    "learning.counterfactuals",
    "learning.features",
    "learning.hidden",
    "learning.menu",
    "learning.orders",
    "learning.policy",
)


def brought_choices(
    checkpoints: Iterable[Path],
    choices: Mapping[str, Any],
    sections: Iterable[str] = TERMS_OF_TRADE,
) -> dict[str, Any]:
    """Return the defaults that the checkpoints give a run, by dotted key.

    Where no market is chosen, these are the given sections of the settings that they share.
    """
    saved = {path: read_checkpoint(path).settings for path in checkpoints}
    if not saved:
        return {}
    brought = _overrides(choices)
    (first, settings), *others = saved.items()
    shared = all(_market_of(other) == _market_of(settings) for _, other in others)
    if "market.name" in choices or not (shared and _may_bring(settings["market"])):
        for path, other in saved.items():
            _warn_of_terms_left(path, other, choices)
        return brought
    ours = _keys_of(settings, sections)
    for path, other in others:
        for key, value in _keys_of(other, sections).items():
            if value != ours.get(key) and key not in choices:
                raise InputError(
                    f"{first} was trained with {key} {_shown(ours.get(key))}, and {path} with "
                    f"{_shown(value)}. One run has one value: choose it with --set {key}=VALUE."
                )
    return brought | ours


def settings_for(saved: Checkpoint, settings: Settings) -> Settings:
    """Return the settings under which a checkpoint goes on: its own, but for the user's choices."""
    theirs = by_dotted_key(saved.settings)
    ours, usual = _keys_of(settings.model_dump(), ["learning"]), _keys_of({}, ["learning"])
    chosen = {key for key in usual if ours[key] != usual[key]} | set(settings.learning.overrides)
    kept = {
        key: value
        for key, value in theirs.items()
        if key in SHAPE_KEYS or (key in usual and key not in chosen)
    }
    if not theirs.get("learning.network"):
        # A network of the user's is then meant for the other agents.
        kept["learning.network"] = None
    for key in CODE_KEYS:
        # A checkpoint never chooses code to run.
        if kept.get(key) and not was_named(kept[key]):
            code = kept.pop(key)
            if key == "learning.network" or settings.learning.keep_learning:
                raise InputError(
                    f"This {saved.agent} checkpoint was trained with {key} = {code}, and a "
                    f"checkpoint never chooses code to run. Set {key} to that code again."
                )
    return settings.changed(kept)


def code_settings(settings: Settings) -> dict[str, str]:
    """Return the user's own code that the settings name, by dotted key."""
    named = {key: getattr(settings.learning, key.partition(".")[2]) for key in CODE_KEYS}
    return {key: reference for key, reference in named.items() if reference}


def check_features(path: Path, trained: Terms, terms: Terms) -> None:
    theirs, ours = trained.features, terms.features
    if theirs == ours:
        return
    differences = [
        f"{owner} has {', '.join(extra)}"
        for owner, names, others in (("the checkpoint", theirs, ours), ("the market", ours, theirs))
        if (extra := [name for name in names if name not in others])
    ]
    difference = "only " + "; only ".join(differences) if differences else "their order differs"
    if trained.synthetic and trained.market != terms.market:
        remedy = f"Use --market {trained.market}"
    else:
        market = read_checkpoint(path).settings["market"]
        features = ",".join(market.get("features") or ()) or "[]"
        keys = [] if trained.synthetic else [f"market.features={features}"]
        keys.append(f"market.lags={market.get('lags') or 0}")
        remedy = f"Give it the settings of its training ({' and '.join(keys)})"
    raise InputError(
        f"{path} was trained on other features than {terms.market} now gives: {difference}. "
        f"{remedy}, or train again."
    )


def _warn_of_terms_left(path: Path, saved: Mapping[str, Any], choices: Mapping[str, Any]) -> None:
    usual, theirs = (_keys_of(settings, TERMS_OF_TRADE[1:]) for settings in ({}, saved))
    left = [f"{k}={v}" for k, v in theirs.items() if v != usual.get(k) and k not in choices]
    if left:
        logging.getLogger("tickdesk").warning(
            f"{path.name} was trained with {', '.join(left)}. A checkpoint brings such terms only "
            "with its own market, so set them if they hold here too."
        )


def _market_of(settings: Mapping[str, Any]) -> Any:
    return with_paths(load_settings({"market": settings["market"]}), absolute).market


def _may_bring(market: Mapping[str, Any]) -> bool:
    """A checkpoint chooses neither code to run nor an exchange to call."""
    code = [text for text in map(str, market.values()) if is_class_reference(text)]
    return all(map(was_named, code)) and not is_exchange(market["name"])


def _keys_of(settings: Mapping[str, Any], sections: Iterable[str]) -> dict[str, Any]:
    """Settings that are younger than the checkpoint have their defaults."""
    usual = load_settings().model_dump(mode="json")
    return by_dotted_key({name: usual[name] | settings.get(name, {}) for name in sections})


def _overrides(choices: Mapping[str, Any]) -> dict[str, Any]:
    """A choice that equals the default would otherwise look like no choice at all."""
    keys = [key for key in choices if key.startswith("learning.")]
    return {"learning.overrides": keys} if keys else {}


def _shown(value: Any) -> str:
    return "unset" if value is None else f"= {value!r}"
