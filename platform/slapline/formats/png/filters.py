"""Undoes PNG's row filters.

A filter predicts each pixel from the ones to its left, above it and above its left, so libraries go pixel by pixel.
But the pixels on a rising diagonal do not depend on each other. Here each diagonal is laid out as one run of memory,
and the processor's vector instructions take dozens of its pixels at once.
"""

import cv2
import numpy as np

from slapline.compiling import compiled
from slapline.geometry import Grey

_NONE, _SUB, _UP, _AVERAGE = range(4)
"""The filters' numbers. The fifth is Paeth's."""


def unfilter(rows: Grey) -> Grey:
    """The pixels of `rows`, each of which begins with its filter's number."""
    height, width = rows.shape[0] + 1, rows.shape[1] - 1
    # The zeros that PNG assumes above and left of the image become its first row and column.
    flat = np.zeros((height + height // width + 2) * width, np.uint8)
    framed = flat[: height * (width + 1)].reshape(height, width + 1)
    framed[1:, 1:] = rows[:, 1:]
    # Cut into rows one byte too short, every row slips one pixel further, and diagonals stand as columns.
    diagonals = np.asarray(cv2.transpose(flat.reshape(-1, width)), np.uint8)
    _undo(diagonals, rows[:, 0].copy())
    cv2.transpose(diagonals, flat.reshape(-1, width))
    return framed[1:, 1:].copy()


@compiled()
def _undo(diagonals: Grey, filters: Grey) -> None:
    """Undoes the filters in place. Pixel (x, y) is on diagonal d = x + y, at `diagonals[d % width, y + d // width]`."""
    width = diagonals.shape[0]
    for d in range(2, width + len(filters) + 1):
        top, bottom = max(1, d - width), min(len(filters), d - 1)
        here = diagonals[d % width, top + d // width :]
        last = diagonals[(d - 1) % width, top - 1 + (d - 1) // width :]
        before_last = diagonals[(d - 2) % width, top - 1 + (d - 2) // width :]
        kinds = filters[top - 1 :]
        for y in range(bottom - top + 1):
            here[y] += _prediction(kinds[y], last[y + 1], last[y], before_last[y])


@compiled(inline="always")
def _prediction(kind: int, left: np.uint8, above: np.uint8, corner: np.uint8) -> np.uint8:
    """What a filter expects of a pixel. All of it fits in bytes, of which a vector instruction takes the most."""
    # Paeth's filter takes the corner if that lies in the middle third between the other two, and else the farther one.
    low, high = min(left, above), max(left, above)
    between = min(max(corner, low), high)
    to_low, to_high = np.uint8(between - low), np.uint8(high - between)
    prediction = corner
    if to_high <= to_low >> 1:
        prediction = low
    if to_low <= to_high >> 1:
        prediction = high

    if kind == _AVERAGE:
        prediction = np.uint8((np.uint16(left) + np.uint16(above)) >> 1)
    if kind == _UP:
        prediction = above
    if kind == _SUB:
        prediction = left
    if kind == _NONE:
        prediction = np.uint8(0)
    return prediction
