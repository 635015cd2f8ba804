"""What the sequence check knows of a tenprint's impressions before it has seen any ridges."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

from slapline.fingers import Hand
from slapline.positions import position_of
from slapline.results import Doubt, Result
from slapline.slaps import Declaration

PLAIN_IMPRESSION_TYPES = frozenset({0, 2, 20, 22, 24, 26})
"""The codes of field 14.003 for a finger that was pressed flat. A single finger with any other counts as rolled."""

_DOUBTS_ABOUT_LABELS = frozenset(
    {Doubt.HAND_UNSURE, Doubt.HAND_MISMATCH, Doubt.FINGER_MISSING, Doubt.EXTRA_FINGER, Doubt.NOT_A_SLAP}
)


class Print(NamedTuple):
    """One finger of one impression."""

    impression: int
    """The key of its `Prints`."""
    position: int
    """Its label."""


@dataclass(frozen=True, slots=True)
class Prints:
    """The labelled fingers of one impression."""

    key: int
    """The caller's number for the impression, unique within the tenprint."""
    positions: tuple[int, ...]
    rolled: bool = False
    declared: tuple[int, ...] = ()
    """The fingers that a slap was said to show, from left to right."""
    unsure: bool = False
    """Whether the labels are in doubt, so that the ridges may change them without an examiner."""

    @classmethod
    def of_slap(cls, key: int, result: Result, declared: Declaration) -> Self:
        positions = tuple(finger.position for finger in result.fingers)
        doubted = any(reason.code in _DOUBTS_ABOUT_LABELS for reason in result.reasons)
        # A record that names a single finger leaves nothing to label. If it is wrong, that is the operator's fault.
        return cls(key, positions, False, declared.fingers, doubted and len(declared.fingers) != 1)

    @classmethod
    def of_single(cls, key: int, code: int, rolled: bool = True) -> Self:
        """A rolled or plain finger that has an image to itself."""
        return cls(key, position_of(code).fingers, rolled)

    @property
    def prints(self) -> list[Print]:
        return [Print(self.key, position) for position in self.positions]

    @property
    def is_single(self) -> bool:
        """Whether it is meant to show one finger alone."""
        return len(self.positions) == 1 and len(self.declared) <= 1 and not self.unsure

    @property
    def layouts(self) -> list[tuple[int, ...]]:
        """The fingers of each slap that this could be, from left to right."""
        return [self.declared, *(hand.positions for hand in Hand)]

    @property
    def expected_layouts(self) -> list[tuple[int, ...]]:
        """Those that would be nobody's fault. An examiner should see a slap that is another than was declared."""
        return [self.declared] if self.declared else self.layouts

    @property
    def from_left(self) -> list[int]:
        """Its labels in the order in which the fingers lie."""
        own_layout = next((layout for layout in self.layouts if set(self.positions) <= set(layout)), self.positions)
        return sorted(self.positions, key=own_layout.index)

    def labellings(self, layouts: Sequence[tuple[int, ...]]) -> list[dict[int, int]]:
        """Each way in which a hand of one of these layouts could have printed it, as a position for each label."""
        labels = self.from_left
        choices = (chosen for layout in layouts for chosen in combinations(layout, len(labels)))
        return [dict(zip(labels, chosen, strict=True)) for chosen in dict.fromkeys(choices)]


def worth_comparing(impressions: Sequence[Prints]) -> list[Prints]:
    """The impressions that need templates: those that could show a finger which another shows too."""
    shown = [impression for impression in impressions if impression.positions]
    counts = Counter(position for impression in shown for position in impression.positions)
    if max(counts.values(), default=0) == 1 and not any(impression.unsure for impression in shown):
        # Slaps that are surely of different hands share no finger, but one finger can be taken twice on its own.
        shown = [impression for impression in shown if impression.is_single]
    return shown if len(shown) > 1 else []
