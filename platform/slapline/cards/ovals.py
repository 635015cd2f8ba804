"""The middle of each print on a card, as the oval that best fits into its ink. All lengths are in cells of the ink."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.cards.ink import CELLS_AN_INCH
from slapline.cards.layout import FormBox
from slapline.cards.lines import Mask
from slapline.geometry import Floats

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
"""A fingertip of a slap may have its middle this far above the slap's box."""
_RIVAL_RADIUS = 0.7
"""Ovals that have this share of the largest one's radius compete with it."""
_RIM_GAP, _RIM_POINTS = 3, 24
"""Bare paper is looked for this far outside an oval, at so many points."""
_SIZE_WEIGHT = 0.6
"""What an oval's radius counts for, against 1 for a rim that is all bare paper."""
_SPACING_FROM_SINGLE, _SPACING_IN_SLAP = 1.15, 1.6
"""In radii: how near to the middle of an oval the next may have its own. Only separate impressions can overlap."""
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

    def draw(self, cells: Mask | Depth, value: int, scale: float) -> None:
        """Sets the cells to `value` in the oval, which is `scale` times as large for this."""
        axes = np.round(scale * self.half_size).astype(int)
        cv2.ellipse(cells, self.centre.astype(int).tolist(), axes.tolist(), 0, 0, 360, (value,), cv2.FILLED)


def depth_of(ink: Mask, stretch: float = 1) -> Depth:
    rows, columns = ink.shape
    squashed = cv2.resize(ink, (columns, round(rows / stretch)), interpolation=cv2.INTER_NEAREST_EXACT)
    depth = cv2.distanceTransform(np.pad(squashed, 1), cv2.DIST_L2, cv2.DIST_MASK_5)[1:-1, 1:-1]
    return np.asarray(cv2.resize(depth, (columns, rows)), np.float32)


def find_ovals(ink: Mask, boxes: Sequence[FormBox]) -> dict[int, list[Oval]]:
    """By position: at most one oval in a box for one finger, and in a slap's one for each fingertip and joint.

    The `boxes` are in cells too.
    """
    depths = {True: depth_of(ink), False: depth_of(ink, _PLAIN_STRETCH)}
    ovals: dict[int, list[Oval]] = {}
    for box in boxes:
        if box.is_for_one_finger:
            oval = _single_finger(ink, depths[box.is_rolled], box)
            ovals[box.position] = [oval] if oval else []
    return ovals | _slaps(ink, depths[False], boxes, ovals)


def _single_finger(ink: Mask, depth: Depth, box: FormBox) -> Oval | None:
    """Prints that have run together hold larger ovals than either does. But those have ink, not paper, around them."""
    stretch = 1 if box.is_rolled else _PLAIN_STRETCH
    rows, columns = _cells_between((box.left, box.top), (box.right, box.bottom), ink.shape)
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


def _slaps(
    ink: Mask, depth: Depth, boxes: Sequence[FormBox], singles: Mapping[int, list[Oval]]
) -> dict[int, list[Oval]]:
    """The ovals in what the single fingers leave of each slap's box, largest first."""
    free = depth.copy()
    _, pieces = cv2.connectedComponents(ink)
    taken_pieces = set()
    for ovals in singles.values():
        for oval in ovals:
            oval.draw(free, 0, _SPACING_FROM_SINGLE)
            taken_pieces.add(pieces[oval.cell])
    slaps: dict[int, list[Oval]] = {}
    for box in boxes:
        if box.is_for_one_finger:
            continue
        rows, columns = _cells_between((box.left, box.top - _STRAY_REACH), (box.right, box.bottom), free.shape)
        slaps[box.position] = []
        for _ in range(_MOST_IN_A_SLAP):
            _, radius, _, (x, y) = cv2.minMaxLoc(free[rows, columns])
            if radius < _MIN_RADIUS:
                break
            oval = Oval(np.array([columns.start + x, rows.start + y]) + 0.5, radius, _PLAIN_STRETCH)
            oval.draw(free, 0, _SPACING_IN_SLAP)
            # Above the box, ink that is joined to a rolled print is likelier its corner than a stray fingertip.
            if oval.centre[1] > box.top or pieces[oval.cell] not in taken_pieces:
                slaps[box.position].append(oval)
    return slaps


def _cells_between(low: tuple[float, float], high: tuple[float, float], shape: tuple[int, ...]) -> tuple[slice, slice]:
    (left, top), (right, bottom) = np.clip(np.round([low, high]), 0, shape[::-1]).astype(int).tolist()
    return slice(top, bottom), slice(left, right)
