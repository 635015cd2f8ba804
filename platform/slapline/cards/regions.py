"""The part of a card that is cut out for each box. Prints cross the lines, so it may differ from the printed box.

All lengths are in inches on the sheet.
"""

import math
from collections.abc import Iterator, Mapping, Sequence

import cv2
import numpy as np

from slapline.cards.layout import FormBox, Layout
from slapline.cards.prints import MAX_REACH, BoxPrint
from slapline.geometry import Box, Floats
from slapline.positions import position_of

_MARGIN = 0.05
"""Around a print, whose rim is too faint to be found."""
_TIP_MARGIN = 0.14
"""More above a plain print that crosses a line. Its tip may be lost in the rolled print above."""
_LONGEST_TIP = 0.24
"""How far a fingertip reaches above or below its oval. Ink beyond that is the lower joint of a rolled finger."""
_LEAST_SPARE, _SPARE = 0.05, 0.13
"""More around a rolled print: always, and beyond that as far as the size of its box allows."""
_TALLEST_FINGERTIP = 1.25
_BLIND_MARGIN = 0.18
"""Around a plain box in which a finger was not found. The segmenter may still find a faint one."""
_PLAIN_CLEARANCE, _ROLLED_CLEARANCE = 0.1, 0.25
"""Between a region and the middle of a neighbour's print, as far as its own print allows."""
_MIDDLE_ERROR = 0.12
"""How far an oval's middle may lie from its fingertip's, where prints have run together."""
_MOST_OVERLAP = 0.05
"""Of a rolled print's oval and another. With more, it is unsure where the one ends."""
_LEAST_GAP = 0.12
"""Between a plain print's oval and the middle of the next. With less, it is unsure where the one ends."""
_MAX_INTO_HEAD = 0.32
"""How far a print is shown outside the form's boxes. Whatever is written under it shows too."""
_LINE_MARGIN = 0.02
"""Around a box, so that its lines are shown with it."""


def region_of(box: FormBox, layout: Layout, prints: Mapping[int, BoxPrint]) -> Box:
    """The box, enlarged to hold its print. It ends before the middle of any other, as far as its own allows."""
    own = prints.get(box.position)
    if own is None:
        return box.box if box.is_rolled else box.box.grown(_BLIND_MARGIN)
    points = np.concatenate([_with_margin(outline, box) for outline in own.outlines])
    needed = [_around_ovals(own)]
    if box.is_rolled:
        region = _rolled_region(box, _without_lower_joint(points, own))
        needed += [Box.around(_without_lower_joint(_within_reach(core, box), own), 0) for core in own.cores[:1]]
    else:
        region = _plain_region(box, points, own)
    for other, middle in _middles_to_avoid(box, layout, prints):
        region = _short_of(middle, region, box, other)
    return Box.around([corner for each in (region, *needed) for corner in each.corners()], 0)


def crowded_boxes(layout: Layout, prints: Mapping[int, BoxPrint], regions: Mapping[int, Box]) -> set[int]:
    """The positions whose prints lie so close that the one cannot be had without the middle of the other."""
    crowded = set()
    for box in layout.boxes:
        if box.position not in prints:
            continue
        if box.is_rolled:
            others = _not_whitened_in(regions[box.position], prints) | _overlapping(prints[box.position], prints)
            others -= {box.position}
        else:
            reach = _around_ovals(prints[box.position]).grown(_LEAST_GAP)
            others = {other.position for other, middle in _middles_to_avoid(box, layout, prints) if reach.holds(middle)}
        if others:
            crowded |= {box.position, *others}
    return crowded


def _not_whitened_in(region: Box, prints: Mapping[int, BoxPrint]) -> set[int]:
    """The positions that may have the middle of a print in this rolled region, even once their cores are whitened."""
    reach = region.grown(_MIDDLE_ERROR)
    return {
        code
        for code, each in prints.items()
        if any(reach.holds(oval.centre) and _depth_in(each.cores, oval.centre) < _MIDDLE_ERROR for oval in each.ovals)
    }


def _overlapping(rolled: BoxPrint, prints: Mapping[int, BoxPrint]) -> set[int]:
    """The positions with an oval that overlaps this rolled print's."""
    [own] = rolled.ovals
    reach = own.radius - _MOST_OVERLAP
    return {
        code
        for code, each in prints.items()
        if any(math.dist(own.centre, oval.centre) < reach + oval.half_size.max() for oval in each.ovals)
    }


