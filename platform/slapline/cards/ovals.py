"""The middle of each print on a card, as the oval that best fits into its ink. All lengths are in cells of the ink."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.cards.ink import CELLS_AN_INCH
from slapline.cards.layout import FormBox
from slapline.cards.lines import Mask
from slapline.geometry import Box, Floats
from slapline.positions import FINGERS

Depth = NDArray[np.float32]
"""For each cell, the half width of the largest oval around it that lies wholly in the ink."""

_PLAIN_STRETCH = 1.35
"""A plain fingertip is so many times as tall as it is wide. A rolled one is about round."""
_MIN_RADIUS = 0.07 * CELLS_AN_INCH
_MIN_INSET = 0.14 * CELLS_AN_INCH
"""How far the middle of a single finger lies inside its box, at the least."""
_MAX_CROSSING = 0.3 * CELLS_AN_INCH
"""How far a single finger's oval may cross a line."""
_STRAY_REACH = 0.2 * CELLS_AN_INCH
"""A fingertip of a slap may have its middle this far outside the slap's box."""
_RIVAL_RADIUS = 0.7
"""Ovals that have this share of the largest one's radius compete with it."""
_RIM_GAP, _RIM_POINTS = 3, 24
"""Bare paper is looked for this far outside an oval, at so many points."""
_SIZE_WEIGHT = 0.6
"""What an oval's radius counts for, against 1 for a rim that is all bare paper."""
_SPACING_FROM_THUMB, _SPACING_FROM_ROLLED, _SPACING_IN_SLAP = 1.15, 1.4, 1.6
"""In radii: how near to the middle of an oval the next may have its own.

A rolled print has corners, and the fingers of one slap cannot overlap.
"""
_MOST_IN_A_SLAP = 16


@dataclass(frozen=True, slots=True, eq=False)
class Oval:
    centre: Floats
    radius: float
    """Half its width."""
    stretch: float
    """Its height over its width."""

    @property
    def cell(self) -> tuple[int, int]:
        """The row and column of its middle."""
        return int(self.centre[1]), int(self.centre[0])

    @property
    def half_size(self) -> Floats:
        return np.array([self.radius, self.radius * self.stretch])

    @property
    def box(self) -> Box:
        return Box.at(self.centre, 2 * self.half_size, 0)

    def draw(self, cells: Mask | Depth, value: int, scale: float) -> None:
        """Sets the cells to `value` in the oval, which is `scale` times as large for this."""
        axes = np.round(scale * self.half_size).astype(int)
        cv2.ellipse(cells, self.centre.astype(int).tolist(), axes.tolist(), 0, 0, 360, (value,), cv2.FILLED)


def depth_of(ink: Mask, stretch: float = 1) -> Depth:
    rows, columns = ink.shape
    squashed = cv2.resize(ink, (columns, round(rows / stretch)), interpolation=cv2.INTER_NEAREST_EXACT)
    depth = cv2.distanceTransform(np.pad(squashed, 1), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    return np.asarray(cv2.resize(depth, (columns, rows)), np.float32)


def single_ovals(ink: Mask, boxes: Sequence[FormBox]) -> dict[int, list[Oval]]:
    """By position: one oval or none for each box that is for one finger. The `boxes` are in cells too."""
    depths = {True: depth_of(ink), False: depth_of(ink, _PLAIN_STRETCH)}
    ovals: dict[int, list[Oval]] = {}
    for box in boxes:
        if box.is_for_one_finger:
            oval = _single_finger(ink, depths[box.is_rolled], box)
            ovals[box.position] = [oval] if oval else []
    return ovals


def slap_ovals(ink: Mask, boxes: Sequence[FormBox], singles: Mapping[int, list[Oval]]) -> dict[int, list[Oval]]:
    """By position: an oval for each fingertip and joint in what the single fingers leave of a slap, largest first."""
    free = depth_of(ink, _PLAIN_STRETCH)
    for code, ovals in singles.items():
        for oval in ovals:
            oval.draw(free, 0, _SPACING_FROM_ROLLED if code in FINGERS else _SPACING_FROM_THUMB)
    _, pieces = cv2.connectedComponents(ink)
    is_apart = ~np.isin(pieces, [pieces[oval.cell] for ovals in singles.values() for oval in ovals])
    slaps = [box for box in boxes if not box.is_for_one_finger]
    return {box.position: _largest_ovals(np.where(_may_hold(box, is_apart), free, 0)) for box in slaps}


def _may_hold(box: FormBox, is_apart: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The cells where a fingertip of this slap may have its middle.

    Outside the box and along its top, ink that is joined to a single finger is likelier a part of that one.
    """
    may_hold = np.zeros_like(is_apart)
    around = _cells_of(box.box.grown(_STRAY_REACH), may_hold.shape)
    may_hold[around] = is_apart[around]
    below_top = Box.around([(box.left, box.top + _MIN_INSET), (box.right, box.bottom)], 0)
    may_hold[_cells_of(below_top, may_hold.shape)] = True
    return may_hold


def _largest_ovals(free: Depth) -> list[Oval]:
    """The ovals that fit into `free`, largest first. It clears `free` around each."""
    ovals = []
    for _ in range(_MOST_IN_A_SLAP):
        _, radius, _, cell = cv2.minMaxLoc(free)
        if radius < _MIN_RADIUS:
            break
        ovals.append(Oval(np.array(cell) + 0.5, radius, _PLAIN_STRETCH))
        ovals[-1].draw(free, 0, _SPACING_IN_SLAP)
    return ovals


def _single_finger(ink: Mask, depth: Depth, box: FormBox) -> Oval | None:
    """Prints that have run together hold larger ovals than either does. But those have ink, not paper, around them."""
    stretch = 1 if box.is_rolled else _PLAIN_STRETCH
    rows, columns = _cells_of(box.box, ink.shape)
    y, x = np.mgrid[rows, columns] + 0.5
    inset = np.minimum(box.width / 2 - np.abs(x - box.box.cx), (box.height / 2 - np.abs(y - box.box.cy)) / stretch)
    radii = np.where(inset > _MIN_INSET, np.minimum(depth[rows, columns], inset + _MAX_CROSSING), 0)
    if radii.max(initial=0) < _MIN_RADIUS:
        return None
    is_rival = radii > _RIVAL_RADIUS * radii.max()
    centres, radii = np.column_stack([x[is_rival], y[is_rival]]), radii[is_rival]
    centrality = 1 - np.square((centres[:, 0] - box.box.cx) / box.width * 2) / 2
    best = (radii * centrality * (_SIZE_WEIGHT + _bare_share(ink, centres, radii, stretch))).argmax()
    return Oval(centres[best], float(radii[best]), stretch)


def _bare_share(ink: Mask, centres: Floats, radii: Floats, stretch: float) -> Floats:
    """The share of each oval's rim that has bare paper just outside it."""
    angles = np.linspace(0, 2 * np.pi, _RIM_POINTS, endpoint=False)
    reach = radii[:, None] + _RIM_GAP
    x = np.clip(centres[:, :1] + reach * np.cos(angles), 0, ink.shape[1] - 1).astype(int)
    y = np.clip(centres[:, 1:] + reach * np.sin(angles) * stretch, 0, ink.shape[0] - 1).astype(int)
    return np.asarray(1 - ink[y, x].mean(axis=1))


def _cells_of(box: Box, shape: tuple[int, ...]) -> tuple[slice, slice]:
    """The rows and columns of an upright box."""
    (left, top), _, (right, bottom), _ = np.clip(np.round(box.corners()), 0, shape[::-1]).astype(int).tolist()
    return slice(top, bottom), slice(left, right)
