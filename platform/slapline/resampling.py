"""Resizing and turning whole images."""

import cv2
import numpy as np

from slapline.geometry import Floats, Grey, for_opencv, rotation
from slapline.slaps import STANDARD_PPI, Slap


def scale_of(slap: Slap) -> float:
    """The slap's pixels to one pixel at 500 ppi. It is 1 if the slap has no resolution."""
    return (slap.ppi or STANDARD_PPI) / STANDARD_PPI


def resized(pixels: Grey, factor: float) -> Grey:
    """The image with both sides multiplied by `factor`. A side never shrinks to nothing."""
    if factor == 1:
        return pixels
    shortfalls = [max(0, round(1 / factor) - side) for side in pixels.shape]
    if any(shortfalls):
        pixels = np.pad(pixels, [(0, shortfall) for shortfall in shortfalls], mode="edge")
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=method), dtype=np.uint8)


def resized_quickly(pixels: Grey, factor: float) -> Grey:
    """Like `resized`, for an image that only a model sees. OpenCV averages areas quickly only when it halves them."""
    while factor <= 0.5:
        pixels, factor = resized(pixels, 0.5), 2 * factor
    if factor >= 1 or min(pixels.shape) == 1:
        return resized(pixels, factor)
    return np.asarray(cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_LINEAR), dtype=np.uint8)


def at_standard_ppi(pixels: Grey, ppi: float) -> Grey:
    """An image of this resolution, resized to 500 ppi."""
    return resized(pixels, STANDARD_PPI / ppi)


def paper_grey(pixels: Grey) -> int:
    """The grey of the background, which fills most of a slap."""
    return int(np.percentile(pixels[::8, ::8], 75))


def turning_map(shape: tuple[int, ...], degrees: float) -> tuple[Floats, Floats]:
    """The 2x3 map by which `turned` turns an image of this shape, and the width and height of its canvas."""
    linear, size = rotation(degrees), np.array(shape[::-1])
    canvas = np.round(np.abs(linear) @ size)
    return np.column_stack([linear, (canvas - linear @ size) / 2]), canvas


def turned(pixels: Grey, degrees: float) -> tuple[Grey, Floats]:
    """The image turned counter-clockwise on a canvas that holds all of it, and the 2x3 map onto that canvas."""
    affine, canvas = turning_map(pixels.shape, degrees)
    image = cv2.warpAffine(pixels, for_opencv(affine), canvas.astype(int).tolist(), borderValue=(paper_grey(pixels),))
    return np.asarray(image, dtype=np.uint8), affine
