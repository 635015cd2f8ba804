"""Which way the fingers point, told from their order alone.

Tools for general objects do not care which side of a box is its top, and a wrong tip would spoil a model.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from slapline.fingers import Finger, Hand
from slapline.geometry import Box, mean_angle, wrap

_SIDEWAYS = 45
"""Degrees of `slant` beyond which a box that is wider than long lies on its side."""
_BACKWARDS = 100
"""Degrees of `slant` that no arch of fingertips explains."""


def slant(box: Box, fingers: Sequence[Finger]) -> float | None:
    """The box's angle in a frame where the row of fingers runs from left to right. None without such a row.

    Thumbs make none, since each may lie any way.
    """
    hand = Hand.of(fingers[0].position)
    centres = {finger.position: finger.box.centre for finger in fingers}
    row = [centres[position] for position in hand.positions if position in centres]
    if hand is Hand.THUMBS or len(row) < 2:
        return None
    across, down = row[-1] - row[0]
    return wrap(box.angle - math.degrees(math.atan2(-down, across)))


def towards_tip(box: Box, fingers: Sequence[Finger]) -> Box:
    """The same rectangle, with its top at the fingertip. `fingers` are the slap's, each with any side as its top.

    Fingers lie side by side, so all their long sides give the axis, and a finger that is cut short follows the others.
    Along the axis they point away from their row or, where they make none, up.
    """
    is_thumb = Hand.of(fingers[0].position) is Hand.THUMBS
    parallel = [box] if is_thumb else [finger.box for finger in fingers]
    # An axis is the same after half a turn, so angles are doubled before their mean is taken.
    axis = mean_angle([2 * each.angle for each in parallel], [each.height - each.width for each in parallel]) / 2
    against_row = slant(replace(box, angle=axis), fingers)
    heading = axis + 180 if against_row is not None and abs(against_row) > 90 else axis
    quarter_turns = round(wrap(heading - box.angle) / 90)
    size = box.size[::-1] if quarter_turns % 2 else box.size
    return Box.at(box.centre, size, box.angle + 90 * quarter_turns)


def misdirected(fingers: Sequence[Finger]) -> bool:
    """Whether the boxes point backwards or sideways. A true row of fingertips is arched, but never that far."""
    slants = [abs(slant(finger.box, fingers) or 0) for finger in fingers]
    if not slants:
        return False
    all_wide = all(finger.box.width > finger.box.height for finger in fingers)
    return (all_wide and min(slants) > _SIDEWAYS) or max(slants) > _BACKWARDS
