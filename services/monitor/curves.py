"""Curves over a whole run, in bounded memory."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

MOST_POINTS = 600


class Point(NamedTuple):
    """values maps each figure to each account's value of it."""

    tick: int
    time_ns: int
    values: dict[str, dict[str, float]]


class Curves:
    """When full it drops every other point, and from then on keeps half as many.

    The newest sample is always the last point, until a later one takes its place.
    """

    def __init__(self, points: Iterable[Point] = ()) -> None:
        self.points = list(points)[-MOST_POINTS:]
        self._stride, self._samples = 1, 0

    def add(self, point: Point) -> None:
        if self.points and point.tick <= self.points[-1].tick:
            self.points = [earlier for earlier in self.points if earlier.tick < point.tick]
        else:
            if self._samples and (self._samples - 1) % self._stride:
                self.points.pop()
            if len(self.points) == MOST_POINTS:
                self.points = self.points[::2]
                self._stride *= 2
            self._samples += 1
        self.points.append(point)


def even_ticks(start: int, stop: int) -> list[int]:
    """Choose ticks that span start to stop. As a run grows, most stay the same."""
    stride = 1 << (max(stop - start - 1, 0) // (MOST_POINTS - 2)).bit_length()
    return sorted({start, *range(start + -start % stride, stop, stride), stop})


def by_curve(points: Sequence[Point], figures: Iterable[str]) -> dict[str, list[Any]]:
    """Return, for each figure, pairs of an account and its value at each point, or None."""
    curves = {}
    for figure in figures:
        rows = [point.values.get(figure, {}) for point in points]
        if names := {name: None for row in rows for name in row}:
            curves[figure] = [[name, [row.get(name) for row in rows]] for name in names]
    return curves


def short(value: float) -> float:
    """Eight digits are all that a chart shows, and half of the bytes."""
    return float(f"{value:.8g}")
