"""What the readers of transactions and of ISO files share: records that each give a position and an image."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from slapline.fingers import Hand
from slapline.formats.ansi_nist import AMPUTATED, UNABLE_TO_PRINT
from slapline.formats.embedded import EmbeddedImage
from slapline.impressions import Impression, Tenprint
from slapline.positions import Kind, position_of
from slapline.slaps import Declaration

Absence = tuple[int, str]
"""A position code, of a finger or of a whole slap, and the cause as field 14.018 writes it."""


@dataclass(frozen=True, slots=True)
class FingerRecord:
    part: int
    code: int
    impression_type: int | None
    image: EmbeddedImage | None
    absences: Sequence[Absence] = ()


def tenprint_of(records: Sequence[FingerRecord], absences: Sequence[Absence] = ()) -> Tenprint:
    """The tenprint of one person's records. `absences` are those that the file declares outside of any record.

    A finger that one record calls amputated or unprintable may or may not show in the others.
    """
    everywhere = [*absences, *(absence for record in records for absence in record.absences)]
    amputated = _fingers(everywhere, AMPUTATED)
    unprintable_somewhere = _fingers(everywhere, UNABLE_TO_PRINT)
    unprintable_anywhere = _fingers(absences, UNABLE_TO_PRINT)
    impressions = []
    for record in records:
        position = position_of(record.code)
        absent = (unprintable_anywhere | _fingers(record.absences, UNABLE_TO_PRINT)).intersection(position.fingers)
        partial = (amputated | unprintable_somewhere) - absent
        impression = Impression(
            record.image,
            part=record.part,
            code=record.code,
            declared=Declaration(declared_hand(record.code), absent, partial, record.code),
            ppi=record.image.resolution.ppi if record.image else None,
            impression_type=record.impression_type,
        )
        impressions.append(impression)
    return Tenprint(tuple(impressions), amputated=amputated)


def declared_hand(code: int) -> Hand | None:
    """The hand of a slap at this position. None for both index fingers, and for what is no slap."""
    position = position_of(code)
    hands = {Hand.of(finger) for finger in position.fingers}
    return hands.pop() if position.kind is Kind.SLAP and len(hands) == 1 else None


def _fingers(absences: Iterable[Absence], cause: str) -> frozenset[int]:
    return frozenset(finger for code, given in absences if given == cause for finger in position_of(code).fingers)
