"""Whether a page shows a card, and where its impressions lie."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from slapline.cards.card import Card
from slapline.cards.grid import USUAL_TOLERANCE, WIDE_TOLERANCE, Placement, has_lines, placements, resolution_of
from slapline.cards.layout import FormBox, Layout
from slapline.cards.lines import find_lines
from slapline.cards.pages import inked_points
from slapline.cards.prints import MAX_REACH, BoxPrint, find_prints
from slapline.cards.regions import crowded_boxes, region_of, shown_polygons
from slapline.cards.unruled import placement_by_prints
from slapline.cutting.upright import cut_out
from slapline.geometry import Box, Grey
from slapline.positions import FINGERS, position_name
from slapline.resampling import at_standard_ppi
from slapline.results import Doubt, Reason
from slapline.segmentation.ridges import ridge_period

_SAME_SIZE = 0.015
"""A form that is printed within this share of its size is cut as if it had that size."""
_RIVAL_COVERAGE = 0.12
"""Placements whose lines are covered this nearly as well as the best one's are told apart by their prints."""
_PRINTS_WEIGHT = 0.5
"""Of the share of boxes that hold a print, against 1 for the share of lines found."""
_HEAD_WEIGHT, _USUAL_HEAD_LINES = 0.15, 12
"""Of a head with so many inches of line."""
_SURE_LEAD = 0.06
"""The score by which a placement must lead any other, or the card goes to review."""
_CONVINCING_COVERAGE, _GOOD_COVERAGE = 0.87, 0.75
"""Shares of a form's lines. No other form was seen to have the first, and few have the second."""
_MOST_CENTRED, _SOME_CENTRED = 0.8, 0.7
"""Shares of a form's boxes."""
_MIN_INSET = 0.7
"""A print is centred if its middle lies so many of its radii from every side of its box."""
_MAX_CUT = 0.3
"""Inches of a box that may lie off the scan."""
_FAINTEST = 0.985
"""The grey of the faintest print, as a share of the paper's."""
_RIDGE_PERIODS = (6.5, 12)
"""In pixels at 500 ppi."""
_PROBE_INSET = 0.12
"""Inches along a box's sides that are not searched for faint ridges, since its neighbours' prints may lie there."""
_PROBE_TILE = 128
"""In pixels at 500 ppi."""


@dataclass(frozen=True, slots=True, eq=False)
class _Candidate:
    """A form on the page, with the prints that then lie in its boxes."""

    placement: Placement
    prints: Mapping[int, BoxPrint]
    has_lines_in_place: bool
    """False if the lines were found only with the wide tolerance."""

    @property
    def score(self) -> float:
        filled = len(self.prints) / len(self.placement.layout.boxes)
        head = min(1, self.placement.head_lines / _USUAL_HEAD_LINES)
        return self.placement.coverage + _PRINTS_WEIGHT * filled + _HEAD_WEIGHT * head

    @property
    def is_convincing(self) -> bool:
        """Whether its lines alone show that it is this form."""
        return self.has_lines_in_place and self.placement.coverage >= _CONVINCING_COVERAGE

    @property
    def centred_share(self) -> float:
        """The share of the boxes that have a print in their middle."""
        boxes = self.placement.layout.boxes
        centred = [box for box in boxes if box.position in self.prints and _is_centred(self.prints[box.position], box)]
        return len(centred) / len(boxes)

    @property
    def is_credible(self) -> bool:
        """Whether it is this form. Any form has a good part of another's lines, but not its prints in their boxes."""
        least_centred = _SOME_CENTRED if self.placement.coverage >= _GOOD_COVERAGE else _MOST_CENTRED
        return self.is_convincing or self.centred_share >= least_centred

    @property
    def is_sure(self) -> bool:
        """Whether it needs no review. Another form that lies upside down may pass every test but that of the head."""
        is_covered = self.has_lines_in_place and self.placement.coverage >= _GOOD_COVERAGE
        has_head = self.placement.head_lines >= _USUAL_HEAD_LINES / 2
        return self.is_convincing or (is_covered and has_head and self.centred_share >= _MOST_CENTRED)


def find_card(page: Grey, layouts: Sequence[Layout], recorded_ppi: float | None = None) -> Card | None:
    """The card of one of these forms that the page shows, filled in or blank. Of equal forms the first is taken."""
    candidates = _candidates(page, layouts)
    return _card(page, candidates, recorded_ppi) if candidates else None


def find_unruled_card(page: Grey, layouts: Sequence[Layout], recorded_ppi: float | None = None) -> Card | None:
    """The card on a page whose prints lie as a form has its boxes, although its lines do not. It is in doubt."""
    ink = inked_points(page, recorded_ppi)
    found = filter(None, (placement_by_prints(page, ink, layout, recorded_ppi) for layout in layouts))
    candidates = [_Candidate(each, find_prints(page, each), has_lines_in_place=False) for each in found]
    best = max(candidates, key=lambda candidate: candidate.centred_share, default=None)
    return _card(page, [best], recorded_ppi) if best and best.centred_share >= _SOME_CENTRED else None


