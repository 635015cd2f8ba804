"""What every trainer is given, and how it reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slapline.models.bundle import Bundle
from slapline.slaps import AnnotatedSlap


@dataclass(frozen=True, slots=True)
class Progress:
    step: int
    done: float
    """The share of the run that is behind it, from 0 to 1."""
    seconds_left: float
    losses: Mapping[str, float]


@dataclass(frozen=True, slots=True)
class Run:
    slaps: Sequence[AnnotatedSlap]
    """May read each slap only when it is asked for."""
    minutes: float | None
    """The time to train, over all resumptions. None leaves it to the recipe."""
    checkpoint: Path
    """The trainer resumes from this file if it exists, and replaces it whole from time to time."""
    start: Bundle | None = None
    """The model to fine-tune."""
    seed: int = 0
    on_progress: Callable[[Progress], None] = lambda progress: None
    """Called every few seconds. An exception from it ends the run."""
    on_checkpoint: Callable[[Path], None] = lambda path: None
