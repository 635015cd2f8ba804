"""One joint choice of the hand and of each finger's position, which keeps the fingers' order and allows gaps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from slapline.fingers import Hand
from slapline.geometry import mean_angle, rotation
from slapline.models.detector import Detection
from slapline.slaps import Declaration

_MOST_CANDIDATES = 6
_LEAST_SCORE = 0.4
# A model sees the whole hand when it labels one finger, so the fingers' labels are not independent evidence.
_LABEL_WEIGHT = 0.55
_LEAST_CHANCE = 0.002
# The odds, before looking, of an absence that nobody declared, and of a declaration being wrong.
_UNDECLARED_ABSENCE = 0.4
_WRONG_DECLARATION = 0.01


@dataclass(frozen=True, slots=True)
class Labelling:
    hand: Hand
    fingers: Mapping[int, Detection]
    """By position. This includes a print found where a finger was declared absent."""
    left_over: Sequence[Detection]
    chance: float
    """That this labelling is the right one."""
    hand_chance: float


def label(detections: Sequence[Detection], declared: Declaration) -> Labelling | None:
    """The likeliest labelling, or None if no detection is likely to be a finger."""
    tips = (found for found in detections if not any(_is_joint_of(found, other) for other in detections))
    likely = sorted((found for found in tips if found.score > _LEAST_SCORE), key=lambda found: -found.score)
    if not likely or likely[0].score < 0.5:
        return None
    across = rotation(mean_angle([found.box.angle for found in likely], [found.score for found in likely]))[:, 0]
    ordered = sorted(likely[:_MOST_CANDIDATES], key=lambda found: float(found.box.centre @ across))
    gains = {(found, position): _gain(found, position, declared) for found in ordered for position in range(1, 11)}

    options = []
    for hand in Hand:
        empty = _UNDECLARED_ABSENCE ** len(set(hand.positions) - declared.absent)
        prior = empty * (1 if declared.hand in (None, hand) else _WRONG_DECLARATION)
        for count in range(1, len(hand.positions) + 1):
            for positions in combinations(hand.positions, count):
                for chosen in combinations(ordered, count):
                    odds = prior * math.prod(gains[pair] for pair in zip(chosen, positions, strict=True))
                    options.append((odds, hand, positions, chosen))
    odds, hand, positions, chosen = max(options, key=lambda option: option[0])
    total = sum(option[0] for option in options)
    return Labelling(
        hand,
        dict(sorted(zip(positions, chosen, strict=True), key=lambda pair: pair[0])),
        [found for found in likely if found not in chosen],
        odds / total,
        sum(option[0] for option in options if option[1] is hand) / total,
    )


def _is_joint_of(found: Detection, above: Detection) -> bool:
    """What lies straight below a fingertip is the rest of that finger, however much it looks like one."""
    across, down = above.box.to_upright(found.box.centre) / above.box.width
    return bool(above.score >= min(found.score, 0.9) and abs(across) < 0.4 and 0.3 < down < 3.5)


def _gain(found: Detection, position: int, declared: Declaration) -> float:
    """The odds of `found` being this finger, against it being no finger and the position being empty."""
    score = min(found.score, 1 - _LEAST_CHANCE)
    filled = _WRONG_DECLARATION * 5 if position in declared.absent else 1 / _UNDECLARED_ABSENCE
    return score / (1 - score) * filled * math.pow(max(found.positions[position - 1], _LEAST_CHANCE), _LABEL_WEIGHT)
