"""Where the finger lies in its image, and how far apart its ridges are. All sizes are pixels at 500 ppi."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Floats, Grey
from slapline.matching.descriptors import CELL, even_contrast

LARGEST_SIDE = 1024
"""A rolled print is at most 800 by 750, so nothing of one finger lies beyond."""

_TEXTURE_GAIN = 8
"""Faint ridges would be rounded away without it. It also caps what black ink can outweigh."""
_LEAST_TEXTURE = 0.08
"""A cell with less than this share of the finger's strongest texture is bare paper."""
_THIN_MARK, _THICK_MARK = 3, 5
"""Cells. A card's rules are narrower than the first, and most printing and handwriting than the second."""
_PAPER_SHARE = 0.25
"""At least this share of the cells is taken for bare paper."""
_SPECTRUM_SIDE = 192
_PEAK_WIDTH = 0.25


@dataclass(frozen=True, slots=True, eq=False)
class Skin:
    """The part of an image that is worth describing."""

    pixels: Grey
    origin: tuple[int, int]
    """Its left and top in the image."""
    spectrum: Floats
    """The power at each number of cycles across a tile in the middle of the finger."""

    def period(self, shortest: float, longest: float) -> float:
        """Pixels from ridge to ridge: the middle of the spectrum's highest peak between two periods."""
        cycles = np.arange(int(_SPECTRUM_SIDE / longest), int(_SPECTRUM_SIDE / shortest))
        peak = cycles[self.spectrum[cycles].argmax()]
        near_peak = cycles[np.abs(np.log(cycles / peak)) < _PEAK_WIDTH]
        return _SPECTRUM_SIDE / float(np.average(near_peak, weights=self.spectrum[near_peak] + 1e-6))


def find_skin(pixels: Grey) -> Skin | None:
    """None if the image is blank, or shows only thin lines."""
    if min(pixels.shape) < CELL:
        return None
    texture = _texture(pixels)
    finger = _without_marks(texture, _THICK_MARK)
    textured = _without_marks(texture, _THIN_MARK) > _LEAST_TEXTURE * finger.max()
    if not textured.any():
        return None
    x, y = _centre(finger)
    column, row, columns, rows = cv2.boundingRect(cv2.dilate(textured.astype(np.uint8), np.ones((3, 3), np.uint8)))
    reach = LARGEST_SIDE // 2
    left, right = max(column * CELL, x - reach), min((column + columns) * CELL, x + reach)
    top, bottom = max(row * CELL, y - reach), min((row + rows) * CELL, y + reach)
    if left >= right or top >= bottom:
        return None
    return Skin(pixels[top:bottom, left:right], (left, top), _ring_spectrum(pixels, (x, y)))


def _texture(pixels: Grey) -> Grey:
    """For each whole cell, how far its greys vary."""
    rows, columns = pixels.shape[0] // CELL, pixels.shape[1] // CELL
    pixels = pixels[: rows * CELL, : columns * CELL]
    detail = cv2.convertScaleAbs(cv2.absdiff(pixels, cv2.blur(pixels, (5, 5))), alpha=_TEXTURE_GAIN)
    return np.asarray(cv2.resize(detail, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8)


def _without_marks(texture: Grey, width: int) -> Grey:
    """The texture less whatever is narrower than `width` cells."""
    square = np.ones((width, width), np.uint8)
    opened = cv2.morphologyEx(texture, cv2.MORPH_OPEN, square, borderType=cv2.BORDER_CONSTANT, borderValue=(0,))
    return np.asarray(opened, np.uint8)


def _centre(texture: Grey) -> tuple[int, int]:
    """The x and y of the middle of the texture that stands out from the paper's own."""
    paper = np.sort(texture, axis=None, kind="stable")[int(texture.size * _PAPER_SHARE)]
    above_paper = np.maximum(texture - np.float32(paper), 0)
    moments = cv2.moments(above_paper**3 + 1e-6)
    column, row = moments["m10"] / moments["m00"], moments["m01"] / moments["m00"]
    return int(CELL * (column + 0.5)), int(CELL * (row + 0.5))


def _ring_spectrum(pixels: Grey, centre: tuple[int, int]) -> Floats:
    """The power at each number of cycles across a tile around `centre`. A child's fingertip fills no more than one."""
    window, rings = _spectrum_tables()
    tile = np.asarray(cv2.getRectSubPix(pixels, window.shape, centre, patchType=cv2.CV_32F), np.float32)
    spectrum = cv2.dft(even_contrast(tile, 15, 15) * window, flags=cv2.DFT_COMPLEX_OUTPUT)[: len(rings)]
    power = np.bincount(rings.ravel(), (spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2).ravel())
    # Weighting by frequency sets aside the slow changes of pressure.
    return np.asarray(np.convolve(power, [1, 2, 3, 2, 1], "same") * np.arange(len(power)), np.float64)


@cache
def _spectrum_tables() -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """A tile's window, and the ring of each frequency in the upper half of its spectrum."""
    taper = np.sqrt(np.hanning(_SPECTRUM_SIDE))
    cycles = np.fft.fftfreq(_SPECTRUM_SIDE, 1 / _SPECTRUM_SIDE)
    rings = np.hypot(cycles[: _SPECTRUM_SIDE // 2, None], cycles).round()
    return np.outer(taper, taper).astype(np.float32), rings.astype(np.intp)
