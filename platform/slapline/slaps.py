"""A slap as the engine takes it, with or without its right answer."""

from dataclasses import dataclass

from slapline.fingers import Finger, Hand
from slapline.geometry import Grey

STANDARD_PPI = 500


@dataclass(frozen=True, slots=True)
class Declaration:
    """What the user or the file says of a slap.

    A single plain thumb is `Hand.THUMBS` with the other thumb absent.
    """

    hand: Hand | None = None
    absent: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True, eq=False)
class Slap:
    pixels: Grey
    ppi: float | None = None
    """None where the file gives no resolution that a scanner could have."""
    declared: Declaration = Declaration()
    stretched: tuple[float, float] | None = None
    """The file's resolutions across and down, where a scanner could have each and they differ."""


@dataclass(frozen=True, slots=True, eq=False)
class AnnotatedSlap:
    slap: Slap
    fingers: tuple[Finger, ...]
