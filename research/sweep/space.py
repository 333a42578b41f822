"""The trials of a grid or of a random search."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...agents.registry import AgentSpec
from ...simulator.settings import Settings, parse_value
from ...simulator.support.errors import InputError
from ...simulator.support.randomness import random_stream

MOST_TRIALS = 10_000
NUMBER = r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?"
# The same for all trials, or the winner would be picked by luck or judged by its own rules.
FIXED_KEYS = {
    "seed": "Give --seeds, and each trial is averaged over that many",
    "agents": "Name several agents instead",
    "market.name": "Repeat --market instead",
    "market.timezone": "Give it with --timezone",
    "evaluation.level": "Give it with --set",
    "evaluation.holdout": "Give it with --set",
}


@dataclass(frozen=True)
class Range:
    low: float
    high: float

    def draw(self, rng: np.random.Generator) -> float:
        """Whole ends give whole numbers. From a factor of ten on, the scale is logarithmic."""
        whole = isinstance(self.low, int) and isinstance(self.high, int)
        low, high = self.low, self.high + whole
        if low > 0 and self.high >= 10 * low:
            value = math.exp(rng.uniform(math.log(low), math.log(high)))
        else:
            value = rng.uniform(low, high)
        value = math.floor(value) if whole else float(f"{value:.4g}")
        return min(max(value, self.low), self.high)


Axes = Mapping[str, Sequence[Any] | Range]


@dataclass(frozen=True)
class Trial:
    number: int
    spec: AgentSpec
    choices: dict[str, Any]
    settings: Settings

    @property
    def market(self) -> str:
        """Trials compete only with those on the same prices."""
        market = self.settings.market
        return market.name + (f" {file}" if (file := market.parameters.get("file")) else "")


def parse_axes(texts: Sequence[str]) -> Axes:
    """Read KEY=A,B,C and KEY=LOW..HIGH."""
    axes: dict[str, Sequence[Any] | Range] = {}
    for text in texts:
        key, _, values = (part.strip() for part in text.partition("="))
        if not key or not values.strip(", []"):
            raise InputError(f"--vary {text} needs the form KEY=A,B,C or KEY=LOW..HIGH.")
        if key in FIXED_KEYS:
            raise InputError(f"{key} cannot vary in a sweep. {FIXED_KEYS[key]}.")
        if key in axes:
            raise InputError(f"--vary names {key} twice. List its values once, as {key}=A,B,C.")
        axes[key] = _parse_range(text, values) or _parse_list(values)
    return axes


def _parse_range(text: str, values: str) -> Range | None:
    ends = re.fullmatch(rf"({NUMBER})\s*\.\.\s*({NUMBER})", values)
    if not ends:
        return None
    low, high = (int(end) if end.lstrip("-").isdigit() else float(end) for end in ends.groups())
    if not -1e18 < low < high < 1e18:
        raise InputError(f"--vary {text} must run from a lower number to a higher one.")
    return Range(low, high)


def _parse_list(values: str) -> list[Any]:
    parsed = parse_value(f"[{values}]")
    if not isinstance(parsed, list):
        parsed = [parse_value(value.strip()) for value in values.split(",") if value.strip()]
    return list({repr(value): value for value in parsed}.values())


def make_trials(
    settings: Settings,
    specs: Sequence[AgentSpec],
    markets: Sequence[str],
    axes: Axes,
    count: int | None = None,
) -> list[Trial]:
    """Return the whole grid, or that many different draws."""
    every = [list(dict.fromkeys(markets)), specs, *axes.values()]
    lists = [axis for axis in every if not isinstance(axis, Range)]
    size = math.prod(map(len, lists)) if len(lists) == len(every) else math.inf
    if count is None and size == math.inf:
        raise InputError("A range is drawn from at random. Say how many times with --trials.")
    wanted = min(size, math.inf if count is None else count)
    if not 1 <= wanted <= MOST_TRIALS:
        raise InputError(
            f"A sweep takes 1 to {MOST_TRIALS:,} trials, and this one has {wanted:,}. "
            "Draw some of them at random with --trials."
        )
    points = itertools.product(*lists) if wanted == size else _draw(every, int(wanted), settings)
    trials = []
    for number, (market, spec, *values) in enumerate(points, 1):
        choices = dict(zip(axes, values, strict=True))
        # The desk's settings play no part, so they must not tell two sweeps apart.
        chosen = settings.changed({"market.name": market, "agents": [], "desk": {}} | choices)
        trials.append(Trial(number, spec, choices, chosen))
    return trials


def _draw(axes: list[Any], count: int, settings: Settings) -> list[list[Any]]:
    rng, points = random_stream(settings.seed, "sweep"), {}
    # A narrow range of whole numbers may hold fewer points than were asked for.
    for _ in range(20 * count):
        point = [
            axis.draw(rng) if isinstance(axis, Range) else axis[rng.integers(len(axis))]
            for axis in axes
        ]
        points[repr(point)] = point
        if len(points) == count:
            break
    return list(points.values())
