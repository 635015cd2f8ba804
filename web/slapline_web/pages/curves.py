"""Loss curves as coordinates for an SVG, which a page can redraw every few seconds at no cost."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from slapline.store.tables.runs import LossPoint


@dataclass(frozen=True, slots=True)
class Curve:
    name: str
    latest: float
    top: float
    steps: int
    lines: Sequence[str]
    """For each fold, the points of a polyline in a square of 100, with `top` at the top and 0 at the bottom."""


def curves(points: Sequence[LossPoint]) -> list[Curve]:
    """The total, and then each of its terms."""
    series: dict[str, list[tuple[LossPoint, float]]] = defaultdict(list)
    for point in points:
        for name, value in {"total": sum(point.losses.values()), **point.losses}.items():
            series[name].append((point, value))
    return [_curve(name, values) for name, values in series.items()]


def _curve(name: str, values: Sequence[tuple[LossPoint, float]]) -> Curve:
    top, steps = _rounded_up(max(value for _, value in values)), max(point.step for point, _ in values) or 1
    folds: dict[int, list[str]] = defaultdict(list)
    for point, value in values:
        folds[point.fold].append(f"{100 * point.step / steps:.2f},{100 - 100 * value / top:.2f}")
    return Curve(name, values[-1][1], top, steps, [" ".join(line) for line in folds.values()])


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** math.floor(math.log10(value) - 1) if value > 0 else 1.0
    return unit * max(1, math.ceil(value / unit))
