"""Turning a whole slap."""

from collections.abc import Sequence

import cv2
import numpy as np

from slapline.geometry import Floats, Grey, for_opencv, mean_angle, rotation
from slapline.models.detector import Detection


def heading(detections: Sequence[Detection]) -> float:
    """The angle at which the slap points, or 0 without a detection."""
    return mean_angle([found.box.angle for found in detections], [found.score for found in detections])


def paper_grey(pixels: Grey) -> int:
    """The grey of the background, which fills most of a slap."""
    return int(np.percentile(pixels[::8, ::8], 75))


def turned(pixels: Grey, degrees: float) -> tuple[Grey, Floats]:
    """The image turned counter-clockwise on a canvas that holds all of it, and the 2x3 map onto that canvas."""
    linear, size = rotation(degrees), np.array(pixels.shape[::-1])
    canvas = np.round(np.abs(linear) @ size)
    affine = np.column_stack([linear, (canvas - linear @ size) / 2])
    image = cv2.warpAffine(pixels, for_opencv(affine), canvas.astype(int).tolist(), borderValue=(paper_grey(pixels),))
    return np.asarray(image, dtype=np.uint8), affine