def _depth_in(polygons: Sequence[Floats], point: Floats) -> float:
    """How far the point lies inside any of the polygons. It is negative outside them."""
    depths = [cv2.pointPolygonTest(polygon.astype(np.float32), point.tolist(), True) for polygon in polygons]
    return max(depths, default=-math.inf)


def shown_polygons(box: FormBox, layout: Layout, own: BoxPrint | None) -> list[Floats]:
    """The box, and the outline of each piece of its print that leaves it."""
    polygons = [box.box.grown(_LINE_MARGIN).corners()]
    low, _, high, _ = layout.print_area.grown(_MAX_INTO_HEAD).corners()
    for outline in own.outlines if own else ():
        points = np.clip(_with_margin(outline, box), low, high)
        if (np.abs(points - box.box.centre) > box.box.size / 2).any():
            polygons.append(np.asarray(cv2.convexHull(points.astype(np.float32)), np.float64).reshape(-1, 2))
    return polygons


def _with_margin(outline: Floats, box: FormBox) -> Floats:
    """Points that surround the outline with a margin, as far as a print is followed out of its box."""
    steps = _MARGIN * np.array([[-1, 0], [0, -1], [1, 0], [0, 1]])
    return _within_reach(np.concatenate([outline + step for step in steps]), box)


def _within_reach(points: Floats, box: FormBox) -> Floats:
    low, _, high, _ = box.box.grown(MAX_REACH).corners()
    return np.asarray(np.clip(points, low, high))


def _without_lower_joint(points: Floats, own: BoxPrint) -> Floats:
    """The points of a rolled print, raised to where its fingertip must have ended."""
    _, top, _, bottom = _around_ovals(own).bounds()
    return np.asarray(np.minimum(points, (np.inf, max(bottom + _LONGEST_TIP, top + _TALLEST_FINGERTIP))))


def _rolled_region(box: FormBox, points: Floats) -> Box:
    """The box, moved as little as will hold the print. It keeps the standard's size unless the print is larger."""
    print_low, print_high = points.min(axis=0) - _LEAST_SPARE, points.max(axis=0) + _LEAST_SPARE
    size = np.maximum(box.box.size, print_high - print_low)
    spare = np.minimum((size - (print_high - print_low)) / 2, _SPARE)
    low = np.clip((box.left, box.top), print_high + spare - size, print_low - spare)
    return Box.around([low, low + size], 0)


def _plain_region(box: FormBox, points: Floats, own: BoxPrint) -> Box:
    lacks_fingers = len(own.ovals) < len(position_of(box.position).fingers)
    least = box.box.grown(_BLIND_MARGIN) if lacks_fingers else box.box
    left, top, right, bottom = Box.around([*least.corners(), *points], 0).bounds()
    if top < box.top:
        _, ovals_top, _, _ = _around_ovals(own).bounds()
        top = max(top - _TIP_MARGIN, min(box.top, ovals_top) - _LONGEST_TIP)
    return Box.around([(left, top), (right, bottom)], 0)


def _around_ovals(own: BoxPrint) -> Box:
    return Box.around([corner for oval in own.ovals for corner in oval.box.corners()], 0)


def _middles_to_avoid(box: FormBox, layout: Layout, prints: Mapping[int, BoxPrint]) -> Iterator[tuple[FormBox, Floats]]:
    """The middles of the other prints, each with its box.

    A rolled print counts only for a plain thumb. It is whitened out of the other rolled prints, and a slap that
    reaches up into its row must hold a strip of it.
    """
    is_plain_thumb = box.is_for_one_finger and not box.is_rolled
    for other in layout.boxes:
        if other != box and other.position in prints and (is_plain_thumb or not other.is_rolled):
            for oval in prints[other.position].ovals:
                yield other, oval.centre


def _short_of(middle: Floats, region: Box, box: FormBox, other: FormBox) -> Box:
    """The region, ended on the side of the `other` box before the middle of its print."""
    clearance = _ROLLED_CLEARANCE if box.is_rolled else _PLAIN_CLEARANCE
    if not region.grown(clearance).holds(middle):
        return region
    x, y = middle
    left, top, right, bottom = region.bounds()
    if other.top > box.box.cy:
        bottom = y - clearance
    elif other.bottom < box.box.cy:
        top = y + clearance
    elif other.box.cx < box.box.cx:
        left = x + clearance
    else:
        right = x - clearance
    return Box.around([(left, top), (right, bottom)], 0)
