"""Mean and deviation over the folds of a cross-validation."""

import statistics
from collections.abc import Mapping, Sequence
from typing import Any


def summarise(folds: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """From one model's scores on each fold: for each overall figure, its mean, sample deviation and single values."""
    series: dict[str, list[float]] = {}
    for scores in folds:
        for name, figure in scores["overall"].items():
            if isinstance(figure, Mapping):
                series.setdefault(name, []).append(figure["value"])
    return {
        name: {
            "mean": statistics.fmean(values),
            "deviation": statistics.stdev(values) if len(values) > 1 else None,
            "values": values,
        }
        for name, values in series.items()
    }
