"""From the images of a tenprint's prints to its sequence check. The engine and the workers both come this way."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from statistics import median
from typing import NamedTuple

from slapline.geometry import Grey
from slapline.matching.check import check_sequence
from slapline.matching.evidence import POOR_QUALITY
from slapline.matching.extraction import Extractor
from slapline.matching.outcome import SequenceCheck
from slapline.matching.prints import Print, Prints, worth_comparing
from slapline.matching.template import Template
from slapline.slaps import STANDARD_PPI

Watchdog = Callable[[], AbstractContextManager[object]]
"""Limits the time of one piece of work on a user's bytes."""

_SAME_SIZE = 1.12
"""The prints of one person are enlarged alike to within this factor."""


class PrintImage(NamedTuple):
    shown: Print
    pixels: Grey
    """With dark ridges."""
    ppi: float


ImagesOf = Callable[[Prints], Iterable[PrintImage]]
"""Gives the image of each print of an impression, but for those that are damaged. It may be asked twice."""


def check_images(
    prints: Sequence[Prints], images_of: ImagesOf, extractor: Callable[[], Extractor], watched: Watchdog = nullcontext
) -> tuple[SequenceCheck, dict[Print, Template]]:
    """The check and the templates that it took. Images and the extractor are asked for only if they are needed."""

    def template_of(pixels: Grey, ppi: float) -> Template:
        with watched():
            return extractor().template(pixels, ppi)

    compared = worth_comparing(prints)
    templates, enlargements = {}, {}
    for shown, pixels, ppi in (image for impression in compared for image in images_of(impression)):
        templates[shown] = template_of(pixels, ppi)
        enlargements[shown] = ppi / STANDARD_PPI / templates[shown].scale

    # A child's prints are enlarged by the spacing of their ridges, which a poor print hides. The others show it.
    usual = _usual_enlargement(templates, enlargements)
    odd = {each for each, own in enlargements.items() if usual > _SAME_SIZE * own}
    for impression in compared:
        if odd.intersection(impression.prints):
            for shown, pixels, ppi in images_of(impression):
                if shown in odd:
                    again = template_of(pixels, ppi / usual)
                    templates[shown] = max(templates[shown], again, key=lambda template: template.quality)
    return check_sequence(prints, templates), templates


def _usual_enlargement(templates: Mapping[Print, Template], enlargements: Mapping[Print, float]) -> float:
    legible = [enlargements[each] for each, template in templates.items() if template.quality > POOR_QUALITY]
    return median(legible) if legible else 0
