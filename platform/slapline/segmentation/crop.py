"""An upright picture of each finger, at the source's resolution."""

from collections.abc import Sequence

import cv2
import numpy as np

from slapline.cutting.upright import cut_out
from slapline.fingers import Finger
from slapline.geometry import WHITE, Box, Floats, Grey

_MASK_STEP = 6
"""Whose a pixel is, is worked out for one in so many each way, and interpolated between them."""
_RIM = 0.95
"""The `_distance` from a finger at which the rim of its crop begins."""


def positive(pixels: Grey, negative: bool) -> Grey:
    """The image with dark ridges on a light ground. `negative` is the result's field of that name."""
    return np.bitwise_not(pixels) if negative else pixels


def crop_fingers(pixels: Grey, fingers: Sequence[Finger]) -> list[Grey]:
    """A crop for each finger. It is white where its box overhangs the image, and where a neighbour reaches in."""
    return [_crop(pixels, finger.box, [f.box for f in fingers if f is not finger]) for finger in fingers]


def _crop(pixels: Grey, box: Box, neighbours: Sequence[Box]) -> Grey:
    crop = cut_out(pixels, box)
    size = crop.shape[::-1]
    if near := [other for other in neighbours if _may_reach(other, box)]:
        x, y = (((np.arange(count) + 0.5) / count - 0.5) for count in np.array(size) // _MASK_STEP + 1)
        points = box.to_image(np.stack(np.meshgrid(x, y), axis=2) * size)
        own = _distance(box, points)
        claim = np.max([_claim(other, points, own) for other in near], axis=0).astype(np.float32)
        crop[cv2.resize(claim, size) > 0] = WHITE
    return crop


def _may_reach(neighbour: Box, box: Box) -> bool:
    """Whether the neighbour, or its lower joints, may lie within the box."""
    centre = neighbour.to_upright(box.centre)
    left, _, right, bottom = Box.at(centre, (box.width, box.height), box.angle - neighbour.angle).bounds()
    return left < neighbour.width / 2 and right > -neighbour.width / 2 and bottom > -neighbour.height / 2


def _claim(neighbour: Box, points: Floats, own: Floats) -> Floats:
    """The neighbour's claim on each point, which is positive where the point is the neighbour's.

    `own` is each point's `_distance` from this finger. Lower joints have no box, so they claim only the crop's rim.
    """
    theirs = _distance(neighbour, points)
    below_crease = neighbour.to_upright(points)[..., 1] > neighbour.height / 2
    return np.minimum(np.minimum(own, 1) - theirs, own - np.where(below_crease, _RIM, 0))


def _distance(box: Box, points: Floats) -> Floats:
    """Each point's distance from the middle of a finger, which is 1 on its outline.

    That finger has the box's width, a round tip, and narrower joints below without end.
    """
    x, y = np.moveaxis(box.to_upright(points) / (box.size / 2), -1, 0)
    return np.asarray(np.cbrt(np.abs(x * x * x) + np.maximum(-y * y * y, np.minimum(y * y * y, 1) / 2)))
