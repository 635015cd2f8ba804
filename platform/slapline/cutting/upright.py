"""Cuts a rotated box out of an image.

A rotation equals three shears: across, down and across again. A shear only slides each line along itself, which is
several times quicker than OpenCV's cubic warp, and about as exact.
"""

import math

import cv2
import numpy as np

from slapline.geometry import WHITE, Box, Floats, Grey

_MARGIN = 4
"""The pixels beyond a line's ends that its interpolation reads."""


def cut_out(pixels: Grey, box: Box) -> Grey:
    """An upright picture of the box, at the image's resolution. It is white where the box overhangs the image."""
    width, height = max(1, round(box.width)), max(1, round(box.height))
    quarter_turns = round(box.angle / 90)
    if quarter_turns % 2:
        width, height = height, width
    sheared = _sheared(pixels, box.cx, box.cy, width, height, math.radians(box.angle - 90 * quarter_turns))
    return np.ascontiguousarray(np.rot90(sheared, -quarter_turns))


def _sheared(pixels: Grey, cx: float, cy: float, width: int, height: int, angle: float) -> Grey:
    """The picture of a box that is turned by at most 45 degrees. `angle` is in radians."""
    from slapline.cutting.lines import slide  # It imports Numba, which most users of this module need not wait for.

    across, down = math.tan(angle / 2), -math.sin(angle)
    margin = math.ceil(abs(across) * height / 2) + _MARGIN
    wide = width + 2 * margin
    reach = (height + abs(down) * wide) / 2 + _MARGIN
    top, bottom = max(0, math.floor(cy - reach)), min(len(pixels), math.ceil(cy + reach))
    if top >= bottom:
        return np.full((height, width), WHITE, np.uint8)

    rows = np.ascontiguousarray(pixels[top:bottom])
    rows = slide(rows, cx - wide / 2 + across * _distances(bottom - top, cy - top), wide)
    columns = slide(_transposed(rows), cy - top - height / 2 + down * _distances(wide, wide / 2), height)
    return slide(_transposed(columns), margin + across * _distances(height, height / 2), width)


def _distances(lines: int, centre: float) -> Floats:
    """How far the middle of each line lies from `centre`."""
    return np.arange(lines, dtype=np.float64) + (0.5 - centre)


def _transposed(pixels: Grey) -> Grey:
    return np.asarray(cv2.transpose(pixels), np.uint8)
