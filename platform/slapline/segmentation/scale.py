"""Bringing a slap to 500 ppi, and telling its resolution from its ridges."""

import math
from collections.abc import Sequence
from statistics import fmean

import cv2
import numpy as np

from slapline.fingers import Hand
from slapline.geometry import Box, Grey
from slapline.slaps import STANDARD_PPI, Slap

SCANNER_PPIS = (500, 1000)

_USUAL_PERIOD = 8.9
"""Pixels from ridge to ridge at 500 ppi."""
_UNLIKELINESS: dict[float, float] = {500: 0.2, 1000: 0.2, 250: 1.0, 2000: 0.4}
"""Of a resolution that the file does not give, on the scale of the logarithm of the period's misfit."""

_TILE, _TILES = 128, 24


def at_standard_ppi(pixels: Grey, ppi: float) -> Grey:
    if ppi == STANDARD_PPI:
        return pixels
    factor = STANDARD_PPI / ppi
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method), dtype=np.uint8)


def hand_size(hand: Hand, boxes: Sequence[Box]) -> float:
    """1 for an average adult's fingertips at 500 ppi."""
    return fmean(box.width for box in boxes) / (330 if hand is Hand.THUMBS else 265)


def resolution_of(slap: Slap) -> float:
    """The slap's own resolution, or else the one that its ridges suggest."""
    return slap.ppi or suggested_ppi(slap.pixels, STANDARD_PPI)


def suggested_ppi(pixels: Grey, assumed: float, size: float | None = None, skin: Sequence[Box] = ()) -> float:
    """`assumed`, unless another resolution fits clearly better. `size` is the `hand_size` in these pixels."""
    period = ridge_period(pixels, skin)
    # Stripes far too coarse for the fingers are wrinkles, flakes or handwriting on a print with no clear ridges.
    if period is None or (size and period > 2.1 * _USUAL_PERIOD * size):
        return assumed
    # Image editors write resolutions of their own, such as 300, over a scanner's.
    costs = {**_UNLIKELINESS, assumed: 0 if assumed in SCANNER_PPIS else 0.15}
    clues = [(period / _USUAL_PERIOD, 1.0), *([(size, 0.7)] if size else [])]
    return min(
        costs, key=lambda ppi: costs[ppi] + sum(w * abs(math.log(clue * STANDARD_PPI / ppi)) for clue, w in clues)
    )


def ridge_period(pixels: Grey, skin: Sequence[Box] = ()) -> float | None:
    """In pixels: the median over the most textured tiles. None if too few of them show stripes.

    Bold printing has stripes too, so where `skin` is known only tiles on it count.
    """
    rows, columns = np.array(pixels.shape) // _TILE
    tiles = pixels[: rows * _TILE, : columns * _TILE].reshape(rows, _TILE, columns, _TILE).swapaxes(1, 2)
    if not tiles.size:
        return None
    # The median step between nearby pixels is large on ridges, and small on printing, which is mostly flat.
    samples = tiles[:, :, ::8, ::4].astype(np.int16)
    steps = np.abs(np.diff(samples, axis=2)[..., 1:]) + np.abs(np.diff(samples, axis=3)[:, :, 1:])
    texture = np.median(steps.reshape(rows * columns, -1), axis=1)
    if skin:
        centres = (np.argwhere(np.ones((rows, columns)))[:, ::-1] + 0.5) * _TILE
        texture *= np.any([(np.abs(box.to_upright(centres)) < box.size / 2).all(axis=1) for box in skin], axis=0)
    chosen = [index for index in np.argsort(-texture)[:_TILES] if texture[index] > 0.15 * texture.max()]
    window = cv2.createHanningWindow((_TILE, _TILE), cv2.CV_32F)
    frequency = np.hypot(*np.meshgrid(np.fft.rfftfreq(_TILE), np.fft.fftfreq(_TILE))).astype(np.float32)
    periods = []
    for index in chosen:
        tile = tiles[divmod(index, columns)].astype(np.float32)
        power = np.abs(np.fft.rfft2((tile - tile.mean()) * window)) ** 2
        # Weighting by frequency sets aside the slow changes of pressure.
        power = cv2.blur(power * frequency * ((frequency > 1 / 45) & (frequency < 1 / 3)), (3, 3))
        peak = frequency.flat[power.argmax()]
        if power.max() > 25 * power.mean() and peak > 1 / 40:
            periods.append(1 / peak)
    return float(np.median(periods)) if len(periods) >= 3 else None
