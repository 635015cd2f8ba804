"""Finger positions and hands, numbered as ANSI/NIST-ITL numbers them."""

from dataclasses import dataclass
from enum import StrEnum

from slapline.geometry import Box

POSITIONS = range(1, 11)
_DIGITS = ("thumb", "index", "middle", "ring", "little")


def position_name(position: int) -> str:
    """For example "left index" for 7."""
    return f"{'right' if position <= 5 else 'left'} {_DIGITS[(position - 1) % 5]}"


def mirrored_position(position: int) -> int:
    """The same finger of the other hand."""
    return (position + 4) % 10 + 1


class Hand(StrEnum):
    RIGHT = "right"
    LEFT = "left"
    THUMBS = "thumbs"

    @property
    def positions(self) -> tuple[int, ...]:
        """From left to right in an upright slap."""
        return {Hand.RIGHT: (2, 3, 4, 5), Hand.LEFT: (10, 9, 8, 7), Hand.THUMBS: (6, 1)}[self]

    @property
    def code(self) -> int:
        """The position code of the whole slap."""
        return {Hand.RIGHT: 13, Hand.LEFT: 14, Hand.THUMBS: 15}[self]

    @staticmethod
    def of(position: int) -> "Hand":
        """The slap in which a finger is taken."""
        return next(hand for hand in Hand if position in hand.positions)


@dataclass(frozen=True, slots=True)
class Finger:
    position: int
    box: Box
    confidence: float = 1.0
