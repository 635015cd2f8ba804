"""The one interface behind which every model stands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from slapline.geometry import Box, Floats
from slapline.slaps import Slap


@dataclass(frozen=True, slots=True, eq=False)
class Detection:
    """A fingertip before the slap's labels are chosen. A model that cannot tell a field leaves its default."""

    box: Box
    score: float
    """The chance that this is a fingertip."""
    positions: Floats
    """Shape (10,): the chances of positions 1 to 10."""
    direction: float = 1.0
    """The chance that the tip is at the box's top and not at its bottom."""
    fit: float = 1.0
    """The chance that the angle and all sides are within tolerance."""


class Detector(Protocol):
    name: str
    device: str
    """Where it runs: "cpu" or "cuda"."""

    def detect(self, slaps: Sequence[Slap]) -> list[list[Detection]]:
        """The fingertips of each slap, in its own pixels. Every slap comes at 500 ppi."""
