"""Fitting a form's boxes to the lines of a page, at any scale, place and quarter turn."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.cards.layout import Layout
from slapline.cards.lines import LINE_THICKNESS, Lines
from slapline.geometry import Box, Floats

PPI_RANGE = (240, 1300)
_SCANNER_PPIS = (300, 400, 500, 600, 800, 1000, 1200)
_RECORDED_TOLERANCE, _SCANNER_TOLERANCE = 0.12, 0.08
"""Shares by which a form's size may be off. Printings differ, and an office printer shrinks a form to fit its paper."""
_MIN_SPAN = 0.4
"""The least share of the page's shorter side that the boxes span."""
_MAX_OVERHANG = 0.5
"""Inches by which the boxes may reach past the edge of the scan."""
_RIM = 0.15
"""Inches. A side of a box that is this near to the sheet's edge has no line."""
_SAME_LINE = 0.05
"""Inches. Sides of neighbouring boxes that are this near are one line."""
_SCALE_STEP = 1.005
USUAL_TOLERANCE, WIDE_TOLERANCE = 8, 18
"""Pixels of the masks, of about 0.008 inches each, by which a printing may have moved a line."""
_NEAR = 2
_NEAR_WEIGHT, _TOLERATED_WEIGHT = 5, 4
"""What a line counts for within `_NEAR` pixels of its place, and within the tolerance."""
_TRIALS, _CHECKED_TRIALS = 16, 3
"""The scales and places that are tried for each quarter turn, and those of them that are checked closely."""
_MIN_COVERAGE = 0.4
"""The share of the form's lines that must be found, each way."""
_MIN_EXCESS = 0.25
"""By how much that must exceed the share found by chance, as on squared paper or among coarse ridges."""
_CHANCE_SHIFTS = (-0.35, 0.35)
"""Inches: where the form has no lines."""
_MIN_SKEW = 0.15
"""Degrees. A straighter card is cut without turning, which leaves its pixels as they were scanned."""


@dataclass(frozen=True, slots=True)
class Placement:
    """Where a form lies on a page."""

    layout: Layout
    ppi: float
    angle: float
    origin: tuple[float, float]
    """The sheet's top left corner, in the page's pixels."""
    coverage: float
    """The share of the form's lines that were found."""
    head_lines: float
    """Inches of level line in the rest of the sheet. They tell the head from the foot where the boxes cannot."""

    def to_page(self, inches: Floats) -> Floats:
        return Box(*self.origin, 0, 0, self.angle).to_image(inches * self.ppi)

    def box_on_page(self, box: Box) -> Box:
        return Box.at(self.to_page(box.centre), box.size * self.ppi, self.angle)


class _Segment(NamedTuple):
    """A level or plumb side of a box, in inches."""

    at: float
    start: float
    end: float


class _Fit(NamedTuple):
    """The form in the pixels of the masks."""

    coverage: float
    scale: float
    left: float
    top: float


def placements(lines: Lines, layouts: Sequence[Layout], tolerance: int) -> list[Placement]:
    """The best place of each layout in each quarter turn, if enough of its lines are there."""
    found = []
    for _ in range(4):
        level, plumb = _Evidence(lines.level, tolerance), _Evidence(cv2.transpose(lines.plumb), tolerance)
        for layout in layouts:
            if fit := _best_fit(level, plumb, layout, lines):
                found.append(_placement(_refined(fit, level, plumb, layout), layout, lines))
        lines = lines.quarter_turned()
    return found


def resolution_of(measured: float, recorded: float | None) -> float:
    """The file's resolution or a scanner's, if the form's size bears it out, and else what that size gives."""
    if recorded and abs(measured / recorded - 1) < _RECORDED_TOLERANCE:
        return recorded
    nearest = min(_SCANNER_PPIS, key=lambda ppi: abs(ppi - measured))
    return float(nearest if abs(measured / nearest - 1) < _SCANNER_TOLERANCE else round(measured))


def has_lines(lines: Lines) -> bool:
    """Whether the page has long lines both ways, as any form has. It spares most other images the search."""
    shortest = _MIN_SPAN * _MIN_COVERAGE * min(lines.level.shape) / 2
    return bool(lines.level.sum(axis=1).max() > shortest and lines.plumb.sum(axis=0).max() > shortest)