def _card(page: Grey, candidates: Sequence[_Candidate], recorded_ppi: float | None) -> Card:
    best, *rivals = candidates
    placement, layout, prints = best.placement, best.placement.layout, best.prints
    ppi = resolution_of(placement.ppi, recorded_ppi)
    regions = {box.position: region_of(box, layout, prints) for box in layout.boxes}
    without_ink = [box for box in layout.boxes if box.position not in prints]
    faint = {box.position for box in without_ink if _shows_faint_ridges(page, placement, box)}
    shown = [polygon for box in layout.boxes for polygon in shown_polygons(box, layout, prints.get(box.position))]
    cores = {code: each.cores[0] for code, each in prints.items() if code in FINGERS and each.cores}
    plain_cores = [core for code, each in prints.items() if code not in FINGERS for core in each.cores]
    if message := _placement_doubt(best, rivals, page):
        unsure = set(regions)
    else:
        slight = faint | {code for code, each in prints.items() if each.is_slight}
        crowded = crowded_boxes(layout, prints, regions)
        message, unsure = _prints_doubt(slight, crowded), slight | crowded
    return Card(
        form=layout.name,
        ppi=ppi,
        page_size=(page.shape[1], page.shape[0]),
        regions={code: _on_whole_pixels(region, placement, ppi) for code, region in regions.items()},
        empty=frozenset(box.position for box in without_ink) - faint,
        shown=tuple(map(placement.to_page, shown)),
        cores={code: placement.to_page(core) for code, core in cores.items()},
        plain_cores=tuple(map(placement.to_page, plain_cores)),
        doubt=Reason(Doubt.CARD_UNSURE, message) if message else None,
        unsure=frozenset(unsure),
    )


def _candidates(page: Grey, layouts: Sequence[Layout]) -> list[_Candidate]:
    """The credible ways in which a form lies on the page, best first."""
    lines = find_lines(page)
    if not has_lines(lines):
        return []
    for tolerance in (USUAL_TOLERANCE, WIDE_TOLERANCE):
        found = placements(lines, layouts, tolerance)
        least_coverage = max((placement.coverage for placement in found), default=0) - _RIVAL_COVERAGE
        likely = [placement for placement in found if placement.coverage > least_coverage]
        candidates = [_Candidate(each, find_prints(page, each), tolerance == USUAL_TOLERANCE) for each in likely]
        if credible := [candidate for candidate in candidates if candidate.is_credible]:
            return sorted(credible, key=lambda candidate: -candidate.score)
    return []


def _is_centred(found: BoxPrint, box: FormBox) -> bool:
    if found.is_slight:
        return False
    insets = [(box.box.size / 2 - np.abs(oval.centre - box.box.centre)) / oval.half_size for oval in found.ovals]
    return any(inset.min() > _MIN_INSET for inset in insets)


def _shows_faint_ridges(page: Grey, placement: Placement, box: FormBox) -> bool:
    """Whether a box holds a print that is too faint, beside the card's others, to have been found by its ink."""
    inside = at_standard_ppi(cut_out(page, placement.box_on_page(box.box.grown(-_PROBE_INSET))), placement.ppi)
    rows, columns = np.array(inside.shape) // _PROBE_TILE
    tiles = inside[: rows * _PROBE_TILE, : columns * _PROBE_TILE].reshape(rows, _PROBE_TILE, columns, _PROBE_TILE)
    if not tiles.size:
        return False
    # Letters and the grain of a compressed scan pass for ridges too, but they leave most of the paper as it is.
    greys = np.median(tiles[:, ::4, :, ::4], axis=(1, 3))
    centres = (np.argwhere(greys < _FAINTEST * greys.max())[:, ::-1] + 0.5) * _PROBE_TILE
    if not len(centres):
        return False
    period = ridge_period(inside, [Box.at(centre, (_PROBE_TILE, _PROBE_TILE), 0) for centre in centres])
    return period is not None and _RIDGE_PERIODS[0] < period < _RIDGE_PERIODS[1]


def _on_whole_pixels(inches: Box, placement: Placement, ppi: float) -> Box:
    """A region of the sheet in the pixels of the page, so that a straight card is cut without interpolation."""
    region = placement.box_on_page(inches)
    size = inches.size * ppi if math.isclose(ppi, placement.ppi, rel_tol=_SAME_SIZE) else region.size
    sized = Box.at(region.centre, np.round(size), region.angle)
    corner = sized.corners()[0]
    return Box.at(sized.centre + np.round(corner) - corner, sized.size, sized.angle)


def _placement_doubt(best: _Candidate, rivals: Sequence[_Candidate], page: Grey) -> str | None:
    """The message for a card of which any box may be wrong."""
    placement = best.placement
    is_close = any(best.score - rival.score < _SURE_LEAD and _differ(placement, rival.placement) for rival in rivals)
    if is_close or not best.is_sure:
        return "It is unsure where this card's boxes lie. Check them."
    corners = np.concatenate(
        [placement.box_on_page(box.box.grown(-_MAX_CUT)).corners() for box in placement.layout.boxes]
    )
    if (corners < 0).any() or (corners > page.shape[::-1]).any():
        return "The scan cuts off a part of the card's boxes."
    return None


def _prints_doubt(slight: set[int], crowded: set[int]) -> str | None:
    """The message for a card with boxes that may be empty, or whose prints cannot be parted."""
    sentences = []
    if slight:
        sentences.append(f"It is unsure whether there is a print of the {_names(slight)}.")
    if crowded:
        sentences.append(f"The prints of the {_names(crowded)} run into each other.")
    return " ".join([*sentences, "Check the card's boxes."]) if sentences else None


def _names(codes: set[int]) -> str:
    names = [f"rolled {position_name(code)}" if code in FINGERS else position_name(code) for code in sorted(codes)]
    return " and the ".join(names)


def _differ(one: Placement, other: Placement) -> bool:
    """Whether they put any position in another place. Two forms may have the same boxes."""
    centres = {box.position: other.to_page(box.box.centre) for box in other.layout.boxes}
    shared = [box for box in one.layout.boxes if box.position in centres]
    distances = [math.dist(one.to_page(box.box.centre), centres[box.position]) for box in shared]
    return max(distances, default=math.inf) > MAX_REACH * one.ppi
