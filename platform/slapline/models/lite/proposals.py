"""From the proposal network's cells to a few candidate fingers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Box, Floats, wrap
from slapline.models.lite.views import CELL

TYPICAL_SIZE = (270, 400)
"""The network gives a box's width and height as logarithms of their ratio to these."""

_LEAST_LOGIT = -2.5
_MOST = 8


@dataclass(frozen=True, slots=True, eq=False)
class Proposal:
    box: Box
    logit: float
    heading: Floats
    """The expected sine and cosine of the angle: shorter the less sure the direction is."""
    labels: Floats
    """Logits of positions 1 to 10."""


def propose(outputs: list[NDArray[np.float32]], origin: Floats) -> list[Proposal]:
    """Merge the cells that speak of the same finger. `origin` is the overview's corner in the slap."""
    rows, columns = np.nonzero(outputs[0][..., 0] > _LEAST_LOGIT)
    cells = np.concatenate([output[rows, columns] for output in outputs], axis=1, dtype=np.float64)
    cells[:, 1:3] = (cells[:, 1:3] + np.column_stack([columns, rows]) + 0.5) * CELL + origin
    cells[:, 3:5] = np.exp(np.clip(cells[:, 3:5], -3, 2)) * TYPICAL_SIZE
    proposals: list[Proposal] = []
    while len(cells) and len(proposals) < _MOST:
        best = cells[cells[:, 0].argmax()]
        reach = (np.abs(_box(best).to_upright(cells[:, 1:3])) / np.maximum(best[3:5], 120)).max(axis=1)
        agreeing = cells[reach < 0.2]
        weights = 1 / (1 + np.exp(-agreeing[:, 0]))
        mean = weights @ agreeing / weights.sum()
        proposals.append(Proposal(_box(mean), float(best[0]), mean[5:7], mean[9:]))
        cells = cells[reach >= 0.55]
    return proposals


def _box(cell: Floats) -> Box:
    """The doubled angle gives the finger's axis exactly, and the plain one chooses between its two ends."""
    cx, cy, width, height, sin, cos, sin2, cos2 = cell[1:9].tolist()
    axis = math.atan2(sin2, cos2) / 2
    backwards = math.sin(axis) * sin + math.cos(axis) * cos < 0
    return Box(cx, cy, width, height, wrap(math.degrees(axis) + 180 * backwards))
