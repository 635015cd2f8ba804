"""The numbers on which segmentation decides.

A *hand size* is the width of the fingertips as a share of an average adult's. A *score* is a detector's probability
that something is a fingertip.
"""

from typing import NamedTuple

DEFAULT_THRESHOLD = 0.85
"""A slap whose confidence is lower goes to review."""
CALIBRATION = 0.65
"""The odds of a right slap over those that the product of its parts' probabilities gives. Fitted on synthetic slaps."""

# An average adult, in pixels at 500 ppi.
FINGER_WIDTH = 265
THUMB_WIDTH = 330
RIDGE_PERIOD = 8.9
FINGERTIP_ASPECT = 1.56
"""A whole fingertip's height over its width."""

# Choosing the labels.
MAX_CANDIDATES = 6
MIN_CANDIDATE_SCORE = 0.4
LIKELY_SCORE = 0.5
"""A detection with a higher score is taken for a fingertip."""
SURE_SCORE = 0.9
LABEL_WEIGHT = 0.55
"""A detector sees the whole hand when it labels one finger, so the fingers' labels are not independent evidence."""
MIN_PROBABILITY = 0.002
"""No detector is believed to be surer than this."""
UNDECLARED_ABSENCE_ODDS = 0.4
WRONG_HAND_ODDS = 0.01
WRONG_ABSENCE_ODDS = 0.05
"""These three are the odds before the image is looked at."""
JOINT_OFFSET = 0.4
JOINT_DISTANCE = (0.3, 3.5)
"""How far to the side of a fingertip, and how far below it, the rest of that finger lies, in its widths."""

# Searching for the scale and the polarity at which the hand is seen best.
MIN_IMAGE_SIDE = 48
"""In pixels at 500 ppi. A narrower image holds no fingertip."""
CONVINCING_CONFIDENCE = 0.8
"""With a lower confidence, another scale or polarity is worth trying."""
MEASURABLE_CONFIDENCE = 0.3
"""With a lower confidence, the boxes do not tell the size of the hand."""
FAMILIAR_HAND_SIZE = (0.78, 1.28)
"""Detectors are at their best within this range. Any other hand is resized to an adult's and detected again."""
SURE_CONFIDENCE, LEAST_SURE_HAND_SIZE = 0.95, 0.5
"""That gains nothing for a small hand whose four fingers are found with this confidence, down to this size."""
RESCALING_BONUS = 0.3
"""In fingers: how much more it is worth to have seen the hand at a familiar size."""
MAX_RESCALINGS = 2
MAX_ENLARGED_PIXELS = 40_000_000
"""No image is enlarged past this many pixels at 500 ppi."""
COARSEST_RIDGES = 2.1
"""Stripes that are this many times too coarse for the hand are wrinkles, flakes or handwriting."""
DARK_GROUND = 110
"""An image whose median grey is lower may be a negative."""

# Judging the resolution.
SCANNER_PPIS = (500, 1000)
COMMON_PPIS = (250, 300, 500, 1000, 2000, 4000)
"""A resolution that has to be estimated is rounded to the nearest of these."""
PLATENS = (((3.0, 3.3), (1.85, 2.15)), ((3.15, 3.3), (2.95, 3.05)))
"""The ranges of the long and the short side of two-inch and three-inch slap images, in inches."""
LONGEST_PLATEN = 3.4
"""In inches."""
FINE_PLATEN = range(2800, 3400)
"""An image with no resolution and a long side of this many pixels is first read at 1000 ppi."""
POSSIBLE_HAND_SIZE = (0.33, 1.35)
"""From an infant's to the largest adult's."""
HAND_SIZE_WEIGHT = 0.7
"""Against 1 for the ridge period, when both estimate a resolution."""
TAG_TOLERANCE = 1.28
"""The factor by which the prints may differ from an adult's under a tag that is not a scanner's."""
GUESS_TOLERANCE = 1.17
"""The same where no resolution is given."""
OVERSIZE_GUESS_TOLERANCE = 1.12
"""The same for larger prints in an image that would exceed any platen, which suggests a higher resolution too."""

# Judging the hand.
LARGEST_PLAIN_HAND = 1.4
ROLLED_ASPECT = 1.12
"""Rolled prints are wider than any plain ones, and about as wide as they are long."""
MAX_SPLAY = 50
"""Degrees by which a finger may point away from its hand."""
SPLAYED_DIRECTION_PROBABILITY = 0.3
ODD_ASPECT = 1.15
"""The ridges are measured for stretch if the fingertips' aspect is off by more than this factor."""
MAX_STRETCH = 1.27
"""The factor by which the image may seem stretched one way, going by its fingertips and its ridges."""

# Telling thumbs from two fingers of one hand, which would pass as a complete slap. Thumbs are wide, alike and level.
SURE_THUMBS = 0.99
"""The detector's probability that is asked of thumbs. The rest applies only where they are not declared."""
MAX_THUMB_MISMATCH = 1.45
"""The wider thumb's width over the other's."""
ADULT_THUMBS, STAGGERED_THUMBS, STAGGER_COST = 0.85, 0.8, 0.4
"""An adult's thumbs have the first hand size, and the second after the cost for each width of stagger is taken off.

Of the boxes that NIST published for SlapSeg III, all 50 pairs of thumbs meet this, and 8% of the pairs of fingers.
"""
MAX_CHILDS_STAGGER = 0.6
INFANT_THUMBS = 0.6
"""No adult's fingers are as narrow as thumbs of this hand size."""
CHILDS_RIDGES = 0.82
"""Thumbs between an infant's and an adult's size must have a ridge period below this share of an adult's."""


class PrintLimits(NamedTuple):
    """What is asked of each finger's print."""

    min_aspect: float
    max_aspect: float
    min_shown: float
    """The share of the fingertip that lies within the image."""
    min_contrast: int
    min_valley_grey: int


USABLE_PRINT = PrintLimits(min_aspect=0.5, max_aspect=3.6, min_shown=0.25, min_contrast=12, min_valley_grey=40)
"""A print past these limits sends its slap to review."""
GOOD_PRINT = PrintLimits(min_aspect=0.9, max_aspect=2.4, min_shown=0.5, min_contrast=40, min_valley_grey=90)
"""A print past these limits passes, but is named as the likely cause when the confidence is low."""
MIDDLE_OF_PRINT = 0.35
"""The greys of a print are measured this far from its centre, in its widths."""
RIDGE_AND_VALLEY = (0.02, 0.95)
"""The shares of those greys that are darker than the print's ridges, and than its valleys."""
EDGE_MARGIN = 0.05
"""A box that comes this near to the image's edge, in its own widths, is cut by it."""
