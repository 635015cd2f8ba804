"""Measures of the ridges, taken from the spectra of small tiles."""

from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Box, Grey, for_opencv

_PERIOD_TILE = 128
_PERIOD_TILES = 24
_PERIODS = (3, 45)
"""In pixels: the stripes that are looked for when the resolution is unknown."""
_COARSEST_PERIOD = 40
_TEXTURE_STEPS = (8, 4)
"""A tile's texture is measured between pixels that lie so many rows and columns apart."""
_MIN_TEXTURE = 0.15
"""As a share of the most textured tile's."""
_CLEAR_PEAK = 25
"""A tile shows stripes if its spectrum's peak is this many times the mean."""
_MIN_CLEAR_TILES = 3

_STRETCH_TILE = 64
_STRETCH_PERIODS = (3.5, 20)
"""In pixels, once the hand has an adult's size at 500 ppi."""
_STRETCH_PLACES = [(across, down) for across in (-0.25, 0, 0.25) for down in (-0.3, -0.15, 0, 0.15)]
"""In widths and heights from a box's centre. Nearer the crease, ridges are coarser on every finger."""
_CLEAR_STRETCH_PEAK = 40
_MIN_STRETCH_TILES = 6


def ridge_period(pixels: Grey, skin: Sequence[Box] = ()) -> float | None:
    """The distance from ridge to ridge in pixels, or None if too few tiles show stripes.

    Bold printing has stripes too, so where `skin` is known only tiles on it count.
    """
    tiles = _most_textured_tiles(pixels, skin)
    if not len(tiles):
        return None
    frequency = np.hypot(*_frequencies(_PERIOD_TILE))
    periods = []
    for spectrum in _spectra(tiles, _PERIODS):
        power = cv2.blur(spectrum, (3, 3))
        peak = frequency.flat[power.argmax()]
        if power.max() > _CLEAR_PEAK * power.mean() and peak > 1 / _COARSEST_PERIOD:
            periods.append(1 / peak)
    return float(np.median(periods)) if len(periods) >= _MIN_CLEAR_TILES else None


def ridge_stretch(pixels: Grey, boxes: Sequence[Box], hand_size: float) -> float | None:
    """The ridge period along the fingers over that across them, or None if too few tiles show stripes.

    It is about 1 in a true image. `hand_size` is in the image's own pixels.
    """
    tiles = np.array([tile for box in boxes for tile in _upright_tiles(pixels, box, hand_size)])
    spectra = _spectra(tiles, _STRETCH_PERIODS)
    clear = spectra[spectra.max(axis=(1, 2)) > _CLEAR_STRETCH_PEAK * spectra.mean(axis=(1, 2))]
    if len(clear) < _MIN_STRETCH_TILES:
        return None
    # Squaring the power leaves little but each tile's peak.
    weights = np.square(clear / clear.max(axis=(1, 2), keepdims=True))
    across, along = ((weights * f**2).sum(axis=(1, 2)) / weights.sum(axis=(1, 2)) for f in _frequencies(_STRETCH_TILE))
    # From -1 where a tile's ridges lie across the finger to 1 where they run along it. Stretching makes the
    # frequency depend on that.
    direction = (across - along) / (across + along)
    slope, _ = np.polyfit(direction, np.log(across + along), 1)
    return float(np.exp(slope))


def _most_textured_tiles(pixels: Grey, skin: Sequence[Box]) -> Grey:
    rows, columns = np.array(pixels.shape) // _PERIOD_TILE
    whole_tiles = pixels[: rows * _PERIOD_TILE, : columns * _PERIOD_TILE]
    tiles = whole_tiles.reshape(rows, _PERIOD_TILE, columns, _PERIOD_TILE).swapaxes(1, 2)
    if not tiles.size:
        return np.empty((0, _PERIOD_TILE, _PERIOD_TILE), np.uint8)
    # The median step between nearby pixels is large on ridges, and small on printing, which is mostly flat.
    down, across = _TEXTURE_STEPS
    samples = tiles[:, :, ::down, ::across].astype(np.int16)
    steps = np.abs(np.diff(samples, axis=2)[..., 1:]) + np.abs(np.diff(samples, axis=3)[:, :, 1:])
    texture = np.median(steps.reshape(rows * columns, -1), axis=1)
    if skin:
        places = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=2).reshape(-1, 2)
        centres = (places + 0.5) * _PERIOD_TILE
        in_each_box = [(np.abs(box.to_upright(centres)) < box.size / 2).all(axis=1) for box in skin]
        texture *= np.any(in_each_box, axis=0)
    best = np.argsort(-texture)[:_PERIOD_TILES]
    chosen = best[texture[best] > _MIN_TEXTURE * texture.max()]
    return np.asarray(tiles[np.divmod(chosen, columns)])


def _upright_tiles(pixels: Grey, box: Box, hand_size: float) -> list[Grey]:
    """The tiles at `_STRETCH_PLACES` of a fingertip, with the hand at an adult's size."""
    centres = np.array(_STRETCH_PLACES) * box.size
    corners = np.round((centres - centres.min(axis=0)) / hand_size).astype(int)
    columns, rows = (corners.max(axis=0) + _STRETCH_TILE).tolist()
    middle = box.to_image((centres.min(axis=0) + centres.max(axis=0)) / 2)
    window = Box.at(middle, (columns * hand_size, rows * hand_size), box.angle)
    to_image = for_opencv(window.upright_map(columns, rows))
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warped = cv2.warpAffine(pixels, to_image, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    upright = np.asarray(warped, np.uint8)
    return [upright[y : y + _STRETCH_TILE, x : x + _STRETCH_TILE] for x, y in corners.tolist()]


@cache
def _frequencies(side: int) -> tuple[NDArray[np.float32], ...]:
    """Cycles a pixel across and down, for each cell of a tile's spectrum."""
    return tuple(np.meshgrid(np.fft.rfftfreq(side).astype(np.float32), np.fft.fftfreq(side).astype(np.float32)))


def _spectra(tiles: Grey, periods: tuple[float, float]) -> NDArray[np.float32]:
    """The power spectrum of each square tile, within this range of periods."""
    side = tiles.shape[1]
    greys = tiles.astype(np.float32)
    greys -= greys.mean(axis=(1, 2), keepdims=True)
    greys *= cv2.createHanningWindow((side, side), cv2.CV_32F)
    waves = np.array([cv2.dft(tile, flags=cv2.DFT_COMPLEX_OUTPUT)[:, : side // 2 + 1] for tile in greys])
    power = np.square(waves[..., 0]) + np.square(waves[..., 1])
    frequency = np.hypot(*_frequencies(side))
    in_range = (frequency > 1 / periods[1]) & (frequency < 1 / periods[0])
    # Weighting by frequency sets aside the slow changes of pressure.
    return np.asarray(power * (frequency * in_range), dtype=np.float32)
