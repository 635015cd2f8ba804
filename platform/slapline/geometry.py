"""The rotated box, in the one convention that all of Slapline uses.

Coordinates are pixels of the image as displayed: x to the right, y down, and the image spans (0, 0) to
(width, height), so the first pixel's centre is (0.5, 0.5). A box may overhang the image.

        0 +--tip--+ 1      `height` runs along the finger.
          |   ^   |        `angle` is in degrees, counter-clockwise on screen, in (-180, 180],
          |   c   |        and 0 when the tip points up.
          |       |        The digits give the order of `corners`.
        3 +-crease+ 2
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Grey = NDArray[np.uint8]
"""An image of shape (height, width), with dark ridges on light ground."""

WHITE = 255

Floats = NDArray[np.float64]

TOLERANCE = ((64, 64), (32, 64), (64, 128), (32, 64))
"""How far the top, right, bottom and left side may lie inside and outside the true one, in pixels at 500 ppi.

The limits inside are SlapSeg II's.
"""
MAX_ANGLE_ERROR = 20

_UNIT_CORNERS = np.array([[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]])


def wrap(degrees: float) -> float:
    """The same direction, in (-180, 180]."""
    return 180 - (180 - degrees) % 360


def mean_angle(degrees: Sequence[float], weights: Sequence[float] = ()) -> float:
    """The mean of directions, or 0 if there are none. Without weights, all count alike."""
    pairs = zip(degrees, weights or [1.0] * len(degrees), strict=True)
    total = sum(cmath.rect(weight, math.radians(angle)) for angle, weight in pairs)
    return wrap(math.degrees(cmath.phase(total)))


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
    """A rotated rectangle, given by its centre, its size and its angle."""

    cx: float
    cy: float
    width: float
    height: float
    angle: float

    @classmethod
    def at(cls, centre: ArrayLike, size: ArrayLike, angle: float) -> Self:
        (cx, cy), (width, height) = np.asarray(centre, dtype=float).tolist(), np.asarray(size, dtype=float).tolist()
        return cls(cx, cy, width, height, wrap(float(angle)))

    @classmethod
    def from_corners(cls, corners: ArrayLike) -> Self:
        """The box nearest to four points in the order of `corners`."""
        points = np.asarray(corners, dtype=np.float64).reshape(4, 2)
        across = (points[1] + points[2] - points[0] - points[3]) / 2
        up = (points[0] + points[1] - points[2] - points[3]) / 2
        cx, cy = points.mean(axis=0).tolist()
        return cls(cx, cy, math.hypot(*across), math.hypot(*up), wrap(math.degrees(math.atan2(-up[0], -up[1]))))

    @classmethod
    def around(cls, points: ArrayLike, angle: float) -> Self:
        """The smallest box at `angle` that holds the points, of shape (n, 2)."""
        upright = np.asarray(points, dtype=np.float64) @ rotation(angle)
        low, high = upright.min(axis=0), upright.max(axis=0)
        return cls.at(rotation(angle) @ (low + high) / 2, high - low, angle)

    @property
    def size(self) -> Floats:
        return np.array([self.width, self.height])

    @property
    def centre(self) -> Floats:
        return np.array([self.cx, self.cy])

    def corners(self) -> Floats:
        """Shape (4, 2): the tip's left and right, then the crease's right and left."""
        return self.to_image(_UNIT_CORNERS * (self.width, self.height))

    def bounds(self) -> tuple[float, float, float, float]:
        """The left, top, right and bottom of the upright rectangle around the box."""
        cos, sin = abs(math.cos(math.radians(self.angle))), abs(math.sin(math.radians(self.angle)))
        across, down = (self.width * cos + self.height * sin) / 2, (self.width * sin + self.height * cos) / 2
        return self.cx - across, self.cy - down, self.cx + across, self.cy + down

    def to_image(self, points: ArrayLike) -> Floats:
        """Image coordinates of points given in the upright finger's frame, whose origin is the centre."""
        return np.asarray(np.asarray(points) @ rotation(-self.angle) + (self.cx, self.cy), dtype=np.float64)

    def to_upright(self, points: ArrayLike) -> Floats:
        """The inverse of `to_image`."""
        return (np.asarray(points, dtype=np.float64) - self.centre) @ rotation(self.angle)

    def upright_map(self, columns: float | None = None, rows: float | None = None) -> Floats:
        """The 2x3 map into the image from an upright picture of the box, by default one of the box's own size."""
        linear = rotation(self.angle) * self.size / (columns or self.width, rows or self.height)
        return np.column_stack([linear, self.corners()[0]])

    def holds(self, point: ArrayLike) -> bool:
        return bool((np.abs(self.to_upright(point)) <= self.size / 2).all())

    def grown(self, margin: float) -> "Box":
        """The box with every side moved outwards."""
        return Box(self.cx, self.cy, self.width + 2 * margin, self.height + 2 * margin, self.angle)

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
