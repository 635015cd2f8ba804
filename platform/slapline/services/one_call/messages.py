"""What a web process sends to its engine process."""

from collections.abc import Sequence
from dataclasses import dataclass

from slapline.cards.layout import Layout
from slapline.formats.archives import InputFile
from slapline.output.options import CropFormat, Sender
from slapline.slaps import Declaration

MAX_SLAPS = 40


@dataclass(frozen=True, slots=True)
class Call:
    files: list[InputFile]
    declared: Declaration
    ppi: float | None
    subject: str | None
    """The one person whose files these are. It joins loose images into a tenprint."""
    crops: CropFormat
    check: bool
    threshold: float
    least_nfiq2: int | None
    """If the agency has a least score, the fingers are scored."""
    sender: Sender
    layouts: Sequence[Layout] = ()
    """The agency's card forms."""
