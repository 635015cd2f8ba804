"""Which images may be scans of a sheet, and what a sheet shows if it is no card of a known form."""

from enum import Enum, auto

import cv2
import numpy as np

from slapline.cards.ink import CELLS_AN_INCH, find_ink, opened
from slapline.cards.lines import Mask
from slapline.cards.ovals import depth_of
from slapline.formats.images import Page
from slapline.geometry import Box, Floats, Grey
from slapline.segmentation import thresholds
from slapline.segmentation.resolution import platen_ppi
from slapline.segmentation.ridges import ridge_period
from slapline.slaps import STANDARD_PPI

_MIN_PIXELS = (1400, 2250)
"""The short and the long side of the smallest scan: a card's boxes alone, at 300 ppi."""
_MIN_SHEET = 5.5
"""Inches on the long side. No slap is so long, however it is turned."""
_LONGEST_SHEET = 25
"""Inches. A page that seems longer is measured as if it had this length, which bounds the work."""
_USUAL_SHEET = 8.25
"""Inches on the short side, where nothing gives the resolution."""
_COARSEST_RIDGES = 1.5
"""Ridges that are coarser than an adult's by this factor are a slap's, at a higher resolution than was thought."""
_MIN_PRINT_RADIUS = 0.14
"""Inches."""
_MOST_SLAP_AREA = 6.0
"""Square inches of print. The largest hand leaves less, and the smallest tenprint more."""
_MIN_TEXT = 70
"""Inches. A form's back is full of small print. It may show a few patterns as examples, which are nobody's."""
_TEXT_PPI = 150
_WORD_HEIGHTS, _LETTER_GAP = (5, 30), 4
"""In pixels at `_TEXT_PPI`."""
_LETTER_CONTRAST = 20
_MIN_WORD_FILL, _MAX_WORD_INK = 0.4, 0.9
"""A word's share of the rectangle around it, and its ink's share of the word."""


class Content(Enum):
    SLAP = auto()
    MANY_PRINTS = auto()
    TEXT = auto()
    NO_PRINTS = auto()


def may_be_sheet(page: Page) -> bool:
    """Whether a page's header leaves open that it is a scan of a sheet. That of a scanner's slap does not."""
    short_side, long_side = sorted(page.size)
    if short_side < _MIN_PIXELS[0] or long_side < _MIN_PIXELS[1] or platen_ppi(page.size):
        return False
    return not page.ppi or long_side / page.ppi > thresholds.LONGEST_PLATEN


def content_of(page: Grey, recorded_ppi: float | None) -> Content:
    """What a page shows on which no form was found. In doubt it is a slap, so that the segmenter gets to see it."""
    ppi = _likely_ppi(page, recorded_ppi)
    if max(page.shape) / ppi < _MIN_SHEET:
        return Content.SLAP
    prints, area = _prints_in(_ink_of(page, ppi))
    if area > _MOST_SLAP_AREA:
        period = ridge_period(page, [box.scaled(ppi) for box in prints])
        if period and period * STANDARD_PPI / ppi < _COARSEST_RIDGES * thresholds.RIDGE_PERIOD:
            return Content.MANY_PRINTS
    if _text_length(page, ppi) >= _MIN_TEXT:
        return Content.TEXT
    return Content.SLAP if prints or ridge_period(page) else Content.NO_PRINTS


def inked_points(page: Grey, recorded_ppi: float | None) -> Floats:
    """Points all over the prints of a page, in its pixels."""
    ppi = _likely_ppi(page, recorded_ppi)
    thick = opened(_ink_of(page, ppi), _MIN_PRINT_RADIUS * CELLS_AN_INCH)
    return np.asarray((np.argwhere(thick)[:, ::-1] + 0.5) / CELLS_AN_INCH * ppi)


def _likely_ppi(page: Grey, recorded_ppi: float | None) -> float:
    return max(recorded_ppi or min(page.shape) / _USUAL_SHEET, max(page.shape) / _LONGEST_SHEET)


def _ink_of(page: Grey, ppi: float) -> Mask:
    height, width = page.shape
    return find_ink(page, Box(width / 2, height / 2, width, height, 0), ppi)


def _prints_in(ink: Mask) -> tuple[list[Box], float]:
    """A box around each piece of ink that is thick enough for a print, and the area of those pieces, in inches."""
    _, pieces, stats, _ = cv2.connectedComponentsWithStats(ink)
    thick = stats[np.unique(pieces[depth_of(ink) >= _MIN_PRINT_RADIUS * CELLS_AN_INCH])] / CELLS_AN_INCH
    boxes = [Box.around([(left, top), (left + width, top + height)], 0) for left, top, width, height, _ in thick]
    return boxes, float(thick[:, cv2.CC_STAT_AREA].sum()) / CELLS_AN_INCH


def _text_length(page: Grey, ppi: float) -> float:
    """The inches of words on a page that is upright or lies on its side."""
    factor = _TEXT_PPI / ppi
    small = cv2.resize(page, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
    strokes = cv2.morphologyEx(small, cv2.MORPH_BLACKHAT, np.ones((7, 7), np.uint8))
    marks = (strokes > _LETTER_CONTRAST).astype(np.uint8)
    lengths = []
    for upright in (marks, np.ascontiguousarray(marks.T)):
        joined = np.asarray(cv2.morphologyEx(upright, cv2.MORPH_CLOSE, np.ones((1, _LETTER_GAP), np.uint8)), np.uint8)
        _, runs, stats, _ = cv2.connectedComponentsWithStats(joined)
        width, height, area = stats[1:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT, cv2.CC_STAT_AREA]].T
        has_size = (height >= _WORD_HEIGHTS[0]) & (height <= _WORD_HEIGHTS[1]) & (width > 1.5 * height)
        # A piece of a ridge is as solid as a word once its gaps are closed, but it had none.
        ink = np.bincount(np.asarray(runs, np.int32).ravel(), upright.ravel(), len(stats))[1:]
        is_word = has_size & (area > _MIN_WORD_FILL * width * height) & (ink < _MAX_WORD_INK * area)
        lengths.append(float(width[is_word].sum()) / _TEXT_PPI)
    return max(lengths)
