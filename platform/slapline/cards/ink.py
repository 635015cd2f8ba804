"""Where a sheet shows the ink of prints, as against paper, printing, handwriting and punched holes."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slapline.cards.lines import Mask
from slapline.geometry import Box, Grey, for_opencv

CELLS_AN_INCH = 50
_CELL = 5
"""The side of a cell in pixels. That makes 250 ppi, the least resolution that still shows ridges."""
_WIDEST_RIDGE = 5
"""In those pixels."""
_PAPER_PERCENTILE, _PRINT_PERCENTILE = 12, 92
"""Among the cells in the middle of the window: one that is surely bare paper, and one that lies in a print."""
_DIRT_PERCENTILE = 90
"""Among the cells outside the sure prints."""
_RIPPLE_REACH, _RIPPLE_SHARE = 7, 0.08
"""In a square of so many pixels, this share of the span from darkest to lightest may be an artefact."""
_MIN_CONTRAST, _GRAIN_FACTOR = 2, 1.5
"""A mark is darker than its sides by so many greys, plus so many times the paper's grain."""
_SHARE_OF_PRINTS = 0.22
"""Dirt has less than this share of the contrast of the sheet's prints."""
_MIN_EDGES, _SHARE_OF_EDGES = 42, 0.4
"""Of 255 pixels of a print, so many lie at the edge of a mark, and at least this share of the sheet's usual."""
_MIN_DARKNESS = 0.025
"""What is darker than the paper by this share is ink, even if it shows no ridges."""
_SHARE_OF_DARK = 0.35
"""Shadows and stains are paler than this share of the sheet's prints."""

# These are in cells.
_MEDIAN_SIDE = 7
"""A median over such a square removes lines, captions and strokes of a pen."""
_WRITING = (7, 3)
"""Rows and columns: taller than a line of type, and wider than the stroke of a pen."""
_LARGEST_PRINT = 81
_THINNEST_RADIUS = 3
_LARGEST_BARE_SPOT = 200
"""Its area. A smaller gap in the ink is a part of the print."""
_HOLE_RADII = (4, 10)
_MIN_ROUNDNESS = 0.72
"""The share of the circle around it that a punched hole fills."""


def find_ink(page: Grey, window: Box, ppi: float) -> Mask:
    """The cells of the upright window that lie in a print."""
    return _ink_of(_upright(page, window, ppi))


def opened(ink: Mask, radius: float) -> Mask:
    """The ink without its parts that are too thin for a disc with this radius in cells."""
    side = 2 * round(radius) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return np.asarray(cv2.morphologyEx(ink, cv2.MORPH_OPEN, disc), np.uint8)


def _ink_of(sheet: Grey) -> Mask:
    is_ridged = _is_ridged(_ridge_contrast(sheet))
    is_dark = _is_dark(_in_cells(sheet))
    return _solid(is_ridged | _smudges(is_dark, is_ridged))


def _upright(page: Grey, window: Box, ppi: float) -> Grey:
    size = np.round(window.size / ppi * CELLS_AN_INCH).astype(int) * _CELL
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    to_page = for_opencv(window.upright_map(*size))
    upright = cv2.warpAffine(page, to_page, size.tolist(), flags=flags, borderValue=(0,))
    return np.asarray(upright, np.uint8)


def _ridge_contrast(sheet: Grey) -> cv2.typing.MatLike:
    """By how many greys each pixel of a thin mark is darker than its sides."""
    contrast = cv2.morphologyEx(sheet, cv2.MORPH_BLACKHAT, np.ones((_WIDEST_RIDGE, _WIDEST_RIDGE), np.uint8))
    # JPEG compression leaves ripples beside bold strokes, which would pass for faint ridges.
    span = cv2.morphologyEx(sheet, cv2.MORPH_GRADIENT, np.ones((_RIPPLE_REACH, _RIPPLE_REACH), np.uint8))
    return cv2.addWeighted(contrast, 1, span, -_RIPPLE_SHARE, 0)


