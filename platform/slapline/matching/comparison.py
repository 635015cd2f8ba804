"""Comparing two templates.

The anchors of the smaller print each find their most alike cell in the other. Pairs that agree on how the prints lie
give a few starting poses. From each, the overlap is followed outwards cell by cell, so that it bends as the skin did.
The score sums how much more alike the paired cells are than strangers' are.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slapline.geometry import Floats
from slapline.matching.template import Levelled, Template

_COMPATIBLE_MATCHERS = frozenset({"matcher-a10b41c2", "matcher-cf2be214"})
"""The bundled matchers of release 0.3.0 and of today. They describe skin alike, so their templates can be compared."""


@dataclass(frozen=True, slots=True, eq=False)
class Alignment:
    """How two prints lie on each other, in the pixels of the images that their templates were made from."""

    score: float
    first: Floats
    """Shape (n, 2): points of the first print."""
    second: Floats
    """The same skin in the second print."""
    weights: Floats
    """From 0 to 1: how well each pair of points agrees."""

    @property
    def affine(self) -> Floats | None:
        """The 2x3 map that turns, scales and shifts the first image onto the second. None if no skin is paired."""
        if np.count_nonzero(self.weights) < 2:
            return None
        first, second = self.first @ [1, 1j], self.second @ [1, 1j]
        from_centre, to_centre = np.average(first, weights=self.weights), np.average(second, weights=self.weights)
        first, second = first - from_centre, second - to_centre
        turn = np.vdot(first * self.weights, second) / np.vdot(first * self.weights, first)
        shift = to_centre - turn * from_centre
        return np.array([[turn.real, -turn.imag, shift.real], [turn.imag, turn.real, shift.imag]])


def compare(a: Template, b: Template) -> float:
    """A score from 0 upwards, higher for the same finger. The order of the two does not matter."""
    if _is_smaller(b, a):
        a, b = b, a
    return _overlap(a, b, a.anchors)[0]


def compare_thoroughly(a: Template, b: Template) -> float:
    """`compare` at about five times the cost, with more anchors of both prints. It finds more of the poor ones."""
    return max(_overlap(a, b, a.many_anchors)[0], _overlap(b, a, b.many_anchors)[0])


def align(a: Template, b: Template) -> Alignment:
    """`compare`'s score, with the points of skin that it paired."""
    if _is_smaller(b, a):
        reverse = align(b, a)
        return Alignment(reverse.score, reverse.second, reverse.first, reverse.weights)
    score, places, agreement = _overlap(a, b, a.anchors)
    paired = agreement > 0
    first, second = a.to_pixels(a.cells.places[paired]), b.to_pixels(places[paired])
    return Alignment(score, first, second, np.minimum(agreement[paired], 1).astype(np.float64))


def _is_smaller(a: Template, b: Template) -> bool:
    if a.quality == b.quality:
        return a.records.tobytes() < b.records.tobytes()
    return a.quality < b.quality


def _overlap(
    probe: Template, other: Template, anchors: Levelled
) -> tuple[float, NDArray[np.complex64], NDArray[np.float32]]:
    # Importing Numba takes longer than a slap does, and most runs compare nothing.
    from slapline.matching.tracking import best_overlap

    if probe.matcher != other.matcher and not {probe.matcher, other.matcher} <= _COMPATIBLE_MATCHERS:
        raise ValueError(f"A template of {probe.matcher} cannot be compared with one of {other.matcher}.")
    candidates = other.candidates
    if not (len(anchors.cells) and len(candidates.cells)):
        return 0.0, np.zeros_like(probe.cells.places), np.zeros_like(probe.cells.clarity)
    # These two products are half of a comparison's time, and `np.dot` gives them a sixth sooner than `@` does.
    even, odd = np.dot(anchors.even.T, candidates.even), np.dot(anchors.odd.T, candidates.odd)
    return best_overlap(probe.cells, other.cells, anchors.cells, candidates.cells, even, odd)
