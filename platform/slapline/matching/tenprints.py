"""From the images of a tenprint's prints to its sequence check. The engine and the workers both come this way."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from statistics import median
from typing import NamedTuple

from slapline.formats.limits import Watchdog
from slapline.geometry import Grey
from slapline.matching.check import check_sequence
from slapline.matching.evidence import POOR_QUALITY
from slapline.matching.extraction import Extractor
from slapline.matching.outcome import SequenceCheck
from slapline.matching.prints import Print, Prints, worth_comparing
from slapline.matching.template import Template
from slapline.slaps import STANDARD_PPI

_SAME_SIZE = 1.12
"""The prints of one person are enlarged alike to within this factor."""
_FAR_CLEARER = 0.15
"""The gain in a template's clarity for which a print keeps a size of its own."""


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

    def template_of(image: PrintImage, enlargement: float | None = None) -> Template:
        with watched():
            return extractor().template(image.pixels, image.ppi, enlargement)

    compared = worth_comparing(prints)
    templates, enlargements = {}, {}
    for impression in compared:
        for image in images_of(impression):
            templates[image.shown] = template_of(image)
            enlargements[image.shown] = image.ppi / STANDARD_PPI / templates[image.shown].scale

    # Prints are enlarged by the spacing of their ridges, which one print can hide or belie. The others show it.
    legible = [enlargements[each] for each, template in templates.items() if template.quality > POOR_QUALITY]
    usual = median(legible or [1])
    odd = {each for each, own in enlargements.items() if not 1 / _SAME_SIZE < own / usual < _SAME_SIZE}
    for impression in compared:
        if odd.intersection(impression.prints):
            for image in images_of(impression):
                if image.shown in odd:
                    templates[image.shown] = _preferred(template_of(image, usual), templates[image.shown])
    return check_sequence(prints, templates), templates


def _preferred(at_usual_size: Template, at_own_size: Template) -> Template:
    """A print that is far clearer at its own size is someone else's, or has another resolution than was assumed."""
    return at_own_size if at_own_size.clarity > at_usual_size.clarity + _FAR_CLEARER else at_usual_size
