"""Whether a page shows a card, and where its impressions lie."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from slapline.cards import regions
from slapline.cards.card import Card
from slapline.cards.grid import Placement, has_lines, placements
from slapline.cards.ink import Blot, find_blots
from slapline.cards.layout import FormBox, Layout
from slapline.cards.lines import find_lines
from slapline.cutting.upright import cut_out
from slapline.geometry import Box, Floats, Grey
from slapline.positions import FINGERS
from slapline.resampling import at_standard_ppi
from slapline.results import Doubt, Reason
from slapline.segmentation.ridges import ridge_period

_SCANNER_PPIS = (300, 400, 500, 600, 800, 1000, 1200)
_PPI_TOLERANCE = 0.025
"""Printings of one form differ in size by less than this share."""
_RIVAL_COVERAGE = 0.12
"""Placements whose lines are covered this nearly as well as the best one's are told apart by their prints."""
_PRINTS_WEIGHT = 0.5
"""Of the share of boxes that hold a print, against 1 for the share of lines found."""
_HEAD_WEIGHT, _USUAL_HEAD_LINES = 0.15, 12
"""Of a head with so many inches of line."""
_MIN_HOLDING, _MIN_INSET = 0.8, 0.7
"""The share of boxes whose print has its centre so many radii from every side."""
_SURE_LEAD = 0.06
_CONVINCING_COVERAGE = 0.87
"""No other form was seen to have so many of a form's lines."""
_SURE_COVERAGE = 0.75
"""A card with fewer lines goes to review, even though its prints lie in the boxes."""
_MAX_CUT = 0.3
"""Inches of a box that may lie off the scan."""
_FAINTEST = 0.985
"""The grey of the faintest print, as a share of the paper's."""
_RIDGE_PERIODS = (6.5, 12)
"""In pixels at 500 ppi."""
_PROBE_SIDE = 0.78
"""Inches: the square that is searched for ridges."""
_MAX_INTO_HEAD = 0.32
"""Inches by which a print is followed out of the boxes. Whatever is written under it shows too."""
_LINE_MARGIN = 0.02
"""Inches around a box that are shown with it."""

_UNSURE = Reason(Doubt.CARD_UNSURE, "It is unsure where this card's boxes lie. Check them.")
_CUT = Reason(Doubt.CARD_UNSURE, "The scan cuts off a part of the card's boxes.")


@dataclass(frozen=True, slots=True, eq=False)
class _Candidate:
    placement: Placement
    blots: Mapping[int, list[Blot]]
    """By position, in inches on the sheet."""

    @property
    def merit(self) -> float:
        filled = sum(bool(blots) for blots in self.blots.values()) / len(self.blots)
        head = min(1, self.placement.head_lines / _USUAL_HEAD_LINES)
        return self.placement.coverage + _PRINTS_WEIGHT * filled + _HEAD_WEIGHT * head

    @property
    def is_credible(self) -> bool:
        """The lines of any form match a good part of another's. With so few, the prints must lie in the boxes too."""
        if self.placement.coverage >= _CONVINCING_COVERAGE:
            return True
        boxes = self.placement.layout.boxes
        holding = [box for box in boxes if any(_lies_within(blot, box) for blot in self.blots[box.position])]
        return len(holding) >= _MIN_HOLDING * len(boxes)


def _lies_within(blot: Blot, box: FormBox) -> bool:
    return box.box.grown(-_MIN_INSET * blot.radius).holds(blot.centre)


def find_card(page: Grey, layouts: Sequence[Layout], recorded_ppi: float | None = None) -> Card | None:
    """The card of one of these forms that the page shows, filled in or blank. Of equal forms the first is taken."""
    lines = find_lines(page)
    found = placements(lines, layouts) if has_lines(lines) else []
    best_coverage = max((placement.coverage for placement in found), default=0)
    likely = [_candidate(page, each) for each in found if each.coverage > best_coverage - _RIVAL_COVERAGE]
    credible = [candidate for candidate in likely if candidate.is_credible]
    if not credible:
        return None
    best, *rivals = sorted(credible, key=lambda candidate: -candidate.merit)
    placement, boxes = best.placement, best.placement.layout.boxes
    empty = frozenset(box.position for box in boxes if not _holds_print(page, placement, box, best.blots[box.position]))
    prints = {box: [] if box.position in empty else best.blots[box.position] for box in boxes}
    outlines = [each for box, blots in prints.items() for each in _outlines(placement.layout, box, blots)]
    ppi = _resolution(placement.ppi, recorded_ppi)
    return Card(
        form=placement.layout.name,
        ppi=ppi,
        page_size=(page.shape[1], page.shape[0]),
        regions={box.position: _region(placement, box, prints, ppi) for box in boxes},
        empty=empty,
        shown=tuple(map(placement.to_page, outlines)),
        cores={
            box.position: placement.to_page(blots[0].core)
            for box, blots in prints.items()
            if blots and box.position in FINGERS
        },
        doubt=_doubt(best, rivals, page),
    )


