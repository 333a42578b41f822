"""Curves over a whole run, in bounded memory."""

from collections.abc import Mapping
from typing import Any

MOST_POINTS = 400


class Curves:
    """When full it drops every other point, and from then on keeps half as many.

    The newest sample is always the last point, until a later one takes its place.
    """

    def __init__(self) -> None:
        self.ticks: list[int] = []
        self._curves: dict[tuple[str, str], list[float | None]] = {}
        self._stride = 1
        self._samples = 0

    def add(self, tick: int, values: Mapping[tuple[str, str], float | None]) -> None:
        """values maps (figure, agent) to its value now."""
        if self.ticks and tick == self.ticks[-1]:
            self._keep(slice(-1))
        else:
            if self._samples and (self._samples - 1) % self._stride:
                self._keep(slice(-1))
            if len(self.ticks) == MOST_POINTS:
                self._keep(slice(None, None, 2))
                self._stride *= 2
            self._samples += 1
        for key in values:
            if key not in self._curves:
                self._curves[key] = [None] * len(self.ticks)
        self.ticks.append(tick)
        for key, curve in self._curves.items():
            value = values.get(key)
            # Six digits are more than a chart shows, and a third of the bytes.
            curve.append(None if value is None else float(f"{value:.6g}"))

    def view(self) -> dict[str, Any]:
        curves: dict[str, list[Any]] = {}
        for (figure, agent), curve in self._curves.items():
            curves.setdefault(figure, []).append([agent, curve])
        return {"ticks": self.ticks, "curves": curves}

    def _keep(self, points: slice) -> None:
        self.ticks = self.ticks[points]
        self._curves = {key: curve[points] for key, curve in self._curves.items()}
