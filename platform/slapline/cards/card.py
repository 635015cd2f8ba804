"""A card that was found on a page, and its impressions."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np

from slapline.fingers import Hand
from slapline.geometry import Box, Floats, Grey
from slapline.impressions import ImageSource, Impression
from slapline.positions import FINGERS, position_of
from slapline.results import Reason
from slapline.slaps import Declaration

_PLAIN_INK, _ROLLED_INK = 2, 3
"""The codes of field 14.003."""
_PARTS_A_PAGE = 1000
"""More than a file has pages, so that a card's impression never has the number of another page."""
_WHITE = 255
_BLUR_CELL = 0.3
"""Inches: taller than anything that is written into a card's fields."""


@dataclass(frozen=True, slots=True, eq=False)
class Card:
    """Its boxes and outlines are in the pixels of the page."""

    form: str
    """The name of its layout."""
    ppi: float
    page_size: tuple[int, int]
    """Its width and height."""
    regions: Mapping[int, Box]
    """By position code."""
    empty: frozenset[int]
    """The positions whose boxes seem to hold no print."""
    shown: tuple[Floats, ...]
    """Polygons around the boxes and their prints. The rest of the page may hold names, and is never shown."""
    cores: Mapping[int, Floats] = field(default_factory=dict)
    """By position: a polygon around each rolled print, which ends where it meets another."""
    plain_cores: tuple[Floats, ...] = ()
    """The same around each piece of the plain prints."""
    doubt: Reason | None = None
    unsure: frozenset[int] = frozenset()
    """The positions that the doubt concerns."""
    amputated: frozenset[int] = frozenset()
    """The empty boxes whose fingers an examiner has declared amputated. What is written in a box is not read."""

    def to_record(self) -> dict[str, Any]:
        return {
            "form": self.form,
            "ppi": self.ppi,
            "page_size": list(self.page_size),
            "regions": {str(code): asdict(region) for code, region in self.regions.items()},
            "empty": sorted(self.empty),
            "shown": [np.round(polygon).astype(int).tolist() for polygon in self.shown],
            "cores": {str(code): np.round(core).astype(int).tolist() for code, core in self.cores.items()},
            "plain_cores": [np.round(core).astype(int).tolist() for core in self.plain_cores],
            "doubt": self.doubt and asdict(self.doubt),
            "unsure": sorted(self.unsure),
            "amputated": sorted(self.amputated),
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        """The inverse of `to_record`. In a record of release 0.3.0, a doubt concerns every box."""
        regions = {int(code): Box(**region) for code, region in record["regions"].items()}
        return cls(
            record["form"],
            record["ppi"],
            tuple(record["page_size"]),
            regions,
            frozenset(record["empty"]),
            tuple(np.array(polygon, np.float64) for polygon in record["shown"]),
            {int(code): np.array(core, np.float64) for code, core in record["cores"].items()},
            tuple(np.array(core, np.float64) for core in record.get("plain_cores", ())),
            record["doubt"] and Reason(**record["doubt"]),
            frozenset(record.get("unsure", regions if record["doubt"] else ())),
            frozenset(record.get("amputated", ())),
        )

    def corrected(self, moved: Mapping[int, Box], empty: frozenset[int], amputated: frozenset[int]) -> Self:
        """The card as an examiner put it right.

        It shows the boxes that were moved, and of the old outlines those in the boxes that stayed.
        """
        stayed = [region for code, region in self.regions.items() if code not in moved]
        kept = [outline for outline in self.shown if any(region.holds(outline.mean(axis=0)) for region in stayed)]
        shown = (*kept, *(region.corners() for region in moved.values())) if moved else self.shown
        regions = {**self.regions, **moved}
        confirmed = replace(self, doubt=None, unsure=frozenset())
        if moved:  # The prints were told apart by where the boxes lay.
            confirmed = replace(confirmed, cores={}, plain_cores=())
        return replace(confirmed, regions=regions, empty=empty, amputated=amputated, shown=shown)

    @property
    def amputated_fingers(self) -> frozenset[int]:
        return _fingers_in(self.amputated)


def without_head(page: Grey, card: Card) -> Grey:
    """The page with white in the place of everything but the boxes and their prints."""
    hidden = np.full_like(page, _WHITE)
    for polygon in card.shown:
        cv2.fillPoly(hidden, [np.round(polygon).astype(np.int32)], (0,))
    return np.maximum(page, hidden, out=hidden)


def overview(page: Grey, card: Card, longest: int) -> Grey:
    """A small picture of the whole page, on which boxes can be placed. What may hold names is blurred past reading."""
    factor = min(1.0, longest / max(page.shape))
    small = np.asarray(cv2.resize(page, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), np.uint8)
    size = small.shape[::-1]
    cells = np.ceil(np.array(page.shape[::-1]) / (_BLUR_CELL * card.ppi)).astype(int).tolist()
    blurred = cv2.resize(cv2.resize(small, cells, interpolation=cv2.INTER_AREA), size)
    is_shown = np.zeros_like(small)
    for polygon in card.shown:
        cv2.fillPoly(is_shown, [np.round(polygon * factor).astype(np.int32)], (1,))
    return np.where(is_shown, small, blurred).astype(np.uint8)


def impressions_of(card: Card, image: ImageSource, page: int | None) -> tuple[Impression, ...]:
    """An impression for each box, in the order of the position codes. That of an empty box has no image.

    `image` is the page `without_head`.
    """
    impressions = []
    doubted = _slaps_in_doubt(card)
    for code, region in sorted(card.regions.items()):
        declared = declaration_of(card, code)
        is_absent = declared.absent.issuperset(declared.fingers)
        impression = Impression(
            None if is_absent else image,
            part=part_of(page, code),
            code=code,
            declared=declared,
            ppi=card.ppi,
            impression_type=_ROLLED_INK if code in FINGERS else _PLAIN_INK,
            page=page,
            region=region,
            neighbours=tuple(other for position, other in card.regions.items() if position != code),
            foreign=_other_cores(card, code) if code in FINGERS else (),
            doubt=card.doubt if code in doubted else None,
        )
        impressions.append(impression)
    return tuple(impressions)


def _other_cores(card: Card, code: int) -> tuple[Floats, ...]:
    """The cores of all prints but this rolled one, rounded as in a record, so a stored card gives the same pixels."""
    rolled = [core for position, core in card.cores.items() if position != code]
    return tuple(np.round(core) for core in (*rolled, *card.plain_cores))


def _slaps_in_doubt(card: Card) -> set[int]:
    """The plain boxes that go to review for the card's doubt. A rolled box has no result, so its finger's slap goes."""
    slaps = {code for code in card.regions if code not in FINGERS}
    doubted = {code for code in slaps if _fingers_in([code]) & _fingers_in(card.unsure)}
    return doubted if _fingers_in(card.unsure) <= _fingers_in(doubted) else slaps


def _fingers_in(codes: Iterable[int]) -> frozenset[int]:
    return frozenset(finger for code in codes for finger in position_of(code).fingers)


def part_of(page: int | None, code: int) -> int:
    """The number of a card's impression in its file: its position code, plus 1000 for each page up to its own."""
    return code if page is None else (page + 1) * _PARTS_A_PAGE + code


def declaration_of(card: Card, code: int) -> Declaration:
    """A finger without a rolled print may be missing from its slap too.

    A plain box that seems empty is segmented all the same if its fingers were rolled, since it may only be faint.
    """
    fingers = frozenset(position_of(code).fingers)
    hand = None if code in FINGERS else Hand.of(min(fingers))
    if code not in card.empty:
        return Declaration(hand, partial=fingers & card.empty, code=code)
    if fingers <= card.empty:
        return Declaration(hand, absent=fingers, code=code)
    return Declaration(hand, partial=fingers, code=code)
