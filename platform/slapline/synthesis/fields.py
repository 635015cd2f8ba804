"""Random fields: the smooth unevenness and the fine grain that everything else is textured with."""

from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Field = NDArray[np.float32]

_GRAIN_SIDE = 1024


def as_field(array: object) -> Field:
    return np.asarray(array, dtype=np.float32)


def smooth(rng: Generator, shape: tuple[int, ...], cell: float) -> Field:
    """About standard normal, with features of `cell` pixels."""
    coarse = rng.standard_normal((int(shape[0] / cell) + 2, int(shape[1] / cell) + 2), dtype=np.float32)
    return as_field(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))


def grain(rng: Generator, shape: tuple[int, ...], cell: float) -> Field:
    """Like `smooth` for cells of a few pixels, cut from a stock because drawing them would dominate a slap's time."""
    stock = _grain_stock(max(2, round(cell * 2)))
    if max(shape) > _GRAIN_SIDE:
        stock = np.tile(stock, (shape[0] // _GRAIN_SIDE + 1, shape[1] // _GRAIN_SIDE + 1))
    top, left = rng.integers(np.subtract(stock.shape, shape) + 1)
    return stock[top : top + shape[0], left : left + shape[1]]


@cache
def _grain_stock(half_pixels: int) -> Field:
    return smooth(np.random.default_rng(half_pixels), (_GRAIN_SIDE, _GRAIN_SIDE), half_pixels / 2)


def spot(shape: tuple[int, ...], x: float, y: float, x_radius: float, y_radius: float) -> Field:
    """A soft patch that is 1 at (x, y)."""
    rows, columns = np.arange(shape[0], dtype=np.float32), np.arange(shape[1], dtype=np.float32)
    return as_field(np.outer(np.exp(-(((rows - y) / y_radius) ** 2)), np.exp(-(((columns - x) / x_radius) ** 2))))
