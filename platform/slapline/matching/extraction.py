"""From the image of one finger to its template."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Floats, Grey
from slapline.matching.descriptors import CELL, LENGTH, even_contrast, network_input
from slapline.matching.template import CELL_RECORD, Template
from slapline.models.backends import on_cpu
from slapline.models.bundle import Bundle
from slapline.resampling import resized
from slapline.slaps import STANDARD_PPI

KIND = "matcher"
BUNDLED = Path(__file__).with_name("matcher.zip")

_LEAST_CLARITY = 0.12
_SURROUNDINGS = 1.3
"""The deviation, in cells, of the surroundings from which a descriptor is set apart."""
_LARGEST_SIDE = 1024
"""Pixels at 500 ppi. A rolled print is at most 800 by 750, so nothing of one finger lies beyond."""
_LEAST_TEXTURE = 0.1
"""A cell with less than this share of the print's strongest texture is bare paper."""
_SPECTRUM_SIDE = 192
_PEAK_WIDTH = 0.25
_ANY_PERIOD = (2.9, 26.0)
_CHILDS_PERIOD = (3.2, 6.0)
_ILLEGIBLE = 0.4
"""The clarity below which another size is worth trying."""
_FINEST_PERIOD = 7.3
"""Pixels from ridge to ridge at 500 ppi. Finer ridges are a child's, and are enlarged to this."""
_COARSEST_PERIOD = 13.5
"""No finger has coarser ridges, so the image has twice the resolution that was assumed."""
_SLIGHT_ZOOM = 1.2
"""A greater change of size is kept only if the network finds the ridges clearer for it."""


class Extractor:
    """A trained network, which makes templates on one core."""

    def __init__(self, bundle: Bundle) -> None:
        self.name = bundle.name
        self._network = on_cpu(bundle, KIND)

    def template(self, pixels: Grey, ppi: float = STANDARD_PPI) -> Template:
        """`pixels` show one finger at any angle, with dark ridges. An image with no ridges gives an empty template."""
        zoom = STANDARD_PPI / ppi
        standard = resized(pixels, zoom)
        texture = _texture(standard)
        if not texture.any():
            return Template(self.name, np.empty(0, CELL_RECORD), (0, 0), 1 / zoom)
        centre = _centre(texture)
        left, top, right, bottom = _textured_area(texture, centre)
        skin, origin = standard[top:bottom, left:right], (left / zoom, top / zoom)
        spectrum = _ring_spectrum(standard, centre)

        def described(correction: float) -> Template:
            return self._described(resized(skin, correction), origin, zoom * correction)

        correction = _size_correction(_period(spectrum, _ANY_PERIOD))
        estimated = best = described(correction)
        if not 1 / _SLIGHT_ZOOM < correction < _SLIGHT_ZOOM:
            best = max(estimated, described(1), key=_best_clarity)
        if correction < _SLIGHT_ZOOM and (best is not estimated or _best_clarity(best) < _ILLEGIBLE):
            # Wrinkles, flakes or handwriting can outweigh a child's fine ridges in the spectrum.
            best = max(best, described(_size_correction(_period(spectrum, _CHILDS_PERIOD))), key=_best_clarity)
        return best

    def _described(self, skin: Grey, origin: tuple[float, float], zoom: float) -> Template:
        skin = skin[:_LARGEST_SIDE, :_LARGEST_SIDE]
        whole_cells = cv2.copyMakeBorder(skin, 0, -skin.shape[0] % CELL, 0, -skin.shape[1] % CELL, cv2.BORDER_REPLICATE)
        ((output,),) = self._network(network_input(np.asarray(whole_cells, np.uint8))[None, None])
        clarity = (1 + np.tanh(output[-1] / 2)) / 2
        rows, columns = np.nonzero(clarity > _LEAST_CLARITY)
        cells = output[:, rows, columns].T
        descriptors = _sharpened(output[:LENGTH], clarity)[rows, columns]
        records = np.empty(len(cells), CELL_RECORD)
        records["column"], records["row"] = columns, rows
        records["clarity"] = np.round(255 * clarity[rows, columns])
        records["flow"] = np.round(np.arctan2(cells[:, LENGTH + 1], cells[:, LENGTH]) * 128 / np.pi) % 256
        records["descriptor"] = np.round(descriptors * (127 / np.abs(descriptors).max(axis=1, keepdims=True)))
        return Template(self.name, records, origin, 1 / zoom)


