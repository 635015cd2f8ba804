"""The straight printed lines of a page, found in a small copy of it that is turned until they are level."""

import math
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Floats, Grey, for_opencv, rotation

Mask = NDArray[np.uint8]
"""1 where something is found and 0 elsewhere."""

LINE_THICKNESS = 2
"""Of every line in the masks, however bold it was printed."""
_SMALL_SIDE = 1000
"""The small copy has as many pixels as a square with this side. The lengths below are in its pixels."""
_RIDGE_BLUR = 0.65
"""Enough to even out the ridges of prints, but not a line."""
_WIDEST_LINE = 9
_SMOOTHING_LENGTH = 9
_SHORTEST_LINE = 21
_MIN_CONTRAST = 2.5
"""Greys by which a line is darker than both its sides. A thin light blue line has about 8."""
_STRONG_CONTRAST = 16
"""Darker lines count no more than this towards the skew, so that one bold stroke cannot outvote a form."""
_SKEW_STEPS = 3600
"""To the full circle."""
_SKEW_FREQUENCIES = (0.06, 0.3)
"""In cycles a pixel."""


@dataclass(frozen=True, slots=True, eq=False)
class Lines:
    level: Mask
    plumb: Mask
    to_page: Floats
    """The 3x3 map from the pixels of the masks to those of the page."""

    def quarter_turned(self) -> Self:
        """The same lines in a copy that is turned a quarter counter-clockwise."""
        width = self.level.shape[1]
        back = np.array([[0, -1, width], [1, 0, 0], [0, 0, 1]])
        level, plumb = (cv2.rotate(mask, cv2.ROTATE_90_COUNTERCLOCKWISE) for mask in (self.plumb, self.level))
        return type(self)(np.asarray(level, np.uint8), np.asarray(plumb, np.uint8), self.to_page @ back)


def find_lines(page: Grey) -> Lines:
    small, shrinkage = _small_copy(page)
    linear = rotation(_skew(small))
    size = np.array(small.shape[::-1])
    canvas = np.round(np.abs(linear) @ size)
    to_small = np.column_stack([linear, (size - linear @ canvas) / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    straight = cv2.warpAffine(
        small, for_opencv(to_small), canvas.astype(int).tolist(), flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    greys = np.asarray(straight, np.float32)
    plumb = _level_lines(np.ascontiguousarray(greys.T)).T
    return Lines(_level_lines(greys), np.ascontiguousarray(plumb), np.vstack([to_small * shrinkage, [0, 0, 1]]))


def _small_copy(page: Grey) -> tuple[Grey, float]:
    """The copy, and how many of the page's pixels go to one of its own."""
    shrinkage = math.sqrt(page.size) / _SMALL_SIDE
    # Averaging is quick only by a whole factor, so that does most of the way.
    whole = max(1, round(shrinkage / 2))
    rows, columns = np.array(page.shape) // whole
    half_way = cv2.resize(page[: rows * whole, : columns * whole], (columns, rows), interpolation=cv2.INTER_AREA)
    rest = shrinkage / whole
    blurred = cv2.GaussianBlur(half_way, (0, 0), _RIDGE_BLUR * rest)
    return np.asarray(cv2.resize(blurred, None, fx=1 / rest, fy=1 / rest), np.uint8), shrinkage


def _skew(small: Grey) -> float:
    """The degrees, from -45 to 45, by which the lines are turned. Each direction of lines is a ray in the spectrum."""
    thin = cv2.morphologyEx(small, cv2.MORPH_BLACKHAT, np.ones((_WIDEST_LINE, _WIDEST_LINE), np.uint8))
    strokes = np.minimum(thin, _STRONG_CONTRAST).astype(np.float32)
    strokes -= strokes.mean()
    side = cv2.getOptimalDFTSize(max(small.shape))
    padded = np.pad(strokes, [(0, side - length) for length in small.shape])
    spectrum = cv2.magnitude(*cv2.split(cv2.dft(padded, flags=cv2.DFT_COMPLEX_OUTPUT)))
    angles = np.arange(_SKEW_STEPS // 2) * 2 * np.pi / _SKEW_STEPS
    radii = np.arange(*np.multiply(_SKEW_FREQUENCIES, side))
    x, y = (np.outer(part, radii).astype(np.float32) for part in (np.cos(angles), -np.sin(angles)))
    rays = cv2.remap(spectrum, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP).mean(axis=1)
    # A form has lines both ways, whereas text and the streaks of a scanner run one way.
    both_ways = rays.reshape(2, -1).prod(axis=0)
    degrees = float(both_ways.argmax()) * 360 / _SKEW_STEPS
    return (degrees + 45) % 90 - 45


def _level_lines(greys: NDArray[np.float32]) -> Mask:
    smooth = cv2.blur(greys, (_SMOOTHING_LENGTH, 1))
    contrast = cv2.morphologyEx(smooth, cv2.MORPH_BLACKHAT, np.ones((_WIDEST_LINE, 1), np.uint8))
    # Most of a print is somewhat darker than its sides, but only a line is darkest in the same row all along.
    is_darkest = contrast >= cv2.dilate(contrast, np.ones((5, 1), np.uint8))
    crests = ((contrast > _MIN_CONTRAST) & is_darkest).astype(np.uint8)
    thickened = cv2.dilate(crests, np.ones((LINE_THICKNESS, 1), np.uint8))
    return np.asarray(cv2.morphologyEx(thickened, cv2.MORPH_OPEN, np.ones((1, _SHORTEST_LINE), np.uint8)), np.uint8)
