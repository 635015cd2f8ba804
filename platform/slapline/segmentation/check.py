"""The reasons for which an examiner should look at a labelled slap."""

import math
from collections.abc import Iterable, Iterator
from statistics import median

import cv2
import numpy as np

from slapline.fingers import Hand
from slapline.geometry import Box, Grey, mean_angle, rotation
from slapline.positions import position_name
from slapline.resampling import scale_of
from slapline.results import Doubt, Reason
from slapline.segmentation import thresholds
from slapline.segmentation.label import Labelling, declared_slap, unexpected_fingers
from slapline.segmentation.ridges import ridge_period, ridge_stretch
from slapline.slaps import Declaration, Slap

_SLAP_NAMES = {
    Hand.RIGHT.positions: "the right hand",
    Hand.LEFT.positions: "the left hand",
    Hand.THUMBS.positions: "thumbs",
}
_GREY_STEP = 3
"""A print's greys are judged from one pixel in so many, each way."""


def doubts(slap: Slap, labelling: Labelling, threshold: float) -> list[Reason]:
    """Empty if the slap may pass unseen. `slap` is a positive, with the resolution that the result will give."""
    reasons = [*_about_the_image(slap, labelling), *_about_the_labels(slap, labelling)]
    limits = thresholds.USABLE_PRINT
    if labelling.confidence < threshold:
        limits = thresholds.GOOD_PRINT
        weakest = _weakest_point(labelling)
        if weakest.code not in {reason.code for reason in reasons}:
            reasons.append(weakest)
    return [*reasons, *_about_the_prints(slap.pixels, labelling, limits)]


def _about_the_image(slap: Slap, labelling: Labelling) -> Iterator[Reason]:
    """Whether it is one slap, and in its true proportions."""
    extra = sum(found.score > thresholds.LIKELY_SCORE for found in labelling.left_over)
    whole = [box for box in labelling.boxes if not _is_cut(box, slap.pixels)]
    if extra > 1 or _may_be_rolled(slap, labelling, whole):
        yield Reason(Doubt.NOT_A_SLAP, "This may be a whole card, a palm or rolled prints rather than one slap.")
    elif len(labelling.fingers) == 1 and not slap.declared.fingers:
        yield Reason(Doubt.NOT_A_SLAP, "The image shows a single print, which could be any finger's.")
    elif extra:
        yield Reason(Doubt.EXTRA_FINGER, "The image shows one more fingertip than was labelled.")

    # The boxes of a stretched image may well be right, but its crops would match nobody's prints.
    if slap.stretched:
        given = "The file gives {:.0f} ppi one way and {:.0f} the other".format(*slap.stretched)
        yield Reason(Doubt.RESOLUTION_DOUBT, f"{given}, so the prints are stretched unless that is wrong.")
    elif abs(math.log(_stretch(slap.pixels, labelling, whole))) > math.log(thresholds.MAX_STRETCH):
        yield Reason(Doubt.RESOLUTION_DOUBT, "The prints look squeezed one way, as if the image had two resolutions.")


def _may_be_rolled(slap: Slap, labelling: Labelling, whole: list[Box]) -> bool:
    """Whether the prints are too wide for plain ones. `whole` are the boxes that the image's edge does not cut."""
    if labelling.hand_size / scale_of(slap) > thresholds.LARGEST_PLAIN_HAND:
        return True
    aspects = [box.height / box.width for box in whole]
    return bool(aspects) and max(aspects) < thresholds.ROLLED_ASPECT


def _stretch(pixels: Grey, labelling: Labelling, whole: list[Box]) -> float:
    """The factor by which the image seems to be stretched along the fingers.

    Fingertips are short for many reasons, and ridges uneven for others, so this is the mean of what the two suggest.
    Only the `whole` boxes, which the image's edge does not cut, tell a fingertip's shape.
    """
    if not whole and len(labelling.boxes) == 1:
        # Part of one print has ridges of too few directions.
        return 1.0
    by_shape = median(box.height / box.width for box in whole or labelling.boxes) / thresholds.FINGERTIP_ASPECT
    if 1 / thresholds.ODD_ASPECT < by_shape < thresholds.ODD_ASPECT:
        return 1.0
    by_ridges = ridge_stretch(pixels, labelling.boxes, labelling.hand_size) or 1.0
    if not whole:
        by_shape = by_ridges**0.5
    return math.sqrt(by_shape * by_ridges)


def _about_the_labels(slap: Slap, labelling: Labelling) -> Iterator[Reason]:
    """Whether the fingers that were found are those that were expected."""
    said, found = declared_slap(slap.declared), set(labelling.fingers)
    if said and said != labelling.slap:
        message = f"This was declared as {_slap_name(said)}, but the image shows {_slap_name(labelling.slap)}."
        yield Reason(Doubt.HAND_MISMATCH, message)
    if _may_be_two_fingers(slap, labelling):
        yield Reason(Doubt.HAND_UNSURE, "It is unsure whether these are thumbs or two fingers of one hand.")
    yield from absence_doubts(labelling.slap, found, slap.declared)


def absence_doubts(hand: Iterable[int], found: set[int], declared: Declaration) -> Iterator[Reason]:
    """Whether the `found` among the positions of `hand` are those that should have printed."""
    unexpected = unexpected_fingers(declared)
    if missing := set(hand) - unexpected - declared.partial - found:
        yield Reason(Doubt.FINGER_MISSING, f"No print was found for the {_named(missing)}.")
    if present := unexpected & found:
        yield Reason(Doubt.EXTRA_FINGER, f"A print lies where the {_named(present)} was declared absent.")


