"""Lays the prints of each finger on each other, so that an examiner can compare them side by side.

A print's placement is a 2x3 map from its own pixels to a view at 500 ppi whose origin is the middle of the finger.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from slapline.geometry import Floats, Grey
from slapline.matching.comparison import align
from slapline.matching.evidence import LIKELY_MATCH
from slapline.matching.outcome import SequenceCheck
from slapline.matching.prints import Print
from slapline.matching.template import Template
from slapline.services.results.tenprints import StoredPrint
from slapline.slaps import STANDARD_PPI


@dataclass(frozen=True, slots=True)
class Picture:
    """The size and resolution of a print's image."""

    width: float
    height: float
    ppi: float

    @classmethod
    def of(cls, pixels: Grey, ppi: float) -> Self:
        height, width = pixels.shape
        return cls(width, height, ppi)

    def centred(self) -> Floats:
        """The placement of a print that is aligned with no other."""
        scale = STANDARD_PPI / self.ppi
        return np.array([[scale, 0, -scale * self.width / 2], [0, scale, -scale * self.height / 2]])


def picture_of(shown: StoredPrint) -> Picture:
    if shown.slap is None:
        row = shown.impression
        return Picture(row.width or 0, row.height or 0, row.ppi or STANDARD_PPI)
    box = next(finger for finger in shown.slap.fingers if finger.position == shown.position)
    return Picture(round(box.width), round(box.height), shown.slap.ppi or STANDARD_PPI)


def key_of(shown: Print) -> str:
    return f"{shown.impression}:{shown.position}"


def placements(
    templates: Mapping[Print, Template], pictures: Mapping[Print, Picture], check: SequenceCheck
) -> dict[str, list[list[float]]]:
    """The placement of each print that matches an earlier one of its finger in the proposed order, by `key_of`.

    `templates` are by the segmenter's labels, with the upright crops of slaps first. The keys have the check's labels.
    """
    moves = {Print(move.impression, move.position): move.to for move in check.moves}
    references: dict[int, Print] = {}
    placed = {}
    for own, template in templates.items():
        labelled = Print(own.impression, check.settled.get(own.impression, {}).get(own.position, own.position))
        reference = references.setdefault(moves.get(labelled) or labelled.position, own)
        if reference == own:
            continue
        alignment = align(template, templates[reference])
        onto_reference = alignment.affine
        if alignment.score >= LIKELY_MATCH and onto_reference is not None:
            placement = pictures[reference].centred() @ np.vstack([onto_reference, (0, 0, 1)])
            placed[key_of(labelled)] = placement.round(4).tolist()
    return placed
