"""One tenprint from its impressions to its results. The library, the command, the workers and the evaluator use it.

`readers.table.read_tenprints` gives the tenprints of a file's bytes, and `output.writer` writes what comes out.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

from slapline.formats import limits
from slapline.formats.records import Record
from slapline.geometry import Grey
from slapline.impressions import Impression, Tenprint
from slapline.matching.extraction import bundled_extractor
from slapline.matching.outcome import SequenceCheck, checked_result
from slapline.matching.prints import PLAIN_IMPRESSION_TYPES, Print, Prints
from slapline.matching.template import Template
from slapline.matching.tenprints import PrintImage, check_images
from slapline.models.detector import Detector
from slapline.models.runtime import CPU, Runtime
from slapline.positions import FINGERS, position_name
from slapline.results import Doubt, InputError, Reason, Result, Status
from slapline.segmentation import thresholds
from slapline.segmentation.crop import crop_fingers, positive
from slapline.segmentation.pipeline import DEFAULT_THRESHOLD, segment_slaps
from slapline.slaps import STANDARD_PPI, Declaration, Slap


@dataclass(frozen=True, eq=False)
class ProcessedSlap:
    impression: Impression
    slap: Slap | None
    """None where the impression has no image, or one that cannot be decoded."""
    result: Result
    """Its boxes are in the impression's own pixels, also where that is a region of a page."""

    @cached_property
    def crops(self) -> dict[int, Grey]:
        """An upright picture of each finger, by position, with dark ridges."""
        if self.slap is None:
            return {}
        fingers = self.result.fingers
        crops = crop_fingers(positive(self.slap.pixels, self.result.negative), fingers)
        return {finger.position: crop for finger, crop in zip(fingers, crops, strict=True)}

    def print_images(self, key: int) -> list[PrintImage]:
        """The crops as the sequence check takes them, which knows this slap by `key`."""
        ppi = self.result.ppi or STANDARD_PPI
        return [PrintImage(Print(key, position), crop, ppi) for position, crop in self.crops.items()]


@dataclass(frozen=True, slots=True, eq=False)
class ProcessedTenprint:
    tenprint: Tenprint
    slaps: list[ProcessedSlap]
    """One for each of the tenprint's slaps, in their order."""
    check: SequenceCheck | None = None
    """None if it was left out. It knows each impression by its index in the tenprint."""


def process_tenprint(
    tenprint: Tenprint,
    detector: Detector,
    threshold: float = DEFAULT_THRESHOLD,
    check: bool = True,
    matcher_runtime: Runtime = CPU,
) -> ProcessedTenprint:
    """Decodes and segments each slap, and then runs the sequence check.

    A slap that cannot be decoded gets a failed result, and the others go on.
    """
    slaps = []
    pixels_held = 0
    for impression in tenprint.slaps:
        processed = _process_slap(impression, detector, threshold, pixels_held)
        pixels_held += processed.slap.pixels.size if processed.slap else 0
        slaps.append(processed)
    return _checked(tenprint, slaps, matcher_runtime) if check else ProcessedTenprint(tenprint, slaps)


def tenprint_record(processed: ProcessedTenprint) -> Record:
    """The tenprint's line of tenprints.jsonl."""
    tenprint = processed.tenprint
    impressions = [{"source": each.source, "part": each.part, "code": each.code} for each in tenprint.impressions]
    record = {"sources": tenprint.sources, "subject": tenprint.subject, "transaction": tenprint.transaction}
    return record | {"impressions": impressions} | (processed.check or SequenceCheck({})).to_record()


def single_image(shown: Print, impression: Impression, negative: bool = False) -> PrintImage:
    """A rolled or plain finger that has an image to itself, ready to match. Raises `InputError` on a damaged one."""
    image = impression.decode_unshared()
    # An odd tag is not trusted, as image editors write their own over a scanner's.
    ppi = image.ppi if image.ppi_declared or round(image.ppi or 0) in thresholds.SCANNER_PPIS else None
    return PrintImage(shown, positive(image.pixels, negative), ppi or STANDARD_PPI)


def single_template(impression: Impression, negative: bool = False) -> Template:
    """The template of a `single_image`."""
    image = single_image(Print(0, 0), impression, negative)
    return bundled_extractor().template(image.pixels, image.ppi)


def _checked(tenprint: Tenprint, slaps: list[ProcessedSlap], runtime: Runtime) -> ProcessedTenprint:
    keys = {impression: key for key, impression in enumerate(tenprint.impressions)}
    by_key = {keys[slap.impression]: slap for slap in slaps}
    prints = [Prints.of_slap(key, slap.result, slap.impression.declared) for key, slap in by_key.items()]
    for impression, key in keys.items():
        if impression.code in FINGERS and impression.image:
            rolled = impression.impression_type not in PLAIN_IMPRESSION_TYPES
            prints.append(Prints.of_single(key, impression.code, rolled))
    negative = any(slap.result.negative for slap in slaps)

    def images_of(impression: Prints) -> Iterable[PrintImage]:
        if impression.key in by_key:
            return by_key[impression.key].print_images(impression.key)
        with suppress(InputError):  # A damaged rolled print leaves its finger unverified.
            return [single_image(impression.prints[0], tenprint.impressions[impression.key], negative)]
        return []

    check, _ = check_images(prints, images_of, partial(bundled_extractor, runtime))
    checked = []
    for key, slap in by_key.items():
        result = checked_result(slap.result, key, check, slap.impression.declared)
        checked.append(slap if result is slap.result else replace(slap, result=result))
    return ProcessedTenprint(tenprint, checked, check)


def _process_slap(impression: Impression, detector: Detector, threshold: float, pixels_held: int) -> ProcessedSlap:
    if impression.image is None and _may_be_empty(impression.declared):
        return ProcessedSlap(impression, None, Result(Status.OK, hand=impression.declared.hand, confidence=1))
    try:
        limits.check_tenprint_pixels(pixels_held)
        slap = impression.decode()
        [result] = segment_slaps([slap], detector, threshold)
    except InputError as error:
        return ProcessedSlap(impression, None, Result.failed(error.reason))
    if result.status is Status.FAILED and _may_be_empty(impression.declared):
        result = Result(Status.OK, hand=impression.declared.hand, confidence=1, ppi=result.ppi, model=result.model)
    doubt = impression.doubt or _emptiness_doubt(impression, result)
    if doubt and result.status is not Status.FAILED:
        result = replace(result, status=Status.REVIEW, reasons=(doubt, *result.reasons))
    return ProcessedSlap(impression, slap, result)


def _emptiness_doubt(impression: Impression, result: Result) -> Reason | None:
    """A card's box may seem empty only because its print is faint. That is likely if a slap shows the finger."""
    found = [finger.position for finger in result.fingers if finger.position in impression.declared.partial]
    if impression.region is None or not found:
        return None
    names = " and ".join(map(position_name, found))
    return Reason(
        Doubt.CARD_UNSURE, f"A box of the {names} seems empty, but this print was found. Check the card's boxes."
    )


def _may_be_empty(declared: Declaration) -> bool:
    """Whether every finger of the slap is declared absent or amputated."""
    return bool(declared.fingers) and set(declared.fingers) <= declared.absent | declared.partial
