"""What the three networks see of a slap. Training and serving both build their inputs here."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Box, Floats, Grey, for_opencv, mean_angle, wrap
from slapline.resampling import resized, resized_quickly
from slapline.slaps import STANDARD_PPI

DETAIL_PPI = 250
"""The finest resolution that the model reads."""
OVERVIEW_SHRINK = 8
"""Pixels at 500 ppi to a pixel of the overview."""
OVERVIEW_MULTIPLE = 32
CELL = 64
"""Pixels at 500 ppi to a cell of the proposal network's output."""
CLOSE_UP = (224, 160)
"""Rows and columns of the picture of one finger."""
TURNS = 8
"""The finger network tells in which of this many directions the tip points."""
OFFSET_UNIT = 12
"""Pixels of a close-up, or degrees, to a unit of the finger network's correction."""
ARRANGEMENT_FEATURES = 7

_LEAST_CANVAS = 4 * OVERVIEW_MULTIPLE
_SHOWN_BELOW = 8


@dataclass(frozen=True, slots=True, eq=False)
class Pyramid:
    """A slap at the resolutions that the views are cut from. Boxes and maps stay in pixels at 500 ppi."""

    detail: Grey
    grey: Grey
    """At 125 ppi."""
    ridges: Grey
    """At 125 ppi: the strength of the ridges that this resolution hides."""
    paper: int

    @classmethod
    def of(cls, pixels: Grey, ppi: float) -> Self:
        detail = resized_quickly(pixels, DETAIL_PPI / ppi)
        grey = resized(detail, 0.5)
        hidden = cv2.absdiff(detail, cv2.resize(grey, detail.shape[::-1]))
        tripled = cv2.add(cv2.add(hidden, hidden), hidden)
        greys = np.sort(grey[::5, ::5], axis=None, kind="stable")
        return cls(detail, grey, resized(np.asarray(tripled, np.uint8), 0.5), int(greys[len(greys) * 3 // 4]))

    def overview(self, placement: Floats, shape: tuple[int, int]) -> Grey:
        """Shape (2, rows, columns): the whole slap, moved by the 2x3 `placement` and then shrunk."""
        to_view = for_opencv(placement * (4, 4, 1) / OVERVIEW_SHRINK)
        grey = cv2.warpAffine(self.grey, to_view, shape[::-1], borderValue=(self.paper,))
        ridges = cv2.warpAffine(self.ridges, to_view, shape[::-1], borderValue=(0,))
        return np.array([grey, ridges], np.uint8)

    def centred_overview(self) -> tuple[Grey, Floats]:
        """The overview in the middle of the least canvas that the network takes, and that canvas's corner."""
        grey, ridges = resized(self.grey, 0.5), resized(self.ridges, 0.5)
        rows, columns = grey.shape
        shape = [max(side + -side % OVERVIEW_MULTIPLE, _LEAST_CANVAS) for side in grey.shape]
        top, left = (shape[0] - rows) // 2, (shape[1] - columns) // 2
        canvas = np.zeros((2, *shape), np.uint8)
        canvas[0] = self.paper
        canvas[:, top : top + rows, left : left + columns] = grey, ridges
        return canvas, np.array([left, top], float) * -OVERVIEW_SHRINK

    def close_up(self, box: Box) -> Grey:
        """The proposed finger upright, at a scale that follows its size."""
        rows, columns = CLOSE_UP
        zoom = close_up_zoom(box)
        window = Box.at(box.to_image([0, _SHOWN_BELOW * zoom]), (columns * zoom, rows * zoom), box.angle)
        to_detail = for_opencv(window.scaled(DETAIL_PPI / STANDARD_PPI).upright_map(columns, rows))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        view = cv2.warpAffine(self.detail, to_detail, (columns, rows), flags=flags, borderValue=(self.paper,))
        return np.asarray(view, dtype=np.uint8)


def close_up_zoom(box: Box) -> float:
    """Pixels at 500 ppi to a pixel of the box's close-up."""
    return max(box.width / 104, box.height / 158, 1.6)


def offsets_to(truth: Box, proposal: Box) -> Floats:
    """What the finger network should answer: the centre, the size and the turn of `truth` in the close-up."""
    zoom = close_up_zoom(proposal)
    centre, size = proposal.to_upright(truth.centre) / zoom, truth.size / zoom - (100, 150)
    return np.divide([*centre, *size, wrap(truth.angle - proposal.angle)], OFFSET_UNIT, dtype=np.float64)


def corrected(proposal: Box, offsets: Floats) -> Box:
    """The inverse of `offsets_to`."""
    zoom = close_up_zoom(proposal)
    x, y, width, height, turn = (offsets * OFFSET_UNIT).tolist()
    cx, cy = proposal.to_image([x * zoom, y * zoom]).tolist()
    return Box(cx, cy, max(width + 100, 8) * zoom, max(height + 150, 8) * zoom, wrap(proposal.angle + turn))


def arrangement(boxes: Sequence[Box]) -> NDArray[np.float32]:
    """A row for each finger: its place, crease, size and angle in the upright hand."""
    hand = Box.at(np.mean([box.centre for box in boxes], axis=0), (0, 0), mean_angle([box.angle for box in boxes]))
    rows = [
        [*hand.to_upright([box.centre, box.to_image([0, box.height / 2])]).ravel() / 300,
         box.width / 70 - 4, box.height / 100 - 4, wrap(box.angle - hand.angle) / 10]
        for box in boxes
    ]  # fmt: skip
    return np.array(rows, dtype=np.float32)