def _may_be_two_fingers(slap: Slap, labelling: Labelling) -> bool:
    """Whether a pair that was labelled as thumbs could be two fingers of one hand."""
    if labelling.hand is not Hand.THUMBS or len(labelling.fingers) < 2:
        return False
    if labelling.hand_probability < thresholds.SURE_THUMBS:
        return True
    if declared_slap(slap.declared) == labelling.slap:
        return False
    narrower, wider = sorted(labelling.boxes, key=lambda box: box.width)
    if wider.width > thresholds.MAX_THUMB_MISMATCH * narrower.width and not _is_cut(narrower, slap.pixels):
        return True
    size = labelling.hand_size / scale_of(slap)
    stagger = _stagger(narrower, wider)
    if size >= thresholds.ADULT_THUMBS:
        return size - thresholds.STAGGER_COST * stagger < thresholds.STAGGERED_THUMBS
    return stagger > thresholds.MAX_CHILDS_STAGGER or not _is_childs(slap, labelling)


def _stagger(first: Box, second: Box) -> float:
    """How far one fingertip lies ahead of the other, in their mean width."""
    _, ahead = (second.centre - first.centre) @ rotation(mean_angle([first.angle, second.angle]))
    return float(2 * abs(ahead) / (first.width + second.width))


def _is_childs(slap: Slap, labelling: Labelling) -> bool:
    """Whether a pair of prints is too narrow, or their ridges too fine, for an adult's fingers."""
    if labelling.hand_size / scale_of(slap) < thresholds.INFANT_THUMBS:
        return True
    period = ridge_period(slap.pixels, labelling.boxes)
    return period is not None and period / scale_of(slap) < thresholds.CHILDS_RIDGES * thresholds.RIDGE_PERIOD


def _about_the_prints(pixels: Grey, labelling: Labelling, limits: thresholds.PrintLimits) -> Iterator[Reason]:
    """Whether each finger printed well enough."""
    cut, dark, faint = [], [], []
    for position, found in labelling.fingers.items():
        aspect = found.box.height / found.box.width
        shown = _share_shown(found.box, pixels, labelling)
        if shown < limits.min_shown or not limits.min_aspect < aspect < limits.max_aspect:
            cut.append(position)
        ridge, valley = _ridge_and_valley(pixels, found.box)
        if valley < limits.min_valley_grey:
            dark.append(position)
        elif valley - ridge < limits.min_contrast:
            faint.append(position)
    if cut:
        yield Reason(Doubt.CUT_OFF, f"Much of the {_named(cut)} is cut off.")
    if dark:
        yield Reason(Doubt.TOO_DARK, f"The {_named(dark)} printed too dark.")
    if faint:
        yield Reason(Doubt.TOO_FAINT, f"The {_named(faint)} printed too faintly.")


def _is_cut(box: Box, pixels: Grey) -> bool:
    """Whether the box reaches the image's edge."""
    left, top, right, bottom = box.grown(thresholds.EDGE_MARGIN * box.width).bounds()
    rows, columns = pixels.shape
    return left < 0 or top < 0 or right > columns or bottom > rows


def _share_shown(box: Box, pixels: Grey, labelling: Labelling) -> float:
    """The area of the box within the image, over that of a whole fingertip of this hand."""
    if not _is_cut(box, pixels):
        return 1.0
    rows, columns = pixels.shape
    image = Box(columns / 2, rows / 2, columns, rows, 0)
    area, _ = cv2.intersectConvexConvex(box.corners().astype(np.float32), image.corners().astype(np.float32))
    width = median(each.width for each in labelling.boxes)
    return float(area / (thresholds.FINGERTIP_ASPECT * width**2))


def _ridge_and_valley(pixels: Grey, box: Box) -> tuple[int, int]:
    """The dark and the light greys of the middle of a fingertip."""
    reach = max(thresholds.MIDDLE_OF_PRINT * min(box.width, box.height), 4)
    rows, columns = pixels.shape
    left = int(min(max(box.cx - reach, 0), columns - 1))
    top = int(min(max(box.cy - reach, 0), rows - 1))
    middle = pixels[top : top + int(2 * reach), left : left + int(2 * reach)]
    # For bytes, the stable sort is a radix sort, and far quicker than `np.percentile`.
    greys = np.sort(middle[::_GREY_STEP, ::_GREY_STEP], axis=None, kind="stable")
    ridge, valley = (greys[int(share * len(greys))] for share in thresholds.RIDGE_AND_VALLEY)
    return int(ridge), int(valley)


def _weakest_point(labelling: Labelling) -> Reason:
    """The part of the answer that lowers its confidence most."""
    fingers = labelling.fingers
    loosest = min(fingers, key=lambda position: fingers[position].fit * fingers[position].score)
    box_probability = math.prod(found.fit for found in fingers.values()) * fingers[loosest].score
    probabilities = {
        Reason(Doubt.BOX_UNSURE, f"Check the box of the {position_name(loosest)}."): box_probability,
        Reason(Doubt.DIRECTION_UNSURE, "It is unsure which way the fingers point."): labelling.direction_probability,
        Reason(Doubt.HAND_UNSURE, "It is unsure which hand this is, or which finger is which."): labelling.probability,
    }
    return min(probabilities, key=lambda reason: probabilities[reason])


def _slap_name(positions: tuple[int, ...]) -> str:
    return _SLAP_NAMES.get(positions) or f"the {_named(positions)}"


def _named(positions: Iterable[int]) -> str:
    return " and ".join(position_name(position) for position in sorted(positions))