class _Evidence:
    """For lines that run along the rows of a mask: how much of a stretch of any row has a line near it."""

    def __init__(self, mask: cv2.typing.MatLike, tolerance: int) -> None:
        self.tolerance = tolerance
        self.mask = np.asarray(cv2.dilate(mask, np.ones((3, 1), np.uint8)), np.uint8)
        near, tolerated = (cv2.dilate(mask, np.ones((2 * reach + 1, 1), np.uint8)) for reach in (_NEAR, tolerance))
        self.weights = cv2.addWeighted(near, _NEAR_WEIGHT - _TOLERATED_WEIGHT, tolerated, _TOLERATED_WEIGHT, 0)
        self._sums = cv2.integral(self.weights)

    def found(self, rows: Floats, starts: Floats, ends: Floats) -> Floats:
        """The length of line in each stretch. The arguments broadcast against each other."""
        height, width = self.mask.shape
        above, below = (np.clip(rows + step, 0, height).astype(int) for step in (0, 1))
        left, right = (np.clip(each, 0, width).astype(int) for each in (starts, ends))
        sums = self._sums
        weight = sums[below, right] - sums[below, left] - sums[above, right] + sums[above, left]
        return np.asarray(weight / _NEAR_WEIGHT)

    def offset(self, row: float, start: float, end: float) -> tuple[float, float]:
        """How far from this row the nearby line lies, and the share of the stretch that it covers."""
        first, last = max(0, round(row) - self.tolerance), max(0, round(row) + self.tolerance + 1)
        band = self.mask[first:last, max(0, round(start)) : max(0, round(end))]
        if not band.size:
            return 0.0, 0.0
        shares = band.sum(axis=1) / (end - start)
        return first + float(np.flatnonzero(shares == shares.max()).mean()) - row, float(shares.max())

    def straight_coverage(self, segments: Floats) -> float:
        """The share of the segments that one straight line each covers."""
        shares = [self.offset(*segment)[1] for segment in segments.tolist()]
        return float(np.average(shares, weights=segments[:, 2] - segments[:, 1]))


@lru_cache(maxsize=64)
def _segments(layout: Layout) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The level and the plumb lines of the form, each as an array whose rows are `_Segment`s."""
    level = [_Segment(y, box.left, box.right) for box in layout.boxes for y in (box.top, box.bottom)]
    plumb = [_Segment(x, box.top, box.bottom) for box in layout.boxes for x in (box.left, box.right)]
    return _printed(level, layout.height), _printed(plumb, layout.width)


def _printed(sides: list[_Segment], sheet: float) -> Floats:
    """The sides within the sheet, with each stretch that two boxes share counted once."""
    kept: list[_Segment] = []
    for side in sorted(sides, key=lambda each: each.end - each.start):
        middle = (side.start + side.end) / 2
        is_shared = any(abs(other.at - side.at) < _SAME_LINE and other.start <= middle <= other.end for other in kept)
        if _RIM < side.at < sheet - _RIM and not is_shared:
            kept.append(side)
    return np.array(kept).reshape(-1, 3)


def _best_fit(level: _Evidence, plumb: _Evidence, layout: Layout, lines: Lines) -> _Fit | None:
    """The plumb lines propose a scale and a left edge, and for each proposal every top edge is tried."""
    level_segments, plumb_segments = _segments(layout)
    if not len(level_segments) or not len(plumb_segments):
        return None
    (_, area_top), _, (_, area_bottom), _ = layout.print_area.corners()
    height = level.mask.shape[0]
    fits = []
    for scale, left in _proposals(plumb, layout, lines):
        tops = np.arange(-(area_top + _MAX_OVERHANG) * scale, height - (area_bottom - _MAX_OVERHANG) * scale)
        if len(tops):
            lefts = np.full_like(tops, left)
            across = _coverage(level, level_segments * scale, tops, lefts)
            down = _coverage(plumb, plumb_segments * scale, lefts, tops)
            best = int((across + down).argmax())
            fits.append(_Fit((across[best] + down[best]) / 2, scale, left, tops[best]))
    checked = [_checked(fit, level, plumb, layout) for fit in sorted(fits, reverse=True)[:_CHECKED_TRIALS]]
    return max(filter(None, checked), default=None)


def _checked(fit: _Fit, level: _Evidence, plumb: _Evidence, layout: Layout) -> _Fit | None:
    """The fit with the coverage that straight lines give it, or None if that is too low.

    The search counted every scrap of line near a side, which prints and handwriting provide too.
    """
    level_segments, plumb_segments = _segments(layout)
    ways = [
        (level, level_segments * fit.scale + (fit.top, fit.left, fit.left)),
        (plumb, plumb_segments * fit.scale + (fit.left, fit.top, fit.top)),
    ]
    step = np.array([fit.scale, 0, 0])
    coverages = []
    for evidence, segments in ways:
        coverage = evidence.straight_coverage(segments)
        by_chance = min(evidence.straight_coverage(segments + shift * step) for shift in _CHANCE_SHIFTS)
        if coverage < max(_MIN_COVERAGE, by_chance + _MIN_EXCESS):
            return None
        coverages.append(coverage)
    return fit._replace(coverage=sum(coverages) / 2)


def _coverage(evidence: _Evidence, segments: Floats, shifts: Floats, shifts_along: Floats) -> Floats:
    """The share of the segments that is found, for each pair of shifts."""
    at, start, end = segments.T[:, :, None]
    found = evidence.found(at + shifts, start + shifts_along, end + shifts_along)
    return np.asarray(found.sum(axis=0) / (end - start).sum())


def _proposals(plumb: _Evidence, layout: Layout, lines: Lines) -> Iterator[tuple[float, float]]:
    """The scales and left edges at which the form's plumb lines best meet the columns that hold lines."""
    width, height = plumb.mask.shape
    area = layout.print_area
    shrinkage = math.hypot(*lines.to_page[:2, 0])
    smallest = max(_MIN_SPAN * min(width, height) / area.size.max(), PPI_RANGE[0] / shrinkage)
    largest = min(width / (area.width - 2 * _MAX_OVERHANG), PPI_RANGE[1] / shrinkage)
    if largest <= smallest:
        return
    scales = np.exp(np.arange(math.log(smallest), math.log(largest), math.log(_SCALE_STEP)))
    # The root keeps one long line, such as a sheet's edge, from outweighing several short ones.
    columns = np.pad(np.sqrt(plumb.weights.sum(axis=1, dtype=np.uint32), dtype=np.float32), width)
    area_left = area.cx - area.width / 2
    starts = np.arange(-round(_MAX_OVERHANG * largest), width)
    scores = np.zeros((len(scales), len(starts)), np.float32)
    for at in np.unique(_segments(layout)[1][:, 0]):
        offsets = np.round((at - area_left) * scales).astype(int)
        scores += columns.take(width + starts + offsets[:, None], mode="clip")
    overhang = np.maximum(-starts, starts + area.width * scales[:, None] - width)
    scores[overhang > _MAX_OVERHANG * scales[:, None]] = 0
    for _ in range(_TRIALS):
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if not scores[row, column]:
            return
        yield float(scales[row]), float(starts[column] - area_left * scales[row])
        scores[max(0, row - 2) : row + 3, max(0, column - plumb.tolerance) : column + plumb.tolerance + 1] = 0


