"""Running the detector, again if need be, until it sees the hand as it knows hands: an adult's, dark on light.

That is how a child's hand, a negative and an image of the wrong resolution are all segmented as well as any other.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from slapline.fingers import Hand
from slapline.models.detector import Detector
from slapline.resampling import scale_of
from slapline.segmentation import thresholds
from slapline.segmentation.crop import positive
from slapline.segmentation.label import Labelling, label
from slapline.segmentation.polarity import has_dark_ground, shows_negative_prints
from slapline.segmentation.resolution import assumed_ppi
from slapline.segmentation.ridges import ridge_period
from slapline.slaps import STANDARD_PPI, Slap


@dataclass(frozen=True, eq=False)
class View:
    """A slap as it was shown to the detector, and the hand that was found in it, in the slap's own pixels."""

    slap: Slap
    """With the pixels that the detector got, and the resolution that it was told."""
    negative: bool
    """Whether those pixels are the inverse of the image."""
    labelling: Labelling | None

    @property
    def confidence(self) -> float:
        return self.labelling.confidence if self.labelling else 0.0

    @property
    def finger_count(self) -> float:
        """The number of fingers to expect right."""
        if self.labelling is None:
            return 0.0
        return sum(found.score * found.fit for found in self.labelling.fingers.values())

    @cached_property
    def shows_ink(self) -> bool:
        """Whether fingers were found, and are darker than their ground."""
        return self.labelling is not None and not shows_negative_prints(self.slap.pixels, self.labelling.boxes)

    @property
    def has_familiar_size(self) -> bool:
        if self.labelling is None:
            return False
        smallest, largest = thresholds.FAMILIAR_HAND_SIZE
        return smallest < self.labelling.hand_size / scale_of(self.slap) < largest

    @property
    def is_seen_well(self) -> bool:
        """Whether no other scale could do better."""
        if self.has_familiar_size:
            return self.confidence > thresholds.CONVINCING_CONFIDENCE
        if self.labelling is None or len(self.labelling.fingers) < len(Hand.RIGHT.positions):
            return False
        is_childs = thresholds.LEAST_SURE_HAND_SIZE < self.labelling.hand_size / scale_of(self.slap) < 1
        return is_childs and self.confidence > thresholds.SURE_CONFIDENCE


def find_hands(slaps: Sequence[Slap], detector: Detector) -> list[View]:
    """The best view of each slap. Most need only the first, which the detector takes as one batch."""
    first_views = _detect([replace(slap, ppi=assumed_ppi(slap)) for slap in slaps], detector, negative=False)
    positives = [_in_best_polarity(view, detector) for view in first_views]
    return [_at_best_scale(view, detector) for view in positives]


def _detect(slaps: Sequence[Slap], detector: Detector, negative: bool) -> list[View]:
    large_enough = [slap for slap in slaps if min(slap.pixels.shape) / scale_of(slap) >= thresholds.MIN_IMAGE_SIDE]
    detections = dict(zip(large_enough, detector.detect(large_enough), strict=True))
    return [View(slap, negative, label(detections.get(slap, []), slap.declared)) for slap in slaps]


def _in_best_polarity(view: View, detector: Detector) -> View:
    if view.shows_ink and view.confidence > thresholds.CONVINCING_CONFIDENCE:
        return view
    light_prints = view.labelling is not None and not view.shows_ink
    if not light_prints and not has_dark_ground(view.slap.pixels):
        return view
    inverse = replace(view.slap, pixels=positive(view.slap.pixels, negative=True))
    [inverted] = _detect([inverse], detector, negative=True)
    return max(inverted, view, key=lambda each: (each.shows_ink, each.finger_count))


def _at_best_scale(first: View, detector: Detector) -> View:
    views = [first]
    for _ in range(thresholds.MAX_RESCALINGS):
        scale = _next_scale(views)
        if scale is None:
            break
        views += _detect([replace(first.slap, ppi=scale * STANDARD_PPI)], detector, first.negative)
    return max(views, key=_merit)


def _merit(view: View) -> float:
    return view.finger_count + thresholds.RESCALING_BONUS * view.has_familiar_size


def _next_scale(views: Sequence[View]) -> float | None:
    """The scale that is worth trying after these views, if any is."""
    best = max(views, key=_merit)
    if best.is_seen_well:
        return None
    smallest, largest = thresholds.FAMILIAR_HAND_SIZE
    for scale in _likely_scales(best):
        tried = any(smallest < scale / scale_of(view.slap) < largest for view in views)
        too_large = scale < 1 and best.slap.pixels.size / scale**2 > thresholds.MAX_ENLARGED_PIXELS
        if not tried and not too_large:
            return scale
    return None


def _likely_scales(view: View) -> list[float]:
    """The scales at which the hand may have an adult's size, the likeliest first."""
    labelling = view.labelling
    if labelling and len(labelling.fingers) > 1 and view.confidence > thresholds.MEASURABLE_CONFIDENCE:
        return [labelling.hand_size]
    scales = []
    if period := ridge_period(view.slap.pixels, labelling.boxes if labelling else ()):
        scales.append(period / thresholds.RIDGE_PERIOD)
    if labelling:
        scales.append(labelling.hand_size)
    if not scales:
        # An infant's ridges may be too fine to measure.
        scales.append(scale_of(view.slap) / 2)
    return scales
