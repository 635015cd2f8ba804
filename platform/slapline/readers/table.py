"""The table of readers, and the way into it. A file's container is told by its content, never by its name."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from slapline.cards.layout import Layout
from slapline.formats import ansi_nist, limits
from slapline.formats.images import is_image
from slapline.formats.iso_19794 import is_finger_image_record
from slapline.formats.manifest import LONGEST_TEXT, tidy_subject
from slapline.formats.pdf import is_pdf
from slapline.impressions import Tenprint
from slapline.readers.ansi_nist import read_transaction
from slapline.readers.ansi_nist_xml import is_xml_transaction, read_xml_transaction
from slapline.readers.cards import Finding, LastPage, PassedOver, needs_sorting, sort_pages, sorted_as_found
from slapline.readers.ihead import is_ihead, read_ihead
from slapline.readers.images import read_images, read_pdf
from slapline.readers.iso_19794 import read_iso_record
from slapline.results import InputError
from slapline.slaps import Declaration, Slap, combine

_UNDECLARED = Declaration()


@dataclass(frozen=True, slots=True)
class Reader:
    name: str
    """Of the container, as a message lists it."""
    accepts: Callable[[bytes], bool]
    """Whether a file is of this container, told from its first bytes."""
    read: Callable[[bytes], list[Tenprint]]
    """Every impression of the file, with a `part` that no other in the file has. Raises `InputError` on damage."""


READERS = (
    Reader("an image (WSQ, PNG, JPEG, JPEG 2000, TIFF, BMP or PNM)", is_image, read_images),
    Reader("a PDF file of scans", is_pdf, read_pdf),
    Reader("an ANSI/NIST transaction", ansi_nist.is_transaction, read_transaction),
    Reader("an XML transaction", is_xml_transaction, read_xml_transaction),
    Reader("an ISO/IEC 19794-4 record", is_finger_image_record, read_iso_record),
    Reader("an IHead image", is_ihead, read_ihead),
)


def read_tenprints(
    data: bytes,
    source: str = "",
    *,
    declared: Declaration = _UNDECLARED,
    ppi: float | None = None,
    subject: str | None = None,
    subject_field: str | None = None,
    layouts: Sequence[Layout] = (),
    on_passed_over: Callable[[PassedOver], None] | None = None,
    findings: Mapping[int, Finding] | None = None,
    last: LastPage | None = None,
) -> list[Tenprint]:
    """The tenprints of the file named `source`, which hold at least one slap. Damaged pixels show only on decoding.

    `ppi` and `subject` outrank what the file says, but a record's own position outranks `declared`. `subject_field`,
    from `parse_subject_field`, is where a transaction names its subject.

    A page that may be a card is decoded here, and compared with FD-258 and `layouts`. `on_passed_over` hears of each
    back and blank page. Only a caller that gives it gets an empty list for a file of nothing else. With the
    `findings` of an earlier reading, by page, no page is looked at again. A caller that holds the tenprints of several
    files gives them one `last`, or each would keep a decoded page.
    """
    listed = read_file(data)
    if not any(tenprint.slaps for tenprint in listed):
        raise InputError("no_slap", "The file holds no slap: none of its records is at positions 11 to 15 or 40 to 50.")
    tenprints = []
    passed_over: list[PassedOver] = []
    if findings is None:
        found = sort_pages(listed, layouts, on_passed_over or passed_over.append, last)
    else:
        found = sorted_as_found(listed, data, findings)
    for tenprint in found:
        impressions = tuple(
            replace(each, source=source, declared=combine(each.declared, declared), ppi=ppi or each.ppi)
            for each in tenprint.impressions
        )
        named = subject or _subject_in(tenprint, subject_field)
        tenprints.append(replace(tenprint, impressions=impressions, subject=named))
    if passed_over and not tenprints:
        raise InputError(passed_over[0].reason.code, passed_over[0].reason.message)
    return tenprints


def may_hold_cards(data: bytes) -> bool:
    """Whether `read_tenprints` may have to decode pages of this file. Raises `InputError` on a damaged image."""
    return is_pdf(data) or (is_image(data) and any(map(needs_sorting, read_file(data))))


def read_slap(
    data: bytes, part: int | None = None, *, declared: Declaration = _UNDECLARED, ppi: float | None = None
) -> Slap:
    """Decodes one impression of a file, which may also be a rolled print."""
    for tenprint in read_tenprints(data, declared=declared, ppi=ppi):
        for impression in tenprint.impressions:
            if impression.part == part:
                return impression.decode()
    raise InputError("no_slap", "The file holds several impressions, and none of them was named.")


def parse_subject_field(text: str) -> str:
    """The usual spelling of a Type-2 field's tag, such as "2.009" for "2.9" or "9", or the name of an XML element."""
    text = text.strip()
    if tag := re.fullmatch(r"(?:2\.)?([0-9]{1,9})", text):
        if int(tag[1]) > ansi_nist.IDC and int(tag[1]) != ansi_nist.IMAGE:
            return f"2.{int(tag[1]):03}"
    elif element := re.fullmatch(r"(?:[\w-]+:)?([A-Za-z][A-Za-z0-9]{0,99})", text):
        return element[1]
    raise InputError("bad_field", f"{text!r} is not a Type-2 field: write a tag from 2.003 on, or an XML element.")


def read_file(data: bytes) -> list[Tenprint]:
    """The tenprints just as the file describes them, with or without a slap."""
    limits.check_file_size(len(data))
    if not data:
        raise InputError("empty", "The file is empty.")
    for reader in READERS:
        if reader.accepts(data):
            return reader.read(data)
    raise InputError("unknown_format", f"The file is none of these: {'; '.join(reader.name for reader in READERS)}.")


def _subject_in(tenprint: Tenprint, subject_field: str | None) -> str | None:
    """The subject that a Type-2 field names. Text that was altered to fit could name someone else, so it is refused."""
    if subject_field is None:
        return None
    subject = tidy_subject(tenprint.descriptions.get(subject_field, "")) or ""
    if len(subject) > LONGEST_TEXT:
        raise InputError("bad_subject", f"The subject in {subject_field} is longer than {LONGEST_TEXT} characters.")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in subject):  # Controls, and bytes of no UTF-8.
        raise InputError("bad_subject", f"The subject in {subject_field} is not text in ASCII or UTF-8.")
    return subject or None