def _refined(fit: _Fit, level: _Evidence, plumb: _Evidence, layout: Layout) -> _Fit:
    """The scale and the edges that put the form nearest to its lines, by least squares."""
    level_segments, plumb_segments = _segments(layout)
    # These rows hold the answer near the fit where too few lines would leave it open.
    equations, offsets = [*0.01 * np.eye(3)], [0.0] * 3
    for at, start, end in level_segments * fit.scale:
        offset, share = level.offset(at + fit.top, start + fit.left, end + fit.left)
        equations.append(share * np.array([at / fit.scale, 0, 1]))
        offsets.append(share * offset)
    for at, start, end in plumb_segments * fit.scale:
        offset, share = plumb.offset(at + fit.left, start + fit.top, end + fit.top)
        equations.append(share * np.array([at / fit.scale, 1, 0]))
        offsets.append(share * offset)
    scale, left, top = np.linalg.lstsq(np.array(equations), np.array(offsets))[0]
    return _Fit(fit.coverage, fit.scale + scale, fit.left + left, fit.top + top)


def _placement(fit: _Fit, layout: Layout, lines: Lines) -> Placement:
    area = layout.print_area.scaled(fit.scale)
    on_page = Box.at(area.centre + np.array([fit.left, fit.top]), area.size, 0).mapped(lines.to_page[:2])
    ppi = on_page.width / layout.print_area.width
    quarter_turn = 90 * round(on_page.angle / 90)
    angle = quarter_turn if abs(on_page.angle - quarter_turn) < _MIN_SKEW else on_page.angle
    x, y = Box.at(on_page.centre, (0, 0), angle).to_image(-layout.print_area.centre * ppi).tolist()
    return Placement(layout, ppi, angle, (x, y), float(fit.coverage), _head_lines(fit, layout, lines))


def _head_lines(fit: _Fit, layout: Layout, lines: Lines) -> float:
    sheet = Box(layout.width / 2, layout.height / 2, layout.width, layout.height, 0)
    head = np.zeros_like(lines.level)
    for box, value in ((sheet.grown(-_RIM), 1), (layout.print_area.grown(_RIM), 0)):
        corners = box.scaled(fit.scale).corners() + np.array([fit.left, fit.top])
        cv2.fillPoly(head, [corners.astype(np.int32)], (value,))
    return float(cv2.countNonZero(head & lines.level) / LINE_THICKNESS / fit.scale)