def _is_ridged(contrast: cv2.typing.MatLike) -> NDArray[np.bool_]:
    """The cells that show ridges which stand out from the paper's grain and dirt."""
    strongest = cv2.dilate(contrast, np.ones((_CELL, _CELL), np.uint8))[_CELL // 2 :: _CELL, _CELL // 2 :: _CELL]
    strongest = _evened(strongest)
    grain, of_prints = _paper_and_prints(strongest)
    sure_contrast = max(_above(grain), _SHARE_OF_PRINTS * of_prints)
    is_sure = _is_dense(contrast, sure_contrast)
    # The cleaner the rest of the paper is, the fainter may the other prints be.
    is_paper = cv2.dilate(is_sure.astype(np.uint8), np.ones((_MEDIAN_SIDE, _MEDIAN_SIDE), np.uint8)) == 0
    of_paper = _middle(strongest)[_middle(is_paper)]
    least_contrast = _above(float(np.percentile(of_paper, _DIRT_PERCENTILE))) if of_paper.size else sure_contrast
    return is_sure if least_contrast >= sure_contrast else is_sure | _is_dense(contrast, least_contrast)


def _above(grain: float) -> float:
    return _MIN_CONTRAST + _GRAIN_FACTOR * grain


def _is_dense(contrast: cv2.typing.MatLike, least: float) -> NDArray[np.bool_]:
    """The cells that are dense with the edges of marks. Ridges and a dry print's specks are, but writing is not."""
    _, marks = cv2.threshold(contrast, least, 255, cv2.THRESH_BINARY)
    edges = cv2.morphologyEx(marks, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    density = _evened(cv2.blur(_in_cells(edges), (3, 3)))
    _, usual = _paper_and_prints(density)
    return np.asarray(density > max(_MIN_EDGES, _SHARE_OF_EDGES * usual))


def _is_dark(cells: cv2.typing.MatLike) -> NDArray[np.bool_]:
    # Between the strokes of writing lies bare paper, whereas a print covers every cell.
    tone = _evened(cv2.morphologyEx(cells, cv2.MORPH_CLOSE, np.ones(_WRITING, np.uint8)))
    paper = cv2.morphologyEx(tone, cv2.MORPH_CLOSE, np.ones((_LARGEST_PRINT, _LARGEST_PRINT), np.uint8))
    darkness = np.asarray(paper, np.uint8) - tone
    _, of_prints = _paper_and_prints(darkness)
    return np.asarray(darkness > max(_MIN_DARKNESS * float(np.median(paper)), _SHARE_OF_DARK * of_prints))


def _smudges(is_dark: NDArray[np.bool_], is_ridged: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The dark cells without ridges, but for the scanner's lid, which shows at the window's edge and through holes."""
    smudges = (is_dark & ~is_ridged).astype(np.uint8)
    contours, _ = cv2.findContours(smudges, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        _, radius = cv2.minEnclosingCircle(contour)
        if _HOLE_RADII[0] < radius < _HOLE_RADII[1] and cv2.contourArea(contour) > _MIN_ROUNDNESS * np.pi * radius**2:
            cv2.fillPoly(smudges, [contour], (0,))
    _, areas = cv2.connectedComponents(smudges)
    at_edge = np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])
    return np.asarray(~np.isin(areas, [0, *np.unique(at_edge)]))


def _solid(is_inked: NDArray[np.bool_]) -> Mask:
    """The ink with its small gaps filled, and without what is too thin for a print."""
    inked = is_inked.astype(np.uint8)
    contours, hierarchy = cv2.findContours(inked, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    for index, contour in enumerate(contours):
        is_gap = hierarchy[0, index, 3] >= 0
        if is_gap and cv2.contourArea(contour) < _LARGEST_BARE_SPOT:
            cv2.fillPoly(inked, [contour], (1,))
    return opened(inked, _THINNEST_RADIUS)


def _paper_and_prints(cells: Grey) -> tuple[float, float]:
    """What a measure of ink is on bare paper, and in the sheet's prints."""
    paper, prints = np.percentile(_middle(cells), (_PAPER_PERCENTILE, _PRINT_PERCENTILE))
    return float(paper), float(prints)


def _middle(cells: NDArray[Any]) -> NDArray[Any]:
    """A sample of the cells, without those at the window's rim, where the sheet may have ended."""
    rows, columns = cells.shape
    return cells[rows // 8 : -rows // 8 : 2, columns // 8 : -columns // 8 : 2]


def _evened(cells: cv2.typing.MatLike) -> Grey:
    return np.asarray(cv2.medianBlur(cells, _MEDIAN_SIDE), np.uint8)


def _in_cells(pixels: cv2.typing.MatLike) -> cv2.typing.MatLike:
    return cv2.resize(pixels, None, fx=1 / _CELL, fy=1 / _CELL, interpolation=cv2.INTER_AREA)
