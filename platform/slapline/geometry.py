"""The rotated box, in the one convention that all of Slapline uses.

Coordinates are pixels of the image as displayed: x to the right, y down, and the image spans (0, 0) to
(width, height), so the first pixel's centre is (0.5, 0.5). A box may overhang the image.

        0 +--tip--+ 1      `height` runs along the finger.
          |   ^   |        `angle` is in degrees, counter-clockwise on screen, in (-180, 180],
          |   c   |        and 0 when the tip points up.
          |       |        The digits give the order of `corners`.
        3 +-crease+ 2
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Grey = NDArray[np.uint8]
"""An image of shape (height, width), with dark ridges on light ground."""

Floats = NDArray[np.float64]

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def wrap(degrees: float) -> float:
    """The same direction, in (-180, 180]."""
    return 180 - (180 - degrees) % 360


def rotation(degrees: float) -> Floats:
    """The 2x2 matrix that turns a column vector counter-clockwise on screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, sin], [-sin, cos]])


def for_opencv(affine: Floats) -> Floats:
    """The same 2x3 map for `cv2.warpAffine`, whose first pixel's centre is (0, 0)."""
    shifted = affine.copy()
    shifted[:, 2] += affine[:, :2].sum(axis=1) / 2 - 0.5
    return shifted


@dataclass(frozen=True, slots=True)
class Box:
    cx: float
    cy: float
    width: float
    height: float
    angle: float

    @classmethod
    def from_corners(cls, corners: ArrayLike) -> Self:
        """The box nearest to four points in the order of `corners`."""
        points = np.asarray(corners, dtype=np.float64).reshape(4, 2)
        across = (points[1] + points[2] - points[0] - points[3]) / 2
        up = (points[0] + points[1] - points[2] - points[3]) / 2
        cx, cy = points.mean(axis=0).tolist()
        return cls(cx, cy, math.hypot(*across), math.hypot(*up), wrap(math.degrees(math.atan2(-up[0], -up[1]))))

    @property
    def centre(self) -> Floats:
        return np.array([self.cx, self.cy])

    def corners(self) -> Floats:
        """Shape (4, 2): the tip's left and right, then the crease's right and left."""
        return self.to_image(_UNIT_CORNERS * (self.width, self.height))

    def to_image(self, points: ArrayLike) -> Floats:
        """Image coordinates of points given in the upright finger's frame, whose origin is the centre."""
        return np.asarray(np.asarray(points) @ rotation(self.angle).T + self.centre, dtype=np.float64)

    def to_upright(self, points: ArrayLike) -> Floats:
        """The inverse of `to_image`."""
        return (np.asarray(points, dtype=np.float64) - self.centre) @ rotation(self.angle)

    def scaled(self, factor: float) -> "Box":
        """The box in an image resized by `factor`."""
        return Box(self.cx * factor, self.cy * factor, self.width * factor, self.height * factor, self.angle)

    def mapped(self, affine: Floats) -> "Box":
        """The box after a 2x3 map that turns, scales, shifts or mirrors the image."""
        return Box.from_corners(self.corners() @ affine[:, :2].T + affine[:, 2])

    def side_errors(self, truth: "Box") -> Floats:
        """Shape (4, 2): how far both ends of the top, right, bottom and left side lie outside (+) `truth`'s."""
        x, y = truth.to_upright(self.corners()).T
        half_width, half_height = truth.width / 2, truth.height / 2
        return np.array([-y[:2] - half_height, x[1:3] - half_width, y[2:] - half_height, -x[[3, 0]] - half_width])
