"""A template: what the matcher keeps of one print."""

import struct
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Floats
from slapline.matching.descriptors import CELL, EVEN, LENGTH, turned

FORMAT = 1
CELL_RECORD = np.dtype(
    [("column", "u1"), ("row", "u1"), ("clarity", "u1"), ("flow", "u1"), ("descriptor", "i1", (LENGTH,))]
)
"""A stored cell. `clarity` counts in 255ths, and `flow`, the ridges' clockwise angle, in 256ths of half a turn."""
GRID_MARGIN = 2
"""Empty cells around `Cells.grid`, so that a cell's neighbours can be read without checking for the edge."""

_MAGIC = b"SLPT"
_HEADER = struct.Struct("<4sH32s3dI")
_ANCHORS, _MANY_ANCHORS = 28, 100
_LEAST_CANDIDATE_CLARITY = 0.25
_LEGIBLE = (0.45, 0.7)
"""The clarities from which a cell begins to count as legible, and from which it counts fully."""
_CLEAR = (0.6, 0.85)
"""The same for a clear cell."""


class Cells(NamedTuple):
    """A template's n cells in the form that comparisons use."""

    places: NDArray[np.complex64]
    """The column + row * 1j in `grid`."""
    descriptors: NDArray[np.float32]
    """Shape (n, LENGTH), of unit length."""
    clarity: NDArray[np.float32]
    """From 0 to 1. The product of two cells' clarities is about the probability that the same skin is recognised."""
    flow: NDArray[np.float32]
    """The ridges' clockwise angle in radians."""
    doubled_flow: NDArray[np.complex64]
    """A unit number at twice that angle, which is the same whichever way along the ridges one looks."""
    grid: NDArray[np.int32]
    """Each cell's index at its row and column, and -1 elsewhere."""


class Levelled(NamedTuple):
    """Descriptors turned so that their ridges are level, which leaves open only whether they are upside down."""

    cells: NDArray[np.int64]
    even: NDArray[np.float32]
    """Shape (EVEN, cells)."""
    odd: NDArray[np.float32]


@dataclass(frozen=True, eq=False, repr=False)
class Template:
    """The legible cells of one print. It is biometric data."""

    matcher: str
    """The name of the network that made it. Templates of unrelated networks cannot be compared."""
    records: NDArray[np.void]
    """One `CELL_RECORD` for each cell."""
    origin: tuple[float, float]
    """The top left corner of the first row and column, in the image's pixels."""
    scale: float
    """The image's pixels to one pixel of the network's."""

    @cached_property
    def quality(self) -> float:
        """The legible area in cells. A good plain print of an adult has about 250."""
        return float(np.interp(self.records["clarity"] / 255, _LEGIBLE, (0, 1)).sum())

    @cached_property
    def clear_area(self) -> float:
        """The part of `quality` whose ridges are plain to see. It foretells better whether the print will match."""
        return float(np.interp(self.records["clarity"] / 255, _CLEAR, (0, 1)).sum())

    @cached_property
    def clarity(self) -> float:
        """From 0 to 1: the mean over the clearer half of the cells, which does not depend on the print's size."""
        ascending = np.sort(self.records["clarity"]) / 255
        return float(ascending[len(ascending) // 2 :].mean()) if len(ascending) else 0

    def __repr__(self) -> str:
        return f"Template({self.matcher}, quality {self.quality:.0f})"

    def to_bytes(self) -> bytes:
        header = _HEADER.pack(_MAGIC, FORMAT, self.matcher.encode(), *self.origin, self.scale, len(self.records))
        return header + self.records.tobytes()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Raises ValueError for anything but a whole template of this format."""
        if len(data) < _HEADER.size or not data.startswith(_MAGIC):
            raise ValueError("The data is not a Slapline template.")
        _, version, matcher, left, top, scale, count = _HEADER.unpack_from(data)
        if version != FORMAT:
            raise ValueError(f"The template has format {version}, and this release reads format {FORMAT}.")
        if len(data) != _HEADER.size + count * CELL_RECORD.itemsize:
            raise ValueError("The template is cut short or damaged.")
        records = np.frombuffer(data, CELL_RECORD, count, _HEADER.size)
        return cls(matcher.rstrip(b"\0").decode(), records, (left, top), scale)

    def to_pixels(self, places: NDArray[np.complex64]) -> Floats:
        """The image's x and y, of shape (n, 2), for places in `Cells.grid`."""
        points = np.column_stack([places.real, places.imag]).astype(np.float64)
        return (points - GRID_MARGIN + 0.5) * CELL * self.scale + self.origin

    @cached_property
    def cells(self) -> Cells:
        columns, rows = (self.records[name].astype(np.int32) + GRID_MARGIN for name in ("column", "row"))
        grid = np.full((rows.max(initial=0) + GRID_MARGIN + 1, columns.max(initial=0) + GRID_MARGIN + 1), -1, np.int32)
        grid[rows, columns] = np.arange(len(self.records))
        descriptors = self.records["descriptor"].astype(np.float32)
        descriptors /= np.maximum(np.linalg.norm(descriptors, axis=1, keepdims=True), 1)
        clarity = self.records["clarity"] / np.float32(255)
        flow = self.records["flow"] * np.float32(np.pi / 256)
        places = (columns + 1j * rows).astype(np.complex64)
        return Cells(places, descriptors, clarity, flow, np.exp(2j * flow).astype(np.complex64), grid)

    @cached_property
    def candidates(self) -> Levelled:
        """The clearer cells, among which another print's anchors look for their like."""
        return self._levelled(np.flatnonzero(self.cells.clarity > _LEAST_CANDIDATE_CLARITY))

    @cached_property
    def anchors(self) -> Levelled:
        """The cells with which the search for an alignment starts."""
        return self._clearest(_ANCHORS)

    @cached_property
    def many_anchors(self) -> Levelled:
        return self._clearest(_MANY_ANCHORS)

    def _clearest(self, count: int) -> Levelled:
        """The clearest cells, with those of every second row and column preferred, so that they spread out."""
        spaced = (self.records["column"] % 2 == 0) & (self.records["row"] % 2 == 0)
        return self._levelled(np.argsort(-self.cells.clarity * (1 + 3 * spaced), kind="stable")[:count])

    def _levelled(self, chosen: NDArray[np.int64]) -> Levelled:
        level = turned(self.cells.descriptors[chosen], -self.cells.flow[chosen]).T
        return Levelled(chosen, level[:EVEN].copy(), level[EVEN:].copy())
