"""What segmenting one slap gives."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from slapline.fingers import Finger, Hand


class Status(StrEnum):
    OK = "ok"
    REVIEW = "review"
    FAILED = "failed"


class Doubt(StrEnum):
    """The codes of the reasons for which a slap goes to review."""

    FINGER_MISSING = "finger_missing"
    EXTRA_FINGER = "extra_finger"
    HAND_UNSURE = "hand_unsure"
    HAND_MISMATCH = "hand_mismatch"
    DIRECTION_UNSURE = "direction_unsure"
    BOX_UNSURE = "box_unsure"
    CUT_OFF = "cut_off"
    TOO_FAINT = "too_faint"
    TOO_DARK = "too_dark"
    RESOLUTION_DOUBT = "resolution_doubt"
    NOT_A_SLAP = "not_a_slap"


@dataclass(frozen=True, slots=True)
class Reason:
    code: str
    """For programs: a `Doubt`, or the cause of a failure."""
    message: str
    """For people: one sentence."""


class InputError(ValueError):
    """Input that cannot be used, and that trying again would not mend."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.reason = Reason(code, message)

    def __str__(self) -> str:
        return self.reason.message


@dataclass(frozen=True, slots=True)
class Result:
    status: Status
    reasons: tuple[Reason, ...] = ()
    hand: Hand | None = None
    fingers: tuple[Finger, ...] = ()
    """In order of position, in the pixels of the image as it was given."""
    confidence: float = 0.0
    """The chance that every label and box is right."""
    ppi: float | None = None
    model: str | None = None

    @classmethod
    def failed(cls, reason: Reason, model: str | None = None) -> Self:
        return cls(Status.FAILED, (reason,), model=model)
