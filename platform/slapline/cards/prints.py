"""Which of a card's ink belongs to which box. Prints cross the lines, and run into each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from slapline.cards.grid import Placement
from slapline.cards.ink import CELLS_AN_INCH, find_ink, opened
from slapline.cards.layout import FormBox
from slapline.cards.lines import Mask
from slapline.cards.ovals import Oval, depth_of, single_ovals, slap_ovals
from slapline.geometry import Floats, Grey
from slapline.positions import FINGERS

MAX_REACH = 0.6
"""Inches by which a print is followed out of its box."""

# These are shares of the radius of the card's usual rolled print, so that they hold for a child's card too.
_SMALLEST_ROLLED, _SMALLEST_PLAIN = 0.4, 0.3
"""A smaller oval is writing, a smear or a corner of another print."""
_THINNEST = 0.25
"""Ink that has no room for a disc of this radius is not followed. It is writing or dirt that touches a print."""

_SURE_FACTOR = 1.4
"""An oval that is not so many times the smallest may be either."""
_SURE_PART = 0.75
"""Of an oval's size: what is surely its own print, whatever lies over it."""
_ROLLED_OVER_PLAIN = 1.5
"""The radius of a rolled print over that of a plain one."""

# These are in cells.
_STEPS_A_LEVEL, _LAST_STEPS = 5, 4
"""How far the prints spread before they may enter ink that is one cell thinner, and how far in the thinnest."""
_ROLLED_OVERLAP, _PLAIN_OVERLAP = 9, 7
"""Prints that touch may overlap by so much on either side of their border."""
_FAINT_RIM = 2
"""A print's rim that is too faint to be found."""
_OUTLINE_ERROR = 0.7
"""How far a polygon may stray from the cells' outline."""


@dataclass(frozen=True, slots=True, eq=False)
class BoxPrint:
    """The print in one box: a finger, or the fingers of a slap. Its lengths are in inches on the sheet."""

    ovals: Sequence[Oval]
    """The middle of the finger, or of each fingertip and joint, largest first."""
    outlines: Sequence[Floats]
    """A polygon around each piece of its ink, with what it may share with other prints."""
    cores: Sequence[Floats]
    """A polygon around each piece without what it may share, largest first."""
    is_slight: bool
    """Whether it is so small that it may be something else."""


def find_prints(page: Grey, placement: Placement) -> dict[int, BoxPrint]:
    """The print in each box that has one, by position."""
    window = placement.layout.print_area.grown(MAX_REACH)
    corner = window.corners()[0]
    ink = find_ink(page, placement.box_on_page(window), placement.ppi)
    boxes = [_in_cells(box, corner) for box in placement.layout.boxes]
    singles = single_ovals(ink, boxes)
    usual = _usual_radius(boxes, singles | slap_ovals(ink, boxes, singles))
    smallest = {box.position: usual * (_SMALLEST_ROLLED if box.is_rolled else _SMALLEST_PLAIN) for box in boxes}
    singles = _large_enough(singles, smallest)
    # What is too small for a plain thumb may be a finger of the slap beside it, so the slaps are searched again.
    ovals = singles | _large_enough(slap_ovals(ink, boxes, singles), smallest)
    owners = _owners(opened(ink, _THINNEST * usual), ovals)

    def in_inches(cells: Floats) -> Floats:
        return np.asarray(corner + cells / CELLS_AN_INCH)

    prints = {}
    for code, own in ovals.items():
        if own:
            outlines, cores = _outlines(owners, code, own)
            prints[code] = BoxPrint(
                ovals=[Oval(in_inches(each.centre), each.radius / CELLS_AN_INCH, each.stretch) for each in own],
                outlines=[in_inches(outline) for outline in outlines],
                cores=[in_inches(core) for core in cores],
                is_slight=own[0].radius < _SURE_FACTOR * smallest[code],
            )
    return prints


def _in_cells(box: FormBox, corner: Floats) -> FormBox:
    left, top = (np.array([box.left, box.top]) - corner) * CELLS_AN_INCH
    return replace(box, left=left, top=top, width=box.width * CELLS_AN_INCH, height=box.height * CELLS_AN_INCH)


def _usual_radius(boxes: Sequence[FormBox], ovals: Mapping[int, list[Oval]]) -> float:
    """The radius of this person's rolled prints."""
    radii = [
        ovals[box.position][0].radius * (1 if box.is_rolled else _ROLLED_OVER_PLAIN)
        for box in boxes
        if ovals[box.position]
    ]
    return float(np.median(radii)) if radii else 0


def _large_enough(ovals: Mapping[int, list[Oval]], smallest: Mapping[int, float]) -> dict[int, list[Oval]]:
    return {code: [oval for oval in each if oval.radius >= smallest[code]] for code, each in ovals.items()}


def _owners(ink: Mask, ovals: Mapping[int, list[Oval]]) -> Mask:
    """The position that each cell of ink belongs to, or 0.

    This is a watershed: the prints spread from their ovals, through thick ink before thin. So two prints part where
    the ink between them narrows, and half way if it does not.
    """
    owners = np.zeros_like(ink)
    for scale in (1, 0.75, 0.5):  # Where ovals overlap, a cell goes to the one in which it lies deeper.
        for code, own in ovals.items():
            for oval in own:
                oval.draw(owners, code, scale)
    depth = depth_of(ink)
    levels = np.arange(min(float(depth.max()), MAX_REACH * CELLS_AN_INCH), 0, -1)
    for level in [*np.repeat(levels, _STEPS_A_LEVEL), *[0] * _LAST_STEPS]:
        is_open = (depth > level) & (owners == 0)
        cv2.copyTo(cv2.dilate(owners, np.ones((3, 3), np.uint8)), is_open.view(np.uint8), owners)
    return owners


def _outlines(owners: Mask, code: int, ovals: Sequence[Oval]) -> tuple[list[Floats], list[Floats]]:
    """See `BoxPrint.outlines` and `BoxPrint.cores`."""
    overlap = _ROLLED_OVERLAP if code in FINGERS else _PLAIN_OVERLAP
    is_own = (owners == code).astype(np.uint8)
    is_others = (owners > 0).astype(np.uint8) - is_own
    border = _grown(is_own, 1) & is_others
    may_be_own = is_own | (_grown(border, overlap) & is_others)
    is_core = _grown(is_own, _FAINT_RIM) & (1 - _grown(is_others, overlap))
    for oval in ovals:
        oval.draw(is_core, 1, _SURE_PART)
    return _polygons(may_be_own), _polygons(is_core)


def _grown(cells: Mask, reach: int) -> Mask:
    return np.asarray(cv2.dilate(cells, np.ones((2 * reach + 1, 2 * reach + 1), np.uint8)), np.uint8)


def _polygons(cells: Mask) -> list[Floats]:
    """Around each piece, largest first."""
    contours, _ = cv2.findContours(cells, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    simplified = [cv2.approxPolyDP(each, _OUTLINE_ERROR, True) for each in contours]
    by_size = sorted(simplified, key=cv2.contourArea, reverse=True)
    return [np.asarray(each, np.float64).reshape(-1, 2) + 0.5 for each in by_size]