def _candidate(page: Grey, placement: Placement) -> _Candidate:
    window = placement.layout.print_area.grown(regions.MAX_REACH)
    corner = window.corners()[0]
    boxes = [Box.at(each.box.centre - corner, each.box.size, 0) for each in placement.layout.boxes]
    blots = find_blots(page, placement.box_on_page(window), placement.ppi, boxes)
    on_sheet = [blot.shifted(corner) for blot in blots]
    return _Candidate(placement, regions.share_out(on_sheet, placement.layout))


def _holds_print(page: Grey, placement: Placement, box: FormBox, blots: Sequence[Blot]) -> bool:
    """Ridges are looked for even where no blot was found, since a very faint print makes none."""
    if any(regions.is_print(blot, box) for blot in blots):
        return True
    probe = cut_out(page, placement.box_on_page(Box.at(box.box.centre, np.minimum(box.box.size, _PROBE_SIDE), 0)))
    paper = np.percentile(
        cv2.resize(cut_out(page, placement.box_on_page(box.box)), (8, 8), interpolation=cv2.INTER_AREA), 90
    )
    # Letters and the grain of a compressed scan pass for ridges too, but they leave most of the paper as it is.
    if np.median(probe[::2, ::2]) > _FAINTEST * paper:
        return False
    period = ridge_period(at_standard_ppi(probe, placement.ppi))
    return period is not None and _RIDGE_PERIODS[0] < period < _RIDGE_PERIODS[1]


def _resolution(measured: float, recorded: float | None) -> float:
    """The file's resolution or a scanner's, if the card's size bears it out, and else what that size gives."""
    for ppi in filter(None, (recorded, *_SCANNER_PPIS)):
        if abs(ppi / measured - 1) < _PPI_TOLERANCE:
            return float(ppi)
    return float(round(measured))


def _region(placement: Placement, box: FormBox, prints: Mapping[FormBox, list[Blot]], ppi: float) -> Box:
    """On whole pixels, so that a straight card is cut without interpolation."""
    neighbours = [blot for other, blots in prints.items() if other != box for blot in regions.middles(other, blots)]
    inches = regions.region_of(box, prints[box], neighbours)
    region = placement.box_on_page(inches)
    sized = Box.at(region.centre, np.round(inches.size * ppi), region.angle)
    corner = sized.corners()[0]
    return Box.at(sized.centre + np.round(corner) - corner, sized.size, sized.angle)


def _outlines(layout: Layout, box: FormBox, blots: Sequence[Blot]) -> list[Floats]:
    """The box, and the outline of each of its prints that leaves it."""
    outlines = [box.box.grown(_LINE_MARGIN).corners()]
    low, _, high, _ = layout.print_area.grown(_MAX_INTO_HEAD).corners()
    for blot in blots:
        points = np.clip(regions.outline_points(box, [blot]), low, high)
        if (np.abs(points - box.box.centre) > box.box.size / 2).any():
            outlines.append(np.asarray(cv2.convexHull(points.astype(np.float32)), np.float64).reshape(-1, 2))
    return outlines


def _doubt(best: _Candidate, rivals: Sequence[_Candidate], page: Grey) -> Reason | None:
    placement = best.placement
    is_close = any(best.merit - rival.merit < _SURE_LEAD and _differ(placement, rival.placement) for rival in rivals)
    if is_close or placement.coverage < _SURE_COVERAGE:
        return _UNSURE
    corners = np.concatenate(
        [placement.box_on_page(box.box.grown(-_MAX_CUT)).corners() for box in placement.layout.boxes]
    )
    if (corners < 0).any() or (corners > page.shape[::-1]).any():
        return _CUT
    return None


def _differ(one: Placement, other: Placement) -> bool:
    """Whether they put any position in another place. Two forms may have the same boxes."""
    centres = {box.position: other.to_page(box.box.centre) for box in other.layout.boxes}
    shared = [box for box in one.layout.boxes if box.position in centres]
    distances = [math.dist(one.to_page(box.box.centre), centres[box.position]) for box in shared]
    return max(distances, default=math.inf) > regions.MAX_REACH * one.ppi
