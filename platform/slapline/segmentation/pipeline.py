"""The whole way from pixels to labelled boxes. The library, the command line, the workers and the evaluator use it."""

from collections.abc import Sequence
from dataclasses import replace

from slapline.fingers import Finger
from slapline.models.detector import Detector
from slapline.results import Doubt, Reason, Result, Status
from slapline.segmentation.check import confidence_of, doubts
from slapline.segmentation.label import label
from slapline.segmentation.scale import SCANNER_PPIS, at_standard_ppi, hand_size, suggested_ppi
from slapline.slaps import STANDARD_PPI, Slap

DEFAULT_THRESHOLD = 0.85
"""A slap whose confidence is lower goes to review."""

_NO_FINGER = Reason("no_finger", "No fingertip was found in the image.")
_SMALLEST_SIDE = 48
_FINE_PLATEN = range(2800, 3400)
"""The longer side of a slap scanner's image at 1000 ppi. A page that was scanned at 500 ppi is larger still."""


def segment_slaps(slaps: Sequence[Slap], detector: Detector, threshold: float = DEFAULT_THRESHOLD) -> list[Result]:
    results = _at(slaps, [_assumed_ppi(slap) for slap in slaps], detector, threshold)
    return [
        _with_stretch_checked(slap, _with_resolution_checked(slap, result, detector, threshold))
        for slap, result in zip(slaps, results, strict=True)
    ]


def _assumed_ppi(slap: Slap) -> float:
    return slap.ppi or (2 * STANDARD_PPI if max(slap.pixels.shape) in _FINE_PLATEN else STANDARD_PPI)


def _at(slaps: Sequence[Slap], ppis: Sequence[float], detector: Detector, threshold: float) -> list[Result]:
    """The results if the slaps have these resolutions."""
    scaled = {
        index: Slap(at_standard_ppi(slap.pixels, ppi), STANDARD_PPI, slap.declared)
        for index, (slap, ppi) in enumerate(zip(slaps, ppis, strict=True))
        if min(slap.pixels.shape) * STANDARD_PPI / ppi >= _SMALLEST_SIDE
    }
    results = [Result(Status.FAILED, (_NO_FINGER,), ppi=ppi, model=detector.name) for ppi in ppis]
    for (index, slap), detections in zip(scaled.items(), detector.detect(list(scaled.values())), strict=True):
        if labelling := label(detections, slap.declared):
            reasons = tuple(doubts(slap.pixels, labelling, slap.declared, threshold))
            fingers = tuple(
                Finger(position, found.box.scaled(ppis[index] / STANDARD_PPI), found.score * found.fit)
                for position, found in labelling.fingers.items()
                if position not in slap.declared.absent
            )
            status = Status.REVIEW if reasons else Status.OK
            confidence = confidence_of(labelling)
            results[index] = Result(status, reasons, labelling.hand, fingers, confidence, ppis[index], detector.name)
    return results


def _with_resolution_checked(slap: Slap, result: Result, detector: Detector, threshold: float) -> Result:
    """A sure result with fingers of the usual size proves the resolution. Otherwise the ridges decide."""
    assumed = _assumed_ppi(slap)
    boxes = [finger.box for finger in result.fingers]
    size = hand_size(result.hand, boxes) if result.hand and boxes else 0
    if result.status is Status.OK and 0.7 < size * STANDARD_PPI / assumed < 1.28:
        return result
    ppi = suggested_ppi(slap.pixels, assumed, size if len(boxes) > 1 and result.confidence > 0.3 else None, boxes)
    if ppi == assumed:
        return result
    (second,) = _at([slap], [ppi], detector, threshold)
    best = max(
        second, result, key=lambda each: sum(finger.confidence for finger in each.fingers) + 0.5 * (each is second)
    )
    if not best.fingers:
        return result
    if slap.ppi:
        given = f"The resolution is given as {slap.ppi:g} ppi"
    elif assumed != STANDARD_PPI:
        # A child's hand on a platen at 1000 ppi looks just like an adult's on a large page at 500.
        given = f"The file gives no resolution. Its size suggests {assumed:g} ppi"
    elif best is second and ppi in SCANNER_PPIS:
        return second
    else:
        given = "The file gives no resolution"
    doubt = Reason(Doubt.RESOLUTION_DOUBT, f"{given}, but the ridges suggest about {ppi:g} ppi.")
    return replace(best, status=Status.REVIEW, reasons=(doubt, *best.reasons))


def _with_stretch_checked(slap: Slap, result: Result) -> Result:
    """Its boxes may well be right, but the crops of a stretched image would match nobody's prints."""
    if not (slap.stretched and result.fingers):
        return result
    given = "The file gives {:.0f} ppi one way and {:.0f} the other".format(*slap.stretched)
    doubt = Reason(Doubt.RESOLUTION_DOUBT, f"{given}, so the prints are stretched unless that is wrong.")
    others = (reason for reason in result.reasons if reason.code != doubt.code)
    return replace(result, status=Status.REVIEW, reasons=(doubt, *others))