def _sharpened(channels: NDArray[np.float32], clarity: NDArray[np.float32]) -> NDArray[np.float32]:
    """Descriptors of shape (rows, columns, LENGTH), less what they share with their surroundings.

    Training leaves some of the ridges' flow in them, which is fair evidence for one cell but not for hundreds.
    """
    descriptors = np.ascontiguousarray((channels / (np.linalg.norm(channels, axis=0) + 1e-6)).transpose(1, 2, 0))
    shared = cv2.GaussianBlur(descriptors * clarity[..., None], (5, 5), _SURROUNDINGS)
    weight = cv2.GaussianBlur(clarity, (5, 5), _SURROUNDINGS) + 1e-3
    return np.asarray(descriptors - shared / weight[..., None], np.float32)


@cache
def bundled_extractor() -> Extractor:
    return Extractor(Bundle.read(BUNDLED))


def _ring_spectrum(pixels: Grey, centre: tuple[int, int]) -> Floats:
    """The power at each number of cycles across a tile around `centre`. A child's fingertip fills no more than one."""
    window, rings = _spectrum_tables()
    tile = np.asarray(cv2.getRectSubPix(pixels, window.shape, centre, patchType=cv2.CV_32F), np.float32)
    spectrum = cv2.dft(even_contrast(tile, 15, 15) * window, flags=cv2.DFT_COMPLEX_OUTPUT)[: len(rings)]
    power = np.bincount(rings.ravel(), (spectrum[..., 0] ** 2 + spectrum[..., 1] ** 2).ravel())
    # Weighting by frequency sets aside the slow changes of pressure.
    return np.asarray(np.convolve(power, [1, 2, 3, 2, 1], "same") * np.arange(len(power)), np.float64)


def _period(spectrum: Floats, between: tuple[float, float]) -> float:
    """Pixels from ridge to ridge: the middle of the spectrum's highest peak between two periods."""
    shortest, longest = between
    cycles = np.arange(int(_SPECTRUM_SIDE / longest), int(_SPECTRUM_SIDE / shortest))
    peak = cycles[spectrum[cycles].argmax()]
    near_peak = cycles[np.abs(np.log(cycles / peak)) < _PEAK_WIDTH]
    return _SPECTRUM_SIDE / float(np.average(near_peak, weights=spectrum[near_peak] + 1e-6))


@cache
def _spectrum_tables() -> tuple[NDArray[np.float32], NDArray[np.intp]]:
    """A tile's window, and the ring of each frequency in the upper half of its spectrum."""
    taper = np.sqrt(np.hanning(_SPECTRUM_SIDE))
    cycles = np.fft.fftfreq(_SPECTRUM_SIDE, 1 / _SPECTRUM_SIDE)
    rings = np.hypot(cycles[: _SPECTRUM_SIDE // 2, None], cycles).round()
    return np.outer(taper, taper).astype(np.float32), rings.astype(np.intp)


def _size_correction(period: float) -> float:
    if period > _COARSEST_PERIOD:
        return 0.5
    return max(_FINEST_PERIOD / period, 1)


def _best_clarity(template: Template) -> float:
    """The mean over the clearer half of the cells, which does not depend on the print's size."""
    clarity = np.sort(template.records["clarity"]) / 255
    return float(clarity[len(clarity) // 2 :].mean()) if len(clarity) else 0


def _texture(pixels: Grey) -> NDArray[np.float32]:
    """For each whole cell, how far its greys vary. 0 on bare paper."""
    rows, columns = pixels.shape[0] // CELL, pixels.shape[1] // CELL
    if not (rows and columns):
        return np.zeros((1, 1), np.float32)
    pixels = pixels[: rows * CELL, : columns * CELL]
    detail = cv2.absdiff(pixels, cv2.blur(pixels, (7, 7)))
    texture = np.asarray(cv2.resize(detail, (columns, rows), interpolation=cv2.INTER_AREA), np.float32)
    texture[texture < _LEAST_TEXTURE * cv2.medianBlur(texture, 5).max()] = 0
    return texture


def _centre(texture: NDArray[np.float32]) -> tuple[int, int]:
    rows, columns = np.indices(texture.shape) + 0.5
    # The median passes over rules and strokes of writing, which are thin.
    weights = np.square(cv2.medianBlur(texture, 5)) + 1e-3 * texture
    return int(CELL * np.average(columns, weights=weights)), int(CELL * np.average(rows, weights=weights))


def _textured_area(texture: NDArray[np.float32], centre: tuple[int, int]) -> tuple[int, int, int, int]:
    """The left, top, right and bottom, in pixels, of the part of the image that is worth describing."""
    column, row, columns, rows = cv2.boundingRect((texture > 0).astype(np.uint8))
    (x, y), reach = centre, _LARGEST_SIDE // 2
    left, top = max(column * CELL, x - reach), max(row * CELL, y - reach)
    return left, top, min((column + columns) * CELL, x + reach), min((row + rows) * CELL, y + reach)
